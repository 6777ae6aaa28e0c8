//! A store of release 1 on its way to schema 2.

use serde_json::{Value, json};

use crate::{released::FORMAT_1, support::Shop};

/// A command that writes, and leaves every released run as it is.
const FIRST_WRITE: &str = "import hello.json";

fn released_store() -> Shop {
    let shop = FORMAT_1.shop_with_store();
    shop.write("hello.json", json!([{"role": "user", "content": "Hello"}]).to_string());
    shop
}

/// The schema's version, and whether its index is there.
fn schema(shop: &Shop) -> (i64, bool) {
    let database = rusqlite::Connection::open(shop.path(".reseal/store.sqlite")).unwrap();
    let query = "SELECT user_version, EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'runs_by_state') FROM pragma_user_version";
    database.query_row(query, [], |row| row.try_into()).unwrap()
}

fn roots(shop: &Shop) -> Vec<Value> {
    let runs = shop.ok("runs");
    runs.as_array().unwrap().iter().filter(|run| run["run"] != "hello-1").map(|run| run["root"].clone()).collect()
}

#[test]
fn reading_leaves_the_store_as_it_is_and_the_first_write_migrates_it() {
    let shop = released_store();
    let run = shop.run_names().remove(0);
    assert!(shop.ok(&format!("log {run}")).as_array().unwrap().iter().all(|step| step["time"].is_null()));
    let finished = |runs: Value| runs.as_array().unwrap().iter().filter(|run| run["state"] == "finished").count();
    assert_eq!(shop.ok("runs --state finished").as_array().unwrap().len(), finished(shop.ok("runs")));
    assert_eq!(schema(&shop), (1, false));

    shop.ok(FIRST_WRITE);
    shop.ok("rm hello-1");
    assert_eq!(schema(&shop), (2, true));
    FORMAT_1.check_commands(&shop, "store", &[]);
}

/// It would not see the log, so it could start a write that this release has started.
#[test]
fn a_process_of_release_1_that_outlives_the_migration_can_store_no_head() {
    let shop = released_store();
    let release_1 = rusqlite::Connection::open(shop.path(".reseal/store.sqlite")).unwrap();
    let advance = "UPDATE runs SET generation = generation + 1 WHERE name = 'waiting'";
    let create = "INSERT OR IGNORE INTO runs VALUES ('new', 'id', x'00', 0, '{}')";
    assert_eq!(release_1.execute(advance, []), Ok(1));

    shop.ok(FIRST_WRITE);
    assert!(release_1.execute(advance, []).unwrap_err().to_string().contains("upgrade_reseal"));
    assert!(release_1.execute(create, []).is_err());
    assert_eq!(shop.ok("approve waiting --agent pays.toml")["text"], "Paid 500.");
}

#[test]
#[ignore = "needs strace"]
fn a_kill_or_a_full_disk_at_any_write_leaves_one_schema_or_the_other() {
    let before = roots(&released_store());
    for (call, fault) in [("pwrite64", "signal=KILL"), ("fsync", "signal=KILL"), ("pwrite64", "error=ENOSPC")] {
        let mut versions = Vec::new();
        // Once the migration is stored, the faults hit an ordinary commit.
        while versions.last() != Some(&2) {
            let shop = released_store();
            let injection = format!("-e trace={call} -e inject={call}:{fault}:when={}+", versions.len() + 1);
            shop.shell(&format!("strace -f -o /dev/null {injection} $RESEAL {FIRST_WRITE}"));
            let (version, has_index) = schema(&shop);
            assert_eq!(has_index, version == 2);
            versions.push(version);
            assert_eq!(roots(&shop), before);
            shop.ok(FIRST_WRITE);
            shop.ok(&format!("replay {}", shop.run_names()[0]));
        }
        println!("{call} {fault}: {versions:?}");
        assert!(call == "fsync" || versions.contains(&1));
    }
}
