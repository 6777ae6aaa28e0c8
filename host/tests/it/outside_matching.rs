//! Outside loops: which steps are answered from the chain, which go live, and which stop the program.

use serde_json::{Value, json};

use crate::{
    program::{Program, fails, is, pay, pay_for, user},
    support::Shop,
};

fn open(shop: &Shop) -> Program {
    Program::open(shop, json!({}))
}

/// The first turn of a conversation, with one payment. It returns the outcomes of its three steps.
fn first_turn(program: &mut Program) -> [Value; 3] {
    [
        program.ask(&[user("Pay.")], &["a"]),
        program.run(pay_for("a", 5), json!("paid")),
        program.ask(&[user("Pay."), json!("call"), json!("paid")], &[]),
    ]
    .map(|answer| answer["outcome"].clone())
}

fn second_turn_request(input: &str) -> Vec<Value> {
    vec![user("Pay."), json!("call"), json!("paid"), json!("Done."), user(input)]
}

fn finished() -> Shop {
    let shop = Shop::empty();
    let mut program = open(&shop);
    assert_eq!(first_turn(&mut program), ["live"; 3]);
    is(program.close(), "closed");
    shop
}

#[track_caller]
fn assert_diverges(answer: Value, step: u64, field: &str) -> Value {
    let answer = is(answer, "diverged");
    assert_eq!((&answer["step"], &answer["field"]), (&json!(step), &json!(field)), "{answer}");
    answer
}

#[test]
fn a_change_names_its_step_and_field_and_nothing_goes_live() {
    let shop = finished();
    let root = shop.ok("status r")["root"].clone();
    shop.ok("export r -o r.car");
    for options in [json!({}), json!({"replay": "r"}), json!({"replay": "r.car"})] {
        let open = || Program::open(&shop, options.clone());
        let changed = assert_diverges(open().ask(&[user("Pay twice.")], &[]), 1, "messages[0].content");
        assert_eq!(changed["diff"], "- \"Pay.\"\n+ \"Pay twice.\"");
        assert_diverges(
            open().send("request", json!({"messages": [user("Pay.")], "fields": {"model": "n"}})),
            1,
            "model",
        );
        assert_diverges(open().send("call", json!({"name": "mail", "arguments": {}})), 1, "step");

        let mut program = open();
        program.ask(&[user("Pay.")], &[]);
        assert_diverges(program.send("call", pay_for("a", 6)), 2, "arguments.cents");
        assert_diverges(program.send("call", pay_for("a", 5)), 2, "arguments.cents");
        assert_diverges(program.close(), 2, "arguments.cents");

        let mut program = open();
        assert_eq!(first_turn(&mut program), ["recorded"; 3]);
        is(program.close(), "closed");
    }
    assert_eq!(shop.ok("status r")["root"], root);
}

#[test]
fn a_replay_must_end_where_its_recording_does() {
    let shop = finished();
    let mut program = Program::open(&shop, json!({"replay": "r"}));
    program.ask(&[user("Pay.")], &[]);
    assert_diverges(program.close(), 2, "step");

    let mut program = Program::open(&shop, json!({"replay": "r"}));
    first_turn(&mut program);
    assert_diverges(program.send("call", pay(1)), 6, "step");

    let mut program = Program::open(&shop, json!({"replay": "r@2"}));
    program.ask(&[user("Pay.")], &[]);
    is(program.send("call", pay_for("a", 5)), "waiting");
}

#[test]
fn a_new_step_waits_until_another_thread_has_asked_for_the_sealed_ones() {
    let shop = Shop::empty();
    let mut program = open(&shop);
    program.ask(&[user("A")], &[]);
    program.run(pay(1), json!("first"));
    program.run(pay(1), json!("second"));
    drop(program);

    let mut program = open(&shop);
    let other = json!({"messages": [user("B")]});
    is(program.try_once("request", other.clone()), "again");
    assert_eq!(program.send("call", pay(1))["value"], "first");
    is(program.ask(&[user("A")], &[]), "recorded");
    is(program.try_once("request", other.clone()), "again");
    assert_eq!(program.send("call", pay(1))["value"], "second");
    is(program.try_once("request", other), "live");
    is(program.try_once("call", pay(1)), "live");
}

