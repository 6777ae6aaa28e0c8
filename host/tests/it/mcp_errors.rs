//! What an MCP server's error shows about whether a write ran, against a gateway on loopback.

use serde_json::{Value, json};

use crate::{
    mcp_in_shell,
    server::{Server, response},
    support::{Shop, answer, call},
};

/// What the gateway says to a call.
#[derive(Clone, Debug)]
enum Verdict {
    RpcError(i64),
    HttpStatus(u16),
    InputRequired,
    Text { bytes: usize, content_type: &'static str },
}

fn rpc_response(request: &Value, member: &str, value: Value, content_type: &str) -> Value {
    let message = json!({"jsonrpc": "2.0", "id": request["id"], member: value});
    let body = if content_type == "text/event-stream" { format!("data: {message}\n\n") } else { message.to_string() };
    json!({"status": 200, "headers": {"content-type": content_type}, "body": body})
}

/// A server with the one tool `pay`.
fn gateway(verdict: Verdict) -> Server {
    Server::answering(usize::MAX, move |received| {
        let request: Value = received.body.parse().unwrap_or_default();
        let result = |value| rpc_response(&request, "result", value, "application/json");
        let error = |code| rpc_response(&request, "error", json!({"code": code, "message": "No"}), "application/json");
        match (request["method"].as_str(), &verdict) {
            (None, _) => response(405, ""),
            _ if request["id"].is_null() => response(202, ""),
            (Some("initialize"), _) => result(json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "gateway", "version": "1"},
            })),
            (Some("tools/list"), _) => result(json!({"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]})),
            (Some("tools/call"), Verdict::RpcError(code)) => error(*code),
            (Some("tools/call"), Verdict::HttpStatus(status)) => response(*status, "No"),
            (Some("tools/call"), Verdict::InputRequired) => {
                result(json!({"resultType": "input_required", "requestState": "half done"}))
            }
            (Some("tools/call"), Verdict::Text { bytes, content_type }) => {
                let content = json!({"content": [{"type": "text", "text": "x".repeat(*bytes)}]});
                rpc_response(&request, "result", content, content_type)
            }
            _ => error(-32601),
        }
    })
}

/// Has an agent call `pay` once. Gives its folder, the state that it ends in, and how many calls arrived.
fn pay(effect: &str, verdict: &Verdict) -> (Shop, String, usize) {
    let server = gateway(verdict.clone());
    let agent = format!("mode = 'auto'\n[mcp.bank]\nurl = '{}/mcp'\neffect = '{effect}'", server.url);
    let shop = Shop::new(&agent, &[call("pay", json!({})), answer("Done.")]);
    let output = shop.run("run agent.toml Pay --name r --json");
    let state = output.json()["state"].as_str().unwrap_or_else(|| panic!("{output:?}")).to_owned();
    let calls = server.everything().iter().filter(|request| request.body.contains("tools/call")).count();
    (shop, state, calls)
}

#[test]
fn an_error_that_can_follow_the_effect_leaves_a_write_unknown() {
    let codes = [-32000, -32001, -32603, 1].map(Verdict::RpcError);
    for verdict in codes.into_iter().chain([404, 500, 502, 504].map(Verdict::HttpStatus)) {
        let (_, state, calls) = pay("write", &verdict);
        assert_eq!((&*state, calls), ("unknown", 1), "{verdict:?}");
    }
}

#[test]
fn an_error_that_proves_that_nothing_ran_is_the_writes_result() {
    let codes = [-32700, -32600, -32601, -32602].map(Verdict::RpcError);
    for verdict in codes.into_iter().chain([401, 403, 429].map(Verdict::HttpStatus)) {
        let (shop, state, calls) = pay("write", &verdict);
        assert_eq!((&*state, calls), ("finished", 1), "{verdict:?}");
        assert!(shop.results("r")[0].starts_with("Error"), "{verdict:?}");
    }
}

#[test]
fn a_request_for_input_leaves_a_write_unknown_and_fails_a_read() {
    assert_eq!(pay("write", &Verdict::InputRequired).1, "unknown");
    let (shop, ..) = pay("read", &Verdict::InputRequired);
    assert!(shop.results("r")[0].contains("asked for input"));
}

#[test]
fn any_error_is_a_reads_result() {
    let (shop, state, _) = pay("read", &Verdict::RpcError(-32603));
    assert_eq!((&*state, &*shop.results("r")[0]), ("finished", "Error: MCP error -32603: No"));
}

#[test]
fn a_large_result_is_stored_whole() {
    const BYTES: usize = 17_000_000;
    for content_type in ["application/json", "text/event-stream"] {
        let (shop, state, _) = pay("write", &Verdict::Text { bytes: BYTES, content_type });
        assert_eq!(state, "finished", "{content_type}");
        assert_eq!(shop.ok("log r")[3]["text"].as_str().unwrap().len(), BYTES);
    }
}

#[test]
fn a_large_result_over_stdio_is_stored_whole() {
    let shop =
        Shop::new(&format!("mode = 'auto'\n{}", mcp_in_shell::SETTINGS), &[call("pay", json!({})), answer("Done.")]);
    shop.write("server.sh", mcp_in_shell::server_script("head -c 17000000 /dev/zero | tr '\\0' x"));
    shop.ok("run agent.toml Pay --name r");
    assert_eq!(shop.ok("log r")[3]["text"].as_str().unwrap().len(), 17_000_000);
}
