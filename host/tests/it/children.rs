//! Child agents.

use serde_json::{Value, json};

use crate::{
    bundles::Parts,
    server::served,
    support::{Output, Shop, TOOLS, answer, call, calls, wait_until},
};

fn spawning(children: Value) -> Value {
    calls(&[("spawn", json!({"children": children})), ("wait", json!({}))])
}

fn lines(replies: &[Value]) -> String {
    replies.iter().map(|reply| format!("{reply}\n")).collect()
}

/// A coordinator of three children, 2.2 to 2.4, each of which pays, meets the others, and answers.
fn coordinator(mode: &str) -> Shop {
    let meet = "[[tools]]\nname = 'meet'\neffect = 'read'\ncommand = ['sh', '-c', 'echo >> met; while [ -e hold ]; do sleep 0.02; done']";
    let tasks = json!([{"task": "a"}, {"task": "b"}, {"task": "c"}]);
    let shop = Shop::new(
        &format!("mode = '{mode}'\nbuiltins = ['spawn']\n{TOOLS}{meet}"),
        &[spawning(tasks), answer("All paid.")],
    );
    shop.write(
        "replies.child.jsonl",
        lines(&[call("pay", json!({"cents": 1})), call("meet", json!({})), answer("Paid.")]),
    );
    shop
}

#[test]
fn a_coordinator_killed_midway_resumes_finishes_and_verifies_from_one_bundle() {
    let (shop, stranger) = (coordinator("auto"), Shop::empty());
    shop.write("hold", "");
    let mut process = shop.spawn("run agent.toml Go --name r");
    wait_until("all three children are at work at once", || shop.read("met").len() == 3);
    process.kill().unwrap();
    Output::of(process);
    std::fs::remove_file(shop.path("hold")).unwrap();
    let waiting = shop.ok("status r");
    assert_eq!(waiting["state"], "children");
    shop.run(&format!("rm {}", waiting["children"][0]["run"])).exits(1).says("waits for this child");

    let finished = shop.ok("resume r");
    assert_eq!((shop.payments(), shop.ok("runs").as_array().unwrap().len()), (3, 4));
    assert_eq!(shop.results("r")[1].matches("finished, and answered:\nPaid.").count(), 3);
    assert_eq!(coordinator("auto").ok("run agent.toml Go")["root"], finished["root"]);

    shop.ok(&format!("export r -o {:?}", stranger.path("r.car")));
    assert_eq!(stranger.ok(&format!("verify r.car --root {}", finished["root"]))["children"], 3);
    stranger.ok("import r.car");
    stranger.ok("gc");
    stranger.ok("verify r");
    let mut parts = Parts::read(&stranger, "r.car");
    parts.blocks.retain(|block| block.bytes() != b"paid");
    parts.write(&stranger, "r.car");
    stranger.run("verify r.car").exits(5);
    shop.ok("rm r");
    assert_eq!(shop.ok("runs"), json!([]));
}

#[test]
fn a_forged_step_inside_a_child_fails_its_parent() {
    let shop = coordinator("auto");
    shop.ok("run agent.toml Go --name r");
    shop.ok("export r@3 -o r.car");
    let mut parts = Parts::read(&shop, "r.car");
    let [mut parent, mut child] = [(); 2].map(|()| {
        let at = parts.blocks.iter().rposition(|block| block.decode::<reseal::kernel::Checkpoint>().is_ok()).unwrap();
        parts.blocks.remove(at).decode::<reseal::kernel::Checkpoint>().unwrap()
    });
    child.replies += 1;
    let child = reseal::kernel::Block::encode(&child).unwrap();
    parent.event = reseal::kernel::Event::child("2.2".parse().unwrap(), child.cid());
    parts.blocks.extend([child, reseal::kernel::Block::encode(&parent).unwrap()]);
    parts.roots.0 = parts.blocks.last().unwrap().cid();
    parts.write(&shop, "r.car");
    assert_eq!(shop.run("replay r.car --json").exits(5).json()["field"], "child.6.replies");
}

#[test]
fn approvals_surface_in_the_parent_and_a_fork_does_not_run_the_children_again() {
    let shop = coordinator("task");
    let status = shop.run("run agent.toml Go --name r --json").exits(3).json();
    assert_eq!(
        (&status["state"], &status["calls"][1]["id"], &status["calls"][1]["name"]),
        (&json!("approval"), &json!("2.2/2.0"), &json!("pay"))
    );
    shop.run("approve r 2.2/2.0").exits(3);
    shop.run("deny r 2.3/2.0").exits(3);

    assert_eq!(shop.ok("fork r f")["state"], "unknown");
    shop.run("resolve f 2.2 --result 'It paid.'").exits(3);
    shop.run("resolve f 2.3 --failed 'Denied.'").exits(3);
    assert_eq!(shop.run("resolve f --retry --json").exits(3).json()["state"], "approval");
    assert_eq!(shop.ok("cancel f")["state"], "idle");
    assert!(["It paid.", "Denied.", "cancelled"].iter().all(|words| shop.results("f")[1].contains(words)));
    shop.ok("verify f");

    assert_eq!((&shop.ok("approve r")["text"], shop.payments()), (&json!("All paid."), 2));
}

