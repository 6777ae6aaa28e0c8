//! The model's key reaches no store and no request, whoever repeats it.

use serde_json::{Value, json};

use crate::{
    server::{Server, served},
    support::{Output, Shop, answer, call, project},
};

const KEY: &str = "sk-4fJ9x2Lq8ZmT7cVb1NwK";

fn keyed(agent: &str, replies: &[Value]) -> (Shop, Server) {
    let (shop, server) = served(agent, replies);
    shop.write("agent.toml", format!("{}api_key_env = 'SHOP_KEY'", shop.read("agent.toml")));
    shop.write(".env", format!("KEY={KEY}"));
    (shop, server)
}

fn run(shop: &Shop, line: &str) -> Output {
    shop.run_with(line, &[("SHOP_KEY", KEY)])
}

#[track_caller]
fn assert_is_blanked(shop: &Shop, server: &Server) {
    assert!(!shop.stores(KEY) && shop.stores("[key]"));
    assert!(server.requests().iter().all(|request| !request.body.contains(KEY)));
    shop.ok("verify r");
}

#[test]
fn a_key_that_a_tool_finds_is_blanked() {
    let (shop, server) =
        keyed("builtins = ['read_file']", &[call("read_file", json!({"path": ".env"})), answer("Read.")]);
    run(&shop, "run agent.toml Hi --name r").exits(0);
    assert_eq!(shop.results("r"), ["KEY=[key]"]);
    assert_is_blanked(&shop, &server);
}

#[test]
fn a_key_that_a_check_prints_is_blanked() {
    let check = "check = ['sh', '-c', 'cat .env; test -e tried || { touch tried; exit 1; }']";
    let (shop, server) = keyed(check, &[answer("Done.")]);
    run(&shop, "run agent.toml Hi --name r").exits(0);
    assert!(server.requests()[1].last().contains("KEY=[key]"));
    assert_is_blanked(&shop, &server);
}

#[test]
fn a_key_that_a_person_or_the_model_writes_is_blanked() {
    let replies = [call("pay", json!({"note": KEY})), answer(&format!("It is {KEY}."))];
    let (shop, server) = keyed("[[tools]]\nname = 'pay'\ncommand = ['true']", &replies);
    run(&shop, &format!("run agent.toml 'Use {KEY}' --name r")).exits(3);
    run(&shop, &format!("deny r --reason 'Not with {KEY}'")).exits(0);
    run(&shop, &format!("send r 'Again {KEY}'")).exits(0);
    assert_is_blanked(&shop, &server);
}

#[test]
fn a_wasm_result_that_happens_to_hold_the_key_still_verifies() {
    let calculator = json!(project("examples/wasm-tool/calculator.wasm"));
    let replies = [call("calculate", json!({"expression": "12345678 * 10 + 9"})), answer("Done.")];
    let (shop, _server) = keyed(&format!("[[tools]]\nname = 'calculate'\nwasm = {calculator}"), &replies);
    shop.run_with("run agent.toml Hi --name r", &[("SHOP_KEY", "123456789")]).exits(0);
    shop.ok("verify r");
    assert_eq!(shop.results("r"), ["123456789"]);
}

#[test]
fn a_key_is_blanked_from_a_run_that_its_caller_drives_and_from_a_fork() {
    let (shop, _server) = keyed("[[tools]]\nname = 'look'\neffect = 'read'", &[]);
    let ops = [
        json!({"op": "start", "run": "r", "agent": "agent.toml"}),
        json!({"op": "input", "run": "r", "text": format!("Use {KEY}")}),
        json!({"op": "reply", "run": "r", "message": call("look", json!({}))}),
    ];
    let result = json!({"op": "result", "run": "r", "call": "2.0", "content": format!("KEY={KEY}")});
    shop.write("first.jsonl", ops.map(|op| format!("{op}\n")).concat());
    shop.write("second.jsonl", format!("{result}\n"));
    let script = format!(
        "export SHOP_KEY={KEY}; $RESEAL drive < first.jsonl && $RESEAL drive < second.jsonl &&
        $RESEAL fork r@2 f --result '2.0=Again {KEY}'"
    );
    shop.shell(&script).exits(0);
    assert_eq!(shop.results("r"), ["KEY=[key]"]);
    assert!(shop.stores("Again [key]") && !shop.stores(KEY));
}

#[test]
fn a_placeholder_key_is_left_in_what_a_person_and_the_model_write() {
    let replies = [call("note", json!({"text": "Install lm-studio"})), answer("Noted.")];
    let (shop, server) = keyed("mode = 'auto'\n[[tools]]\nname = 'note'\ncommand = ['tee', 'note']", &replies);
    shop.run_with("run agent.toml 'About lm-studio' --name r", &[("SHOP_KEY", "lm-studio")]).exits(0);
    assert!(server.requests()[0].said_by("user").contains("About lm-studio"));
    assert!(shop.read("note").contains("Install lm-studio"));
}
