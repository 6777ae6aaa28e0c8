//! `[workspace]`: where tools work, and how their files are recorded.

use serde_json::{Value, json};

use crate::support::{Shop, answer, call, calls, wait_until};

const TOOLS: &str = "builtins = ['shell', 'read_file', 'edit_file']";
const SNAPSHOTS: &str = "[workspace]\nfolder = 'repo'\nsnapshots = true\n";

pub(crate) fn shell(command: &str) -> Value {
    call("shell", json!({"command": command}))
}

/// An agent whose workspace `repo` holds `a.txt`. `limits` are more keys of its `[workspace]`.
pub(crate) fn shop(settings: &str, limits: &str, replies: &[Value]) -> Shop {
    let shop = Shop::new(&format!("{settings}\n{TOOLS}\n{SNAPSHOTS}{limits}"), replies);
    shop.write("repo/a.txt", "one\n");
    shop
}

/// What each step of a run says of its files, as "STEP BY: CHANGE PATH".
fn changes(shop: &Shop, run: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in shop.ok(&format!("log {run}")).as_array().unwrap() {
        for change in entry["files"]["changes"].as_array().into_iter().flatten() {
            let [by, kind, path] =
                [&entry["files"]["by"], &change["change"], &change["path"]].map(|it| it.as_str().unwrap_or("first"));
            lines.push(format!("{} {by}: {kind} {path}", entry["step"]));
        }
    }
    lines
}

#[test]
fn the_file_tools_the_shell_commands_and_the_check_meet_in_the_workspace() {
    let tool = "[[tools]]\nname = 'look'\ncommand = ['./look.sh']";
    let settings = format!("mode = 'auto'\n{TOOLS}\ncheck = ['test', '-f', 'b']\n[workspace]\nfolder = 'repo'\n{tool}");
    let replies =
        [shell("echo made > b"), call("read_file", json!({"path": "b"})), call("look", json!({})), answer("Done.")];
    let shop = Shop::new(&settings, &replies);
    shop.run("run agent.toml Go").exits(1).says("repo is not a folder");
    shop.shell(r"mkdir repo && printf '#!/bin/sh\ncat b' > look.sh && chmod +x look.sh").exits(0);
    shop.ok("run agent.toml Go --name r");
    assert_eq!(shop.results("r")[1..], ["made\n", "made\n"]);
    shop.run("fork r@1 f").exits(0).says("files were not rewound");
    shop.run("checkout r out").exits(1).says("snapshots = true");
}

