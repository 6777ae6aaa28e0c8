//! What the command says to someone who has not read the manual.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Output, Shop, TOOLS, answer, call, wait_until};

#[test]
fn a_refusal_names_its_cause_and_a_next_step_that_can_be_pasted() {
    let shop = Shop::paid();
    shop.run("run agent.toml Pay --name waits").exits(3);
    shop.shell(
        "$RESEAL fork waits denied && $RESEAL deny denied && $RESEAL fork r@4 lost && $RESEAL push waits 'my store'",
    )
    .exits(0);
    shop.write("notes.txt", "not JSON\n".repeat(40));
    for (line, exit, words) in [
        ("resolve lost", 2, "--result <TEXT>|--failed <TEXT>|--retry"),
        ("erase r", 2, "--matching"),
        ("verify r --root bafyr4idl3h4jo24", 2, "the whole root"),
        ("resume waits --grant turns=1", 2, "the limits are"),
        ("fork denied paid --result 3.0=paid", 1, "was denied at step 4"),
        ("approve lost", 1, "`reseal resolve lost 3.0`"),
        ("send waits Hello", 1, "`reseal approve waits 3.0`"),
        ("fork r.car@1 bare", 0, "`reseal resume bare --agent FILE`"),
        ("--store 'my store' status waits", 0, "`reseal --store 'my store' approve waits 3.0 --agent FILE`"),
        ("run nope.toml Hello", 1, "; check the path\n"),
        ("import notes.txt --json", 1, r#"{"error":{"kind":"conversation","message":"line 1 of"#),
        ("gc --keep 2", 0, "With context_tokens"),
        ("resume r --grant corrections=1", 0, "nothing was granted"),
        ("show r@2 --context", 0, "before it is at @1"),
        ("export r -o r.jsonl", 0, "a bundle is not JSON"),
    ] {
        shop.run(line).exits(exit).says(words);
    }
    assert_eq!(shop.ok("log r@3 --from 9"), json!([]));
}

#[test]
fn a_wrong_url_or_a_missing_key_names_its_setting() {
    for (status, words) in [(404, "base_url, which mostly ends in /v1"), (401, "No key was sent")] {
        let (shop, server) = (Shop::empty(), crate::server::Server::new(vec![crate::server::response(status, "no")]));
        shop.write(
            "agent.toml",
            server.model("openai").lines().filter(|line| !line.contains("api_key_env")).collect::<Vec<_>>().join("\n"),
        );
        shop.run("run agent.toml Hello").exits(1).says(words).says("Started run");
        shop.run("manifest agent.toml").exits(0).says("the model reaches: http://127.0.0.1:");
    }
}

#[test]
fn what_fails_is_said_while_the_run_goes_on() {
    let broken = "[[tools]]\nname = 'jam'\neffect = 'read'\ncommand = ['sh', '-c', 'echo out of paper; exit 2']";
    let shop = Shop::new(broken, &[call("jam", json!({})), call("bake", json!({})), answer("Sorry.")]);
    let output = shop.run("run agent.toml Go").exits(0);
    output.says(r#"← 2.0 failed: "exit status 2\nout of paper""#).says("← 4.0 failed: \"Unknown tool");
}

#[test]
fn a_write_under_way_is_told_from_one_that_was_lost() {
    let slow =
        "[[tools]]\nname = 'pay'\ncommand = ['sh', '-c', 'touch started; until test -e done; do sleep 0.05; done']";
    let shop = Shop::new(slow, &[call("pay", json!({})), answer("Paid.")]);
    let mut driver = shop.spawn("run agent.toml Pay --name r --mode auto");
    wait_until("the payment starts", || shop.path("started").exists());
    assert_eq!((&shop.ok("status r")["busy"], &shop.ok("runs")[0]["state"]), (&json!(true), &json!("unknown")));
    assert!(!shop.run("status r").says("Another process is driving it").stdout.contains("resolve"));
    assert_eq!(shop.drive().ok(json!({"op": "status", "run": "r"}))["busy"], true);
    driver.kill().unwrap();
    driver.wait().unwrap();
    shop.write("done", "");
    wait_until("the payment ends", || shop.ok("status r")["busy"] == Value::Null);
    shop.run("status r").says("reseal resolve r 2.0");
}

#[test]
fn a_write_that_ended_while_its_status_was_read_was_not_lost() {
    let shop = Shop::paying("");
    shop.run("run agent.toml Pay --name r").exits(3);
    let host = reseal::Host::open(shop.path(".reseal")).unwrap();
    let (mut run, call) = (host.run("r").unwrap(), "3.0".parse().unwrap());
    run.approve(call, None).unwrap();
    let read = host.snapshot("r").unwrap();
    run.result(call, "paid", false).unwrap();
    drop(run);
    let status = reseal::FamilyStatus::at(Some(&host), &read).unwrap().json();
    assert_eq!((&status["state"], &status["busy"]), (&json!("unknown"), &json!(true)));
}

#[test]
fn asking_whether_a_run_is_driven_never_keeps_a_driver_out() {
    let shop = Shop::empty();
    let store = reseal::Host::open(shop.path("store")).unwrap().store().clone();
    std::thread::scope(|scope| {
        let driver = scope.spawn(|| (0..2000).for_each(|_| drop(store.lock("r").unwrap())));
        while !driver.is_finished() {
            store.is_locked("r").unwrap();
            std::thread::yield_now();
        }
    });
}

#[test]
fn a_bundle_shows_no_key_since_it_has_none() {
    let shop = Shop::paid();
    assert!(shop.read("ledger").starts_with(shop.ok("status r@4")["calls"][0]["key"].as_str().unwrap()));
    assert_eq!(shop.ok("status r.car@4")["calls"][0].get("key"), Some(&Value::Null));
}

#[test]
fn a_result_that_cannot_be_stored_is_shown_after_its_cause() {
    let large = "[[tools]]\nname = 'pay'\ncommand = ['sh', '-c', '(echo https://bank/?password=x REF-7; cat /dev/urandom) | head -c 4000000']";
    let shop = Shop::new(large, &[call("pay", json!({}))]);
    shop.run("run agent.toml Pay --name r").exits(3);
    let output = shop.shell("ulimit -f 1000; $RESEAL approve r").exits(1);
    output.says("error: the store failed").says("REF-7").says("and 3995904 more bytes").says("`reseal resolve r 2.0`");
}

#[test]
fn a_driven_run_can_compact_with_no_provider() {
    let shop = Shop::empty();
    shop.write("agent.toml", format!("{TOOLS}\n[model]\ncontext_tokens = 2000"));
    shop.drive().ok(json!({"op": "start", "run": "r", "agent": "agent.toml"}));
    assert_eq!(shop.ok("show r --definition")["context_tokens"], 2000);
    shop.run("run agent.toml Hello").exits(1).says("no [model] with a provider");
    shop.edit("agent.toml", "context_tokens = 2000", "name = 'some-model'");
    shop.run("manifest agent.toml").exits(1).says("has no provider");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let shop = Shop::paid();
    let writing = ["export r -o -", "export r -o /dev/fd/1", "export r --format openai -o -", "view r -o -"];
    for line in ["--help", "completions bash", "log r", "log r --json", "verify r", "runs", "manifest agent.toml"]
        .iter()
        .chain(&writing)
    {
        let writer = std::io::pipe().unwrap().1;
        let output = Output::of(shop.command(line).stdin(Stdio::null()).stdout(writer).spawn().unwrap());
        assert_eq!((output.code, &*output.stderr), (0, ""), "{line}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = r#"eval "$($RESEAL completions bash)"; COMP_WORDS=(reseal $0 $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _reseal reseal "$1" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;
    for (before, start, completed) in [("", "appr", "approve\n"), ("verify", "--sig", "--signers\n")] {
        let shop = Shop::empty();
        let bash = shop.program("bash").args(["-c", complete, before, start]).spawn().unwrap();
        assert_eq!(Output::of(bash).stdout, completed);
    }
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let shop = Shop::paid();
    let has_colour = |settings: &str, line: &str| {
        let script =
            format!(r#"env -u NO_COLOR TERM=xterm {settings} script -qec "$RESEAL {line}" /dev/null </dev/null"#);
        shop.shell(&script).stdout.contains('\x1b')
    };
    assert!(has_colour("", "--help"));
    for line in ["--help", "nonsense", "run agent.toml Pay --mode auto", "log r", "verify r"] {
        assert!(!has_colour("NO_COLOR=1", line), "{line}");
    }
    shop.shell(r#"script -qec "$RESEAL export r -o -" /dev/null </dev/null"#).exits(2).says("not safe for a terminal");
}
