//! Outside loops: what their chains hold, and the commands that read them.

use reseal::kernel::{Event, Stage};
use serde_json::{Value, json};

use crate::{
    bundles::with_head,
    program::{Program, fails, is, pay, pay_for, user},
    support::Shop,
};

/// Plays run `name` as far as its payment, which is call 2.0.
fn up_to_payment(shop: &Shop, name: &str, input: &str) -> (Program, Value) {
    let mut program = Program::open(shop, json!({"run": name, "ask": ["pay"], "erasable": true}));
    let reply =
        json!({"value": {"own": "form"}, "input": input, "calls": [{"id": "a", "name": "pay", "arguments": "{}"}]});
    let asked = program.exchange(json!({"messages": [user(input)], "fields": {"model": "m"}}), reply);
    let answer = if asked.get("error").is_some() { asked } else { program.run(pay_for("a", 5), json!("paid")) };
    (program, answer)
}

fn paid(shop: &Shop, name: &str, input: &str) {
    is(up_to_payment(shop, name, input).1, "waiting");
    shop.ok(&format!("approve {name}"));
    is(up_to_payment(shop, name, input).0.close(), "closed");
}

#[test]
fn the_log_and_a_diff_show_the_requests_and_the_calls() {
    let shop = Shop::empty();
    paid(&shop, "r", "Pay the baker.");
    let log = shop.ok("log r");
    let kinds: Vec<_> = log.as_array().unwrap().iter().map(|entry| &entry["kind"]).collect();
    assert_eq!(kinds, ["start", "reply", "call", "approve", "launch", "result", "end"]);
    assert_eq!(
        log[1]["request"],
        json!({"messages": [user("Pay the baker.").to_string()], "fields": [r#"{"model":"m"}"#]})
    );
    assert_eq!(log[2]["calls"], json!([{"id": "2.0", "name": "pay", "arguments": r#"{"cents":5}"#}]));
    assert_eq!(log[2]["asked_by"], "1.0");
    shop.run("log r").says("(user) Pay the baker.").says(r#"→ 2.0 pay {"cents":5}"#);

    paid(&shop, "other", "Pay the miller.");
    let diff = shop.run("diff r other --json").json();
    assert_eq!((&diff["common_step"], &diff["right"][0]["input"]), (&json!(0), &json!("Pay the miller.")));
    for command in ["show r --context", "export r --format openai -o r.json"] {
        shop.run(command).exits(1).says("its program builds each prompt");
    }
}

#[test]
fn a_bundle_verifies_alone_unless_a_gated_call_started_without_approval() {
    let shop = Shop::empty();
    paid(&shop, "r", "Pay.");
    let exported = shop.drive().ok(json!({"op": "export", "run": "r", "file": "r.car.zst"}));
    shop.ok(&format!("verify r.car.zst --store nowhere --root {}", exported["root"].as_str().unwrap()));

    shop.ok("export r@2 -o skipped-gate.car");
    with_head(&shop, "skipped-gate.car", |_, head| {
        head.program_calls[0].stage = Stage::Released;
        head.spent.external = 1;
    });
    shop.run("verify skipped-gate.car").exits(5).says("step 2");

    shop.ok("export r@3 -o no-approval.car");
    with_head(&shop, "no-approval.car", |_, head| {
        head.event = Event::launch("2.0".parse().unwrap());
        head.program_calls[0].stage = Stage::Released;
        head.spent.external = 1;
    });
    shop.run("verify no-approval.car").exits(5).says("waits for approval");
}

#[test]
fn text_is_erased_once_the_program_no_longer_needs_it() {
    let shop = Shop::empty();
    up_to_payment(&shop, "r", "Pay account 4417.");
    shop.run("erase r --matching 'account 4417' --yes").exits(1).says("its program is answered from it");
    shop.ok("approve r");
    up_to_payment(&shop, "r", "Pay account 4417.").0.close();

    shop.ok("erase r --matching 'account 4417' --yes");
    assert!(!shop.stores("account 4417"));
    assert_eq!(shop.ok("verify r --allow-erased")["unchecked"], json!([]));
    fails(&up_to_payment(&shop, "r", "Pay account 4417.").1, "erased", "step 1");
}

#[test]
fn a_fork_does_not_start_a_call_that_the_original_may_and_can_replace_a_result() {
    let shop = Shop::empty();
    paid(&shop, "r", "Pay.");
    assert_eq!(shop.ok("fork r@3 approved")["state"], "unknown");
    is(up_to_payment(&shop, "approved", "Pay.").1, "waiting");
    shop.ok("fork r declined --result 2.0=declined");
    assert_eq!(is(up_to_payment(&shop, "declined", "Pay.").1, "resolved")["text"], "declined");
    shop.write("agent.toml", "prompt = 'Hi'");
    shop.run("fork r mixed --agent agent.toml").exits(1).says("cannot be amended into each other");
}

/// The size of the bundle of a run in which two conversations each make `count` requests in turn.
fn bundle_bytes(count: usize, history: fn(Vec<Value>) -> Vec<Value>) -> u64 {
    let shop = Shop::empty();
    let limits = json!({"model_calls_per_episode": 1000, "model_calls_per_activation": 1000});
    for outcome in ["live", "recorded"] {
        let mut program = Program::open(&shop, json!({"erasable": true, "limits": limits}));
        for length in 1..=count {
            for speaker in ["Ann", "Bob"] {
                let said = (0..length).flat_map(|index| [user(&format!("{speaker} {index:0200}")), user("Go on.")]);
                let messages = [user("Be brief.")].into_iter().chain(said).collect();
                is(program.ask(&history(messages), &[]), outcome);
            }
        }
    }
    shop.ok("export r -o r.car");
    shop.path("r.car").metadata().unwrap().len()
}

#[test]
fn a_step_costs_what_it_adds_however_the_history_is_kept() {
    let appended: fn(Vec<Value>) -> Vec<Value> = |messages| messages;
    let trimmed: fn(Vec<Value>) -> Vec<Value> =
        |messages| [&messages[..1], &messages[messages.len() / 4 * 2 + 1..]].concat();
    let rewritten: fn(Vec<Value>) -> Vec<Value> = |mut messages| {
        messages[0] = user(&format!("There are {} messages.", messages.len()));
        messages
    };
    for history in [appended, trimmed, rewritten] {
        let (short, long) = (bundle_bytes(15, history), bundle_bytes(60, history));
        assert!(long < short * 9 / 2, "four times the steps took {long} bytes, against {short}");
    }
}

#[test]
fn the_fuzzer_reaches_every_limit_of_an_outside_loop_in_each_mode() {
    let shop = Shop::empty();
    let limits = json!({
        "model_calls_per_episode": 25, "model_calls_per_activation": 12, "external_calls_per_episode": 6,
        "tokens_per_episode": 3000, "cost_per_episode": 0.004, "input_bytes": 500, "reply_bytes": 500, "result_bytes": 500,
    });
    for mode in ["auto", "task", "chat"] {
        let options = json!({
            "run": mode, "mode": mode, "limits": limits, "price": {"input": 1, "output": 2},
            "ask": ["pay"], "effects": {"stock": "read", "mail": "idempotent"},
        });
        Program::open(&shop, options).send("call", pay(1));
        let report = shop.ok(&format!("fuzz --run {mode} --cases 30"));
        assert_eq!(report["violations"], json!([]));
        assert_eq!(report["limits_reached"].as_array().unwrap().len(), limits.as_object().unwrap().len(), "{report}");
    }
}
