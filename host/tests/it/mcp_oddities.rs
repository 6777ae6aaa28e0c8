//! MCP servers that bend the protocol, over each transport.

use std::{
    io::Write,
    net::TcpListener,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::{Value, json};

use crate::{
    mcp_in_shell::{SETTINGS, server_script},
    server::{Server, receive, response},
    support::{Shop, answer, call},
};

/// A result with half an emoji, a screenshot, a part of an unknown kind and structured content.
const ODD_RESULT: &str = r#"{"content":[{"type":"text","text":"two loaves \ud83c"},{"type":"image","data":"R0lGODlh"},{"type":"chart"}],"structuredContent":{"n":2}}"#;
/// One tool with no schema, and one with no name.
const ODD_TOOLS: &str = r#"{"tools":[{"name":"pay"},{"description":"Nameless."}]}"#;

/// What a server with the older handshake answers. A notification gets no answer.
fn odd_answer(request: &Value) -> Option<String> {
    let member = match request["method"].as_str()? {
        "initialize" => r#""result":{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"odd","version":"1"}}"#.into(),
        "tools/list" => format!(r#""result":{ODD_TOOLS}"#),
        "tools/call" => format!(r#""result":{ODD_RESULT}"#),
        _ => r#""error":{"code":-32601,"message":"No such method"}"#.into(),
    };
    Some(format!(r#"{{"jsonrpc":"2.0","id":{},{member}}}"#, request.get("id")?))
}

fn paying(settings: &str) -> Shop {
    Shop::new(&format!("mode = 'auto'\n{settings}"), &[call("pay", json!({})), answer("Done.")])
}

#[track_caller]
fn expect_the_odd_result(shop: &Shop) {
    shop.run("run agent.toml Pay --name r").exits(0).says(r#"has a tool "" that is left out"#);
    let result = &shop.ok("log r")[3];
    let text = "two loaves \u{fffd}\n{\"type\":\"chart\"}\n{\"n\":2}\n[Some of this text was not valid Unicode, and shows as \u{fffd}.]";
    assert_eq!([&result["text"], &result["attachments"][0]["media_type"]], [text, "image/gif"]);
}

#[test]
fn odd_answers_are_read_over_stdio() {
    let shop = paying(SETTINGS);
    let cases = format!(
        "*'\"tools/list\"'*) respond result '{ODD_TOOLS}';;\n*'\"tools/call\"'*) respond result '{ODD_RESULT}';;"
    );
    shop.write("server.sh", server_script("true").replace("case $request in", &format!("case $request in\n{cases}")));
    expect_the_odd_result(&shop);
}

#[test]
fn odd_answers_are_read_over_streamable_http() {
    for (content_type, prefix) in [("application/json", ""), ("text/event-stream", "data: ")] {
        let server = Server::answering(usize::MAX, move |request| {
            match odd_answer(&request.body.parse().unwrap_or_default()) {
                Some(answer) => {
                    json!({"status": 200, "headers": {"content-type": content_type}, "body": format!("{prefix}{answer}\n\n")})
                }
                None => response(if request.body.is_empty() { 405 } else { 202 }, ""),
            }
        });
        expect_the_odd_result(&paying(&format!("[mcp.bank]\nurl = '{}/mcp'", server.url)));
    }
}

/// A server with the older transport. Returns the URL of its stream.
fn sse_server(endpoint: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/sse", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut events = None;
        for mut stream in listener.incoming().map(Result::unwrap) {
            let request = receive(&stream);
            if request.body.is_empty() {
                write!(
                    stream,
                    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\nevent: endpoint\ndata: {endpoint}\n\n"
                )
                .unwrap();
                events = Some(stream);
                continue;
            }
            let status = if request.path == endpoint { 202 } else { 405 };
            write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
            if let Some((events, answer)) = events.as_mut().zip(odd_answer(&request.json())) {
                write!(events, "data: {answer}\n\n").unwrap();
            }
        }
    });
    url
}

#[test]
fn odd_answers_are_read_over_the_older_transport_whether_or_not_it_is_named() {
    for transport in ["transport = 'sse'", ""] {
        expect_the_odd_result(&paying(&format!("[mcp.bank]\nurl = '{}'\n{transport}", sse_server("/messages?id=1"))));
    }
}

#[test]
fn the_older_transport_posts_to_no_other_server() {
    let other = Server::new(vec![response(202, "")]);
    let url = sse_server(format!("{}/messages", other.url).leak());
    paying(&format!("[mcp.bank]\nurl = '{url}'\ntransport = 'sse'"))
        .run("run agent.toml Pay")
        .exits(1)
        .says("on another server");
    assert!(other.everything().is_empty());
}

#[test]
fn a_server_without_tools_is_mentioned_and_stops_nothing() {
    let shop = paying(&format!("{SETTINGS}\n[mcp.phrases]\ncommand = ['sh', 'phrases.sh']"));
    shop.write("server.sh", server_script("echo paid"));
    shop.write(
        "phrases.sh",
        server_script("true").replace("tools/list", "prompts/list").replace(r#""tools":{}"#, r#""prompts":{}"#),
    );
    shop.run("run agent.toml Pay --name r").exits(0).says(r#"MCP server "phrases" has no tools"#);
    assert_eq!(shop.results("r"), ["paid"]);
}

#[test]
fn an_argument_still_goes_in_its_header_after_a_reconnect() {
    let has_failed = AtomicBool::new(false);
    let server = Server::answering(usize::MAX, move |received| {
        let request = received.json();
        let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
        let mut result = match request["method"].as_str().unwrap() {
            "server/discover" => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"})
            }
            "tools/list" => json!({"tools": [{"name": "pay", "inputSchema": schema}]}),
            _ if !has_failed.swap(true, Relaxed) => return response(502, "Down"),
            _ => json!({"content": [{"type": "text", "text": "paid"}]}),
        };
        result["resultType"] = "complete".into();
        let body = json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string();
        json!({"status": 200, "headers": {"content-type": "application/json"}, "body": body})
    });
    let settings = format!("[mcp.bank]\nurl = '{}/mcp'\neffect = 'read'", server.url);
    Shop::new(&settings, &[call("pay", json!({"region": "north"})), answer("Done.")]).ok("run agent.toml Pay");
    let calls = server.everything().into_iter().filter(|request| request.body.contains("tools/call"));
    assert_eq!(calls.map(|call| call.headers.contains("mcp-param-region: north")).collect::<Vec<_>>(), [true, true]);
}

#[test]
fn a_redirect_within_the_server_is_followed_and_an_error_with_no_id_ends_its_call() {
    let server = Server::answering(usize::MAX, |request| {
        if request.path == "/mcp/" {
            return json!({"status": 307, "headers": {"location": "/mcp"}, "body": ""});
        }
        if request.body.contains("tools/call") {
            return response(400, json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": "Odd"}}));
        }
        match odd_answer(&request.body.parse().unwrap_or_default()) {
            Some(answer) => json!({"status": 200, "headers": {"content-type": "application/json"}, "body": answer}),
            None => response(if request.body.is_empty() { 405 } else { 202 }, ""),
        }
    });
    let shop = paying(&format!("[mcp.bank]\nurl = '{}/mcp/'", server.url));
    shop.ok("run agent.toml Pay --name r");
    assert_eq!(shop.results("r"), ["Error: MCP error -32600: Odd"]);
}

#[test]
fn an_error_names_no_rust_type() {
    let server = Server::answering(usize::MAX, |_| response(500, "Down"));
    let output = paying(&format!("[mcp.bank]\nurl = '{}'", server.url)).run("run agent.toml Pay").exits(1).says("500");
    assert!(!output.stderr.contains("::"), "{output:?}");
}
