//! What the Responses API and Gemini's API are sent. host/wire/sdk-tests checks the same against their SDKs.

use serde_json::{Value, json};

use crate::{
    server::{Server, completion, final_answer, response, shop_at},
    support::{TOOLS, call, project, read_json},
};

/// A reply that thinks, says "Paying." and calls `pay`.
fn sample(provider: &str) -> Value {
    read_json(project(&format!("host/wire/samples/{provider}.json")))
}

#[test]
fn responses_gets_its_reasoning_back_after_a_restart_and_stores_nothing() {
    let server = Server::new(vec![response(200, sample("responses")), final_answer("responses", "Paid.")]);
    let shop = shop_at(&server, "responses", TOOLS, "parameters = { max_tokens = 99, reasoning_effort = 'low' }");
    shop.run("run agent.toml Pay --name r").exits(3);
    assert_eq!(shop.run("approve r").exits(0).stdout, "Paid.\n");

    let request = &server.requests()[1];
    let body = request.json();
    assert_eq!(request.path, "/v1/responses");
    assert_eq!(body["input"].as_array().unwrap()[2..5], sample("responses")["output"].as_array().unwrap()[..]);
    assert_eq!(body["input"][5], json!({"type": "function_call_output", "call_id": "a", "output": "paid"}));
    assert_eq!([&body["store"], &body["max_output_tokens"]], [&json!(false), &json!(99)]);
    assert_eq!(body["reasoning"], json!({"effort": "low"}));
    assert_eq!([&body["tools"][0]["name"], &body["tools"][0]["strict"]], [&json!("pay"), &json!(false)]);
}

#[test]
fn responses_gets_no_item_ids_once_the_reasoning_is_void() {
    let server = Server::new(vec![response(200, sample("responses")), final_answer("responses", "Paid.")]);
    let shop = shop_at(&server, "responses", &format!("mode = 'auto'\n{TOOLS}"), "");
    shop.ok("run agent.toml Pay --name r");
    shop.edit("agent.toml", "Mind", "Guard");
    shop.ok("amend r --agent agent.toml");
    shop.ok("send r Thanks");
    let input = &server.requests()[2].json()["input"];
    assert_eq!(input[2], json!({"type": "message", "role": "assistant", "content": "Paying.", "phase": "commentary"}));
    assert_eq!(input[3], json!({"type": "function_call", "call_id": "a", "name": "pay", "arguments": "{\"cents\":5}"}));
}

#[test]
fn gemini_gets_its_signature_back_where_it_came() {
    let server = Server::new(vec![response(200, sample("gemini")), final_answer("gemini", "Paid.")]);
    let shop = shop_at(&server, "gemini", TOOLS, "api_key_env = 'KEY'\nparameters = { max_tokens = 99, top_p = 0.5 }");
    let key = [("KEY", "example-0123456789-0123456789")];
    shop.run_with("run agent.toml Pay --name r", &key).exits(3);
    assert_eq!(shop.run_with("approve r", &key).exits(0).stdout, "Paid.\n");

    let request = &server.requests()[1];
    let body = request.json();
    assert_eq!(request.path, "/v1beta/models/test-model:streamGenerateContent?alt=sse");
    assert!(request.headers.contains("x-goog-api-key: example-"));
    assert_eq!(body["contents"][1], sample("gemini")["candidates"][0]["content"]);
    let result = json!({"functionResponse": {"id": "a", "name": "pay", "response": {"output": "paid"}}});
    assert_eq!(body["contents"][2], json!({"role": "user", "parts": [result]}));
    assert_eq!(body["generationConfig"], json!({"maxOutputTokens": 99, "topP": 0.5}));
}

#[test]
fn a_call_from_another_provider_gets_googles_placeholder_signature() {
    let first = Server::new(vec![completion(call("look", json!({}))), final_answer("openai", "Seen.")]);
    let shop = shop_at(&first, "openai", TOOLS, "");
    shop.ok("run agent.toml Look --name r");
    let gemini = Server::new(vec![final_answer("gemini", "Yes.")]);
    shop.write("gemini.toml", format!("{TOOLS}{}", gemini.model("gemini")));
    shop.ok("amend r --agent gemini.toml");
    shop.ok("send r Sure?");
    let sent_call = &gemini.requests()[0].json()["contents"][1]["parts"][0];
    assert_eq!(sent_call["thoughtSignature"], "skip_thought_signature_validator");
}

#[test]
fn a_schema_is_adapted_on_the_wire_and_checked_as_written() {
    let schema = r##"{"oneOf": [{"properties": {"to": {"$ref": "#/$defs/Place"}}, "required": ["to"]}], "$defs": {"Place": {"enum": ["mill"]}}}"##;
    let tool = format!(
        "memory = false\n[[tools]]\nname = 'go'\neffect = 'read'\ncommand = ['cat']\nparameters = '{schema}'\n"
    );
    for (provider, pointer) in [
        ("openai", "/tools/0/function/parameters"),
        ("responses", "/tools/0/parameters"),
        ("anthropic", "/tools/0/input_schema"),
        ("gemini", "/tools/0/functionDeclarations/0/parametersJsonSchema"),
        ("ollama", "/tools/0/function/parameters"),
    ] {
        let server = Server::new(vec![final_answer(provider, "No.")]);
        shop_at(&server, provider, &tool, "").ok("run agent.toml Go");
        let sent = server.requests()[0].json().pointer(pointer).unwrap().clone();
        assert_eq!(
            [&sent["type"], &sent["required"], &sent["oneOf"]],
            [&json!("object"), &json!(["to"]), &Value::Null]
        );
        assert_eq!(sent["properties"]["to"]["enum"].is_array(), provider == "ollama", "{provider}: {sent}");
    }
    let server = Server::new(vec![completion(call("go", json!({"to": "moon"}))), final_answer("openai", "No.")]);
    let shop = shop_at(&server, "openai", &tool, "");
    shop.ok("run agent.toml Go --name r");
    assert!(shop.results("r")[0].contains("do not fit the tool's schema"));
}

#[test]
fn what_cannot_be_adapted_is_said_when_the_run_starts() {
    let tools = |count: usize| {
        (0..count).map(|at| format!("[[tools]]\nname = 't{at}'\ncommand = ['true']\n")).collect::<String>()
    };
    let server = Server::new(vec![final_answer("openai", "Hello.")]);
    // `memory_patch` is one more.
    assert!(!shop_at(&server, "openai", &tools(127), "").run("run agent.toml Hi").exits(0).stderr.contains("warning"));
    shop_at(&server, "openai", &tools(128), "").run("run agent.toml Hi").exits(0).says("offered 129 tools");
    let list = format!("{}parameters = {{ type = 'array' }}\n", tools(1));
    shop_at(&server, "openai", &list, "")
        .run("manifest agent.toml")
        .exits(0)
        .says(r#"tool "t0" has a schema that is not"#);
}
