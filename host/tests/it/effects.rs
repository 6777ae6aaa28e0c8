//! Writes happen at most once, whatever is killed and whoever races.

use std::process::Child;

use reseal::{
    Host, Reply,
    kernel::{CallState, Effect, Limit, Mode, Spec, Tool},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Output, Shop, answer, call, calls, has_ended, wait_until};

/// Each stage says that it has begun, and waits while its `hold-` file exists.
const STAGED: &str = r#"
mode = "auto"
[[tools]]
name = "before"
effect = "read"
command = ["sh", "stage.sh", "before"]
[[tools]]
name = "pay"
command = ["sh", "stage.sh", "inside"]
[[tools]]
name = "after"
effect = "idempotent"
command = ["sh", "stage.sh", "after"]
"#;

fn staged(held: &str) -> (Shop, Child) {
    let shop = Shop::new(
        STAGED,
        &[call("before", json!({})), call("pay", json!({})), call("after", json!({})), answer("Paid.")],
    );
    shop.write(
        "stage.sh",
        "echo $$ > pid; echo $RESEAL_CALL_KEY >> $1; while [ -e hold-$1 ]; do sleep 0.02; done; printf $1",
    );
    shop.write(&format!("hold-{held}"), "");
    let child = shop.spawn("run agent.toml Pay --name r");
    wait_until("the stage begins", || !shop.read(held).is_empty());
    (shop, child)
}

fn stopped(held: &str, signal: Signal) -> Shop {
    let (shop, child) = staged(held);
    kill_process(Pid::from_child(&child), signal).unwrap();
    Output::of(child).exits(if signal == Signal::KILL { -1 } else { 128 + signal.as_raw() });
    if signal != Signal::KILL {
        wait_until("the tool is gone", || is_gone(&shop));
    }
    std::fs::remove_file(shop.path(&format!("hold-{held}"))).unwrap();
    wait_until("the tool has ended", || is_gone(&shop));
    shop
}

fn is_gone(shop: &Shop) -> bool {
    has_ended(&shop.read("pid"))
}

fn keys(shop: &Shop, stage: &str) -> Vec<String> {
    shop.read(stage).lines().map(String::from).collect()
}

#[test]
fn killed_before_or_after_a_write_the_run_ends_at_the_same_root() {
    let roots = ["before", "after"].map(|held| {
        let shop = stopped(held, Signal::KILL);
        let status = shop.ok("resume r");
        assert_eq!((keys(&shop, "inside").len(), shop.results("r").join(" ")), (1, "before inside after".into()));
        let repeated = keys(&shop, held);
        assert!(repeated.len() == 2 && repeated[0] == repeated[1]);
        status["root"].clone()
    });
    assert_eq!(roots[0], roots[1]);
}

#[test]
fn stopped_inside_a_write_the_run_waits_for_a_person() {
    for signal in [Signal::KILL, Signal::INT, Signal::TERM] {
        let shop = stopped("inside", signal);
        assert_eq!(shop.run("resume r --json").exits(3).json()["calls"][0]["state"], "unknown");
        shop.run("cancel r").exits(1).says("resolve it first");
        assert_eq!(shop.ok("resolve r --result 'the bank has it'")["text"], "Paid.");
        assert_eq!((keys(&shop, "inside").len(), &*shop.results("r")[1]), (1, "the bank has it"));
        shop.ok("verify r");
    }
}

#[test]
fn a_retry_keeps_the_key() {
    let shop = stopped("inside", Signal::KILL);
    shop.ok("resolve r 4.0 --retry");
    let keys = keys(&shop, "inside");
    assert!(keys.len() == 2 && keys[0] == keys[1]);
}

#[test]
fn a_second_driver_is_told_so() {
    let (shop, child) = staged("inside");
    assert_eq!(shop.run("resolve r --retry --json").exits(1).json()["error"]["kind"], "busy");
    shop.ok("gc --keep 1");
    std::fs::remove_file(shop.path("hold-inside")).unwrap();
    Output::of(child).exits(0);
    assert_eq!((keys(&shop, "inside").len(), &shop.ok("verify r")["ok"]), (1, &json!(true)));
}

#[test]
fn racing_processes_cause_one_effect() {
    for command in ["approve r 3.0", "resume r"] {
        let shop = Shop::paying(if command == "resume r" { "mode = 'auto'" } else { "" });
        let script = shop.read("replies.jsonl");
        shop.write("replies.jsonl", if command == "resume r" { "" } else { &script });
        assert_ne!(shop.run("run agent.toml Pay --name r").code, 0);
        shop.write("replies.jsonl", script);
        let racers: Vec<Child> = (0..6).map(|_| shop.spawn(command)).collect();
        let codes: Vec<i32> = racers.into_iter().map(|racer| Output::of(racer).code).collect();
        assert!(codes.contains(&0) && codes.iter().all(|code| *code <= 1), "{codes:?}");
        assert_eq!((shop.payments(), &shop.ok("status r")["text"]), (1, &json!("Paid.")));
    }
}

