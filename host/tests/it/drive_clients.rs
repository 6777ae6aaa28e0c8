//! What `drive` has for client libraries: ids, agents by value, provider ids and claims.

use std::{io::Write, thread};

use reseal::{Action, Command, Executor, Location, Service, Stop};
use serde_json::{Value, json};

use crate::support::{Driver, Shop, TOOLS, answer, call, calls};

fn start(run: &str) -> Value {
    json!({"op": "start", "run": run, "spec": {"prompt": "Mind the shop.", "tools": [{"name": "pay"}]}})
}

fn with_id(mut line: Value, id: impl Into<Value>) -> Value {
    line["id"] = id.into();
    line
}

/// Run `r`, whose write 2.0 an operator has approved from another process.
fn approved_by_an_operator() -> (Shop, Driver) {
    let shop = Shop::empty();
    let mut driver = shop.drive();
    driver.ok(start("r"));
    driver.ok(json!({"op": "input", "run": "r", "text": "Pay."}));
    driver.ok(json!({"op": "reply", "run": "r", "message": call("pay", json!({"cents": 1}))}));
    shop.run("approve r").exits(0).says(r#"{"op": "claim"}"#);
    (shop, driver)
}

fn first_call(driver: &mut Driver, run: &str) -> (Value, Value) {
    let status = driver.ok(json!({"op": "status", "run": run}));
    (status["calls"][0]["state"].clone(), status["calls"][0]["unclaimed"].clone())
}

#[test]
fn a_claimed_write_reaches_the_root_of_one_that_its_driver_approved() {
    let (shop, mut driver) = approved_by_an_operator();
    assert_eq!(first_call(&mut driver, "r"), (json!("unknown"), json!(true)));
    let before = shop.ok("status r");
    let claimed = driver.ok(json!({"op": "claim", "run": "r", "call": "2.0", "step": 3}));
    assert_eq!((&claimed["state"], &claimed["root"]), (&json!("tools"), &before["root"]));
    assert_eq!(first_call(&mut driver, "r"), (json!("ready"), Value::Null));
    assert_eq!(first_call(&mut shop.drive(), "r"), (json!("unknown"), Value::Null));
    assert_eq!(driver.send(json!({"op": "claim", "run": "r"}))["error"]["kind"], "out_of_turn");

    driver.ok(start("own"));
    driver.ok(json!({"op": "input", "run": "own", "text": "Pay."}));
    driver.ok(json!({"op": "reply", "run": "own", "message": call("pay", json!({"cents": 1}))}));
    driver.ok(json!({"op": "approve", "run": "own"}));
    assert_eq!(first_call(&mut shop.drive(), "own"), (json!("unknown"), Value::Null), "its driver may have started it");
    let [claimed, own] =
        ["r", "own"].map(|run| driver.ok(json!({"op": "result", "run": run, "call": "2.0", "content": "paid"})));
    assert_eq!(claimed["root"], own["root"]);
}

#[test]
fn of_many_processes_that_claim_a_write_exactly_one_gets_it() {
    let (shop, _first) = approved_by_an_operator();
    let mut drivers: Vec<Driver> = (0..6).map(|_| shop.drive()).collect();
    for driver in &mut drivers {
        assert_eq!(first_call(driver, "r").1, true);
    }
    thread::scope(|scope| {
        for driver in &mut drivers {
            scope.spawn(|| driver.send(json!({"op": "claim", "run": "r"})));
        }
    });
    let states: Vec<Value> = drivers.iter_mut().map(|driver| first_call(driver, "r").0).collect();
    assert_eq!(states.iter().filter(|state| *state == "ready").count(), 1, "{states:?}");
}

#[test]
fn a_copy_or_an_answer_leaves_nothing_to_claim() {
    let (shop, mut driver) = approved_by_an_operator();
    shop.ok("fork r twin");
    shop.ok("push r far");
    assert_eq!(driver.send(json!({"op": "claim", "run": "twin"}))["error"]["kind"], "out_of_turn");
    assert_eq!(shop.ok("status r --store far")["calls"][0]["unclaimed"], Value::Null);
    assert_eq!(shop.ok("status r@2")["calls"][0]["unclaimed"], Value::Null);

    shop.run("cancel r").exits(1).says("has not been started");

    // A program for release 1 takes the write with a retry.
    assert_eq!(driver.ok(json!({"op": "resolve", "run": "r", "retry": true}))["calls"][0]["state"], "ready");
    assert_eq!(shop.drive().send(json!({"op": "claim", "run": "r"}))["error"]["kind"], "out_of_turn");
}

#[test]
fn an_operators_approval_in_a_child_is_claimed_in_that_child() {
    let shop = Shop::new(&format!("builtins = ['spawn']\n{TOOLS}"), &[]);
    let mut driver = shop.drive();
    driver.ok(json!({"op": "start", "run": "r", "agent": "agent.toml"}));
    driver.ok(json!({"op": "input", "run": "r", "text": "Go"}));
    let spawn = calls(&[("spawn", json!({"task": "Pay."})), ("wait", json!({}))]);
    let child = driver.ok(json!({"op": "reply", "run": "r", "message": spawn}))["children"][0]["run"].clone();
    driver.ok(json!({"op": "reply", "run": child, "message": call("pay", json!({"cents": 1}))}));
    let surfaced = shop.ok("approve r")["calls"][1].clone();
    assert_eq!(
        (&surfaced["run"], &surfaced["unclaimed"], &surfaced["provider_id"]),
        (&child, &json!(true), &json!("c0"))
    );
    let misdirected = driver.send(json!({"op": "claim", "run": "r"}))["error"]["message"].to_string();
    assert!(misdirected.contains(child.as_str().unwrap()), "{misdirected}");
    assert_eq!(driver.ok(json!({"op": "claim", "run": child}))["calls"][0]["state"], "ready");
}

#[test]
fn a_call_has_the_id_that_the_model_gave_it() {
    let shop = Shop::empty();
    let mut driver = shop.drive();
    driver.ok(start("r"));
    driver.ok(json!({"op": "input", "run": "r", "text": "Pay."}));
    let mut message = calls(&[("no_such_tool", json!({})), ("pay", json!({"to": "a"})), ("pay", json!({"to": "b"}))]);
    message["tool_calls"][2]["id"] = Value::Null;
    let status = driver.ok(json!({"op": "reply", "run": "r", "message": message}));
    let ids: Vec<Value> =
        status["calls"].as_array().unwrap().iter().map(|call| json!([call["id"], call["provider_id"]])).collect();
    assert_eq!(ids, [json!(["2.1", "c1"]), json!(["2.2", null])]);
}

#[test]
fn a_spec_stamps_what_the_same_agent_file_stamps() {
    let shop = Shop::empty();
    shop.write(
        "agent.toml",
        "prompt = 'Hi'\n[[tools]]\nname = 'look'\neffect = 'read'\nparameters = { type = 'object' }",
    );
    let mut driver = shop.drive();
    let spec = json!({"prompt": "Hi", "tools": [{"name": "look", "effect": "read", "parameters": {"type": "object"}}]});
    let from_file = driver.ok(json!({"op": "start", "agent": "agent.toml", "mode": "auto"}));
    assert_eq!(driver.ok(json!({"op": "start", "spec": spec, "mode": "auto"}))["root"], from_file["root"]);

    for (spec, kind) in [
        (json!({"promt": "Hi"}), "request"),
        (json!({"child": true}), "definition"),
        (json!({"observed": "{}"}), "definition"),
        (json!({"tools": [{"name": "twice"}, {"name": "twice"}]}), "definition"),
    ] {
        assert_eq!(driver.send(json!({"op": "start", "spec": spec}))["error"]["kind"], kind, "{spec}");
    }
    assert_eq!(shop.ok("runs").as_array().unwrap().len(), 2);
}

#[test]
fn a_slow_run_holds_up_no_other_and_keeps_its_own_order() {
    let shop = Shop::empty();
    // Reading this agent file blocks until the test writes it.
    shop.shell("mkfifo slow.toml").exits(0);
    let mut driver = shop.drive();
    driver.write(json!({"id": "slow start", "op": "start", "run": "slow", "agent": "slow.toml"}));
    driver.write(json!({"id": "slow mistake", "op": "dance", "run": "slow"}));
    driver.write(json!({"id": "slow input", "op": "input", "run": "slow", "text": "Hi"}));
    assert_eq!(driver.ok(with_id(start("quick"), 1))["id"], 1);
    assert_eq!(driver.ok(json!({"id": [2], "op": "context", "run": "quick"}))["id"], json!([2]));
    assert_eq!(driver.ok(json!({"op": "status", "run": "quick"})).get("id"), None);

    shop.write("slow.toml", "prompt = 'Hi'");
    let answers =
        [(); 3].map(|()| driver.read()).map(|answer| json!([answer["id"], answer["step"], answer["error"]["kind"]]));
    assert_eq!(
        json!(answers),
        json!([["slow start", 0, null], ["slow mistake", null, "request"], ["slow input", 1, null]])
    );
}

#[test]
fn lines_that_are_sent_all_at_once_are_all_answered_before_the_end() {
    const RUNS: usize = 50;
    let shop = Shop::empty();
    let mut lines = String::new();
    for step in 0..3 {
        for number in 0..RUNS {
            let run = format!("r{number}");
            let line = match step {
                0 => start(&run),
                1 => json!({"op": "input", "run": run, "text": "Hi"}),
                _ => json!({"op": "reply", "run": run, "message": answer("Hello.")}),
            };
            lines += &format!("{}\n", with_id(line, json!([run, step])));
        }
    }
    shop.write("lines", lines);
    let output = shop.shell("$RESEAL drive < lines").exits(0);
    assert_eq!(output.stdout.lines().count(), 3 * RUNS);
    for line in output.stdout.lines() {
        let answer: Value = serde_json::from_str(line).unwrap();
        assert_eq!(answer["id"], json!([answer["run"], answer["step"]]), "{answer}");
    }
}

#[test]
fn a_write_that_is_left_for_another_process_is_not_ready_in_this_one() {
    let (shop, mut driver) = approved_by_an_operator();
    driver.ok(json!({"op": "claim", "run": "r"}));
    driver.ok(json!({"op": "result", "run": "r", "call": "2.0", "content": "paid"}));
    driver.ok(json!({"op": "reply", "run": "r", "message": call("pay", json!({"cents": 2}))}));

    let service = Service::new(Location::new(shop.path(".reseal")));
    let mut run = service.open("r").unwrap();
    service.apply(&mut run, Command::Approve { call: None, arguments: None }, Executor::Elsewhere).unwrap();
    assert_eq!(reseal::Driver::new().poll(run.status()), Some(Action::Stop(Stop::Waiting)));
    drop(run);
    // The command line prints what release 1 printed.
    let printed = shop.ok("resolve r --retry");
    assert_eq!(
        json!([printed["state"], printed["calls"][0]["state"], printed["calls"][0]["unclaimed"]]),
        json!(["tools", "ready", true])
    );
}

#[test]
fn once_nobody_reads_the_answers_no_more_lines_are_applied() {
    let shop = Shop::empty();
    let mut process = shop.spawn("drive");
    drop(process.stdout.take());
    let mut lines = format!("{}\n", with_id(start("r"), 0));
    lines += &format!("{}\n", json!({"id": 1, "op": "input", "run": "r", "text": "Pay."}));
    process.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    process.wait().unwrap();
    assert_eq!(shop.ok("status r")["step"], 0);
}
