//! Replies that broke other agent runtimes, each with the right outcome.

use serde_json::{Value, json};

use crate::{
    server::{Server, final_answer, response},
    support::{Shop, project, read_json},
};

const SCHEMAS: [(&str, &str); 4] = [
    (
        "get_weather",
        r#"{"type":"object","properties":{"city":{"type":"string"},"units":{"enum":["c","f"]}},"required":["city"]}"#,
    ),
    ("list_items", r#"{"type":"object"}"#),
    (
        "set_price",
        r#"{"type":"object","properties":{"item":{"type":"string"},"price":{"type":"number"}},"required":["item","price"]}"#,
    ),
    ("lookup_order", r#"{"type":"object","properties":{"id":{"type":"integer"}},"required":["id"]}"#),
];

fn check(name: &str, case: &Value, chunk_bytes: usize) {
    let (provider, expect) = (case["provider"].as_str().unwrap(), &case["expect"]);
    let mut responses = case["responses"].as_array().unwrap().clone();
    let served = responses.len();
    responses.extend((expect["outcome"] != "fail").then(|| final_answer(provider, "Done.")));
    let server = Server::with(responses, json!({}), chunk_bytes);
    let tool = |(name, schema): (&str, &str)| {
        format!(
            "[[tools]]\nname = '{name}'\nparameters = '{schema}'\ncommand = ['sh', '-c', 'printf \"{name} %s\\n\" \"$(cat)\" >> ran']\n"
        )
    };
    let (shop, model) = (Shop::empty(), server.model(provider));
    let settings = format!("stream = {}\nnative_tools = {}", case["stream"], case["native_tools"]);
    shop.write("agent.toml", format!("mode = 'auto'\n{}{model}{settings}", SCHEMAS.map(tool).concat()));

    let output = shop.run("run agent.toml Go --name r");
    let ran = |line: &str| {
        line.split_once(' ').map(|(name, text)| json!({"name": name, "arguments": text.parse::<Value>().unwrap()}))
    };
    assert_eq!(json!(shop.read("ran").lines().map(ran).collect::<Vec<_>>()), expect["calls"], "{name}: {output:?}");
    let status = shop.ok("status r");
    if expect["outcome"] == "fail" {
        assert_eq!((output.code, &status["state"], &status["step"]), (1, &json!("model"), &json!(1)), "{name}");
        assert!(output.stderr.contains(expect["cause"].as_str().unwrap_or("reseal resume r")), "{name}: {output:?}");
        return;
    }
    assert_eq!(status["text"], *expect.get("text").unwrap_or(&json!("Done.")), "{name}: {output:?}");
    let is_corrected = shop.ok("log r")[2]["notes"].is_array();
    assert_eq!(is_corrected, expect["outcome"] == "correct", "{name}");
    for echo in expect["echo"].as_array().into_iter().flatten() {
        let request = &server.requests()[served].body;
        assert!(request.contains(echo.as_str().unwrap()), "{name}: no {echo} in {request}");
    }
}

fn check_files(chunk_bytes: usize) {
    let files: Vec<_> =
        project("host/tests/wire-cases").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 29);
    files.iter().for_each(|file| check(&file.to_string_lossy(), &read_json(file), chunk_bytes));
}

#[test]
fn served_whole() {
    check_files(usize::MAX);
}

#[test]
fn served_one_byte_at_a_time() {
    check_files(1);
}

fn events(deltas: &[Value], end: &str) -> Value {
    let event = |delta: &Value| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
    response(200, deltas.iter().map(event).collect::<String>() + end)
}

fn case(provider: &str, response: Value, expect: Value) -> Value {
    json!({"provider": provider, "stream": true, "native_tools": true, "responses": [response], "expect": expect})
}

fn orders(ids: &[u64]) -> Value {
    json!({"outcome": "calls", "calls": ids.iter().map(|id| json!({"name": "lookup_order", "arguments": {"id": id}})).collect::<Vec<_>>()})
}

#[test]
fn pieces_of_calls_join_however_they_are_labelled() {
    let piece = |id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let order = "lookup_order";
    for (name, pieces, ids) in [
        ("repeated name", vec![piece("a", order, "{\"id\""), piece("a", order, ":1}")], vec![1]),
        ("split name", vec![piece("a", "lookup", ""), piece("", "_order", "{\"id\":1}")], vec![1]),
        ("fresh id on each piece", vec![piece("a", order, "{\"id\""), piece("b", "", ":1}")], vec![1]),
        ("constant id", vec![piece("a", order, "{\"id\":1}"), piece("a", order, "{\"id\":2}")], vec![1, 2]),
        ("placeholder", vec![piece("a", order, "{}"), piece("a", order, "{\"id\":1}")], vec![1]),
        ("sent again", vec![piece("a", order, "{\"id\":1}"), piece("a", "", "{\"id\":1}")], vec![1]),
        ("no ids", vec![piece("", order, "{\"id\":1}"), piece("", order, "{\"id\":2}")], vec![1, 2]),
        ("large integer", vec![piece("a", order, "{\"id\":9007199254740993}")], vec![9007199254740993]),
        ("legacy", vec![json!({"function_call": {"name": order, "arguments": "{\"id\":1}"}})], vec![1]),
    ] {
        check(name, &case("openai", events(&pieces, "data: [DONE]"), orders(&ids)), usize::MAX);
    }
}

#[test]
fn nothing_counts_without_a_clean_end() {
    let whole_call = [json!({"tool_calls": [{"id": "a", "function": {"name": "list_items", "arguments": "{}"}}]})];
    let ending = |reason: &str| {
        format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"delta": {}, "finish_reason": reason}]}))
    };
    for (provider, response, cause) in [
        ("openai", events(&whole_call, ""), "ended before"),
        ("openai", events(&whole_call, &ending("novel")), "novel"),
        ("openai", events(&[json!({"refusal": "I will not."})], &ending("stop")), "I will not."),
        ("openai", response(200, "<html>Sign in</html>"), "base_url"),
        (
            "anthropic",
            response(200, json!({"content": [{"type": "text", "text": "So"}], "stop_reason": "refusal"})),
            "refusal",
        ),
        ("ollama", response(404, json!({"error": "model not found"})), "model not found"),
    ] {
        check(cause, &case(provider, response, json!({"outcome": "fail", "calls": [], "cause": cause})), usize::MAX);
    }
}