fn running(settings: &str, script: &str) -> Shop {
    let shop = Shop::new(
        &format!("mode = 'auto'\n[[tools]]\nname = 't'\ncommand = ['sh', 't.sh']\n{settings}"),
        &[call("t", json!({})), answer("Done.")],
    );
    shop.write("t.sh", script);
    shop
}

#[test]
fn a_write_that_times_out_is_unknown_and_its_whole_group_ends() {
    let shop = running("timeout_seconds = 1", "sleep 600 & echo $! > pid; wait");
    assert_eq!(shop.run("run agent.toml Go --json").exits(3).says("timed out").json()["state"], "unknown");
    wait_until("the grandchild is gone", || is_gone(&shop));
}

#[test]
fn what_a_command_leaves_running_ends_with_it() {
    let shop = running("", "sleep 600 & echo $! > pid; echo out; echo why >&2; exit 7");
    shop.ok("run agent.toml Go --name r");
    assert_eq!(shop.results("r"), ["Error: exit status 7\nout\nwhy\n"]);
    wait_until("the grandchild is gone", || is_gone(&shop));
}

#[test]
fn output_is_capped_at_result_bytes() {
    for (script, told) in
        [("printf 12345", "12345"), ("printf 123456", "result_bytes allows 5, and found 6"), ("yes", "too large")]
    {
        let shop = running("effect = 'read'\n[limits]\nresult_bytes = 5", script);
        shop.ok("run agent.toml Go --name r");
        assert!(shop.results("r")[0].contains(told), "{:?}", shop.results("r"));
    }
}

#[test]
fn reads_run_side_by_side_and_are_sealed_in_call_order() {
    let tool = "[[tools]]\nname = 'meet'\neffect = 'read'\ncommand = ['sh', 'meet.sh']";
    let shop = Shop::new(tool, &[calls(&[("meet", json!({"n": 1})), ("meet", json!({"n": 2}))]), answer("Met.")]);
    shop.write(
        "meet.sh",
        "case $(cat) in *1*) until [ -e second ]; do sleep 0.02; done; printf one;; *) touch second; printf two;; esac",
    );
    shop.ok("run agent.toml Go --name r");
    let log = shop.ok("log r");
    assert_eq!((&log[3]["text"], &log[4]["text"]), (&json!("one"), &json!("two")));
}

#[test]
fn a_write_that_prints_too_much_and_then_times_out_is_unknown() {
    let shop = running("timeout_seconds = 1\n[limits]\nresult_bytes = 5", "echo connecting; sleep 600");
    assert_eq!(shop.run("run agent.toml Go --json").exits(3).json()["state"], "unknown");
}

#[test]
fn a_write_whose_shell_reports_a_signal_is_unknown() {
    for (script, state) in [("exit 137", "unknown"), ("exit 143", "unknown"), ("exit 128", "finished")] {
        assert_eq!(running("", script).run("run agent.toml Go --json").json()["state"], state, "{script}");
    }
}

#[test]
fn a_refused_grant_leaves_no_write_released() {
    let shop = running("[limits]\nexternal_calls_per_episode = 0", "true");
    let halted = shop.run("run agent.toml '- Go' --name r --json").exits(4).json();
    shop.run("resume r --grant external_calls_per_episode=1 --grant tokens_per_episode=5").exits(1).says("is off");
    assert_eq!(shop.ok("status r"), halted);
}

#[test]
fn a_write_that_is_ended_for_printing_without_end_is_unknown() {
    let shop = running("[limits]\nresult_bytes = 5", "yes");
    assert_eq!(shop.run("run agent.toml Go --json").exits(3).says("result_bytes").json()["state"], "unknown");
}

#[test]
fn a_refused_set_of_grants_leaves_an_unstarted_write_ready() {
    let shop = Shop::empty();
    let mut spec = Spec::default();
    spec.mode = Mode::Auto;
    spec.tools = vec![Tool::new("pay", "", "{}", Effect::Write)];
    let mut run = Host::open(shop.path("store")).unwrap().start("r", spec).unwrap();
    run.input("Pay.").unwrap();
    let before = run.reply(&Reply::call("pay", "{}")).unwrap().clone();
    assert_eq!(before.calls[0].state, CallState::Ready);

    // The second limit is off, so it can take no grant.
    run.grant_all(&[(Limit::ModelCallsPerEpisode, 1), (Limit::TokensPerEpisode, 5)]).unwrap_err();
    assert_eq!(*run.status(), before);
}
