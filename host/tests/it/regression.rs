//! `reseal test`: today's agent against recorded runs.

use serde_json::{Value, json};

use crate::{
    server::{Server, completion},
    support::{Shop, TOOLS, answer, call, calls},
};

const TEST: &str = "test r.car --agent agent.toml";

fn pay(cents: u64) -> Value {
    call("pay", json!({"cents": cents}))
}

fn look(item: &str) -> (&'static str, Value) {
    ("look", json!({"item": item}))
}

/// Run `r` with these replies, exported to `r.car`. The ledger is then emptied.
fn recorded(settings: &str, replies: &[Value]) -> Shop {
    let shop = Shop::new(&format!("mode = 'auto'\n{settings}\n{TOOLS}"), replies);
    shop.ok("run agent.toml Go --name r");
    shop.ok("export r -o r.car");
    shop.write("ledger", "");
    shop
}

#[test]
fn the_same_calls_pass_under_another_prompt_and_no_tool_runs() {
    let shop = Shop::paid();
    shop.edit("agent.toml", "Mind the shop.", "Mind the bakery.");
    shop.edit("replies.jsonl", "Paid.", "It is paid.");
    shop.run(TEST).exits(0).says("1 test: 1 passed, 0 failed");
    shop.run(&format!("{TEST} --answer")).exits(5).says("[-Paid.-]{+It is paid.+}");
    shop.run(&format!("{TEST} --answer --ignore-text '(It is p|P)aid'")).exits(0);
    shop.run(&format!("{TEST} --mode chat")).exits(5).says("(refused by the mode)");
    assert_eq!((shop.payments(), shop.run_names().len()), (1, 1));
}

