//! What is synced, and how often. These tests watch the system calls.

use serde_json::json;

use crate::support::{Shop, answer, call};

/// A new name is durable only once its folder has been synced.
///
/// Runs `command`, and says whether it synced `folder` after it had renamed something to `name` there.
fn syncs_after_rename(shop: &Shop, command: &str, folder: &str, name: &str) -> bool {
    shop.shell(&format!("strace -f -y -e trace=fsync,/^rename -o trace $RESEAL {command}")).exits(0);
    let trace = shop.read("trace");
    let folder = format!("<{}>", shop.path(folder).canonicalize().unwrap().display());
    let mut after = trace.lines().skip_while(|line| !(line.contains("rename") && line.contains(name))).peekable();
    assert!(after.peek().is_some(), "{trace}");
    after.any(|line| line.contains("fsync(") && line.contains(&folder))
}

#[test]
#[ignore = "needs strace"]
fn write_file_syncs_its_folder() {
    let write = call("write_file", json!({"path": "notes/today.txt", "content": "rye"}));
    let shop = Shop::new("mode = 'auto'\nbuiltins = ['write_file']", &[write, answer("Done.")]);
    assert!(syncs_after_rename(&shop, "run agent.toml Go", "notes", "today.txt"));
}

#[test]
#[ignore = "needs strace"]
fn export_syncs_its_folder() {
    let shop = Shop::paid();
    shop.write("out/other", "");
    assert!(syncs_after_rename(&shop, "export r -o out/r.car", "out", "r.car"));
}

/// Has `drive` give each of `runs` this many inputs and replies, and gives the calls that strace saw, with these `options`.
fn trace_turns(runs: usize, turns: usize, options: &str) -> String {
    let shop = Shop::new("", &[]);
    let mut driver = shop.drive();
    for run in 0..runs {
        driver.ok(json!({"op": "start", "run": format!("r{run}"), "agent": "agent.toml"}));
    }
    drop(driver);
    let mut lines = String::new();
    for turn in 0..turns {
        for run in (0..runs).map(|run| format!("r{run}")) {
            let input = json!({"id": 0, "op": "input", "run": run, "text": format!("Question {turn}")});
            let reply = json!({"id": 0, "op": "reply", "run": run, "message": answer("Yes.")});
            lines += &format!("{input}\n{reply}\n");
        }
    }
    shop.write("lines", lines);
    shop.shell(&format!("strace -f -y {options} -o trace $RESEAL drive < lines > answers")).exits(0);
    assert_eq!(shop.read("answers").matches(r#""state":"finished""#).count(), runs * turns);
    shop.read("trace")
}

#[test]
#[ignore = "needs strace"]
fn each_commit_of_one_run_is_synced_and_writes_less_than_two_pages() {
    let commits = 3000;
    let trace = trace_turns(1, commits / 2, "-e trace=fsync,pwrite64");
    let calls_on_wal = |call: &str| trace.lines().filter(|line| line.contains(call) && line.contains("-wal>")).count();
    assert!(calls_on_wal("fsync(") >= commits);
    // SQLite writes each page, and the header before it, with a call of its own.
    let pages = calls_on_wal("pwrite64(") / 2;
    assert!(pages < 2 * commits, "{pages} pages");
}

#[test]
#[ignore = "needs strace"]
fn runs_that_are_ready_together_share_a_sync() {
    // The disk is made slow, so that the other runs are always ready by the end of a sync.
    let trace = trace_turns(16, 5, "-e trace=fsync -e inject=fsync:delay_enter=200ms");
    let (syncs, commits) = (trace.matches("fsync(").count(), 16 * 5 * 2);
    assert!(syncs < commits / 2, "{syncs} syncs");
}
