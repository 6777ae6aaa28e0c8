//! A new name is durable only once its folder has been synced. These tests watch the system calls.

use serde_json::json;

use crate::support::{Shop, answer, call};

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