#[test]
fn the_calls_of_one_reply_keep_their_results_in_any_order() {
    let shop = Shop::empty();
    for (order, outcomes) in
        [(["a", "b"].as_slice(), ["live"; 2].as_slice()), (&["c", "b", "a"], &["live", "recorded", "recorded"])]
    {
        let mut program = open(&shop);
        program.ask(&[user("Pay.")], &["a", "b", "c"]);
        for (id, outcome) in order.iter().zip(outcomes) {
            let cents = if *id == "c" { 6 } else { 5 };
            let answer = is(program.run(pay_for(id, cents), json!(id)), outcome);
            assert!(*outcome == "live" || answer["value"] == *id, "{answer}");
        }
    }
}

#[test]
fn a_later_block_continues_the_conversation_and_pays_again() {
    let shop = finished();
    let second_turn = |program: &mut Program| {
        [program.ask(&second_turn_request("Again."), &["a"]), program.run(pay(5), json!("paid again"))]
    };
    assert_eq!(second_turn(&mut open(&shop)).map(|answer| answer["outcome"].clone()), ["live"; 2]);

    // The program is started again, and its first block must not finish the second turn.
    let mut program = open(&shop);
    first_turn(&mut program);
    is(program.close(), "closed");
    assert_eq!(shop.ok("status r")["state"], "program");
    let mut program = open(&shop);
    assert_eq!(second_turn(&mut program)[1]["value"], "paid again");
    is(program.close(), "closed");
    assert_eq!(shop.ok("status r")["text"], "Done.");

    assert_diverges(open(&shop).ask(&second_turn_request("Twice."), &[]), 6, "messages[4].content");
    let mut program = Program::open(&shop, json!({"replay": "r"}));
    first_turn(&mut program);
    second_turn(&mut program);
    is(program.close(), "closed");
}

#[test]
fn a_later_turn_is_refused_if_a_step_has_had_the_first_turns_result() {
    let shop = Shop::empty();
    let mut program = open(&shop);
    program.run(pay(1), json!("fee"));
    first_turn(&mut program);
    program.close();

    let mut program = open(&shop);
    program.run(pay(1), json!("fee"));
    fails(&program.ask(&second_turn_request("Again."), &[]), "ambiguous", "each turn a name");
}

#[test]
fn a_request_may_follow_a_reply_that_the_provider_holds() {
    let shop = Shop::empty();
    let mut program = open(&shop);
    program.exchange(json!({"messages": [user("One.")]}), json!({"value": {"id": "resp_1"}}));
    program.close();
    is(open(&shop).send("request", json!({"messages": [user("Two.")], "follows": "resp"})), "diverged");
    is(open(&shop).send("request", json!({"messages": [user("Two.")], "follows": "resp_1"})), "live");
}

#[test]
fn a_framework_that_restores_its_own_state_may_start_in_the_middle() {
    let shop = Shop::empty();
    let mut program = open(&shop);
    program.ask(&[user("Pay.")], &["a", "b"]);
    program.run(pay_for("a", 1), json!("paid"));
    drop(program);

    let next_request = |resumed| json!({"messages": [user("Pay."), "calls", "results"], "resumed": resumed});
    let mut second_call = pay_for("b", 2);
    is(open(&shop).send("call", second_call.clone()), "diverged");
    is(open(&shop).send("request", next_request(false)), "diverged");
    second_call["resumed"] = true.into();
    for outcome in ["live", "recorded"] {
        let mut program = open(&shop);
        is(program.run(second_call.clone(), json!("paid")), outcome);
        is(program.exchange(next_request(true), json!({"value": 1})), outcome);
        is(program.close(), "closed");
    }
    assert_eq!(shop.ok("status r")["state"], "finished");
}

#[test]
fn ignored_text_may_differ_in_a_request_and_never_in_a_call() {
    let shop = Shop::empty();
    let dated = |date: &str| json!({"name": "pay", "arguments": {"on": date}});
    let mut program = open(&shop);
    program.ask(&[user("It is 2026-01-01. Pay.")], &[]);
    program.run(dated("2026-01-01"), json!(1));

    let ignoring = || Program::open(&shop, json!({"ignore": [r"\d{4}-\d\d-\d\d"]}));
    is(open(&shop).ask(&[user("It is 2026-01-02. Pay.")], &[]), "diverged");
    is(ignoring().ask(&[user("It is 2026-01-02. Wait.")], &[]), "diverged");
    let mut program = ignoring();
    is(program.ask(&[user("It is 2026-01-02. Pay.")], &[]), "recorded");
    assert_diverges(program.send("call", dated("2026-01-02")), 2, "arguments.on");
}

