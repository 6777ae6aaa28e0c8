//! What a later release may store, and how this one refuses it.

use std::fs;

use reseal::{
    Bundle, Engine,
    abi::{Answer, Format, Response},
    kernel::{Block, Checkpoint, Cid, Codec, Plan},
};

use crate::{
    bundles::Parts,
    support::{Shop, project},
};

const READING: [&str; 9] = [
    "status {}",
    "log {}",
    "show {} --context",
    "verify {}",
    "replay {}",
    "replay {} --engine native",
    "export {} -o out.car",
    "view {} -o out.html",
    "fork {} other",
];
const MOVING: [&str; 7] =
    ["send r More", "resume r", "cancel r", "erase r --matching Pay --yes", "gc --keep 1", "push r far", "runs"];

fn store_files(shop: &Shop) -> Vec<(String, Vec<u8>)> {
    let listed = shop.shell("find .reseal -type f ! -name '*-shm' ! -path '*/locks/*' | sort").stdout;
    listed.lines().map(|file| (file.into(), fs::read(shop.path(file)).unwrap())).collect()
}

fn refuses_untouched(shop: &Shop, lines: impl IntoIterator<Item = String>, words: &str) {
    let before = store_files(shop);
    for line in lines {
        shop.run(&line).exits(1).says(words).says("upgrade Reseal");
        assert!(store_files(shop) == before && !shop.path("out.car").exists(), "{line} changed something");
    }
}

#[test]
fn a_newer_store_is_refused_by_name_and_left_untouched() {
    for leaves_log in [false, true] {
        let shop = Shop::paid();
        let database = rusqlite::Connection::open(shop.path(".reseal/store.sqlite")).unwrap();
        database.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, leaves_log).unwrap();
        database.execute_batch("PRAGMA user_version = 3; ALTER TABLE runs RENAME TO heads").unwrap();
        drop(database);
        let others = ["run agent.toml Pay", "import r.car", "rm r", "scenario list", "proxy --listen 0 --replay"];
        let lines = READING.iter().chain(&MOVING).chain(&others).map(|line| line.replace("{}", "r"));
        refuses_untouched(&shop, lines, "schema version 3");
    }
}

/// The block with one more key, which sorts last.
fn with_new_field(block: &[u8]) -> Vec<u8> {
    [&[block[0] + 1], &block[1..], b"\x74field_of_the_future_\x01"].concat()
}

/// Replaces a definition with one of later rules, and gives its CID.
pub(crate) fn under_later_rules(parts: &mut Parts, definition: Cid, change: fn(&[u8]) -> Vec<u8>) -> Cid {
    let block = parts.blocks.iter_mut().find(|block| block.cid() == definition).unwrap();
    let mut bytes = change(block.bytes());
    let version = bytes.windows(6).position(|key| key == b"\x65rules").unwrap() + 6;
    // This is the largest number that CBOR writes in one byte.
    bytes[version] = 23;
    *block = Block::new(Codec::DagCbor, bytes);
    block.cid()
}

#[test]
fn newer_rules_are_refused_by_name_whatever_else_they_change() {
    for has_new_fields in [false, true] {
        let shop = Shop::paid();
        shop.ok("export r@0 -o new.car");
        let (mut parts, change) =
            (Parts::read(&shop, "new.car"), if has_new_fields { with_new_field } else { <[u8]>::to_vec });
        let mut start: Checkpoint = parts.blocks.pop().unwrap().decode().unwrap();
        start.definition = under_later_rules(&mut parts, start.definition, change);
        parts.blocks.push(Block::new(Codec::DagCbor, change(Block::encode(&start).unwrap().bytes())));
        let root: Cid = parts.blocks.last().unwrap().cid();
        parts.roots.0 = root;
        parts.write(&shop, "new.car");

        let host = reseal::Host::open(shop.path(".reseal")).unwrap();
        let mut head = host.head("r").unwrap();
        (head.root, head.generation) = (root, head.generation + 1);
        host.store().commit(&head, &mut parts.blocks.into_iter().map(Ok), &Default::default()).unwrap();
        drop(host);
        let reading = ["r", "new.car"].into_iter().flat_map(|name| READING.map(|line| line.replace("{}", name)));
        refuses_untouched(
            &shop,
            reading.chain(MOVING.map(String::from)).chain(["import new.car".into()]),
            "rules version 23",
        );
        let other = Cid::of(Codec::DagCbor, b"another head");
        shop.run(&format!("verify new.car --root {other}")).exits(5).says("not the expected");
    }
}

#[test]
fn a_later_guest_may_add_to_the_end_of_a_status_or_a_plan_only() {
    let extended = |response: &Response| {
        Format::Postcard.decode_response(&[Format::Postcard.encode(response).unwrap(), vec![1, 2]].concat())
    };
    let status =
        Bundle::open(project("vectors/format-1/bundles/waiting.car")).unwrap().snapshot(&Engine::wasm()).status();
    for response in [Answer::Context(Plan::default()), Answer::Status(Box::new(status.unwrap()))].map(Response::Ok) {
        assert_eq!(extended(&response), Ok(response));
    }
    assert!(extended(&Response::Ok(Answer::Done)).is_err());
}
