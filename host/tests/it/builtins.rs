//! The built-in tools.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Shop, answer, calls};

const ALL: &str =
    "mode = 'auto'\nbuiltins = ['read_file', 'list_directory', 'grep', 'write_file', 'edit_file', 'shell']";

/// Runs the calls in one reply, and checks that each result holds its words.
fn check(shop: &Shop, cases: &[(&str, Value, &str)]) -> Vec<String> {
    shop.script(&[
        calls(&cases.iter().map(|(tool, arguments, _)| (*tool, arguments.clone())).collect::<Vec<_>>()),
        answer("Done."),
    ]);
    shop.ok("run agent.toml Go --name r");
    let results = shop.results("r");
    assert_eq!(results.len(), cases.len());
    for ((tool, arguments, words), result) in cases.iter().zip(&results) {
        assert!(result.contains(words), "{tool} {arguments} gave {result:?}");
    }
    results
}

#[test]
fn files_are_written_edited_listed_searched_and_read() {
    let shop = Shop::new(ALL, &[]);
    shop.write("dos.txt", "one\r\ntwo\r\n");
    let edit = |path: &str, old: &str, new: &str| json!({"path": path, "old_text": old, "new_text": new});
    check(
        &shop,
        &[
            ("write_file", json!({"path": "notes/a.txt", "content": "rye\nbun\nbun\n"}), "Wrote 12 bytes"),
            ("edit_file", edit("notes/a.txt", "bun", "pie"), "more than once"),
            ("edit_file", edit("notes/a.txt", "cake", "pie"), "not found"),
            ("edit_file", edit("./notes/../notes/a.txt", "rye", "spelt"), "Edited"),
            ("edit_file", edit("dos.txt", "one\ntwo", "1\n2"), "Edited"),
            ("list_directory", json!({}), "notes/\n"),
            ("grep", json!({"pattern": "^sp.lt"}), "notes/a.txt:1:spelt"),
            ("read_file", json!({"path": shop.path("notes/a.txt"), "offset": 3, "limit": 1}), "bun\n"),
            ("read_file", json!({"path": ".reseal/store.sqlite"}), "Reseal store"),
            ("shell", json!({"command": "echo $((6 * 7)); exit 3"}), "exit status 3\n42"),
        ],
    );
    assert_eq!((shop.read("notes/a.txt"), shop.read("dos.txt")), ("spelt\nbun\nbun\n".into(), "1\r\n2\r\n".into()));
}

#[test]
fn file_tools_stay_inside_the_allowed_folders() {
    let (shop, outside, shared) = (Shop::empty(), Shop::empty(), Shop::empty());
    shop.write("agent.toml", format!("{ALL}\nfolders = ['.', {:?}]{}", shared.path(""), crate::support::SCRIPT));
    outside.write("secret", "hunter2");
    shared.write("open", "for all");
    symlink(outside.path("secret"), shop.path("link")).unwrap();
    symlink(outside.path(""), shop.path("door")).unwrap();
    shop.write("sub/file", "");
    let relative = format!("../{}/secret", outside.path("").file_name().unwrap().display());
    let mut cases = vec![
        ("read_file", json!({"path": shared.path("open")}), "for all"),
        ("grep", json!({"pattern": "hunte[r]"}), "No line"),
    ];
    for path in [
        json!("link"),
        json!("door/secret"),
        json!(relative),
        json!(format!("sub/../{relative}")),
        json!(outside.path("secret")),
    ] {
        cases.push(("read_file", json!({"path": path}), "Error"));
        cases.push(("write_file", json!({"path": path, "content": "changed"}), "Error"));
    }
    cases.extend([
        ("list_directory", json!({"path": "door"}), "Error"),
        ("write_file", json!({"path": "door/new", "content": ""}), "Error"),
    ]);
    assert!(!check(&shop, &cases).concat().contains("hunter2"));
    assert!(outside.read("secret") == "hunter2" && !outside.path("new").exists());
}

#[test]
fn a_narrowed_shell_runs_only_its_programs_and_no_shell() {
    let shop = Shop::new(&format!("{ALL}\nprograms = ['echo']"), &[]);
    check(
        &shop,
        &[
            ("shell", json!({"command": "echo 'a b' $HOME; touch made"}), "exit status 0\na b $HOME; touch made"),
            ("shell", json!({"command": "touch made"}), "not allowed"),
            ("shell", json!({"command": "./echo"}), "not allowed"),
        ],
    );
    assert!(!shop.path("made").exists());
}

#[test]
fn a_long_result_is_stored_whole_and_shown_in_part() {
    let shop = Shop::new(ALL, &[]);
    shop.write("long.txt", format!("{0}the middle{0}", "é".repeat(200_000)));
    let results = check(&shop, &[("read_file", json!({"path": "long.txt"}), "bytes omitted")]);
    assert!(results[0].len() < 101_000 && !results[0].contains(['\u{fffd}']));
    assert_eq!(shop.ok("log r")[3]["text"], shop.read("long.txt"));
}

#[test]
fn file_tools_stay_out_of_the_whole_store() {
    let shop = Shop::new(ALL, &[]);
    shop.write(".reseal/scenarios/kept.toml", "the approvals");
    symlink(shop.path(".reseal/scenarios"), shop.path("door")).unwrap();
    let write = |path: &str| ("write_file", json!({"path": path, "content": "x"}), "Reseal store");
    let edit = json!({"path": ".reseal/scenarios/kept.toml", "old_text": "the", "new_text": "no"});
    let results = check(
        &shop,
        &[
            write(".reseal/scenarios/x.enabled"),
            write("door/x.enabled"),
            write("missing/../.reseal/scenarios/x.enabled"),
            write(".reseal/locks/r"),
            write(".reseal/new"),
            // A later command that runs in this folder would use it as its store.
            write("sub/.reseal/scenarios/x.enabled"),
            ("edit_file", edit, "Reseal store"),
            ("read_file", json!({"path": "door/kept.toml"}), "Reseal store"),
            ("list_directory", json!({"path": ".reseal"}), "Reseal store"),
            ("grep", json!({"pattern": "the approval[s]$"}), "No line"),
        ],
    );
    assert!(!shop.path(".reseal/scenarios/x.enabled").exists() && !results.concat().contains("the approvals"));
    assert_eq!(shop.read(".reseal/scenarios/kept.toml"), "the approvals");
}
