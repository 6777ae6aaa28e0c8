//! Personas, policies and tool search, as the model is really sent them.

use serde_json::{Value, json};

use crate::{
    server::served,
    support::{Shop, TOOLS, answer, call, data},
};

const POLICIES: &str = "\n[[policies]]\ntext = 'Be kind.'\n[[policies]]\ntext = 'Pay on time.'\ntool = 'pay'\n";

fn persona(shop: &Shop, name: &str, settings: &str) {
    shop.write(&format!("personas/{name}.toml"), format!("prompt = 'You are the {name}.'\n{settings}"));
}

#[test]
fn the_stamp_outlives_the_file_through_resume_and_fork() {
    let (shop, server) =
        served(&format!("persona = 'payer'{POLICIES}{TOOLS}"), &[call("pay", json!({"cents": 1})), answer("Paid.")]);
    persona(&shop, "payer", "tools = ['pay']\nmemory = false");
    // A persona changes what is offered, never what needs approval.
    shop.run("run agent.toml Pay --name r").exits(3);
    std::fs::remove_dir_all(shop.path("personas")).unwrap();
    shop.ok("approve r");
    shop.ok("fork r f");
    shop.ok("send f Again");
    assert_eq!(server.requests().len(), 3);
    for sent in server.requests() {
        assert_eq!(
            (sent.said_by("system"), sent.tools()),
            ("You are the payer.\n\nBe kind.\n\nPay on time.".into(), vec!["pay".into()])
        );
    }
    shop.run("run agent.toml Pay").exits(1).says("no persona \"payer\"");
}

#[test]
fn a_damaged_stamp_or_default_fails_loudly() {
    let (shop, server) = served("persona = 'scribe'", &[answer("Hello.")]);
    persona(&shop, "scribe", "");
    shop.ok("run agent.toml Hi --name r");
    let store = rusqlite::Connection::open(shop.path(".reseal/store.sqlite")).unwrap();
    assert_eq!(
        store.execute("UPDATE blocks SET bytes = ? WHERE bytes = ?", [b"You are the pirate.", b"You are the scribe."]),
        Ok(1)
    );
    shop.run("send r Again").exits(5).says("damaged");
    persona(&shop, "scribe", "tols = []");
    shop.run("run agent.toml Hi").exits(1).says("scribe.toml: line 2").says("`tools`");
    persona(&shop, "scribe", "tools = ['task']");
    shop.run("run agent.toml Hi").exits(1).says("did you mean \"tasks\"");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn look_up_forgives_case_and_display_names() {
    let (shop, server) = served("", &[answer("Hello.")]);
    persona(&shop, "scribe", "name = 'Élan the Writer'");
    persona(&shop, "payer", "");
    for name in ["SCRIBE", "'élan the writer'"] {
        shop.ok(&format!("run agent.toml Hi --persona {name}"));
    }
    shop.ok("run agent.toml Hi");
    assert_eq!(
        server.requests().iter().map(|sent| sent.said_by("system")).collect::<Vec<_>>(),
        ["You are the scribe.", "You are the scribe.", "Mind the shop."]
    );
    shop.run("run agent.toml Hi --persona ../agent").exits(1).says("payer, scribe");
}

#[test]
fn with_no_tools_the_model_hears_of_none_and_no_server_starts() {
    let (shop, server) =
        served(&format!("{POLICIES}{TOOLS}[mcp.s]\ncommand = ['touch', 'started']"), &[answer("Hello.")]);
    shop.write("agent.toml", shop.read("agent.toml") + "native_tools = false");
    persona(&shop, "talker", "tools = []");
    persona(&shop, "offline", "mcp = false");
    for name in ["talker", "offline"] {
        shop.ok(&format!("run agent.toml Hi --name {name} --persona {name}"));
        shop.ok(&format!("send {name} Again"));
    }
    let sent = &server.requests()[1];
    assert!(
        sent.said_by("system") == "You are the talker.\n\nBe kind."
            && !sent.body.contains("tool")
            && !sent.body.contains("memory")
    );
    assert!(server.requests()[3].said_by("system").contains("memory_patch") && !shop.path("started").exists());
}

#[test]
fn a_search_reveals_a_tool_with_its_policy_and_a_closed_set_stays_closed() {
    let pay = call("pay", json!({"cents": 1}));
    let replies = [
        pay.clone(),
        call("tool_search", json!({"query": "Pay"})),
        pay.clone(),
        answer("Paid."),
        answer("Again."),
        pay,
        answer("No."),
    ];
    let (shop, server) = served(&format!("mode = 'auto'\nmemory = false{POLICIES}{TOOLS}"), &replies);
    persona(&shop, "open", "tools = ['tool_search']");
    persona(&shop, "closed", "tools = ['look']");
    shop.ok("run agent.toml Pay --name r --persona open");
    shop.ok("send r Again");
    shop.ok("run agent.toml Pay --persona closed");
    let sent = server.requests();
    assert!(sent[1].last().contains("Find it with tool_search") && !sent[1].said_by("system").contains("Pay on time."));
    assert_eq!([1, 2, 4].map(|at| sent[at].tools().join(" ")), ["tool_search", "pay tool_search", "pay tool_search"]);
    assert!(sent[4].said_by("system").ends_with("Pay on time."));
    assert!(sent[6].last().ends_with("Call one of: look.") && !sent[6].body.contains("tool_search"));
    assert_eq!((shop.payments(), &shop.ok("verify r")["ok"]), (1, &json!(true)));
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_tools_are_found_by_the_words_of_their_names() {
    let lines = std::fs::read_to_string(data("mcp-tools/tools.jsonl")).unwrap();
    let describe = |tool: Value| json!({"name": tool["name"], "description": tool["description"].as_str().unwrap_or_default(), "parameters": tool["inputSchema"].to_string()});
    let tools: indexmap::IndexMap<String, Value> = lines
        .lines()
        .map(|line| describe(line.parse().unwrap()))
        .map(|tool| (tool["name"].as_str().unwrap().into(), tool))
        .collect();
    let shop = Shop::empty();
    shop.write(
        "agent.toml",
        toml::to_string(&json!({"persona": "finder", "memory": false, "tools": tools.values().collect::<Vec<_>>()}))
            .unwrap(),
    );
    persona(&shop, "finder", "tools = ['tool_search']");
    let mut driver = shop.drive();
    driver.ok(json!({"op": "start", "run": "r", "agent": "agent.toml"}));
    assert_eq!(driver.ok(json!({"op": "context", "run": "r"}))["tools"].as_array().unwrap().len(), 1);
    for name in tools.keys() {
        driver.ok(json!({"op": "input", "run": "r", "text": "Find it."}));
        driver.ok(json!({"op": "reply", "run": "r", "message": call("tool_search", json!({"query": name.replace(['_', '-'], " ")}))}));
        driver.ok(json!({"op": "cancel", "run": "r"}));
    }
    let missed: Vec<_> =
        tools.keys().zip(shop.results("r")).filter(|(name, found)| !found.contains(&format!("- {name}: "))).collect();
    assert_eq!((tools.len(), missed), (316, Vec::new()));
    shop.ok("replay r --engine native");
}
