//! Time travel: `fork`, `diff`, and looking back.

use serde_json::json;

use crate::support::Shop;

#[test]
fn a_copy_taken_at_an_approved_write_does_not_run_it() {
    let shop = Shop::paid();
    let source = shop.ok("status r");
    shop.ok("export r@4 -o approved.car");
    for (command, run) in [("fork r@4 f", "f"), ("fork approved.car g", "g"), ("import approved.car", "approved")] {
        shop.ok(command);
        assert_eq!(shop.run(&format!("resume {run} --agent agent.toml --json")).exits(3).json()["state"], "unknown");
        assert_eq!(shop.ok(&format!("log {run}"))[5]["kind"], "adopt");
    }
    assert_eq!((shop.payments(), shop.ok("status r")), (1, source));
}

#[test]
fn an_approval_does_not_carry_over_to_a_fork() {
    let shop = Shop::paid();
    let forked = shop.ok("fork r@3 f");
    assert_eq!((&forked["root"], &forked["state"]), (&shop.ok("status r@3")["root"], &json!("approval")));
    shop.run("resume f").exits(3);
    assert!(shop.payments() == 1 && !shop.read("ledger").contains(forked["calls"][0]["key"].as_str().unwrap()));
}

#[test]
fn a_fork_can_replace_a_result() {
    let shop = Shop::paid();
    for (at, name) in [(4, "at-release"), (5, "at-result"), (6, "at-end")] {
        assert_eq!(shop.ok(&format!("fork r@{at} {name} --result 3.0=declined"))["state"], "model");
        shop.ok(&format!("resume {name}"));
        assert_eq!(shop.results(name)[1], "declined");
    }
    shop.run("fork r none --result 9.9=x").exits(1).says("9.9");
    let diff = shop.ok("diff r at-end");
    assert_eq!((&diff["common_step"], &diff["left"][0]["text"], shop.payments()), (&json!(4), &json!("paid"), 1));
}

#[test]
fn diff_shows_how_messages_memory_and_definitions_differ() {
    let shop = Shop::paid();
    shop.edit("agent.toml", "Mind the shop.", "Sell the shop.");
    shop.edit("replies.jsonl", "\\\"pay\\\"", "\\\"sell\\\"");
    shop.ok("fork r@1 f --agent agent.toml");
    shop.run("resume f").exits(3);
    let diff = shop.ok("diff r.car f");
    assert_eq!(diff["definition"], json!([{"pointer": "/prompt", "from": "Mind the shop.", "to": "Sell the shop."}]));
    assert_eq!(diff["memory"], json!([{"pointer": "/intents/goal", "from": "pay", "to": "sell"}]));
    shop.run("diff r f").says("They part after step 1");
    assert_eq!(shop.ok("verify f")["amendments"], json!([2]));
    assert_eq!(
        shop.ok("show f@1 --context")["messages"],
        json!([{"role": "system", "content": "Mind the shop."}, {"role": "user", "content": "Pay"}])
    );
}

#[test]
fn log_finds_the_steps_that_changed_a_value() {
    let shop = Shop::paid();
    let changes = shop.ok("log r --memory /intents/goal");
    assert_eq!(
        (changes.as_array().unwrap().len(), &changes[0]["step"], &changes[0]["change"]["to"]),
        (1, &json!(2), &json!("pay"))
    );
    assert_eq!(shop.ok("log r --memory /strategy"), json!([]));
}
