//! `reseal record`, around shell scripts that call a model with curl.

use serde_json::{Value, json};

use crate::{
    server::{Server, completion, response},
    support::{Shop, answer, wait_until},
};

const KEY: &str = "sk-0123456789-0123456789";
/// `ask TEXT…` sends one message from the user for each text, with `Noted.` between them, and prints the answer.
const ASK: &str = r#"
ask() {
    messages=$(printf '{"role":"user","content":"%s"},{"role":"assistant","content":"Noted."},' "$@")
    curl -s "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" -d "{\"messages\":[${messages%,\{*}]}"
}
"#;

fn program(shop: &Shop, script: &str) {
    shop.write("agent.sh", format!("{ASK}{script}"));
}

fn recorded(script: &str, flags: &str, responses: Vec<Value>) -> (Shop, Server, String) {
    let (shop, server) = (Shop::empty(), Server::new(responses));
    program(&shop, script);
    let line = format!("record --name r --upstream {}/v1 {flags} -- sh agent.sh", server.url);
    let stdout = shop.run_with(&line, &[("OPENAI_API_KEY", KEY)]).exits(0).stdout;
    shop.shell("$RESEAL export r -o r.car && $RESEAL verify r.car").exits(0);
    (shop, server, stdout)
}

fn noted() -> Vec<Value> {
    vec![completion(answer("Noted."))]
}

