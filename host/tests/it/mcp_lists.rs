//! Lists of MCP servers, as other programs write them.

use serde_json::{Value, json};

use crate::{
    mcp_in_shell::server_script,
    support::{Shop, answer, call},
};

/// An agent that calls `pay`, whose result is the server's first argument and two variables.
fn shop(list_path: &str, list: impl ToString) -> Shop {
    let shop =
        Shop::new(&format!("mode = 'auto'\nmcp_servers = '{list_path}'"), &[call("pay", json!({})), answer("Done.")]);
    shop.write("server.sh", server_script("echo $1 $LEDGER $TOKEN"));
    shop.write(list_path, list.to_string());
    shop
}

fn bank_with(members: Value) -> Value {
    let mut bank = json!({"command": "sh", "args": ["server.sh"]});
    bank.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    json!({"mcpServers": {"bank": bank}})
}

fn tool_count(list: &Value) -> usize {
    shop("mcp.json", list).ok("manifest agent.toml")["tools"].as_array().unwrap().len()
}

#[test]
fn a_file_of_vs_codes_works_with_its_comments_variables_and_env_file() {
    let list = r#"{
        // The shop's servers.
        "inputs": [{"id": "bank-token", "type": "promptString", "password": true}],
        "servers": {"bank": {
            "type": "stdio", "command": "sh", "args": ["${workspaceFolder}${/}server.sh", "a//b"], /* a path */
            "envFile": "${workspaceFolder}/.env", "env": {"TOKEN": "${input:bank-token}", "UNSET": null},
        },},
    }"#;
    let shop = shop(".vscode/mcp.json", list);
    shop.write(".env", "LEDGER=practice\nTOKEN=overridden\n");
    shop.run("run agent.toml Pay").exits(1).says("RESEAL_INPUT_BANK_TOKEN");
    let output = shop.run_with("run agent.toml Pay --name r", &[("RESEAL_INPUT_BANK_TOKEN", "t")]).exits(0);
    assert!(!output.stderr.contains("warning"), "{output:?}");
    assert_eq!(shop.results("r"), ["a//b practice t"]);
}

#[test]
fn every_key_that_turns_a_server_or_a_tool_off_is_honoured() {
    assert_eq!(tool_count(&bank_with(json!({"enabled": true, "includeTools": ["p*"], "disabledTools": ["other"]}))), 1);
    for switch in [
        json!({"disabled": true}),
        json!({"enabled": false}),
        json!({"disabledTools": ["pay"]}),
        json!({"disabled_tools": ["pay"]}),
        json!({"excludeTools": ["pay"], "includeTools": ["pay"]}),
        json!({"includeTools": ["other"]}),
        json!({"tools": []}),
        json!({"tools": {"pay": false}}),
        json!({"tools": [{"name": "pay", "enabled": false}]}),
    ] {
        assert_eq!(tool_count(&bank_with(switch.clone())), 0, "{switch}");
    }
    for (key, switch) in [
        ("mcp", json!({"excluded": ["bank"]})),
        ("mcp", json!({"allowed": ["other"]})),
        ("excludeTools", json!(["bank__pay"])),
        ("tools", json!({"exclude": ["pay"]})),
        ("disabledMcpjsonServers", json!(["bank"])),
        ("permissions", json!({"deny": ["mcp__bank__pay"]})),
        ("permissions", json!({"deny": ["mcp__bank"]})),
        ("projects", json!({"/": {"disabledMcpServers": ["bank"]}})),
        ("chat.mcp.enabled", json!(false)),
        ("chat.mcp.access", json!("none")),
        ("admin", json!({"mcp": {"enabled": false}})),
    ] {
        let mut list = bank_with(json!({}));
        list[key] = switch;
        assert_eq!(tool_count(&list), 0, "{list}");
    }
}

#[test]
fn a_table_of_rules_does_not_turn_a_server_on_again() {
    let shop = shop("mcp.json", bank_with(json!({"disabled": true})));
    shop.write("agent.toml", shop.read("agent.toml") + "[mcp.bank]\nask = ['pay']");
    assert_eq!(shop.ok("manifest agent.toml")["tools"], json!([]));
}

#[test]
fn a_key_that_is_not_understood_is_reported_and_one_that_looks_like_a_switch_is_refused() {
    let odd = shop("mcp.json", bank_with(json!({"colour": "red", "autoApprove": ["pay"], "oauth": {}})));
    odd.run("run agent.toml Pay")
        .exits(0)
        .says(r#"have no effect: "colour""#)
        .says("autoApprove")
        .says("OAuth is not supported");
    shop("mcp.json", bank_with(json!({"toolDenylist": ["pay"]})))
        .run("run agent.toml Pay")
        .exits(1)
        .says("may turn something off");
}

#[test]
fn a_key_that_only_sounds_like_a_switch_stops_nothing() {
    let mut list = bank_with(
        json!({"sandboxEnabled": false, "allowedDirectories": ["a"], "tools": [{"name": "pay"}], "env": {"V": "$ECRET1"}}),
    );
    list["enableAllProjectMcpServers"] = true.into();
    list["projects"] = json!({"/elsewhere": {"disabledMcpServers": ["bank"]}});
    assert_eq!(tool_count(&list), 1);
}

#[test]
fn the_settings_of_gemini_cli_have_bare_variables_and_a_second_file() {
    let list = bank_with(json!({"args": ["server.sh", "$WHO/a"], "env": {"TOKEN": "u:$WHO@host"}}));
    let shop = shop(".gemini/settings.json", list);
    shop.run_with("run agent.toml Pay --name r", &[("WHO", "ann")]).exits(0);
    assert_eq!(shop.results("r"), ["ann/a u:ann@host"]);
    shop.write(".gemini/mcp-server-enablement.json", r#"{"bank": {"enabled": false}}"#);
    assert_eq!(shop.ok("manifest agent.toml")["tools"], json!([]));
}
