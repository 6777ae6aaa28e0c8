//! Compaction and `recall`, and what a short window lets `gc` and `export` leave out.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use reseal::{
    Bindings, Host, Reply, Request,
    kernel::{Effect, Limit, Spec, Tool},
};
use serde_json::{Value, json};

use crate::{
    server::{Server, completion, response},
    support::{Shop, TOOLS, answer, call, calls},
};

fn with_usage(message: Value, tokens: u64) -> Value {
    response(
        200,
        json!({"choices": [{"message": message}], "usage": {"prompt_tokens": tokens, "completion_tokens": 0}}),
    )
}

fn shop(server: &Server, settings: &str) -> Shop {
    let shop = Shop::empty();
    shop.write(
        "agent.toml",
        format!("prompt = 'Mind the shop.'\n{settings}\n{TOOLS}{}context_tokens = 8000", server.model("openai")),
    );
    shop
}

#[test]
fn the_window_moves_after_the_results_and_keeps_the_stamp_memory_and_tasks() {
    for builtins in ["['tasks', 'recall']", "['tasks']"] {
        let busy = calls(&[
            ("look", json!({"code": "heron-77"})),
            ("memory_patch", json!({"intents": {"goal": "count"}})),
            ("tasks", json!({"add": ["Count"]})),
        ]);
        let recall = completion(call("recall", json!({"query": "HERON"})));
        let server = Server::new(vec![
            with_usage(busy, 7000),
            completion(answer("I looked.")),
            recall,
            completion(answer("Done.")),
        ]);
        let shop = shop(&server, &format!("persona = 'p'\nlimits.nudges = 0\nbuiltins = {builtins}"));
        shop.write("personas/p.toml", "prompt = 'You count.'");
        assert_eq!(shop.ok("run agent.toml 'Count it.' --name r")["text"], "Done.");

        let sent = server.requests();
        assert!(
            sent[1].last().contains("summary")
                && sent[1].said_by("tool").contains("heron-77")
                && sent[1].json()["tool_choice"] == "none"
        );
        assert_eq!((sent[2].said_by("system"), sent[2].tools()), ("You count.".into(), sent[0].tools()));
        let note = sent[2].said_by("user");
        assert!(
            ["I looked.", r#"{"intents":{"goal":"count"}}"#, "1 (pending): Count", "Count it."]
                .iter()
                .all(|part| note.contains(part)),
            "{note}"
        );
        let recalls = builtins.contains("recall");
        assert_eq!(
            (sent[2].body.contains("heron"), note.contains("recall"), sent[3].last().contains("heron-77")),
            (false, recalls, recalls)
        );
        assert_eq!(shop.ok("log r")[4]["kind"], "summary");
        shop.run("export r --format openai -o -").says("heron-77").says("Done.");
        shop.ok("verify r");
    }
}

#[test]
fn an_overflow_error_leads_to_a_summary_of_less_and_less() {
    let overflow = response(400, json!({"error": {"code": "context_length_exceeded", "message": "Too long."}}));
    let long = completion(call("look", json!({"text": "x".repeat(3000)})));
    let server = Server::new(vec![
        long,
        overflow.clone(),
        overflow.clone(),
        completion(answer("")),
        completion(answer("So far.")),
        completion(answer("Done.")),
        overflow,
    ]);
    let shop = shop(&server, "");
    assert_eq!(shop.ok("run agent.toml Go --name r")["text"], "Done.");
    let sent = server.requests();
    assert!(
        sent[2].body.len() < sent[1].body.len()
            && sent[3].body.len() <= sent[2].body.len()
            && sent[4].tools().is_empty()
            && sent[5].last().contains("So far.")
    );
    shop.run("send r More").exits(1).says("Too long.").says("no summary can make it fit");
    shop.run("run agent.toml First").exits(1).says("Too long.");
    shop.ok("verify r");
}

#[test]
fn gc_and_a_head_only_bundle_keep_the_window_and_the_run_goes_on() {
    let replies: Vec<Value> = (0..60)
        .map(|at| call("look", json!({"at": format!("{at:x<400}")})))
        .chain(["Done.", "Again."].map(answer))
        .collect();
    let shop = Shop::new(TOOLS, &replies);
    shop.write("agent.toml", shop.read("agent.toml") + "context_tokens = 3000");
    let (root, context) = (shop.ok("run agent.toml Go --name r")["root"].clone(), shop.ok("show r --context"));
    shop.ok("export r -o head.car --head-only");
    assert!(shop.ok("gc --keep 1")["blocks"].as_u64().unwrap() > 150);
    shop.run("status r@1").exits(1).says("held only from");
    for (place, verified) in [(shop.path(".reseal"), "r"), (shop.path("other"), "head.car")] {
        let verdict = shop.ok(&format!("verify {verified} --root {root}"));
        assert!(verdict["first"].as_u64().unwrap() > 100, "{verdict}");
        shop.ok(&format!("fork {verified} copy --store {place:?}"));
        assert_eq!(shop.ok(&format!("show copy --context --store {place:?}")), context);
        assert_eq!(shop.ok(&format!("send copy More --agent agent.toml --store {place:?}"))["text"], "Again.");
    }
}

#[test]
fn ten_thousand_steps_stay_under_the_limit_and_replay() {
    const TOKENS: u64 = 4000;
    let summaries = Arc::new(AtomicU64::new(0));
    let counted = summaries.clone();
    let model = move |request: &Request<'_>| {
        let size = request.context.to_json().len() as u64;
        assert!(size <= 3 * TOKENS, "{size} bytes at reply {}", request.replies);
        counted.fetch_add(request.wants_summary.into(), Ordering::Relaxed);
        Ok(match request.replies {
            _ if request.wants_summary => Reply::text(&"All is well. ".repeat(40)),
            5000.. => Reply::text("Done."),
            at => Reply::call("read", &at.to_string()),
        })
    };
    // Now and then one result is larger than the whole context.
    let read =
        |call: &reseal::kernel::Call| Ok("word ".repeat(if call.arguments.ends_with("77") { 20_000 } else { 60 }));
    let bindings = Bindings::new(model).tool(Tool::new("read", "", "true", Effect::Read), read);
    let (shop, mut spec) = (Shop::empty(), Spec::new("Read on."));
    (spec.tools, spec.context_tokens) = (bindings.tools(), Some(TOKENS));
    spec.limits.set(Limit::ModelCallsPerEpisode, 10_000);
    let mut run = Host::open(shop.path(".reseal")).unwrap().start("r", spec).unwrap();
    run.input("Go.").unwrap();
    let status = run.drive(&bindings, &mut ()).unwrap();
    assert!(status.step > 10_000 && status.text.is_some() && summaries.load(Ordering::Relaxed) > 100);
    assert_eq!(shop.ok("replay r")["root"], status.root.to_string());
}

#[test]
fn neither_memory_nor_an_input_can_fill_the_context_for_good() {
    let patch = completion(call("memory_patch", json!({"intents": {"a": "x".repeat(7000)}})));
    let overflow = response(400, json!({"error": "the prompt is longer than the context length currently available"}));
    let server =
        Server::new(vec![overflow, completion(answer("A long text came.")), patch, completion(answer("Done."))]);
    let shop = shop(&server, "");
    shop.run(&format!("run agent.toml {} --name r", "x".repeat(50_000))).exits(1).says("cancel the episode");
    shop.ok("cancel r");
    assert_eq!(shop.ok("send r Hi")["text"], "Done.");
    assert!(server.requests()[1].body.len() < 24_000 && shop.results("r")[0].contains("memory_bytes allows 6000"));
}