#[test]
fn a_value_comes_back_with_its_digits_key_order_and_escapes() {
    let shop = Shop::empty();
    let value = r#"{"z":123456789012345678901234567890.50,"a":"\ud800\u00e9"}"#;
    let lines = [
        r#"{"op":"open","run":"r"}"#.to_owned(),
        format!(r#"{{"op":"request","session":1,"messages":[{value}]}}"#),
        format!(r#"{{"op":"seal_reply","session":1,"ticket":1,"value":{value},"text":"\ud800"}}"#),
        format!(r#"{{"op":"call","session":1,"name":"echo","arguments":{value}}}"#),
        format!(r#"{{"op":"seal_result","session":1,"call":"2.0","value":{value}}}"#),
    ];
    shop.write("lines", lines.join("\n"));
    assert!(!shop.shell("$RESEAL drive <lines").stdout.contains("error"));
    assert_eq!(shop.shell("$RESEAL drive <lines").stdout.matches(value).count(), 2);
}

#[test]
fn an_equal_call_never_takes_the_result_of_a_call_with_another_id() {
    let asked_by_one_reply = |program: &mut Program| _ = program.ask(&[user("A")], &["a", "b"]);
    let asked_by_two_replies = |program: &mut Program| {
        program.ask(&[user("A")], &["a"]);
        program.ask(&[user("B")], &["b"]);
    };
    for ask in [asked_by_one_reply, asked_by_two_replies] {
        let shop = Shop::empty();
        let mut program = open(&shop);
        ask(&mut program);
        program.run(pay_for("a", 5), json!("for a"));
        drop(program);

        let mut program = open(&shop);
        ask(&mut program);
        assert_ne!(program.try_once("call", pay_for("b", 5))["outcome"], "recorded");
        assert_eq!(program.send("call", pay_for("a", 5))["value"], "for a");
    }
}

#[test]
fn agents_whose_model_gives_every_call_one_id_may_restart_in_another_order() {
    let shop = Shop::empty();
    for (order, outcome) in [(["A", "B"], "live"), (["B", "A"], "recorded")] {
        let mut program = open(&shop);
        for question in order {
            program.ask(&[user(question)], &["call_0"]);
        }
        is(program.run(pay_for("call_0", 1), json!(1)), outcome);
        is(program.run(pay_for("call_0", 2), json!(2)), outcome);
    }
}

#[test]
fn patience_says_how_long_a_new_step_waits_for_a_slow_thread() {
    let shop = finished();
    let mut program = Program::open(&shop, json!({"patience": 3600}));
    for _ in 0..200 {
        is(program.try_once("call", pay(7)), "again");
    }
    let mut program = Program::open(&shop, json!({"patience": 0}));
    let diverged = is(program.try_once("call", pay(7)), "diverged");
    assert!(diverged["message"].as_str().unwrap().contains("raise `patience`"));
    fails(&shop.drive().send(json!({"op": "open", "run": "r", "patience": -1})), "request", "`patience` is -1");
}

#[test]
fn a_read_that_was_left_behind_runs_again_only_if_the_program_still_needs_it() {
    let shop = Shop::empty();
    let slow = json!({"name": "slow", "arguments": {}, "effect": "read"});
    let mut program = open(&shop);
    is(program.send("call", slow.clone()), "live");
    program.run(pay(1), json!("paid"));
    is(program.close(), "closed");

    for options in [json!({}), json!({"replay": "r"})] {
        let mut program = Program::open(&shop, options);
        is(program.try_once("call", slow.clone()), "again");
        is(program.send("call", pay(1)), "recorded");
        is(program.close(), "closed");
    }
    for outcome in ["live", "recorded"] {
        let mut program = open(&shop);
        is(program.run(slow.clone(), json!("at last")), outcome);
        is(program.send("call", pay(1)), "recorded");
        is(program.close(), "closed");
    }
    shop.ok("verify r");
}

#[test]
fn a_step_may_come_before_a_framework_resumes_its_first_turn() {
    let shop = Shop::empty();
    let clock = json!({"name": "now", "arguments": {}, "effect": "read"});
    let mut program = open(&shop);
    program.run(clock.clone(), json!("noon"));
    program.ask(&[user("Pay.")], &["a"]);
    drop(program);

    let mut program = open(&shop);
    assert_eq!(program.send("call", clock)["value"], "noon");
    is(program.send("call", json!({"name": "pay", "arguments": {}, "provider_id": "a", "resumed": true})), "live");
}
