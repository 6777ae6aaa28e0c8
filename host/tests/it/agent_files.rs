//! Agent files: as people save them, and as they get them wrong.

use serde_json::json;

use crate::support::{Shop, answer, call};

#[test]
fn init_writes_an_agent_that_runs_and_overwrites_nothing() {
    let shop = Shop::empty();
    shop.ok("init");
    assert_eq!(shop.ok("run agent.toml Hello")["state"], "finished");
    shop.write("agent.toml", "mine");
    shop.run("init").exits(1).says("nothing was written");
    assert_eq!(shop.read("agent.toml"), "mine");
    shop.run("--version").says(&reseal::Engine::wasm().guest_cid().unwrap().to_string());
}

#[test]
fn line_endings_marks_and_encodings_do_not_change_the_root() {
    let shop = Shop::new("name = '''\ntwo\nlines, é'''", &[]);
    let (agent, script) = (shop.read("agent.toml"), format!("{:#}\n", answer("Hello")));
    let saved: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| text.trim_end().replace('\n', "\r\n").into(),
        |text| format!("\u{feff}\n{text}\n\n").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let roots = saved.map(|save| {
        shop.write("agent.toml", save(&agent));
        shop.write("replies.jsonl", save(&script));
        shop.ok("run agent.toml Hi")["root"].clone()
    });
    assert!(roots.iter().all(|root| *root == roots[0]), "{roots:?}");
}

#[test]
fn a_mistake_gives_its_line_and_the_way_out() {
    for (text, words) in [
        ("promt = 'x'", ["line 2", "did you mean `prompt`"]),
        ("[limits]\ncorections = 1", ["line 3", "did you mean `corrections`"]),
        ("[limits]\ncorrections = -1", ["line 3", "whole number"]),
        ("[limits]\njson_depth = 999", ["json_depth is 999", "at most 128"]),
        ("mode = 'fast'", ["line 2", "auto"]),
        ("[[tools]]\nname = 'a'\ncommand = 'ls -l'", ["line 4", "list of strings"]),
        ("[[tools]]\nname = 'a'\ncommand = ['ls']\nparameters = '{'", ["\"a\"", "no JSON Schema"]),
        ("[[tools]]\nname = 'a'", ["\"a\" has no command", "reseal drive"]),
        ("[[tools]]\nname = 'memory_patch'\ncommand = ['ls']", ["more than one tool", "rename"]),
    ] {
        let shop = Shop::new(text, &[]);
        shop.run("run agent.toml Hi").exits(1).says("agent.toml").says(words[0]).says(words[1]);
        assert!(!shop.path(".reseal").exists());
    }
}

#[test]
fn planes_can_be_named_and_made_read_only() {
    let planes = "[memory]\nnotes = {}\nrules = { read_only = true, initial = { refunds = false } }";
    let shop = Shop::new(
        planes,
        &[
            call("memory_patch", json!({"rules": {"refunds": true}})),
            call("memory_patch", json!({"notes": {"a": 1}})),
            answer("Ok."),
        ],
    );
    shop.ok("run agent.toml Hi --name r");
    assert_eq!(shop.ok("show r --memory"), json!({"notes": {"a": 1}, "rules": {"refunds": false}}));
}

#[test]
fn manifest_says_what_each_tool_may_do_and_what_is_not_checked() {
    let shop = Shop::paying("builtins = ['shell']\nprograms = ['ls']");
    shop.edit("agent.toml", "required =", "propertyNames = { '$ref' = 'https://example.invalid/x' }, required =");
    let output = shop.run("manifest agent.toml").exits(0).says("pay (write, needs approval)").says("look (read, runs)");
    output.says("the programs ls, not sandboxed").says("warning: not checked: tool \"pay\"");
    assert_eq!(shop.ok("manifest agent.toml --mode chat")["tools"][0]["permission"], "refused");
}