#[test]
fn a_child_takes_the_named_persona_or_the_default_and_never_its_parents() {
    let one = |child: Value| spawning(json!([child]));
    let replies = [
        one(json!({"task": "Count."})),
        answer("Nine."),
        one(json!({"task": "Write.", "persona": "The Scribe"})),
        answer("Written."),
        one(json!({"task": "x", "persona": "cook"})),
        answer("Done."),
    ];
    let (shop, server) = served("persona = 'clerk'", &replies);
    shop.write("personas/boss.toml", "prompt = 'You lead.'\ntools = ['spawn', 'wait']");
    shop.write("personas/clerk.toml", "prompt = 'You count.'");
    shop.write(
        "personas/scribe.toml",
        "name = 'the scribe'\ndescription = 'Writes well.'\nprompt = 'You write.'\ntools = []",
    );
    shop.ok("run agent.toml Go --persona boss");
    let sent = server.requests();
    assert!(
        sent[0].json()["tools"][0]["function"]["description"]
            .as_str()
            .unwrap()
            .ends_with("- clerk\n- scribe: Writes well.")
    );
    assert_eq!(
        [1, 3].map(|at| sent[at].said_by("system") + &sent[at].said_by("user")),
        ["You count.Count.", "You write.Write."]
    );
    assert_eq!(sent[2].last(), "Child 2.2 finished, and answered:\nNine.");
    assert!(sent[3].tools().is_empty() && sent[5].said_by("tool").contains("one of: boss, clerk, scribe"));
}

#[test]
fn a_childs_mode_depth_and_count_are_bounded() {
    let replies = [
        call("spawn", json!({"task": "x", "mode": "auto"})),
        call("spawn", json!({"children": [{"task": "x"}, {"task": "y"}]})),
        spawning(json!([{"task": "x", "mode": "chat"}])),
        call("pay", json!({"cents": 1})),
        answer("Done."),
    ];
    let (shop, server) =
        served(&format!("builtins = ['spawn']\nlimits = {{ children = 1, child_depth = 1 }}\n{TOOLS}"), &replies);
    shop.ok("run agent.toml Go");
    let sent = server.requests();
    assert!(sent[1].last().contains("cannot be wider") && sent[2].last().contains("children allows 1, and found 2"));
    assert!(sent[3].tools() == ["pay", "look", "memory_patch"] && sent[4].last().contains("chat mode"));
}

#[test]
fn a_childs_budget_comes_out_of_its_parents() {
    let look = |at: u64| call("look", json!({"at": at}));
    let own: Vec<Value> = [spawning(json!([{"task": "x"}]))].into_iter().chain((0..20).map(look)).collect();
    for (child, told, parent_replies) in
        [(lines(&[answer("Quick.")]), "Quick.", 8), (lines(&own[1..]), "halted at model_calls_per_episode", 5)]
    {
        let shop = Shop::new(&format!("builtins = ['spawn']\nlimits.model_calls_per_episode = 9\n{TOOLS}"), &own);
        shop.write("replies.child.jsonl", child);
        shop.run("run agent.toml Go --name r").exits(4);
        assert!(shop.results("r")[1].contains(told));
        assert_eq!(shop.ok("show r")["checkpoint"]["replies"], parent_replies);
    }
}

#[test]
fn live_children_are_nudged_about_after_tasks_and_then_hold_the_answer() {
    let busy = calls(&[("spawn", json!({"task": "SECRET"})), ("tasks", json!({"add": ["t"]}))]);
    let (shop, server) = served(
        "persona = 'p'\nlimits.nudges = 1",
        &[busy, answer("One."), answer("Two."), answer("Three."), answer("Child's.")],
    );
    shop.write("personas/p.toml", "prompt = 'Lead.'\ntools = ['spawn', 'tasks']");
    assert_eq!(shop.ok("run agent.toml Go --name r")["text"], "Three.");
    let sent = server.requests();
    assert!(sent[2].last().starts_with("You have open tasks") && sent[4].last() == "SECRET");
    assert_eq!(
        sent[3].last(),
        "You have children that have not ended: 2.2 (running). Your answer is held until they end."
    );
    assert_eq!(shop.ok("verify r")["children"], 1);
}

#[test]
fn a_drive_caller_moves_children_by_their_names() {
    let shop = Shop::empty();
    shop.write("agent.toml", "builtins = ['spawn']");
    let mut driver = shop.drive();
    driver.ok(json!({"op": "start", "run": "r", "agent": "agent.toml"}));
    driver.ok(json!({"op": "input", "run": "r", "text": "Go."}));
    let child = driver.ok(json!({"op": "reply", "run": "r", "message": spawning(json!([{"task": "x"}]))}))["children"]
        [0]["run"]
        .clone();
    driver.ok(json!({"op": "reply", "run": child, "message": answer("Done.")}));
    assert_eq!(driver.send(json!({"op": "input", "run": child, "text": "More."}))["error"]["kind"], "out_of_turn");
    assert_eq!(driver.ok(json!({"op": "status", "run": "r"}))["state"], "model");
}

#[test]
fn an_answer_that_its_parent_has_not_taken_cannot_be_erased() {
    let shop = coordinator("task");
    shop.run("run agent.toml Go --name r").exits(3);
    shop.run("approve r 2.2/2.0").exits(3);
    shop.run("erase r --matching Paid. --yes").exits(1).says("its parent's");
}

#[test]
fn a_result_beside_a_spawn_can_be_replaced() {
    let shop = coordinator("auto");
    shop.script(&[
        calls(&[("spawn", json!({"task": "a"})), ("look", json!({})), ("wait", json!({}))]),
        answer("Done."),
    ]);
    shop.ok("run agent.toml Go --name r");
    assert_eq!(shop.ok("fork r f --result 2.1=other")["state"], "model");
    assert!(shop.results("f")[1] == "other" && shop.results("f")[2].contains("Paid.") && shop.payments() == 1);
}