#[test]
fn each_change_is_put_down_to_whoever_made_it() {
    let shop = shop("", "", &[shell("echo two >> a.txt; rm -f b"), answer("Done."), answer("Again.")]);
    shop.run("run agent.toml Go --name r").exits(3);
    shop.write("repo/b", "mine\n");
    shop.ok("approve r");
    shop.write("repo/c/d", "mine\n");
    shop.ok("send r Again");
    let expected = [
        "3 person: added b",
        "4 call: changed a.txt",
        "4 call: removed b",
        "6 person: added c/",
        "6 person: added c/d",
    ];
    assert_eq!(changes(&shop, "r"), expected);
    assert_eq!(shop.ok("log r")[4]["files"]["changes"][0]["diff"], "@@ -1 +1,2 @@\n one\n+two\n");
    shop.run("log r").says("1 file recorded").says("by a person").says("+two");
    shop.run("diff r@1 r").says("changed a.txt").says("+two");
    assert_eq!(shop.ok("verify r")["ok"], true);
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_seen() {
    let disguised = "touch -r a.txt ../stamp; echo two > a.txt; touch -r ../stamp a.txt";
    let shop = shop("mode = 'auto'", "", &[shell("sleep 0.1"), shell(disguised), answer("Done.")]);
    shop.ok("run agent.toml Go --name r");
    assert_eq!(changes(&shop, "r"), ["5 call: changed a.txt"]);
}

#[test]
fn what_is_ignored_is_skipped_and_what_is_past_a_limit_is_named() {
    let shop = shop("", "file_bytes = 30\nfiles = 7", &[answer("Done.")]);
    shop.write("repo/.gitignore", "\u{feff}*.log\r\n/build/\n");
    shop.write("repo/sub/.gitignore", "!kept.log");
    for path in ["a.log", "build/x", ".git/config", "sub/.git", "sub/kept.log", "sub/z"] {
        shop.write(&format!("repo/{path}"), "x");
    }
    shop.write("repo/large", [0; 31]);
    shop.shell("mkfifo repo/pipe").exits(0);
    shop.run("run agent.toml Go --name r --store repo/store").exits(0).says("leaves out large (it is larger than");
    let written = shop.ok("checkout r out --store repo/store");
    let left_out: Vec<&Value> = written["left_out"].as_array().unwrap().iter().map(|file| &file["path"]).collect();
    assert_eq!(left_out, ["large", "pipe", "sub/z"]);
    let listing = shop.shell("cd out && find . -type f | LC_ALL=C sort").stdout;
    assert_eq!(listing, "./.gitignore\n./a.txt\n./sub/.gitignore\n./sub/kept.log\n");
}

#[test]
fn a_file_with_the_models_key_is_left_out() {
    let key = "example-0123456789-0123456789";
    let server = crate::server::Server::new(vec![crate::server::final_answer("openai", "Done.")]);
    let shop = crate::server::shop_at(&server, "openai", SNAPSHOTS, "api_key_env = 'KEY'");
    shop.write("repo/.env", format!("KEY={key}"));
    shop.run_with("run agent.toml Go", &[("KEY", key)]).exits(0).says(".env (it holds the model's key)");
    assert!(!shop.stores(key));
}

#[test]
fn one_edit_in_a_large_tree_adds_little_and_roots_do_not_depend_on_the_index() {
    for settings in ["", "erasable = true"] {
        let shop = shop(settings, "", &vec![answer("Done."); 3]);
        (0..2000).for_each(|at| shop.write(&format!("repo/f{at}"), at.to_string()));
        shop.ok("run agent.toml Go --name r");
        shop.ok("export r -o before.car");
        shop.write("repo/f7", "edited");
        shop.ok("send r Go");
        std::fs::remove_dir_all(shop.path(".reseal/indexes")).unwrap();
        shop.ok("send r Go");
        shop.ok("export r -o after.car");
        assert_eq!(changes(&shop, "r"), ["3 person: changed f7"]);
        assert_eq!(shop.ok("show r@5")["checkpoint"]["event"]["input"].get("workspace"), None);
        let [before, after] = ["before.car", "after.car"].map(|name| shop.path(name).metadata().unwrap().len());
        assert!(after - before < 10_000, "{}", after - before);
    }
}

#[test]
fn a_fork_works_on_the_files_of_its_step_in_a_folder_of_its_own() {
    let edit = |new: &str| call("edit_file", json!({"path": "a.txt", "old_text": "one", "new_text": new}));
    let shop = shop("mode = 'auto'", "", &[edit("two"), answer("Done.")]);
    shop.ok("run agent.toml Go --name r");
    shop.ok("export r -o r.car");
    shop.script(&[edit("three"), answer("Done.")]);
    shop.run("fork r@1 f").exits(0).says(".reseal/forks/f");
    shop.run("fork r@1 f").exits(1).says("already");
    shop.ok("fork r.car@1 g --agent agent.toml --folder mine");
    for (run, folder) in [("f", ".reseal/forks/f"), ("g", "mine")] {
        assert_eq!(shop.ok(&format!("resume {run}"))["folder"], json!(shop.path(folder).canonicalize().unwrap()));
        assert_eq!(shop.read(&format!("{folder}/a.txt")), "three\n");
        assert!(matches!(&changes(&shop, run)[..], [only] if only.ends_with(" call: changed a.txt")));
    }
    shop.run("fork r h --folder repo/inner").exits(2).says("inside the workspace");
    shop.run("fork r@3 h --result 2.0=Skipped").exits(0).says("its changes to the files stay");
    assert_eq!(changes(&shop, "h"), ["4 call: changed a.txt"]);
    shop.shell("cp -r .reseal copy").exits(0);
    assert!(shop.ok("status f --store copy")["folder"].as_str().unwrap().ends_with("copy/forks/f"));
    assert_eq!(shop.read("repo/a.txt"), "two\n");
    shop.run("rm f").says("is kept");
    shop.run("fork r f").says("forks/f-2");
}

#[test]
fn after_a_crash_inside_a_write_the_changes_on_disk_are_shown() {
    let shop = shop("mode = 'auto'", "", &[shell("echo half >> a.txt; kill -KILL $PPID"), answer("Done.")]);
    shop.spawn("run agent.toml Go --name r").wait().unwrap();
    wait_until("the command has ended", || shop.ok("status r")["busy"].is_null());
    shop.run("status r").says("changed on disk").says("+half");
    assert_eq!(shop.ok("status r")["unrecorded_changes"][0]["path"], "a.txt");
    shop.ok("resolve r --result Done");
    assert_eq!(changes(&shop, "r"), ["3 call_or_person: changed a.txt"]);
}

#[test]
fn erase_gc_push_and_export_know_the_files() {
    let shop = shop("mode = 'auto'\nerasable = true", "", &[shell("rm note"), answer("Done.")]);
    shop.write("repo/note", "Quince");
    shop.write("repo/Damson.txt", "x");
    shop.ok("run agent.toml Go --name r");
    shop.ok("gc");
    shop.ok("push r other");
    shop.ok("checkout r@1 pushed --store other");
    assert_eq!(shop.read("pushed/note"), "Quince");

    shop.ok("erase r --matching Quince --yes");
    shop.run("erase r --matching Damson --yes").says("may still be in").says("Damson.txt");
    assert!(!shop.stores("Quince") && !shop.stores("Damson"));
    shop.run("checkout r@1 out").exits(0).says("left out note: it was erased").says("its name was erased");
    shop.run("log r").exits(0).says("a version of it was erased");
    shop.ok("export r --head-only -o r.car");
    assert_eq!(shop.ok("checkout r.car head")["files"], 1);
}

#[test]
fn a_child_starts_from_its_parents_files_and_its_changes_reach_the_parent() {
    let shop = Shop::new(&format!("mode = 'auto'\nbuiltins = ['shell', 'spawn', 'wait']\n{SNAPSHOTS}"), &[]);
    shop.write("repo/a.txt", "one\n");
    let mut driver = shop.drive();
    driver.ok(json!({"op": "start", "run": "r", "agent": "agent.toml"}));
    driver.ok(json!({"op": "input", "run": "r", "text": "Go"}));
    let spawning = calls(&[("spawn", json!({"children": [{"task": "Edit"}]})), ("wait", json!({}))]);
    let child = driver.ok(json!({"op": "reply", "run": "r", "message": spawning}))["children"][0]["run"].clone();
    driver.ok(json!({"op": "reply", "run": child, "message": shell("edit")}));
    shop.write("repo/a.txt", "two\n");
    driver.ok(json!({"op": "result", "run": child, "call": "2.0", "content": "ok"}));
    driver.ok(json!({"op": "reply", "run": child, "message": answer("Edited.")}));
    driver.ok(json!({"op": "status", "run": "r"}));
    assert_eq!(changes(&shop, child.as_str().unwrap()), ["3 call_or_sibling: changed a.txt"]);
    assert_eq!(changes(&shop, "r"), ["3 children: changed a.txt"]);
    assert_eq!(shop.ok("verify r")["ok"], true);
}

#[test]
fn approving_a_childs_write_warns_of_what_its_snapshot_leaves_out() {
    let spawning = calls(&[("spawn", json!({"children": [{"task": "Edit"}]})), ("wait", json!({}))]);
    let settings = format!("mode = 'task'\nbuiltins = ['shell', 'spawn', 'wait']\n{SNAPSHOTS}file_bytes = 30");
    let shop = Shop::new(&settings, &[spawning, answer("Done.")]);
    shop.write("repo/a.txt", "one\n");
    shop.write("replies.child.jsonl", format!("{}\n{}\n", shell("rm large"), answer("Edited.")));
    shop.run("run agent.toml Go --name r").exits(3);

    // The call removes the file, so only the approval's snapshot sees it.
    shop.write("repo/large", [0; 31]);
    shop.run("approve r").exits(0).says("leaves out large");
}

#[test]
fn what_is_ignored_is_what_git_ignores_even_in_a_part_of_a_repository() {
    let shop = shop("", "", &[answer("Done.")]);
    shop.write(".gitignore", ".env\n/repo/dist\n*.{js,map}\n{{name}}\n");
    shop.write(".git/info/exclude", "local");
    for path in [".env", "dist/x", "local", "{{name}}", "name", "x.js"] {
        shop.write(&format!("repo/{path}"), "x");
    }
    shop.ok("run agent.toml Go --name r");
    shop.ok("checkout r out");
    assert_eq!(shop.shell("ls -A out").stdout, "a.txt\nname\nx.js\n");
    shop.write(".gitignore", "repo/*");
    shop.ok("run agent.toml Go --name scratch");
    assert_eq!(shop.ok("log scratch")[1]["files"]["count"], 7);
}

#[test]
fn a_step_without_a_snapshot_is_not_given_an_older_one() {
    let shop = shop("mode = 'auto'", "", &[answer("Done."), shell("echo two > a.txt"), answer("Done.")]);
    shop.ok("run agent.toml Go --name r");
    shop.edit("agent.toml", "snapshots = true", "");
    shop.ok("send r Edit");
    shop.run("log r").says("not recorded from this step on");
    shop.run("checkout r out").exits(1).says("were not recorded");
    shop.run("fork r f").exits(0).says("not rewound");
    assert_eq!(shop.ok("checkout r@2 out")["files"], 1);
}

#[test]
fn what_was_erased_does_not_come_back_with_a_later_snapshot() {
    for (settings, change) in [("erasable = true", "echo two > a.txt"), ("", "mv note moved")] {
        let shop = shop(settings, "", &vec![answer("Done."); 2]);
        shop.write("repo/note", "Quince");
        shop.write("repo/Damson", "x");
        shop.ok("run agent.toml Go --name r");
        shop.ok("erase r --matching Quince --yes");
        shop.ok("erase r --matching Damson --yes");
        shop.shell(&format!("cd repo && {change}")).exits(0);
        shop.ok("send r Again");
        assert!(!shop.stores("Quince") && !shop.stores("Damson"), "{settings}");
    }
}

#[test]
fn the_database_of_another_store_is_skipped_and_a_projects_own_is_not() {
    let shop = shop("", "", &[answer("Done.")]);
    shop.ok("run agent.toml Go --store repo/other");
    shop.write("repo/store.sqlite", "mine");
    shop.ok("run agent.toml Go --name r");
    shop.ok("checkout r out");
    assert_eq!(shop.read("out/store.sqlite"), "mine");
    assert!(!shop.path("out/other/store.sqlite").exists());
}