#[test]
fn all_of_a_programs_requests_are_one_run_and_one_bundle() {
    let script = r#"ask Rye; ask Title; curl -s "$OPENAI_BASE_URL/embeddings" -d '{"input":"rye"}'; ask Rye Oats"#;
    let (shop, server, stdout) = recorded(script, "", noted());
    assert_eq!(shop.run_names(), ["r"]);
    shop.run("log r").says("user, in a new conversation").says("a request to embeddings").says("user, after step 2");
    let said = |run: &str| {
        let context = shop.ok(&format!("show {run} --context"));
        context["messages"].as_array().unwrap().iter().map(|message| message["content"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(said("r"), ["Rye", "Noted.", "Oats", "Noted."]);
    assert_eq!(said("r@5"), ["Title", "Noted."]);

    let replayed =
        shop.run("record --store none --replay r.car -- sh agent.sh").exits(0).says("runs its own tools again");
    assert_eq!(replayed.says("Replayed 4 requests").stdout, stdout);
    assert!(server.requests().len() == 4 && !shop.path("none").exists());
}

#[test]
fn the_status_is_the_programs_unless_a_request_is_missed() {
    let (shop, server, _) = recorded("ask Rye; ask Rye Oats", "", noted());
    program(&shop, "ask Rye; exit 7");
    shop.run("record --replay r -- sh agent.sh").exits(7).says("did not ask for 1 recorded answer");
    program(&shop, "ask Rye; ask Rye Barley; true");
    shop.run("record --replay r -- sh agent.sh").exits(5).says(r#"messages[2].content differs: "Oats" was recorded"#);
    shop.run("record --replay r --ignore-text Oats|Barley -- sh agent.sh").exits(0).says("inexact match: messages[2]");
    assert_eq!(server.requests().len(), 2);

    let upstream = format!("--upstream {}/v1", server.url);
    shop.run(&format!("record --replay r {upstream} -- sh agent.sh")).exits(2).says("--record-missing");
    shop.run(&format!("record --replay r --record-missing --name both {upstream} -- sh agent.sh")).exits(0);
    assert_eq!((server.requests().len(), shop.story("both").len()), (3, 4));
    shop.run("record --replay both -- sh agent.sh").exits(0);

    shop.run(&format!("record --name lost {upstream} -- ./absent")).exits(1).says("cannot start ./absent");
    shop.run(&format!("record --name r {upstream} -- true")).exits(1).says("named r already");
    shop.run(&format!("record --name quiet {upstream} -- true")).exits(0).says("no request reached the proxy");
    assert_eq!(shop.run_names(), ["r", "both", "quiet"]);
}

#[test]
fn the_summary_in_json_holds_nothing_that_controls_a_terminal() {
    const RIGHT_TO_LEFT_OVERRIDE: char = '\u{202e}';
    let ask_with_key = |value: &str| {
        let body =
            format!(r#"{{"messages":[{{"role":"user","content":"Rye","{RIGHT_TO_LEFT_OVERRIDE}":"{value}"}}]}}"#);
        format!(r#"curl -s "$OPENAI_BASE_URL/chat/completions" -d '{body}'"#)
    };
    let (shop, _server, _) = recorded(&ask_with_key("Oats"), "", noted());
    program(&shop, &ask_with_key("Barley"));
    let stderr = shop.run("record --replay r --json -- sh agent.sh").exits(5).stderr;
    let summary = stderr.lines().last().unwrap();
    let parsed: Value = serde_json::from_str(summary).unwrap();
    assert!(parsed["misses"][0].as_str().unwrap().contains(RIGHT_TO_LEFT_OVERRIDE), "{summary}");
    assert!(!summary.contains(RIGHT_TO_LEFT_OVERRIDE));
}

#[test]
fn a_key_is_never_sealed_and_a_replay_gets_a_dummy() {
    let script = r#"ask "$OPENAI_API_KEY" >/dev/null; echo "$OPENAI_API_KEY" | tee key.txt"#;
    let (shop, server, _) = recorded(script, "--snapshots", noted());
    assert!(server.requests()[0].body.contains(KEY) && !shop.stores(KEY));
    assert_eq!(shop.story("r")[1], "user [key]");
    let replayed = shop.run_with("record --replay r --here -- sh agent.sh", &[("OPENAI_API_KEY", KEY)]).exits(0);
    assert!(replayed.stdout.starts_with("reseal-replay-"), "{replayed:?}");
}

#[test]
fn each_provider_goes_to_the_server_that_the_program_would_have_used() {
    let shop = Shop::empty();
    let [openai, anthropic] = [(); 2].map(|()| Server::new(vec![response(404, "{}")]));
    program(&shop, r#"ask Rye; curl -s "$ANTHROPIC_BASE_URL/v1/messages" -d '{"messages":[{}]}'"#);
    let urls = [format!("{}/v1", openai.url), format!("{}/gateway", anthropic.url)];
    shop.run_with("record -- sh agent.sh", &[("OPENAI_BASE_URL", &urls[0]), ("ANTHROPIC_BASE_URL", &urls[1])]).exits(0);
    assert_eq!(
        [&openai.requests()[0].path, &anthropic.requests()[0].path],
        ["/v1/chat/completions", "/gateway/v1/messages"]
    );
}

#[test]
fn a_request_that_failed_fails_again_and_is_no_miss() {
    let refusal = response(400, r#"{"error":"too long"}"#);
    let (shop, _, stdout) = recorded("ask Long; ask Short", "", [vec![refusal], noted()].concat());
    shop.run("log r").says("failed with status 400");
    assert_eq!(shop.run("record --replay r -- sh agent.sh").exits(0).says("too long").stdout, stdout);
}

#[test]
fn a_request_that_was_left_unanswered_is_no_miss_and_a_signal_reaches_the_program() {
    let (shop, server) = (Shop::empty(), Server::keeping_alive("application/json", "\n"));
    program(&shop, "trap 'exit 9' TERM; ask Title >/dev/null 2>&1 & wait");
    let recording = shop.spawn(&format!("record --name r --upstream {}/v1 -- sh agent.sh", server.url));
    wait_until("the request is under way", || !server.requests().is_empty());
    rustix::process::kill_process(rustix::process::Pid::from_child(&recording), rustix::process::Signal::TERM).unwrap();
    crate::support::Output::of(recording).exits(9);
    shop.run("log r").says("which the client abandoned");
    shop.run("record --replay r -- sh agent.sh").exits(0);
}

#[test]
fn a_replay_in_another_folder_is_given_that_folders_paths() {
    let shop = Shop::empty();
    let folder = shop.path("").canonicalize().unwrap();
    let server = Server::new(vec![completion(answer(&format!("Edit {}/first/a.txt", folder.display())))]);
    program(&shop, r#"ask "I am in $PWD""#);
    let upstream = &server.url;
    shop.shell(&format!(
        "mkdir first second; cd first; $RESEAL record --name r --upstream {upstream}/v1 -- sh ../agent.sh"
    ))
    .exits(0);
    let replayed =
        shop.shell("cd second; $RESEAL --store ../first/.reseal record --replay r -- sh ../agent.sh").exits(0);
    assert!(replayed.stdout.contains("/second/a.txt") && replayed.stderr.contains("inexact"), "{replayed:?}");
}

#[test]
fn snapshots_follow_the_programs_files_and_a_replay_starts_from_the_first() {
    let script = r#"ask "$(cat stock)"; echo 6 >stock; ask 7 "$(cat stock)"; echo done >receipt"#;
    let (shop, server) = (Shop::empty(), Server::new(noted()));
    program(&shop, script);
    shop.write("stock", "7\n");
    shop.run(&format!("record --name r --snapshots --upstream {}/v1 -- sh agent.sh", server.url)).exits(0);
    let kinds: Vec<String> = shop.story("r").iter().map(|step| step.split(' ').next().unwrap().into()).collect();
    assert_eq!(kinds, ["snapshot", "user", "assistant", "snapshot", "user", "assistant", "snapshot"]);
    shop.ok("checkout r .reseal/last");
    assert_eq!(shop.read(".reseal/last/receipt"), "done\n");

    shop.run("record --replay r --here -- sh agent.sh").exits(5);
    shop.run("record --replay r --no-sandbox --folder copy -- sh agent.sh").exits(0).says("with no sandbox");
    assert_eq!(shop.read("copy/receipt"), "done\n");
}

#[test]
#[ignore = "needs Linux 6.12 with Landlock"]
fn a_replay_with_snapshots_reaches_only_its_copy_and_the_proxy() {
    let (shop, _, _) = recorded("ask Rye", "--snapshots", noted());
    let bystander = Server::new(noted());
    let outside = shop.path("outside");
    let script = format!(
        "{ASK} ask Rye; touch made; touch {0}; cat {1}; curl -s {2}; echo \"[$MY_TOKEN][$PLAIN]\"",
        outside.display(),
        shop.path("agent.sh").display(),
        bystander.url
    );
    let mut command = shop.command("record --replay r.car --folder .reseal/copy -- sh -c");
    command.arg(script).envs([("MY_TOKEN", "secret"), ("PLAIN", "kept")]);
    let replayed = crate::support::Output::of(command.spawn().unwrap()).exits(0).says("inside the sandbox");
    assert!(replayed.stdout.ends_with("[][kept]\n") && !replayed.stdout.contains("messages="), "{replayed:?}");
    assert!(shop.path(".reseal/copy/made").exists() && !outside.exists() && bystander.requests().is_empty());
}

#[test]
fn codex_and_opencode_are_pointed_at_the_proxy_whatever_provider_they_have() {
    let (shop, server) = (Shop::empty(), Server::new(noted()));
    for name in ["codex", "opencode"] {
        shop.write(name, "#!/bin/sh\necho \"$@\" \"$OPENCODE_CONFIG_CONTENT\"");
    }
    shop.write("home/.codex/config.toml", "model_provider = 'own'");
    shop.write("opencode.jsonc", r#"{"provider": {"own": {}}, /* mine */}"#);
    shop.shell("chmod +x codex opencode").exits(0);
    let home = shop.path("home").display().to_string();
    let variables = [("HOME", &*home), ("CODEX_HOME", ""), ("OPENCODE_CONFIG_CONTENT", r#"{"theme":"dark"}"#)];
    let printed = |command: &str| {
        shop.run_with(&format!("record --upstream {} -- {command}", server.url), &variables).exits(0).stdout
    };

    let arguments = printed("./codex exec -- Go");
    assert!(
        arguments.starts_with(r#"exec -c model_providers.own.base_url="http://127.0.0.1:"#)
            && arguments.contains(r#"/v1" -- Go"#)
    );
    let settings: Value = printed("./opencode").trim().parse().unwrap();
    assert_eq!(settings["theme"], json!("dark"));
    assert!(settings["provider"]["own"]["options"]["baseURL"].as_str().unwrap().ends_with("/v1"));
}

#[test]
fn failures_are_replayed_in_their_order_even_inside_a_stream() {
    let refused = response(429, r#"{"error":{"message":"Slow down"}}"#);
    let mut broken = response(200, "data: {\"error\":{\"message\":\"Overloaded\"}}\n\n");
    broken["headers"]["content-type"] = "text/event-stream".into();
    let responses = vec![refused, broken, completion(answer("Noted."))];
    let (shop, _server, stdout) = recorded("ask Rye; ask Rye; ask Rye", "", responses);
    assert!(shop.ok("status r@1")["last_error"].as_str().unwrap().contains("Slow down"));
    assert!(stdout.contains("Overloaded") && !stdout.contains("reseal proxy"), "{stdout}");
    assert_eq!(shop.run("record --replay r -- sh agent.sh").exits(0).stdout, stdout);
}
