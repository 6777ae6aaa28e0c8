//! Outside loops: which calls may start, and what a crash leaves behind.

use serde_json::json;

use crate::{
    program::{Program, fails, is, pay, pay_for, user},
    support::Shop,
};

fn gated(shop: &Shop) -> Program {
    Program::open(shop, json!({"ask": ["pay"]}))
}

fn plain(shop: &Shop) -> Program {
    Program::open(shop, json!({}))
}

#[test]
fn an_approval_starts_nothing_and_the_program_then_starts_the_call_once() {
    let shop = Shop::empty();
    let waiting = is(gated(&shop).send("call", pay(5)), "waiting");
    assert!(waiting["message"].as_str().unwrap().contains("`reseal approve r 1.0`"), "{waiting}");
    assert_eq!(waiting["status"]["state"], "approval");

    shop.run(r#"approve r --arguments '{"cents": 4}'"#).exits(0).says("Run its program again");
    assert_eq!(shop.ok("status r")["calls"][0]["state"], "queued");
    shop.run("resume r").exits(1).says("run that program again");

    let mut program = gated(&shop);
    assert_eq!(is(program.run(pay(5), json!(null)), "live")["arguments"], json!({"cents": 4}));
    is(program.close(), "closed");
    let root = shop.ok("status r")["root"].clone();

    let mut program = gated(&shop);
    assert_eq!(is(program.send("call", pay(5)), "recorded")["value"], json!(null));
    is(program.close(), "closed");
    let status = shop.ok("status r");
    assert_eq!((&status["state"], &status["root"]), (&json!("finished"), &root));
}

#[test]
fn a_write_without_a_result_waits_for_a_person_and_other_calls_run_again_under_their_key() {
    let shop = Shop::empty();
    let calls =
        ["read", "idempotent", "write"].map(|effect| json!({"name": effect, "arguments": {}, "effect": effect}));
    let mut program = plain(&shop);
    let keys = calls.clone().map(|call| is(program.send("call", call), "live")["key"].clone());
    assert_eq!(shop.ok("status r")["calls"][2]["running"], true);
    shop.run("resolve r --retry").exits(1).says("still running");
    drop(program);

    let mut program = plain(&shop);
    for index in [1, 0] {
        assert_eq!(is(program.run(calls[index].clone(), json!(1)), "live")["key"], keys[index]);
    }
    assert_eq!(is(program.send("call", calls[2].clone()), "waiting")["status"]["state"], "unknown");

    shop.ok("fork r other");
    shop.ok("resolve other --result 'It went through.'");
    let mut other = Program::open(&shop, json!({"run": "other"}));
    assert_eq!(is(other.send("call", calls[2].clone()), "resolved")["text"], "It went through.");

    shop.ok("resolve r --retry");
    assert_eq!(is(plain(&shop).send("call", calls[2].clone()), "live")["key"], keys[2]);
    is(plain(&shop).send("call", calls[2].clone()), "waiting");
}

#[test]
fn an_abandoned_write_stops_the_program_and_is_not_started_again() {
    for waits in [false, true] {
        let shop = Shop::empty();
        let mut program = Program::open(&shop, json!({"wait": waits}));
        program.ask(&[user("Pay.")], &["a", "b"]);
        let live = is(program.send("call", pay_for("a", 5)), "live");
        is(program.send("abandon", json!({"call": live["call"]})), "abandoned");

        assert_eq!(is(program.send("call", pay_for("a", 5)), "waiting")["status"]["state"], "unknown");
        is(program.send("call", pay(5)), "waiting");
        is(program.ask(&[user("Pay."), json!("timed out")], &[]), "waiting");
        is(program.run(pay_for("b", 6), json!("paid")), "live");
        is(program.close(), "waiting");
    }
}

#[test]
fn an_abandoned_read_is_tried_again_as_the_same_call() {
    let shop = Shop::empty();
    let stock = json!({"name": "stock", "arguments": {}, "effect": "read"});
    let mut program = plain(&shop);
    let first = is(program.send("call", stock.clone()), "live");
    is(program.send("abandon", json!({"call": first["call"]})), "abandoned");
    assert_eq!(program.run(stock.clone(), json!(12)), first);
    is(program.close(), "closed");

    let mut replay = Program::open(&shop, json!({"replay": "r"}));
    assert_eq!(is(replay.send("call", stock), "recorded")["value"], 12);
    is(replay.close(), "closed");
}

#[test]
fn a_waiting_call_holds_up_neither_the_other_calls_of_its_reply_nor_the_steps_inside_them() {
    let shop = Shop::empty();
    let mut program = gated(&shop);
    program.ask(&[user("Pay.")], &["a", "b", "c", "skipped"]);
    let running = is(program.send("call", json!({"name": "mail", "arguments": {}, "provider_id": "c"})), "live");
    is(program.send("call", pay_for("b", 2)), "waiting");
    is(program.send("call", pay_for("a", 1)), "waiting");
    is(program.run(json!({"name": "now", "arguments": {}, "parent": running["call"]}), json!(1)), "live");
    program.finish(&running, json!("sent"));

    // The framework has swallowed the stop, and tells the model that the tool failed.
    is(program.ask(&[user("Pay."), json!("error")], &[]), "waiting");
    is(program.send("call", json!({"name": "log", "arguments": {}})), "waiting");
    let status = is(program.close(), "waiting")["status"].clone();
    let states: Vec<_> = status["calls"].as_array().unwrap().iter().map(|call| &call["state"]).collect();
    assert_eq!(states, ["approval", "approval"]);
}

#[test]
fn a_tool_that_swallows_a_stop_gets_no_result() {
    let shop = Shop::empty();
    let agent = json!({"name": "clerk", "arguments": {}, "effect": "read"});
    let mut inner = pay(5);
    let mut program = gated(&shop);
    inner["parent"] = is(program.send("call", agent.clone()), "live")["call"].clone();
    is(program.send("call", inner.clone()), "waiting");
    is(program.send("seal_result", json!({"call": "1.0", "value": "It failed."})), "waiting");

    shop.ok("deny r --reason 'Too much.'");
    let mut program = gated(&shop);
    is(program.send("call", agent), "live");
    let denied = is(program.send("call", inner), "denied");
    assert!(denied["message"].as_str().unwrap().ends_with("Their reason: Too much."));
}

#[test]
fn a_program_that_waits_sees_a_decision_from_another_process() {
    let shop = Shop::empty();
    let mut program = Program::open(&shop, json!({"mode": "task", "wait": true}));
    for _ in 0..2 {
        is(program.try_once("call", pay(5)), "again");
    }
    shop.ok("approve r");
    assert_eq!(is(program.try_once("call", pay(5)), "live")["call"], "1.0");
}

#[test]
fn new_options_apply_from_the_next_live_step() {
    let shop = Shop::empty();
    is(gated(&shop).send("call", pay(5)), "waiting");
    // Dropping the gate does not approve what already waits.
    is(plain(&shop).send("call", pay(5)), "waiting");
    shop.ok("approve r");
    let denied = is(Program::open(&shop, json!({"mode": "chat"})).send("call", pay(5)), "denied");
    assert!(denied["message"].as_str().unwrap().contains("chat mode"));
    assert_eq!(shop.ok("verify r")["amendments"], json!([2, 4]));
}

#[test]
fn a_budget_stops_the_next_request_and_a_grant_lets_it_go() {
    for (limit, amount) in [
        ("model_calls_per_episode", json!(1)),
        ("tokens_per_episode", json!(9)),
        ("cost_per_episode", json!(0.000_009)),
    ] {
        let shop = Shop::empty();
        let options = json!({"limits": {limit: amount}, "price": {"input": 1, "output": 1}});
        let play = || {
            let mut program = Program::open(&shop, options.clone());
            program.ask(&[user("One.")], &[]);
            program.ask(&[user("Two.")], &[])
        };
        for _ in 0..2 {
            assert_eq!(is(play(), "waiting")["status"]["reason"], limit);
        }
        shop.ok(&format!("resume r --grant {limit}=100"));
        is(play(), "live");
    }
}

#[test]
fn of_two_executions_only_the_first_to_seal_goes_on_and_no_result_is_lost() {
    let shop = Shop::empty();
    let (mut first, mut second) = (plain(&shop), plain(&shop));
    let ticket = is(second.send("request", json!({"messages": []})), "live")["ticket"].clone();
    let running = is(first.send("call", pay(5)), "live");
    fails(&second.send("seal_reply", json!({"ticket": ticket, "value": 1})), "conflict", "another execution");
    fails(&second.send("call", pay(5)), "conflict", "another execution");

    let mut third = plain(&shop);
    is(third.try_once("call", pay(6)), "again");
    assert_eq!(is(third.send("call", pay(5)), "waiting")["status"]["busy"], true);
    first.finish(&running, json!("paid"));
    is(plain(&shop).send("call", pay(5)), "recorded");
}

#[test]
fn a_result_that_is_too_large_names_its_tool_and_leaves_the_write_unknown() {
    let shop = Shop::empty();
    let options = json!({"limits": {"result_bytes": 4}});
    let mut program = Program::open(&shop, options.clone());
    is(program.run(pay(1), json!(1234)), "live");
    let call = is(program.send("call", pay(2)), "live")["call"].clone();
    fails(&program.send("seal_result", json!({"call": call, "value": 12345})), "over_limit", "\"pay\"");
    assert_eq!(shop.ok("status r")["state"], "unknown");
    shop.ok("resolve r --result 1");
}

#[test]
fn a_failed_read_is_tried_again_only_while_nothing_has_followed_it() {
    let shop = Shop::empty();
    let read = json!({"name": "clerk", "arguments": {}, "effect": "read"});
    let fail_after_paying = |expected: &str| {
        let mut program = plain(&shop);
        let call = is(program.send("call", read.clone()), "live")["call"].clone();
        is(program.run(json!({"name": "pay", "arguments": {}, "parent": call}), json!(1)), expected);
        is(program.send("seal_result", json!({"call": call, "value": "timeout", "failed": true})), "sealed");
        program
    };
    drop(fail_after_paying("live"));
    let mut program = fail_after_paying("recorded");
    let write = is(program.send("call", pay(1)), "live");
    is(program.send("seal_result", json!({"call": write["call"], "value": "declined", "failed": true})), "sealed");

    let mut program = plain(&shop);
    for call in [read.clone(), pay(1)] {
        assert_eq!(is(program.send("call", call), "recorded")["failed"], true);
    }
}

#[test]
fn calls_past_calls_per_reply_wait_for_a_free_place() {
    let shop = Shop::empty();
    let mut program = Program::open(&shop, json!({"limits": {"calls_per_reply": 2}}));
    let first = is(program.send("call", pay(1)), "live");
    is(program.send("call", pay(2)), "live");
    is(program.try_once("call", pay(3)), "again");
    is(program.send("call", json!({"name": "inner", "arguments": {}, "parent": first["call"]})), "live");
    program.finish(&first, json!(1));
    is(program.try_once("call", pay(3)), "live");
}

#[test]
fn a_cancelled_run_starts_nothing() {
    let shop = Shop::empty();
    is(gated(&shop).send("call", pay(5)), "waiting");
    shop.ok("cancel r");
    fails(&gated(&shop).send("call", pay(5)), "cancelled", "another name");
}

#[test]
fn bad_options_and_runs_of_another_kind_are_refused_and_make_no_run() {
    let shop = Shop::paid();
    let mut driver = shop.drive();
    for (mut line, kind, words) in [
        (json!({"run": "r"}), "definition", "not made by a durable program"),
        (json!({"replay": "r.car"}), "definition", "not made by a durable program"),
        (json!({"run": "a b"}), "name", "a b"),
        (json!({"run": "x", "effects": {"pay": "reed"}}), "request", "reed"),
        (json!({"run": "x", "ask": "pay"}), "request", "sequence"),
        (json!({"run": "x", "limits": {"cost_per_episode": 1}}), "definition", "price"),
        (json!({"run": "x", "ignore": ["("]}), "request", "no regular expression"),
    ] {
        line["op"] = "open".into();
        fails(&driver.send(line), kind, words);
    }
    fails(&driver.send(json!({"op": "close", "session": 9, "completed": true})), "not_found", "session 9");
    assert_eq!(driver.ok(json!({"op": "runs"}))["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_restart_that_leaves_out_the_mode_or_erasable_keeps_them() {
    let shop = Shop::empty();
    is(Program::open(&shop, json!({"mode": "task", "erasable": true})).send("call", pay(1)), "waiting");
    shop.ok("approve r");
    let mut program = plain(&shop);
    is(program.run(pay(1), json!("paid")), "live");
    is(program.send("call", pay(2)), "waiting");
    assert!(!shop.ok("log r").to_string().contains("amend"));
}

#[test]
fn the_journal_names_nobody_for_a_programs_change_of_its_options() {
    let shop = Shop::empty();
    is(plain(&shop).run(pay(1), json!("paid")), "live");
    let mut program = Program::open(&shop, json!({"ask": ["pay"]}));
    program.send("call", pay(1));
    is(program.send("call", pay(2)), "waiting");
    let log = shop.ok("log r");
    let amendment = log.as_array().unwrap().iter().find(|step| step["kind"] == "amend").unwrap();
    assert!(amendment["time"].is_string() && amendment["by"].is_null(), "{amendment}");
}

#[test]
fn a_gate_that_is_nearly_the_tools_name_is_refused() {
    let shop = Shop::empty();
    let call = json!({"name": "pay_now", "arguments": {}});
    fails(&Program::open(&shop, json!({"ask": ["payNow"]})).send("call", call.clone()), "request", "payNow");
    is(Program::open(&shop, json!({"ask": ["payNow"], "effects": {"pay_now": "write"}})).send("call", call), "live");
}

#[test]
fn a_read_that_has_since_become_a_write_does_not_run_again() {
    let as_read = |shop: &Shop| Program::open(shop, json!({"effects": {"pay": "read"}}));
    let interrupted = Shop::empty();
    is(as_read(&interrupted).send("call", pay(1)), "live");
    fails(&plain(&interrupted).send("call", pay(1)), "out_of_turn", "has since become a write");

    let failed = Shop::empty();
    let mut program = as_read(&failed);
    let live = program.send("call", pay(1));
    program.send("seal_result", json!({"call": live["call"], "value": "declined", "failed": true}));
    is(plain(&failed).send("call", pay(1)), "recorded");
}
