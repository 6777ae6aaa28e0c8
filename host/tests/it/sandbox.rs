//! `[sandbox]`. Each denial is tried on a file or a listener of the test's own, and also where it is allowed.

use std::{
    net::{TcpListener, UdpSocket},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    process::Command,
};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};
use serde_json::json;

use crate::{
    mcp_in_shell::{self, script_with_result, server_script},
    support::{Output, Shop, answer, call, project},
};

const NOTE: &str = "[This ran in a sandbox";
const WORKSPACE: &str = "[workspace]\nfolder = 'repo'\n";

/// An agent in the folder `repo`, beside the file `secret`.
fn shop(settings: &str, tables: &str) -> Shop {
    let shop =
        Shop::new(&format!("mode = 'auto'\nbuiltins = ['shell', 'write_file']\n{settings}\n{WORKSPACE}{tables}"), &[]);
    shop.write("repo/a.txt", "a\n");
    shop.write("secret", "Quince");
    shop
}

fn result_of_call(shop: &Shop, tool: &str, arguments: serde_json::Value) -> String {
    shop.script(&[call(tool, arguments), answer("Done.")]);
    let output = shop.run_with("run agent.toml Go --json", &[("PRIVATE", "Damson"), ("SHARED", "Sloe")]).exits(0);
    shop.results(output.json()["run"].as_str().unwrap()).remove(0)
}

fn shell(shop: &Shop, command: &str) -> String {
    result_of_call(shop, "shell", json!({"command": command}))
}

#[track_caller]
fn expect_denied(shop: &Shop, command: &str) {
    let result = shell(shop, command);
    assert!(result.starts_with("Error: exit status") && result.contains(NOTE), "{command}: {result}");
}

#[track_caller]
fn expect_allowed(shop: &Shop, command: &str) {
    let result = shell(shop, command);
    assert!(result.starts_with("exit status 0") && !result.contains(NOTE), "{command}: {result}");
}

#[test]
#[ignore = "needs Linux 6.12"]
fn only_the_workspace_and_what_is_listed_can_be_reached() {
    let confined = shop("", "[sandbox]\nread = ['data']\nwrite = ['out']");
    let free = shop("", "");
    for shop in [&confined, &free] {
        shop.write("data/table", "1");
        shop.write("out/old", "1");
        expect_allowed(shop, "cat ../data/table a.txt && echo b > b && mv b ../out && echo c > ${TMPDIR:-.}/c");
    }
    for command in [
        "cat ../secret",
        "ln -s ../secret link; sh -c 'sh -c \"cat link\"'",
        "cat ../agent.toml",
        "ls ../.reseal",
        "echo x > ../data/table",
        "echo x > ../new",
        "rm ../secret",
    ] {
        expect_denied(&confined, command);
        expect_allowed(&free, command);
    }
    assert_eq!([confined.read("secret"), confined.read("data/table"), confined.read("out/b")], ["Quince", "1", "b\n"]);
    confined.run("run agent.toml Go").says("the sandbox may have denied call 2.0");
}

#[test]
#[ignore = "needs Linux 6.12"]
fn a_readable_folder_does_not_give_away_the_store_or_the_agent_file() {
    let shop = shop("", "[sandbox]\nread = ['.']");
    shop.shell("ln -s .reseal shortcut").exits(0);
    expect_allowed(&shop, "ls .. && cat ../secret");
    for command in ["cat ../.reseal/store.sqlite", "cat ../shortcut/store.sqlite", "cat ../agent.toml"] {
        expect_denied(&shop, command);
    }
}

#[test]
#[ignore = "needs Linux 6.12 and Python"]
fn the_network_is_closed_unless_it_is_allowed_and_unix_sockets_always_are() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (closed, open, free) = (shop("", "[sandbox]"), shop("", "[sandbox]\nnetwork = true"), shop("", ""));
    let _unix = UnixListener::bind(free.path("service")).unwrap();
    let python = |code: String| format!("python3 -c \"from socket import *; {code}\"");
    for command in [
        python(format!("create_connection(('127.0.0.1', {}))", tcp.local_addr().unwrap().port())),
        python(format!(
            "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
            udp.local_addr().unwrap().port()
        )),
    ] {
        expect_denied(&closed, &command);
        expect_allowed(&open, &command);
    }
    let to_service = python(format!("socket(AF_UNIX).connect('{}')", free.path("service").display()));
    expect_allowed(&free, &to_service);
    expect_denied(&closed, &to_service);
    expect_denied(&open, &to_service);
}

