//! MCP, against a server on the official Python SDK. `tests/python/install.sh` prints the variables.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::{Shop, answer, call, calls, project};

fn pythons() -> [String; 2] {
    ["RESEAL_MCP_PYTHON", "RESEAL_MCP_LEGACY_PYTHON"]
        .map(|name| std::env::var(name).expect("run host/tests/python/install.sh"))
}

fn stdio(python: &str) -> String {
    format!("command = {}", json!([python, project("host/tests/python/mcp_server.py"), "stdio"]))
}

fn check_calls_then_a_broken_write(server: &str) {
    let shop = Shop::new(&format!("mode = 'auto'\n[mcp.s]\n{server}"), &[]);
    let several = calls(&[
        ("echo", json!({"text": "hé"})),
        ("add", json!({"a": 1, "b": 2})),
        ("fail", json!({})),
        ("files.read", json!({"name": "x"})),
    ]);
    shop.script(&[several, answer("Done."), call("crash", json!({"path": shop.path("ledger")}))]);
    shop.ok("run agent.toml Go --name r");
    let results = shop.results("r");
    assert!(
        results[0] == "hé"
            && results[1].contains('3')
            && results[2].starts_with("Error")
            && results[3] == "contents of x",
        "{results:?}"
    );
    assert_eq!(shop.run("send r Crash --json").exits(3).json()["state"], "unknown");
    assert_eq!(shop.payments(), 1);
}

#[test]
#[ignore = "needs the Python MCP SDK"]
fn over_stdio_in_both_revisions() {
    pythons().iter().for_each(|python| check_calls_then_a_broken_write(&stdio(python)));
}

#[test]
#[ignore = "needs the Python MCP SDK"]
fn over_http_in_both_revisions() {
    for python in pythons() {
        let home = Shop::empty();
        let mut server = home
            .program(&python)
            .arg(project("host/tests/python/mcp_server.py"))
            .arg("http")
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let checked = std::panic::catch_unwind(|| check_calls_then_a_broken_write(&format!("url = '{url}'")));
        _ = server.kill();
        server.wait().unwrap();
        checked.unwrap();
    }
}

#[test]
#[ignore = "needs the Python MCP SDK"]
fn tools_are_writes_unless_the_file_says_otherwise_and_a_change_is_reported() {
    let server = format!(
        "[mcp.s]\n{}\neffects = {{ env = 'read' }}\nenv = {{ EXTRA_TOOL_FILE = 'extra' }}",
        stdio(&pythons()[0])
    );
    let shop = Shop::new(
        &server,
        &[call("env", json!({"name": "OPENAI_API_KEY"})), call("echo", json!({"text": "x"})), answer("Done.")],
    );
    shop.run_with("run agent.toml Go --name r", &[("OPENAI_API_KEY", "sk-x")]).exits(3);
    assert_eq!(shop.results("r"), ["unset"]);
    shop.write("extra", "");
    shop.run("approve r").exits(1).says("\"extra\" is extra");
}

#[test]
#[ignore = "needs the Python MCP SDK"]
fn an_existing_servers_file_works_and_clashes_get_a_prefix() {
    let shop = Shop::new(
        "mode = 'auto'\nmcp_servers = 'mcp.json'\n[mcp.two]\ntools = ['echo']",
        &[call("two__echo", json!({"text": "x"})), answer("Done.")],
    );
    let server = json!({"type": "stdio", "command": "${RESEAL_MCP_PYTHON}", "args": [project("host/tests/python/mcp_server.py"), "stdio"]});
    shop.write(
        "mcp.json",
        json!({"mcpServers": {"one": server, "two": server, "off": {"command": "absent", "disabled": true}}})
            .to_string(),
    );
    shop.run("manifest agent.toml").exits(0).says("one__echo").says("  add (");
    shop.ok("run agent.toml Go --name r");
    assert_eq!(shop.results("r"), ["x"]);
}

#[test]
fn a_server_that_does_not_start_is_reported_in_its_own_words() {
    let shop = Shop::new("[mcp.broken]\ncommand = ['sh', '-c', 'echo no such module >&2']", &[]);
    shop.run("run agent.toml Go").exits(1).says("MCP server \"broken\"").says("no such module");
}

#[test]
fn a_servers_token_reaches_no_error() {
    let server = crate::server::Server::new(vec![crate::server::response(401, "bad token tok-12345678")]);
    let shop = Shop::new(&format!("[mcp.s]\nurl = '{}/mcp?key=${{TOKEN}}'", server.url), &[]);
    assert!(
        !shop
            .run_with("manifest agent.toml", &[("TOKEN", "tok-12345678")])
            .exits(1)
            .says("401")
            .stderr
            .contains("tok-1")
    );
}
