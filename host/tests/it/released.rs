//! What each release stored must open, replay and continue. vectors/README.md describes the frozen files.

use std::{fs, path::PathBuf};

use reseal::Bundle;
use rsa::sha2::{Digest, Sha256};
use serde_json::Value;

use crate::{
    docs::page,
    support::{Shop, project},
};

/// A folder of `vectors/` that a release wrote.
pub(crate) struct Frozen {
    folder: &'static str,
    /// The sum of its list of checksums. If this has to change after the release, a promise to users has been broken.
    sum_of_sums: &'static str,
    /// The bundle that includes the release's guest.
    guest_bundle: &'static str,
}

pub(crate) const FORMAT_1: Frozen = Frozen {
    folder: "vectors/format-1",
    sum_of_sums: "8d39ef7dcb7e346b529112a98ff726aa67cc0140ec8c50d39dba9ea46a9f8650",
    guest_bundle: "paid.car.zst",
};
pub(crate) const FORMAT_2: Frozen = Frozen {
    folder: "vectors/format-2",
    sum_of_sums: "ee2548e06e7e2889511537e0d0f7bb389a0c9d2a4c71f8f6ced657b61f0e8590",
    guest_bundle: "till.guest.car.zst",
};
pub(crate) const FORMATS: [Frozen; 2] = [FORMAT_1, FORMAT_2];

impl Frozen {
    /// The text of one of its files.
    pub(crate) fn read(&self, file: &str) -> String {
        page(&format!("{}/{file}", self.folder))
    }

    /// A copy of its agents and bundles.
    pub(crate) fn shop(&self) -> Shop {
        let shop = Shop::empty();
        shop.copy(&format!("{}/agents", self.folder), "");
        shop.copy(&format!("{}/bundles", self.folder), "");
        shop
    }

    /// The same, with a copy of its SQLite store.
    pub(crate) fn shop_with_store(&self) -> Shop {
        let shop = self.shop();
        shop.copy(&format!("{}/store", self.folder), ".reseal");
        shop
    }

    /// The names of its bundles that are not compressed.
    pub(crate) fn bundles(&self) -> Vec<String> {
        let entries = fs::read_dir(project(self.folder).join("bundles")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.ends_with(".car")).collect()
    }

    fn rows(&self, list: &str) -> Vec<Value> {
        self.read(&format!("{list}.jsonl")).lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Runs each command of a list, which must exit and print as it did in the release.
    pub(crate) fn check_commands(&self, shop: &Shop, list: &str, variables: &[(&str, &str)]) {
        for row in self.rows(list) {
            let output = shop.run_with(&format!("{} --json", row["command"].as_str().unwrap()), variables);
            let is_as_released = row["exit"] == output.code && keeps(&output.json(), &row["prints"]);
            assert!(is_as_released, "{}: {row}\n{output:#?}", self.folder);
        }
    }
}

/// Whether `found` has all that `released` has. It may have more keys.
fn keeps(found: &Value, released: &Value) -> bool {
    match (found, released) {
        (Value::Object(found), Value::Object(released)) => {
            released.iter().all(|(key, it)| found.get(key).is_some_and(|found| keeps(found, it)))
        }
        (Value::Array(found), Value::Array(released)) => {
            found.len() == released.len() && found.iter().zip(released).all(|(found, it)| keeps(found, it))
        }
        _ => found == released || released == "…",
    }
}

fn sum(file: PathBuf) -> String {
    data_encoding::HEXLOWER.encode(&Sha256::digest(fs::read(file).unwrap()))
}

#[test]
fn no_released_vector_has_changed() {
    for format in FORMATS {
        let list = format!("{}.sha256", format.folder);
        assert_eq!(sum(project(&list)), format.sum_of_sums, "{list}");
        for (released, path) in page(&list).lines().map(|line| line.split_once("  ").unwrap()) {
            let found = sum(project("vectors").join(path));
            assert_eq!(found, released, "vectors/{path} is released; put new cases in a new file");
        }
    }
}

#[test]
fn each_released_store_opens_verifies_replays_and_continues() {
    for format in FORMATS {
        format.check_commands(&format.shop_with_store(), "store", &[]);
    }
}

#[test]
fn the_released_bundles_verify_import_and_continue() {
    for format in FORMATS {
        format.check_commands(&format.shop(), "bundles", &[]);
    }
}

#[test]
fn the_released_outside_loops_and_unclaimed_write_continue_through_drive() {
    let shop = FORMAT_2.shop_with_store();
    let mut driver = shop.drive();
    for row in FORMAT_2.rows("drive") {
        let answer = driver.send(&row["line"]);
        assert!(keeps(&answer, &row["prints"]), "{row}\n{answer}");
    }
}

#[test]
#[ignore = "needs python3"]
fn the_released_recording_answers_its_program() {
    FORMAT_2.check_commands(&FORMAT_2.shop_with_store(), "recordings", &[]);
}

#[test]
fn the_released_runs_export_the_same_bytes() {
    for format in FORMATS {
        let shop = format.shop_with_store();
        for file in format.bundles() {
            let arguments = match file.split_once('.').unwrap() {
                (run, "car") => run.to_owned(),
                (run, "audit.car") => format!("{run} --audit"),
                // The other bundles were changed after their export.
                _ => continue,
            };
            shop.ok(&format!("export {arguments} -o again.car"));
            let [again, released] = ["again.car", file.as_str()].map(|name| fs::read(shop.path(name)).unwrap());
            assert!(again == released, "{}: {file}", format.folder);
        }
    }
}

#[test]
fn each_released_guest_continues_a_run() {
    for format in FORMATS {
        let shop = format.shop_with_store();
        shop.write("released.wasm", Bundle::open(shop.path(format.guest_bundle)).unwrap().guest().unwrap().unwrap());
        assert_eq!(shop.ok("approve waiting --agent pays.toml --guest released.wasm")["text"], "Paid 500.");
        assert_eq!(shop.ok("verify waiting")["ok"], true);
    }
}
