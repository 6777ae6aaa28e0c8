//! The `drive` protocol.

use serde_json::{Value, json};

use crate::support::{Shop, answer, call, data};

const AGENT: &str = "prompt = 'Mind the shop.'\n[[tools]]\nname = 'pay'";

fn shop() -> Shop {
    let shop = Shop::empty();
    shop.write("agent.toml", AGENT);
    shop
}

fn ops(run: &str) -> Vec<Value> {
    vec![
        json!({"op": "start", "run": run, "agent": "agent.toml"}),
        json!({"op": "input", "run": run, "text": "Pay the baker."}),
        json!({"op": "reply", "run": run, "message": call("pay", json!({"cents": 500}))}),
        json!({"op": "approve", "run": run, "call": "2.0"}),
        json!({"op": "result", "run": run, "call": "2.0", "content": "paid", "error": false}),
        json!({"op": "reply", "run": run, "message": call("memory_patch", json!({"tactics": {"paid": 5.0}}))}),
        json!({"op": "reply", "run": run, "message": answer("Paid."), "usage": {"prompt_tokens": 9, "completion_tokens": 1}}),
    ]
}

#[test]
fn the_root_depends_on_no_folder_name_or_restart() {
    let (first, second) = (shop(), shop());
    let mut driver = first.drive();
    let straight: Vec<Value> = ops("one").into_iter().map(|op| driver.ok(op)).collect();
    let restarted: Vec<Value> = ops("two").into_iter().map(|op| second.drive().ok(op)).collect();
    let column = |statuses: &[Value], key: &str| statuses.iter().map(|status| status[key].clone()).collect::<Value>();
    assert_eq!(column(&straight, "root"), column(&restarted, "root"));
    assert_eq!(column(&straight, "state"), json!(["idle", "model", "approval", "tools", "model", "model", "finished"]));
    assert_ne!(straight[3]["calls"][0]["key"], restarted[3]["calls"][0]["key"]);
    assert_eq!(driver.ok(json!({"op": "context", "run": "one"})), second.ok("show two --context"));
}

#[test]
fn a_write_is_ready_only_for_the_process_that_released_it() {
    let shop = shop();
    let (mut driver, status) = (shop.drive(), json!({"op": "status", "run": "r"}));
    ops("r").into_iter().take(4).for_each(|op| _ = driver.ok(op));
    assert_eq!(driver.ok(status.clone())["calls"][0]["state"], "ready");
    assert_eq!(shop.drive().ok(status)["calls"][0]["state"], "unknown");
}

#[test]
fn a_bad_line_is_answered_and_changes_nothing() {
    let shop = shop();
    let mut driver = shop.drive();
    let before = ops("r").into_iter().take(3).map(|op| driver.ok(op)).last().unwrap();
    for (line, kind) in [
        ("{nonsense", "request"),
        (r#"{"op": "fly", "run": "r"}"#, "request"),
        (r#"{"op": "input", "run": "r"}"#, "request"),
        (r#"{"op": "status", "run": "nobody"}"#, "not_found"),
        (r#"{"op": "approve", "run": "r", "step": 1}"#, "stale"),
        (r#"{"op": "result", "run": "r", "call": "2.0", "content": "early"}"#, "out_of_turn"),
        (r#"{"op": "reply", "run": "r", "message": {"content": "twice"}}"#, "out_of_turn"),
        (r#"{"op": "start", "run": "r", "agent": "agent.toml"}"#, "name_taken"),
    ] {
        assert_eq!(driver.send(line)["error"]["kind"], kind, "{line}");
    }
    assert_eq!(driver.ok(json!({"op": "status", "run": "r"})), before);
    shop.run("resume r").exits(1).says("--agent");
    assert_eq!(shop.ok("deny r")["state"], "model");
    assert_eq!(driver.ok(json!({"op": "reply", "run": "r", "step": 3, "message": answer("Fine.")}))["text"], "Fine.");
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_recorded_airline_conversations_run_through_real_activations() {
    let (shop, recorded) =
        (Shop::empty(), std::fs::read_to_string(data("conversations/tau-bench-airline.jsonl")).unwrap());
    let mut driver = shop.drive();
    assert_eq!(recorded.lines().count(), 100);
    for (number, line) in recorded.lines().enumerate() {
        let (run, conversation) = (format!("r{number}"), line.parse::<Value>().unwrap());
        let messages = conversation["messages"].as_array().unwrap();
        let tool = |tool: &Value| json!({"name": tool["name"], "description": tool["description"], "parameters": tool["parameters"].to_string()});
        let tools: Vec<Value> =
            conversation["tools"].as_array().unwrap().iter().map(|it| tool(&it["function"])).collect();
        shop.write(
            "agent.toml",
            toml::to_string(
                &json!({"prompt": messages[0]["content"], "mode": "auto", "memory": false, "tools": tools}),
            )
            .unwrap(),
        );
        let mut status = driver.ok(json!({"op": "start", "run": run, "agent": "agent.toml"}));
        for message in &messages[1..] {
            status = driver.ok(match message["role"].as_str().unwrap() {
                "user" => json!({"op": "input", "run": run, "text": message["content"]}),
                "assistant" => json!({"op": "reply", "run": run, "message": message}),
                _ => {
                    json!({"op": "result", "run": run, "call": status["calls"][0]["id"], "content": message["content"]})
                }
            });
        }
        assert_eq!(
            driver.ok(json!({"op": "context", "run": run})),
            json!({"messages": messages, "tools": conversation["tools"]}),
            "{run}"
        );
        assert_eq!(shop.ok(&format!("replay {run}"))["root"], status["root"]);
    }
}

#[test]
fn a_reply_whose_calls_are_in_another_form_is_refused() {
    let shop = shop();
    let mut driver = shop.drive();
    let before = ops("r").into_iter().take(2).map(|op| driver.ok(op)).last().unwrap();
    let blocks =
        json!([{"type": "text", "text": "Paying."}, {"type": "tool_use", "id": "t", "name": "pay", "input": {}}]);
    let refused = driver.send(json!({"op": "reply", "run": "r", "message": {"role": "assistant", "content": blocks}}));
    assert!(refused["error"]["message"].as_str().is_some_and(|why| why.contains("tool_calls")), "{refused}");
    assert_eq!(driver.ok(json!({"op": "status", "run": "r"})), before);
}

#[test]
fn a_write_stays_ready_however_many_runs_are_open() {
    let shop = shop();
    let mut driver = shop.drive();
    let status = |run: &str| json!({"op": "status", "run": run});
    for number in 0..300 {
        ops(&format!("r{number}")).into_iter().take(4).for_each(|op| _ = driver.ok(op));
    }
    assert_eq!(driver.ok(status("r0"))["calls"][0]["state"], "ready");
    assert_eq!(ops("r0").into_iter().skip(4).map(|op| driver.ok(op)).last().unwrap()["text"], "Paid.");

    // Once another process has taken the write over, it is no longer this one's to start.
    let mut other = shop.drive();
    other.ok(json!({"op": "resolve", "run": "r1", "call": "2.0", "retry": true}));
    assert_eq!(driver.ok(status("r1"))["calls"][0]["state"], "unknown");
}
