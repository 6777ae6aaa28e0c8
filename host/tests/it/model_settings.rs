//! Headers, Azure, cache prices and the output schema.

use serde_json::{Value, json};

use crate::{
    server::{Server, completion, final_answer, refusal, response, shop_at},
    support::{Shop, TOOLS, answer, call},
};

const SECRET: &str = "example-0123456789-0123456789";
const TOTAL: &str =
    "output_schema = { type = 'object', properties = { total = { type = 'number' } }, required = ['total'] }\n";

#[test]
fn headers_are_sent_and_their_secrets_go_nowhere_else() {
    let server = Server::new(vec![completion(call("look", json!({}))), refusal(&format!("Bad token {SECRET}"))]);
    let tool = "[[tools]]\nname = 'look'\neffect = 'read'\ncommand = ['sh', '-c', 'echo ${TOKEN:-hidden} $TEAM']\n";
    let shop = shop_at(&server, "openai", tool, "headers = { x-team = '${TEAM}', x-gateway-auth = 'Bearer ${TOKEN}' }");
    shop.run("run agent.toml Hi").exits(1).says(r#"header "x-gateway-auth": TOKEN is not set"#);
    shop.run_with("run agent.toml Hi --name r", &[("TEAM", "bakers"), ("TOKEN", SECRET)])
        .exits(1)
        .says("Bad token [key]");
    let headers = &server.requests()[0].headers;
    assert!(headers.contains("x-team: bakers") && headers.contains(&format!("x-gateway-auth: bearer {SECRET}")));
    assert_eq!(shop.results("r"), ["hidden bakers\n"]);
    assert!(!shop.stores(SECRET) && !shop.stores("x-team"));
}

#[test]
fn azure_gets_its_version_and_its_key_header() {
    let server = Server::new(vec![final_answer("openai", "Hello.")]);
    let shop = shop_at(&server, "openai", "", "api_key_env = 'KEY'");
    let path = "/openai/deployments/mine/chat/completions?api-version=2025-01-01";
    shop.edit("agent.toml", "/v1", path);
    shop.run_with("run agent.toml Hi", &[("KEY", SECRET)]).exits(0);
    assert_eq!(server.requests()[0].path, path);
    assert!(server.requests()[0].headers.contains(&format!("api-key: {SECRET}")));
}

#[test]
fn cached_tokens_cost_their_own_price() {
    let mut reply = call("look", json!({}));
    reply["usage"] = json!({"input_tokens": 1000, "cache_read_input_tokens": 199_000, "output_tokens": 20});
    let spend = |cache_prices: &str| {
        let shop = Shop::new(&format!("[limits]\ncost_per_episode = 1.00\n{TOOLS}"), &[reply.clone()]);
        shop.write(
            "agent.toml",
            shop.read("agent.toml") + &format!("price = {{ input = 5, output = 25{cache_prices} }}"),
        );
        shop.run("run agent.toml Look --name r");
        (shop.ok("show r@2")["checkpoint"]["spent"]["cost"].clone(), shop.ok("status r")["reason"].clone())
    };
    assert_eq!(spend(""), (json!(1_000_500), json!("cost_per_episode")));
    assert_eq!(spend(", cache_read = 0.5, cache_write = 6.25"), (json!(105_000), Value::Null));
}

#[test]
fn an_answer_that_breaks_the_output_schema_is_corrected() {
    let shop = Shop::new(TOTAL, &["Five.", r#"{"sum": 5}"#, r#"{"total": 5}"#].map(answer));
    assert_eq!(shop.run("run agent.toml Count --name r").exits(0).stdout, "{\"total\": 5}\n");
    shop.run("log r").says("it is not valid JSON").says(r#"the required property "total" is missing from the answer"#);
    assert_eq!(shop.ok("verify r")["ok"], true);
    assert_eq!(shop.ok("manifest agent.toml")["output_schema"]["required"], json!(["total"]));
}

#[test]
fn a_provider_that_can_enforce_the_output_schema_is_told() {
    for (provider, pointer) in [
        ("openai", "/response_format/json_schema/schema"),
        ("responses", "/text/format/schema"),
        ("anthropic", "/output_config/format/schema"),
        ("gemini", "/generationConfig/responseJsonSchema"),
    ] {
        let server = Server::new(vec![final_answer(provider, r#"{"total": 5}"#)]);
        shop_at(&server, provider, TOTAL, "").ok("run agent.toml Count");
        shop_at(&server, provider, TOTAL, "send_output_schema = false").ok("run agent.toml Count");
        let [told, untold] = [0, 1].map(|at| server.requests()[at].json().pointer(pointer).cloned());
        assert_eq!((&told.unwrap()["required"], untold), (&json!(["total"]), None), "{provider}");
    }
}

#[test]
fn ollama_is_told_only_once_the_model_has_tried_to_answer() {
    let server = Server::new(vec![final_answer("ollama", "Five."), final_answer("ollama", r#"{"total": 5}"#)]);
    shop_at(&server, "ollama", TOTAL, "").ok("run agent.toml Count");
    assert_eq!([0, 1].map(|at| server.requests()[at].json()["format"].is_object()), [false, true]);
}

#[test]
fn a_server_that_refuses_the_output_schema_is_asked_without_it() {
    let unsupported = response(400, "Function calling with a response mime type: 'application/json' is unsupported");
    let server = Server::new(vec![unsupported, final_answer("gemini", r#"{"total": 5}"#)]);
    shop_at(&server, "gemini", TOTAL, "").run("run agent.toml Count").exits(0).says("only the kernel enforces");
    assert_eq!(server.requests()[1].json().get("generationConfig"), None);
}

#[test]
fn the_manifest_says_whether_compaction_is_on() {
    let server = Server::new(Vec::new());
    shop_at(&server, "anthropic", "", "").run("manifest agent.toml").says("compaction: off");
    assert_eq!(
        shop_at(&server, "anthropic", "", "context_tokens = 9000").ok("manifest agent.toml")["compaction"],
        true
    );
}

#[test]
fn an_answer_may_end_in_a_closing_think_tag() {
    let server = Server::new(vec![final_answer("openai", "The closing tag is </think>")]);
    assert_eq!(shop_at(&server, "openai", "", "").ok("run agent.toml Which")["text"], "The closing tag is </think>");
}

#[test]
fn every_secret_in_a_header_is_blanked_out_of_a_result() {
    let server = Server::new(vec![completion(call("look", json!({}))), final_answer("openai", "Seen.")]);
    let tool = "[[tools]]\nname = 'look'\neffect = 'read'\ncommand = ['cat', 'secrets']\n";
    let model = "api_key_env = 'KEY'\nheaders = { x-password = '${WORD}', x-gateway = 'v1;${GATEWAY_TOKEN};' }";
    let shop = shop_at(&server, "openai", tool, model);
    let secrets = [("KEY", SECRET), ("WORD", "second-0123456789"), ("GATEWAY_TOKEN", "third-0123456789")];
    shop.write("secrets", secrets.map(|(_, secret)| secret).join(" "));
    shop.run_with("run agent.toml Hi --name r", &secrets).exits(0);
    assert_eq!(shop.results("r"), ["[key] [key] [key]"]);
}

#[test]
fn an_argument_that_anthropic_refuses_is_named_when_the_run_starts() {
    let tool = "[[tools]]\nname = 'find'\ncommand = ['cat']\nparameters = { properties = { '$filter' = {} } }\n";
    shop_at(&Server::new(vec![final_answer("anthropic", "Hello.")]), "anthropic", tool, "")
        .run("run agent.toml Hi")
        .says(r#"tool "find" has an argument whose name"#);
}