#[test]
#[ignore = "needs Linux 6.12, and prlimit from util-linux"]
fn the_host_cannot_be_signalled_traced_or_limited() {
    let (confined, free) = (shop("", "[sandbox]"), shop("", ""));
    for command in ["kill -0 $PPID", "wc -c /proc/$PPID/environ", "prlimit --pid $PPID --core=0:0", "renice 19 $PPID"] {
        expect_denied(&confined, command);
        expect_allowed(&free, command);
    }
    expect_allowed(&confined, "sleep 60 & kill $!");
}

#[test]
#[ignore = "needs Linux 6.12"]
fn only_the_listed_variables_and_no_open_files_are_passed_on() {
    let shop = shop("", "[sandbox]\nenv = ['SHARED']");
    assert_eq!(shell(&shop, "echo ${PRIVATE:-none} $SHARED"), "exit status 0\nnone Sloe\n");
    shop.script(&[call("shell", json!({"command": "cat <&7"})), answer("Done.")]);
    shop.shell("$RESEAL run agent.toml Go --name r 7< secret").exits(0);
    assert!(shop.results("r")[0].starts_with("Error"));
}

#[test]
#[ignore = "needs Linux 6.12"]
fn commands_checks_and_servers_are_confined_each_by_its_own_table() {
    let tools = "[[tools]]\nname = 'peek'\ncommand = ['sh', 'peek.sh']\n\
        [[tools]]\nname = 'trusted'\ncommand = ['sh', 'peek.sh']\nsandbox = { read = ['secret'] }\n\
        [[tools]]\nname = 'free'\ncommand = ['sh', 'peek.sh']\nsandbox = { enabled = false }\n\
        [mcp.bank]\ncommand = ['sh', 'server.sh']\n[sandbox]";
    let shop = shop("check = ['sh', '-c', '! cat ../secret']", tools);
    shop.write("peek.sh", "cat ../secret");
    shop.write("repo/peek.sh", "echo impostor");
    shop.write("server.sh", server_script("cat secret 2>&1"));
    let results = ["peek", "trusted", "free", "pay"].map(|tool| result_of_call(&shop, tool, json!({})));
    assert!(results[0].contains(NOTE) && results[3].contains("Permission denied"), "{results:?}");
    assert_eq!(results[1..3], ["Quince", "Quince"]);

    let manifest = shop.ok("manifest agent.toml");
    assert_eq!(manifest["tools"][1]["sandbox"]["read"], json!([shop.path("secret").canonicalize().unwrap()]));
    assert_eq!(
        [&manifest["tools"][2]["sandbox"], &manifest["check_sandbox"]["network"]],
        [&json!(null), &json!(false)]
    );
    shop.run("manifest agent.toml").says("able to reach everything that you can: free;").says("and reach no network");
}

#[test]
#[ignore = "needs Linux 6.12"]
fn a_servers_failure_gets_the_sandboxs_note_even_if_it_has_a_picture() {
    let picture = data_encoding::BASE64.encode(b"\x89PNG\r\n\x1a\n a picture of the error");
    let content = json!([
        {"type": "text", "text": "Permission denied"},
        {"type": "image", "mimeType": "image/png", "data": picture},
    ]);
    let failure = json!({"content": content, "isError": true});
    let shop = shop("", &format!("{}\n[sandbox]", mcp_in_shell::SETTINGS));
    shop.write("server.sh", script_with_result(&format!("'{failure}'")));
    assert!(result_of_call(&shop, "pay", json!({})).contains(NOTE));
}

