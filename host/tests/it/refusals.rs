//! What follows when a provider refuses a request, or is too busy for it.

use reseal::{Bindings, Endpoint, Host, Provider, Wire, kernel::Spec};
use serde_json::{Value, json};

use crate::{
    server::{Server, completion, final_answer, refusal, response, shop_at},
    support::{Shop, TOOLS, call},
};

fn signed_call(signature: &str) -> Value {
    let blocks = json!([
        {"type": "thinking", "thinking": "Hm.", "signature": signature},
        {"type": "tool_use", "id": signature, "name": "look", "input": {"at": signature}},
    ]);
    response(200, json!({"content": blocks, "stop_reason": "tool_use"}))
}

#[test]
fn after_an_erasure_only_the_thinking_before_the_gap_is_sent() {
    let secret_result =
        "[[tools]]\nname = 'look'\neffect = 'read'\ncommand = ['sh', '-c', 'grep -q first && cat note']\n";
    let server = Server::new(vec![
        signed_call("first"),
        signed_call("second"),
        refusal("Try later"),
        final_answer("anthropic", "Done."),
    ]);
    let shop = shop_at(&server, "anthropic", secret_result, "");
    shop.write("note", "Quince");
    shop.run("run agent.toml Look --name r").exits(1);
    shop.ok("cancel r");
    shop.ok("erase r --matching Quince --yes");
    shop.ok("send r Again");
    let body = &server.requests()[3].body;
    assert!(body.contains(r#""signature":"first""#) && !body.contains(r#""signature":"second""#), "{body}");
}

#[test]
fn a_signature_that_is_refused_is_dropped_for_good() {
    let mut replies = vec![final_answer("anthropic", "Done."), signed_call("second"), signed_call("first")];
    let server = Server::answering(usize::MAX, move |request| match request.body.contains(r#""signature":"first""#) {
        true => refusal("messages.1.content.0: Invalid `signature` in `thinking` block"),
        false => replies.pop().unwrap(),
    });
    shop_at(&server, "anthropic", TOOLS, "").run("run agent.toml Look").exits(0).says("not shown its earlier thinking");
    assert_eq!(server.requests().len(), 4);
    assert!(server.requests()[3].body.contains(r#""signature":"second""#));
}

#[test]
fn gemini_on_chat_completions_is_recognised_by_its_replies_and_not_by_its_name() {
    let mut signed = call("look", json!({"n": 1}));
    signed["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "c2ln"}});
    let mut replies = vec![
        final_answer("openai", "Yes."),
        final_answer("openai", "Seen."),
        completion(call("look", json!({}))),
        completion(signed),
    ];
    let server = Server::answering(usize::MAX, move |request| {
        let messages = request.json()["messages"].take();
        let mut calls = messages.as_array().unwrap().iter().filter_map(|message| message["tool_calls"].get(0));
        match calls.all(|call| call["extra_content"].is_object()) {
            true => replies.pop().unwrap(),
            false => refusal("Function call is missing a thought_signature in functionCall parts."),
        }
    });
    let shop = shop_at(&server, "openai", TOOLS, "");
    shop.ok("run agent.toml Look --name r");
    shop.ok("amend r --agent agent.toml --mode auto");
    assert_eq!(shop.ok("send r Sure?")["text"], "Yes.");
    assert!(server.requests().pop().unwrap().body.contains("c2ln"));
}

#[test]
fn a_provider_that_needs_the_responses_api_has_the_setting_named() {
    let why = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead.";
    let server = Server::new(vec![refusal(why)]);
    shop_at(&server, "openai", "", "").run("run agent.toml Hi").exits(1).says(r#"Set provider = "responses""#);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_rate_limit_gets_more_attempts_than_another_fault_with_the_wait_that_google_names() {
    let limited = response(429, json!({"error": {"message": "Quota", "details": [{"retryDelay": "0.01s"}]}}));
    let server = Server::new([vec![limited; 7], vec![final_answer("gemini", "Hello.")]].concat());
    shop_at(&server, "gemini", "", "").run("run agent.toml Hi").exits(0).says("trying again in 10.0ms");
}

#[test]
fn an_outage_is_temporary_and_a_refusal_is_not() {
    let outage = json!({"status": 503, "headers": {"retry-after": "0"}, "body": "Down"});
    for (failure, is_temporary) in [(outage, true), (refusal("No"), false), (response(401, "Who?"), false)] {
        let (shop, server) = (Shop::empty(), Server::new(vec![failure]));
        let mut endpoint = Endpoint::new(Wire::OpenAi, "m");
        endpoint.base_url = Some(server.url.clone());
        let mut run = Host::open(shop.path("store")).unwrap().start("r", Spec::default()).unwrap();
        run.input("Hi").unwrap();
        let error = run.drive(&Bindings::new(Provider::new(endpoint).unwrap()), &mut ()).unwrap_err();
        assert_eq!((error.kind(), error.is_temporary()), ("provider", is_temporary), "{error}");
    }
}

#[test]
fn a_call_in_place_of_a_summary_is_not_taken_for_one() {
    let mut carrying_on = call("look", json!({}));
    carrying_on["content"] = "Let me look again.".into();
    let in_text = final_answer("openai", r#"Let me. <tool_call>{"name": "look", "arguments": {}}</tool_call>"#);
    for (overflow, no_summary) in [
        (refusal("This request exceeded model token limit: 8192"), completion(carrying_on)),
        (response(413, "No"), in_text),
    ] {
        let server = Server::new(vec![
            completion(call("look", json!({}))),
            overflow,
            no_summary,
            final_answer("openai", "The shelf is empty."),
            final_answer("openai", "Nothing."),
        ]);
        shop_at(&server, "openai", TOOLS, "context_tokens = 100000").ok("run agent.toml Look");
        let window = server.requests()[4].said_by("user");
        assert!(window.contains("The shelf is empty.") && !window.contains("Let me"), "{window}");
    }
}