#[test]
fn calls_are_read_from_text_and_other_json_stays_text() {
    let plain = |text: &str| json!({"outcome": "text", "calls": [], "text": text});
    let correct = json!({"outcome": "correct", "calls": []});
    let one = r#"{"name": "lookup_order", "arguments": {"id": 1}}"#;
    for (text, expect) in [
        (format!("Let me see.\n<tool_call>\n{one}\n</tool_call>"), orders(&[1])),
        (format!("I {{think}} so: {one} and {{\"tool\": \"lookup_order\", \"args\": {{\"id\": 2}}}}"), orders(&[1, 2])),
        (format!("```json\n[{one}]\n```"), orders(&[1])),
        (format!("{one}\n<tool_response>none</tool_response>\n{}", one.replace('1', "2")), orders(&[1])),
        (format!("<think>Perhaps {one}?</think>No need."), plain("No need.")),
        (format!("{{\"example\": {one}}}"), plain(&format!("{{\"example\": {one}}}"))),
        (format!("<think>a</think><think>{one}</think>No."), plain("No.")),
        (format!("A ` or {one}? They said \"no\"</think>No."), plain("No.")),
        (format!("So.<think>{one}</think>No."), plain(&format!("So.<think>{one}</think>No."))),
        (r#"<tool_call>{"name": "list_items", "cheap": true}</tool_call>"#.into(), correct.clone()),
        ("End it with `</think>` always.".into(), plain("End it with `</think>` always.")),
        (format!("<tool_call>{}", &one[..40]), correct.clone()),
        (format!("<tool_call>{}</tool_call>", one.replace("lookup", "cancel")), correct.clone()),
        ("Done.\n<tool_response>12</tool_response>".into(), correct),
    ] {
        let mut case = case("ollama", final_answer("ollama", &text), expect);
        case["native_tools"] = false.into();
        check(&text, &case, usize::MAX);
    }
}
