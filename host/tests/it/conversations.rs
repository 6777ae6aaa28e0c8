//! Importing and exporting other people's conversations.

use std::sync::Arc;

use reseal::{Bundle, Engine, Export, Host, SqliteStore, Trust, kernel::LocalTools};
use serde_json::{Value, json};

use crate::support::{SCRIPT, Shop, answer, data, read_json};

const ODD: &str = r#"{"id":7,"messages":[{"role":"user","content":[{"type":"text","text":"Hi"}],"x":1.50},{"role":"assistant","tool_calls":[{"id":"","function":{"name":"f"}},{"id":"","function":{"name":"g","arguments":"{"}}]},{"role":"tool","tool_call_id":"gone","content":null}],"tools":[{"type":"function","function":{"name":"g"}}]}"#;

fn exported(shop: &Shop, run: &str, format: &str) -> String {
    shop.run(&format!("export {run} --format {format} -o -")).exits(0).stdout
}

#[test]
fn everything_survives_and_a_bad_line_is_named() {
    let shop = Shop::empty();
    shop.write(
        "my chats.jsonl",
        [ODD.as_bytes(), b"\n{\"messages\": [\n\n[{\"role\":\"user\"}]\n\xff\n{\"messages\": 3}\n"].concat(),
    );
    let output = shop.run("import 'my chats.jsonl' --json").exits(1).says("line 2 ").says("line 5 ").says("line 6 ");
    assert_eq!(
        output.json().as_array().unwrap().iter().map(|status| &status["run"]).collect::<Vec<_>>(),
        ["my-chats-1", "my-chats-4"]
    );
    assert_eq!(exported(&shop, "my-chats-1", "openai").trim(), ODD);
    assert_eq!(exported(&shop, "my-chats-4", "openai").trim(), r#"{"messages":[{"role":"user"}]}"#);
    shop.run("log my-chats-1").says("our rules would say 2.0 Unknown tool").says("not valid JSON");
    shop.run("send my-chats-1 Hello").exits(1).says("fork");
}

#[test]
fn files_as_people_save_them_give_one_root() {
    let (shop, clean) = (Shop::empty(), json!({"messages": [{"role": "user", "content": "Grüß"}]}));
    let utf16: Vec<u8> = format!("\u{feff}{clean}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let roots = [
        format!("{clean}").into_bytes(),
        format!("\u{feff}\n{clean:#}\n\n").replace('\n', "\r\n").into(),
        format!("[{clean}]").into(),
        utf16,
    ]
    .map(|bytes| {
        shop.write("c.json", bytes);
        shop.ok("import c.json")[0]["root"].clone()
    });
    assert!(roots.iter().all(|root| *root == roots[0]), "{roots:?}");
}

#[test]
fn forked_with_an_agent_it_goes_on_and_every_call_has_a_result() {
    let shop = Shop::empty();
    shop.write("c.json", ODD);
    shop.write("agent.toml", SCRIPT);
    shop.script(&[answer("unused"), answer("Carrying on.")]);
    shop.ok("import c.json");
    shop.ok("fork c-1 mine --agent agent.toml");
    assert_eq!(shop.ok("resume mine")["text"], "Carrying on.");
    assert_eq!(shop.results("mine").len(), 2);
}

#[test]
fn a_run_exports_to_atif_with_its_roots() {
    let shop = Shop::paid();
    let trajectory: Value = exported(&shop, "r", "atif").parse().unwrap();
    assert_eq!(trajectory["extra"]["root"], shop.ok("status r")["root"]);
    let paying = &trajectory["steps"][3];
    assert_eq!(
        paying["tool_calls"],
        json!([{"tool_call_id": "3.0", "function_name": "pay", "arguments": {"cents": 500}}])
    );
    let result = &paying["observation"]["results"][0];
    assert_eq!(
        (&result["source_call_id"], &result["content"], &paying["extra"]["root"]),
        (&json!("3.0"), &json!("paid"), &shop.ok("status r@3")["root"])
    );
    shop.write("t.json", trajectory.to_string());
    shop.ok("import t.json");
    assert_eq!(shop.results("t-1").last().unwrap(), "paid");
}

/// Whether `copy` holds all that `original` does.
fn holds(copy: &Value, original: &Value) -> bool {
    match (copy, original) {
        (Value::Object(_), Value::Object(members)) => members.iter().all(|(key, value)| holds(&copy[key], value)),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(copy, item)| holds(copy, item))
        }
        _ => copy == original,
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_atif_trajectories_come_back_whole() {
    let shop = Shop::empty();
    for file in data("atif")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "json"))
    {
        let run = shop.ok(&format!("import {file:?}"))[0]["run"].clone();
        let (copy, mut original): (Value, _) =
            (exported(&shop, run.as_str().unwrap(), "atif").parse().unwrap(), read_json(&file));
        original["schema_version"] = "ATIF-v1.7".into();
        assert!(holds(&copy, &original), "{file:?} came back as {copy}");
    }
    assert_eq!(shop.ok("runs").as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_conversations_come_back_equal_and_replay_in_both_engines() {
    let (shop, engines, mut count) = (Shop::empty(), [Engine::wasm(), Engine::native(LocalTools::new())], 0);
    let host = Host::new(Arc::new(SqliteStore::open(shop.path(".reseal")).unwrap()), engines[0].clone());
    for file in data("conversations")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "jsonl"))
    {
        let statuses = shop.ok(&format!("import {file:?}"));
        for (status, line) in statuses.as_array().unwrap().iter().zip(std::fs::read_to_string(&file).unwrap().lines()) {
            let snapshot = host.snapshot(status["run"].as_str().unwrap()).unwrap();
            // Compared as text, which keeps the order of keys.
            assert_eq!(
                snapshot.to_openai().unwrap().parse::<Value>().unwrap().to_string(),
                line.parse::<Value>().unwrap().to_string()
            );
            snapshot.export_to(&shop.path("c.car"), &Export::default()).unwrap();
            for engine in &engines {
                let verdict = Bundle::open(shop.path("c.car"))
                    .unwrap()
                    .snapshot(engine)
                    .verify(&Trust::default(), &mut |_, _| {})
                    .unwrap();
                assert!(verdict.ok && json!(verdict.root) == status["root"], "{verdict:?}");
            }
            count += 1;
        }
    }
    assert_eq!(count, 298);
}