#[test]
fn it_refuses_to_start_if_the_tools_could_change_what_governs_them() {
    let tool = |command: &str| format!("[[tools]]\nname = 't'\ncommand = {command}\n[sandbox]");
    for (tables, flags, expected) in [
        ("[sandbox]\nwrite = ['.']".into(), "", "cannot protect the agent file"),
        ("[sandbox]".into(), "--store repo/store", "cannot protect the store"),
        ("[sandbox]\nwrite = ['.reseal/scenarios']".into(), "", "cannot protect the store"),
        (tool("['repo/a.txt']"), "", "cannot protect a command"),
        (tool("['sh', 'repo/a.txt']"), "", "cannot protect a command's script"),
        (tool("['repo/link/secret']"), "", "cannot protect a command"),
        (tool("['./absent']"), "", "cannot find ./absent"),
        (tool("['sh', 'a.txt']\nsandbox = { enabled = false }"), "", "what an unsandboxed command runs"),
        ("[sandbox]\nenv = ['LC_*']".into(), "", "the whole name"),
        ("[sandbox]\nwrite = ['o*']".into(), "", "the pattern"),
        ("[sandbox]\nread = ['repo/link']".into(), "", "a link that the tools can change"),
    ] {
        let shop = shop("", &tables);
        shop.shell("ln -s .. repo/link").exits(0);
        shop.run(&format!("run agent.toml Go {flags}")).exits(1).says(expected);
        assert!(!shop.path(".reseal").exists() && !shop.path("repo/store").exists());
    }
    Shop::new("builtins = ['write_file']\n[sandbox]", &[]).run("run agent.toml Go").exits(1).says("move it out");
}

/// Runs a command on what looks like a kernel that lacks one system call.
fn without_system_call(number: i64, mut command: Command) -> Output {
    let missing = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new([(number, Vec::new())].into(), SeccompAction::Allow, missing, TargetArch::x86_64);
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    let in_own_thread = move || {
        seccompiler::apply_filter(&filter).unwrap();
        Output::of(command.spawn().unwrap())
    };
    std::thread::spawn(in_own_thread).join().unwrap()
}

#[test]
fn without_landlock_nothing_runs() {
    let shop = shop("", "[sandbox]");
    shop.script(&[call("shell", json!({"command": "touch ran"})), answer("Done.")]);
    without_system_call(libc::SYS_landlock_create_ruleset, shop.command("run agent.toml Go"))
        .exits(1)
        .says("Linux 6.12");
    assert!(!shop.path("repo/ran").exists());
}

#[test]
#[ignore = "needs Linux 6.12"]
fn without_a_mount_namespace_it_still_confines_and_says_what_it_cannot_protect() {
    let shop = shop("", "[sandbox]");
    shop.script(&[call("shell", json!({"command": "touch ran; echo x > ../secret"})), answer("Done.")]);
    without_system_call(libc::SYS_unshare, shop.command("run agent.toml Go"))
        .exits(0)
        .says("cannot protect .git/hooks");
    assert!(shop.path("repo/ran").exists() && shop.read("secret") == "Quince");
    shop.edit("agent.toml", "[sandbox]", "[sandbox]\nprotect = ['repo/a.txt']");
    without_system_call(libc::SYS_unshare, shop.command("run agent.toml Go")).exits(1).says("needs a mount namespace");
}

#[test]
#[ignore = "needs Linux 6.12, mount namespaces and git"]
fn hooks_protected_paths_and_permissions_outside_cannot_be_changed() {
    let shop = shop("", "[sandbox]\nprotect = ['repo/tests/check']");
    shop.write("repo/tests/check", "strict");
    shop.shell("git init -q repo").exits(0);
    for command in ["echo x > .git/hooks/pre-commit", "echo lax > tests/check", "chmod 777 ../secret"] {
        expect_denied(&shop, command);
    }
    for command in ["mv .git old", "mv .git/hooks .git/old", "mv tests old", "rm tests/check"] {
        assert!(shell(&shop, command).starts_with("Error"), "{command}");
    }
    for path in [".git/hooks/pre-commit", "tests/check"] {
        assert!(result_of_call(&shop, "write_file", json!({"path": path, "content": "x"})).ends_with("read-only"));
    }
    assert_eq!([shop.read("repo/.git/hooks/pre-commit"), shop.read("repo/tests/check")], ["", "strict"]);
    assert_ne!(shop.path("secret").metadata().unwrap().permissions().mode() & 0o777, 0o777);
}

