//! Whatever `shell` cuts or ends, it says so.

use serde_json::json;

use crate::support::{Shop, answer, call};

fn shop(command: &str, settings: &str) -> Shop {
    let settings = format!("mode = 'auto'\nbuiltins = ['shell']\n{settings}");
    Shop::new(&settings, &[call("shell", json!({"command": command})), answer("Done.")])
}

fn result_of(command: &str) -> String {
    let shop = shop(command, "");
    shop.ok("run agent.toml Go --name r");
    shop.ok("log r")[3]["text"].as_str().unwrap().into()
}

#[test]
fn a_job_in_the_background_is_said_to_have_ended() {
    assert!(result_of("sleep 60 > /dev/null 2>&1 & echo started").ends_with("in the background were ended with it.]"));
    assert_eq!(result_of("echo a | cat; sleep 0.1 & wait"), "exit status 0\na\n");
}

#[test]
fn a_long_stderr_keeps_its_start() {
    let result = result_of("(echo first; seq 100000) >&2");
    assert!(result.starts_with("exit status 0\nfirst\n1\n") && result.ends_with("\n100000\n"));
}

#[test]
fn output_that_is_not_utf8_is_marked() {
    assert!(result_of(r"printf 'caf\351'").contains("[Some of this output is not UTF-8"));
}

#[test]
fn the_output_before_a_timeout_is_shown_until_the_call_is_resolved() {
    let shop = shop("echo $((40 + 1)) passed; sleep 60", "timeout_seconds = 1");
    shop.run("run agent.toml Go --name r").exits(3).says("41 passed");
    shop.run("status r").says("    | 41 passed");
    assert!(shop.ok("status r")["calls"][0]["report"].as_str().unwrap().ends_with("it printed:\n41 passed"));
    shop.run("erase r --matching '41 passed' --yes").says("the text is in the output of an unknown call");
    shop.ok("resolve r --result Passed");
    assert_eq!(shop.path(".reseal/attempts").read_dir().unwrap().count(), 0);
}

#[test]
fn that_output_goes_when_its_run_is_removed() {
    let shop = shop("echo $((40 + 1)) passed; sleep 60", "timeout_seconds = 0.3");
    shop.run("run agent.toml Go --name r").exits(3);
    shop.shell("grep -r '41 passed' .reseal/attempts").exits(0);
    shop.ok("rm r");
    shop.shell("grep -r '41 passed' .reseal/attempts").exits(1);
}

#[test]
fn a_read_that_times_out_tells_the_model_what_it_printed() {
    let tool =
        "[[tools]]\nname = 'look'\neffect = 'read'\ntimeout_seconds = 1\ncommand = ['sh', '-c', 'echo half; sleep 60']";
    let shop = Shop::new(tool, &[call("look", json!({})), answer("Done.")]);
    shop.ok("run agent.toml Go --name r");
    assert!(shop.results("r")[0].ends_with("two attempts. Until then it printed:\nhalf\n"));
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_command_that_asks_on_the_terminal_fails_at_once() {
    let shop = shop("read password < /dev/tty", "timeout_seconds = 20");
    shop.shell(r#"script -qec "$RESEAL run agent.toml Go --name r" /dev/null"#).exits(0);
    assert!(shop.results("r")[0].starts_with("Error: exit status"));
}