#[test]
fn the_model_is_given_the_recorded_inputs_and_results() {
    let shop = recorded("", &[pay(5), answer("Paid."), calls(&[look("rye")]), answer("Seen.")]);
    shop.ok("send r Look");
    let replies = [pay(5), answer("Yes."), calls(&[look("rye")]), answer("Yes.")];
    let server = Server::new(replies.map(completion).into());
    // Today's tools have no commands at all.
    shop.write("today.toml", format!("[[tools]]\nname = 'pay'\n[[tools]]\nname = 'look'\n{}", server.model("openai")));
    assert_eq!(shop.ok("test r --agent today.toml")[0]["ok"], true);
    let last = server.requests().pop().unwrap();
    assert_eq!([last.said_by("user"), last.said_by("tool").trim().into()], ["GoLook", r#"paid{"item":"rye"}"#]);
}

#[test]
fn other_calls_fail_with_a_short_diff() {
    let shop = recorded("", &[calls(&[look("rye"), look("oats")]), pay(500), answer("Paid.")]);
    let (rye, oats) = (calls(&[look("rye")]), calls(&[look("oats")]));
    for (replies, flags, code, words) in [
        (vec![oats.clone(), rye.clone(), pay(500)], "", 0, "1 passed"),
        (vec![rye.clone(), oats.clone(), pay(600)], "", 5, "the argument cents was 500, and is now 600"),
        (vec![rye.clone(), oats.clone(), pay(600)], "--ignore-field cents", 0, "1 passed"),
        (vec![rye.clone(), oats.clone()], "", 5, r#"- pay {"cents":500}"#),
        (vec![rye.clone(), oats.clone(), pay(500), pay(500)], "", 5, r#"+ pay {"cents":500}"#),
        (vec![pay(500), rye.clone(), oats.clone()], "", 5, r#"+ pay {"cents":500}"#),
        (vec![pay(500), rye.clone(), oats.clone()], "--any-order", 0, "1 passed"),
        (vec![call("pay", json!({"cents": "x"})), rye, oats, pay(500)], "", 0, "1 passed"),
    ] {
        shop.script(&[replies, vec![answer("Paid.")]].concat());
        shop.run(&format!("{TEST} {flags}")).exits(code).says(words);
    }
    assert_eq!(shop.payments(), 0);
}

#[test]
fn people_decide_as_they_did_and_a_gate_that_is_gone_fails() {
    let shop = Shop::new(TOOLS, &[pay(500), pay(900), answer("Paid one."), pay(7)]);
    shop.run("run agent.toml Go --name r").exits(3);
    shop.run(r#"approve r --arguments '{"cents": 400}'"#).exits(3);
    shop.ok("deny r");
    // The record ends while a call waits.
    shop.run("send r Again").exits(3);
    shop.ok("test r --agent agent.toml");
    shop.run("test r --agent agent.toml --mode auto")
        .exits(5)
        .says(r#"- pay {"cents":500} (a person changed it to {"cents": 400})"#);
    assert_eq!(shop.payments(), 1);
}

#[test]
fn a_folder_gives_junit_and_an_update_replaces_only_what_differs() {
    let shop = recorded("", &[pay(500), answer("Paid.")]);
    shop.script(&[pay(600), answer("Paid.")]);
    shop.shell("mkdir -p t/deep; mv r.car 't/a&b.car'; $RESEAL run agent.toml Go --name s; $RESEAL export s -o t/deep/s.car.zst").exits(0);
    shop.write("t/broken.car", "No bundle.");
    let results = shop.run("test t --agent agent.toml --junit report.xml --json").exits(5).json();
    let verdicts: Vec<_> =
        results.as_array().unwrap().iter().map(|result| json!([result["ref"], result["ok"]])).collect();
    assert_eq!(json!(verdicts), json!([["t/a&b.car", false], ["t/broken.car", false], ["t/deep/s.car.zst", true]]));
    assert!(results[0]["error"].is_null() && results[1]["error"]["kind"].is_string(), "{results}");
    let report = shop.read("report.xml");
    assert!(report.contains(r#"tests="3" failures="1" errors="1""#) && report.contains("t/a&#38;b.car"), "{report}");

    shop.shell("rm t/broken.car; cp t/deep/s.car.zst before; : >ledger").exits(0);
    shop.run("test s --agent agent.toml --update").exits(2).says("export it first");
    shop.run("test t --agent agent.toml --update")
        .exits(0)
        .says("1 updated")
        .says("has no recorded result, and was given the result of");
    shop.shell("cmp before t/deep/s.car.zst && $RESEAL verify 't/a&b.car' && $RESEAL test t --agent agent.toml")
        .exits(0);
    assert_eq!(shop.payments(), 0);
    shop.shell("mkdir empty; $RESEAL test empty --agent agent.toml").exits(1).says("has no .car");
}

#[test]
fn a_check_gives_its_recorded_verdicts_and_does_not_run() {
    let check = "check = ['sh', '-c', 'echo >>checked; test -s ledger']";
    let shop = recorded(check, &[answer("Early."), pay(5), answer("Paid.")]);
    shop.run(TEST).exits(0);
    assert_eq!(shop.read("checked"), "\n\n");
}

#[test]
fn someone_elses_conversation_is_a_test_too() {
    let shop = Shop::new(TOOLS, &[pay(5), answer("Paid.")]);
    let using = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "pay", "input": {"cents": 5}}]});
    let result =
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "receipt"}]});
    shop.write("c.json", json!([{"role": "user", "content": "Go"}, using, result, answer("Paid.")]).to_string());
    shop.ok("import c.json");
    shop.ok("test c-1 --agent agent.toml --answer");
    shop.script(&[answer("No.")]);
    shop.run("test c-1 --agent agent.toml").exits(5).says("- pay");
    shop.script(&[]);
    shop.run("test c-1 --agent agent.toml").exits(1).says("ERROR");
}

#[test]
fn the_calls_of_children_are_answered_and_compared() {
    let child_pays = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(5));
    let cents = child_pays.clone();
    let server = Server::answering(usize::MAX, move |request| {
        let is_first = request.said_by("tool").is_empty();
        completion(match (request.said_by("user").starts_with("Go"), is_first) {
            (true, true) => call("spawn", json!({"task": "Pay."})),
            (false, true) => pay(cents.load(std::sync::atomic::Ordering::Relaxed)),
            _ => answer("Done."),
        })
    });
    let shop = Shop::empty();
    shop.write("agent.toml", format!("mode = 'auto'\nbuiltins = ['spawn', 'wait']\n{TOOLS}{}", server.model("openai")));
    shop.ok("run agent.toml Go --name r");
    shop.ok("test r --agent agent.toml");
    child_pays.store(6, std::sync::atomic::Ordering::Relaxed);
    shop.run("test r --agent agent.toml").exits(5).says(r#"pay {"cents":6}"#);
    assert_eq!(shop.payments(), 1);
}

#[test]
fn a_recording_with_nothing_to_compare_cannot_pass_and_a_halt_cannot_replace_one() {
    let shop = recorded("[limits]\ncorrections = 1", &[pay(5), answer("Paid.")]);
    shop.run("test r@1 --agent agent.toml").exits(1).says("no call and no answer");
    shop.script(&[call("a", json!({})), call("b", json!({})), call("c", json!({}))]);
    shop.run(&format!("{TEST} --update")).exits(5).says("not updated: today's agent halted");
    assert_eq!(shop.ok("status r.car")["state"], "finished");
}

#[test]
fn the_unchanged_agent_passes_after_a_grant_and_at_a_call_that_the_kernel_answers() {
    let patch = call("memory_patch", json!({"patch": {"intents": {"goal": "rye"}}}));
    let replies = [call("a", json!({})), call("b", json!({})), patch, pay(5), answer("Paid.")];
    let shop = Shop::new(&format!("mode = 'auto'\n[limits]\ncorrections = 1\n{TOOLS}"), &replies);
    shop.run("run agent.toml Go --name r").exits(4);
    shop.ok("resume r --grant corrections=5");
    shop.run("test r r@5 --agent agent.toml --junit new/report.xml").exits(0).says("2 passed");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn an_update_warns_that_an_audit_bundle_loses_its_signature_and_its_journal() {
    let shop = recorded("", &[pay(500), answer("Paid.")]);
    shop.shell("ssh-keygen -q -t ed25519 -N '' -f ours").exits(0);
    shop.ok("export r --audit -o r.car");
    shop.ok("sign r.car --key ours");
    shop.script(&[pay(600), answer("Paid.")]);
    shop.run(&format!("{TEST} --update")).exits(0).says("it was signed").says("it had a journal");
}