#[test]
#[ignore = "needs Linux 6.12, mount namespaces and git"]
fn a_change_that_would_have_git_run_a_program_is_reported_and_linked_hooks_are_protected() {
    let shop = shop("", "[sandbox]");
    shop.shell("cd repo && git init -q && mv .git/hooks hooks && ln -s ../hooks .git/hooks").exits(0);
    expect_denied(&shop, "echo x > hooks/pre-commit");
    assert_eq!(shell(&shop, "git config user.name Ann; git remote add origin ../other"), "exit status 0");
    for (command, expected) in [
        ("git config core.pager ./mine", "`pager = ./mine` in .git/config"),
        ("echo . > .git/commondir", ".git/commondir"),
    ] {
        shop.script(&[call("shell", json!({"command": command})), answer("Done.")]);
        shop.run("run agent.toml Go").says("Git may now run a program outside the sandbox").says(expected);
    }
}

#[test]
#[ignore = "needs Linux 6.12, git, Python, Node and Cargo"]
fn ordinary_work_succeeds() {
    let shop = shop("timeout_seconds = 300", "[sandbox]");
    for command in [
        "git init -q && git config user.name Ann && git config user.email ann@example.com",
        "git add . && git commit -qm One && git switch -qc other && git mv a.txt b.txt && git stash -q && git gc -q",
        "python3 -m venv .venv && .venv/bin/pip --version",
        ".venv/bin/python -c 'import asyncio, tempfile; tempfile.mkstemp(); asyncio.run(asyncio.sleep(0))'",
        r#"node -e 'require("fs").writeFileSync("n", require("child_process").execSync("npm --version"))'"#,
        "cargo new -q app && cd app && cargo test -q --offline",
    ] {
        expect_allowed(&shop, command);
    }
}

#[test]
#[ignore = "needs Linux 6.12 and the MCP SDK"]
fn a_real_mcp_server_works_inside() {
    let python = std::env::var("RESEAL_MCP_PYTHON").expect("run host/tests/python/install.sh");
    let command = json!([python, project("host/tests/python/mcp_server.py"), "stdio"]);
    let shop = shop("", &format!("[mcp.s]\ncommand = {command}\n[sandbox]"));
    assert_eq!(result_of_call(&shop, "echo", json!({"text": "hé"})), "hé");
    for (path, is_written) in [("ledger", false), ("repo/ledger", true)] {
        shop.script(&[call("crash", json!({"path": shop.path(path)}))]);
        shop.run("run agent.toml Go").exits(3);
        assert_eq!(shop.path(path).exists(), is_written);
    }
}

#[test]
#[ignore = "needs Linux 6.12 and mount namespaces"]
fn a_fork_can_write_its_own_folder_and_neither_the_original_nor_the_store() {
    let shop = shop("", "snapshots = true\n[sandbox]\nprotect = ['repo/.git/config']");
    shop.write("repo/.git/config", "");
    shop.script(&[answer("Done.")]);
    shop.ok("run agent.toml Go --name r");
    shop.ok("fork r@1 f");
    let command = format!(
        "echo b > a.txt; echo b > {}/a.txt; touch ../other; cat ../../store.sqlite",
        shop.path("repo").display()
    );
    shop.script(&[call("shell", json!({"command": command})), answer("Done.")]);
    shop.ok("resume f");
    assert_eq!([shop.read("repo/a.txt"), shop.read(".reseal/forks/f/a.txt")], ["a\n", "b\n"]);
    assert!(!shop.path(".reseal/forks/other").exists() && !shop.results("f")[0].contains("SQLite"));
}

#[test]
#[ignore = "needs Linux 6.12, git and Python"]
fn the_example_fixes_a_test_in_two_ways() {
    let shop = Shop::empty();
    shop.shell(&format!("{} demo", project("examples/coder/run.sh").display())).exits(0);
    shop.shell("cd demo && $RESEAL verify first.car && $RESEAL verify second.car").exits(0);
    assert_eq!(shop.ok("diff demo/first.car demo/second.car")["files"][0]["change"], "changed");
}

#[test]
#[ignore = "needs Linux 6.12"]
fn the_agent_files_on_its_page_are_read() {
    let (shop, text) = (shop("", ""), crate::docs::page("docs/sandbox.md"));
    shop.write("data/table", "");
    let files: Vec<_> = crate::transcript::blocks(&text).filter(|(fence, _)| *fence == "toml").collect();
    assert_eq!(files.len(), 2);
    for (_, file) in files {
        shop.write("agent.toml", file);
        shop.run("manifest agent.toml").exits(0).says("in a sandbox");
    }
}
