//! Scenarios: learnt from runs, and played through the kernel with a model that counts its calls.

use serde_json::{Value, json};

use crate::{
    server::{Server, served},
    support::{Output, Shop, answer, call},
};

/// `find` prints the file that the order names, and `refund` appends to the ledger.
const TOOLS: &str = r#"
[[tools]]
name = "find"
effect = "read"
command = ["sh", "-c", "cat order-$(tr -cd 0-9)"]

[[tools]]
name = "refund"
command = ["sh", "-c", "echo $(cat) >> ledger; test -e crash && kill -9 $PPID; echo receipt R$(wc -l < ledger)7"]
parameters = { type = "object", properties = { cents = { type = "integer", maximum = 10000 } } }
"#;
const PLAN: &str = ".reseal/scenarios/refund.toml";
const THIRD: &str = "run agent.toml 'Refund order 19 for Carol.' --name c";

fn replies(order: u32, cents: u32, name: &str, receipt: &str) -> [Value; 3] {
    let refund =
        json!({"cents": cents, "currency": "EUR", "note": format!("Order {order}, {name}"), "notify": [true, null]});
    [
        call("find", json!({"order": order})),
        call("refund", refund),
        answer(&format!("Refunded {cents} cents: {receipt}.")),
    ]
}

/// Runs `a` and `b` are recorded and made into `refund`. Any later call to the model gets "By the model."
fn recorded() -> (Shop, Server) {
    let replies = [&replies(12, 500, "Alice", "R17")[..], &replies(15, 70, "Bob", "R27"), &[answer("By the model.")]];
    let (shop, server) = served(&format!("name = 'clerk'\n{TOOLS}"), &replies.concat());
    for (order, total) in [(12, 500), (15, 70), (19, 925)] {
        shop.write(&format!("order-{order}"), json!({"status": "open", "total": total, "currency": "EUR"}).to_string());
    }
    shop.ok("run agent.toml 'Refund order 12 for Alice.' --name a --mode auto");
    shop.ok("run agent.toml 'Refund order 15 for Bob.' --name b --mode auto");
    shop.ok("scenario make a b");
    (shop, server)
}

fn enabled() -> (Shop, Server) {
    let (shop, server) = recorded();
    shop.ok("scenario enable refund --approve refund");
    (shop, server)
}

#[track_caller]
fn by_the_model(output: Output) -> Output {
    output.exits(0).says("By the model.")
}

#[test]
fn two_runs_teach_a_third_with_new_values_and_no_model() {
    let (shop, server) = enabled();
    let documented = std::fs::read_to_string(crate::support::project("docs/scenarios.md")).unwrap();
    assert!(documented.contains(&shop.read(PLAN)), "{}", shop.read(PLAN));
    assert_eq!(shop.ok(THIRD)["text"], "Refunded 925 cents: R37.");
    assert!(
        shop.read("ledger")
            .ends_with("{\"cents\":925,\"currency\":\"EUR\",\"note\":\"Order 19, Carol\",\"notify\":[true,null]}\n")
    );
    assert_eq!(server.requests().len(), 6);
    let log = shop.ok("log c");
    let marked = log
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["source"].as_str().is_some_and(|it| it.starts_with("scenario refund")));
    assert_eq!(marked.map(|step| &step["kind"]).collect::<Vec<_>>(), ["reply", "reply", "approve", "reply"]);
    shop.run("log c").says("3 model calls saved");
    shop.ok("verify c");
    assert_eq!(shop.ok("scenario list")[0]["state"], "enabled");
    assert_eq!(shop.ok("send c 'Refund order 12 for Zoë.'")["text"], "Refunded 500 cents: R47.");
}

#[test]
fn near_misses_go_to_the_model() {
    let (shop, _server) = enabled();
    let long = format!("Refund order 19 for C{}.", "a".repeat(100_000));
    for prompt in [
        "Do not refund order 19 for Carol.",
        "Refund order 19 for Carol. Only half.",
        "Refund order 19 or 12 for Carol.",
        "Refund order nineteen for Carol.",
        "Refund order 19 for nobody.",
        &long,
    ] {
        by_the_model(shop.run(&format!("run agent.toml '{prompt}'")));
    }
    by_the_model(shop.run(&format!("{THIRD} --mode chat")));
    shop.edit("agent.toml", "clerk", "porter");
    by_the_model(shop.run("run agent.toml 'Refund order 19 for Carol.'"));
    assert_eq!(shop.payments(), 2);
}

#[test]
fn an_unexpected_result_hands_over_with_the_work_so_far() {
    let (shop, server) = enabled();
    let results = [
        (json!({"status": "cancelled", "total": 925, "currency": "EUR"}), "unexpected cancelled at /status"),
        (json!({"status": "open", "total": 925, "currency": "JPY"}), "unexpected JPY at /currency"),
        (json!({"status": "open", "total": 925, "currency": "EUR", "warning": "fraud"}), "unexpected key warning"),
        (json!({"status": "open", "currency": "EUR"}), "nothing at /total"),
        (json!({"status": "open", "total": "1,\"x\":2", "currency": "EUR"}), "is no number"),
        (json!({"status": "open", "total": 92500, "currency": "EUR"}), "step 2 (refund) did not succeed"),
        (json!("gone"), "not a JSON object"),
    ];
    for (result, why) in results {
        shop.write("order-19", result.to_string());
        by_the_model(shop.run("run agent.toml 'Refund order 19 for Carol.'")).says(why);
        assert!(server.requests().last().unwrap().said_by("tool").starts_with(&result.to_string()));
    }
    by_the_model(shop.run("run agent.toml 'Refund order 404 for Carol.'")).says("step 1 (find) did not succeed");
    assert_eq!(shop.payments(), 2);
}

#[test]
fn a_write_that_was_not_allowed_waits_for_a_person() {
    let (shop, server) = recorded();
    shop.run("scenario enable refund --approve refnud").exits(1).says("choose from find, refund");
    shop.ok("scenario enable refund");
    shop.run(THIRD).exits(3);
    shop.shell("$RESEAL fork c copy && $RESEAL scenario enable refund --approve refund").exits(0);
    shop.run("resume copy").exits(3);
    assert_eq!((&shop.ok("approve c")["text"], server.requests().len()), (&json!("Refunded 925 cents: R37."), 6));
    shop.ok("scenario enable refund");
    for (name, decision) in [("d", "deny d"), ("e", "approve e --arguments '{\"cents\": 1}'")] {
        shop.run(&format!("run agent.toml 'Refund order 19 for Carol.' --name {name}")).exits(3);
        by_the_model(shop.run(decision));
    }
    assert_eq!(shop.payments(), 4);
}

#[test]
fn budgets_and_crashes_hold_as_ever_and_no_step_runs_twice() {
    let (shop, server) = enabled();
    shop.write(
        "agent.toml",
        shop.read("agent.toml") + "[limits]\nexternal_calls_per_episode = 1\ntokens_per_episode = 9",
    );
    shop.run(THIRD).exits(4);
    shop.write("crash", "");
    shop.run("resume c --grant external_calls_per_episode=1").exits(-1);
    shop.run("resume c").exits(3).says("unknown");
    assert_eq!(shop.ok("resolve c --result 'receipt R99'")["text"], "Refunded 925 cents: R99.");
    assert_eq!((shop.payments(), server.requests().len()), (3, 6));
}

#[test]
fn only_a_plan_that_was_enabled_as_it_stands_runs() {
    let (shop, _server) = recorded();
    let third = |name: &str| shop.run(&format!("run agent.toml 'Refund order 19 for Carol.' --name {name}"));
    by_the_model(third("off"));
    shop.ok("scenario enable refund --observe");
    by_the_model(third("watched")).says("would have matched");
    assert_eq!(shop.ok("scenario show refund")["matches"], json!(["watched@1"]));
    shop.ok("scenario enable refund --approve refund");
    shop.edit(PLAN, "Refunded", "Sent back");
    by_the_model(third("edited")).says("has been edited");
    shop.ok("scenario enable refund --approve refund");
    shop.write(PLAN, format!("\u{feff}# A comment.\n{}", shop.read(PLAN)).replace('\n', "\r\n"));
    third("on").exits(0).says("Sent back 925");
    shop.shell("$RESEAL scenario make a b --name twin && $RESEAL scenario enable twin").exits(0);
    by_the_model(third("both")).says("both match");
    shop.ok("scenario disable twin");
    shop.edit(PLAN, "{total}", "{totla}");
    shop.run("scenario show refund").exits(1).says("did you mean total?");
}

#[test]
fn a_match_with_two_readings_or_no_end_is_a_miss() {
    let (shop, _server) = recorded();
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let slow = format!("{}!", names.map(|name| format!("{{{name}}}")).concat());
    for (template, prompt) in [("{a}{b}", "123".into()), (&*slow, "1".repeat(3000))] {
        shop.write(PLAN, format!("prompts = ['{template}']\n[[steps]]\ntool = 'refund'"));
        shop.ok("scenario enable refund --approve refund");
        by_the_model(shop.run(&format!("run agent.toml {prompt}"))).says("more than one way");
    }
}

/// Imports conversations that each make one call and get `result`, and makes `s` from them.
fn make(shop: &Shop, runs: &[(&str, Value, &str, &str)]) -> Output {
    let line = |(prompt, made, result, said): &(&str, Value, &str, &str)| {
        let result = json!({"role": "tool", "tool_call_id": "c0", "content": result});
        format!("{}\n", json!([{"role": "user", "content": prompt}, made, result, answer(said)]))
    };
    shop.write("c.jsonl", runs.iter().map(line).collect::<String>());
    shop.ok("import c.jsonl");
    shop.run(&format!("scenario make --name s {}", (1..=runs.len()).map(|at| format!("c-{at} ")).collect::<String>()))
}

#[test]
fn runs_whose_calls_differ_are_refused() {
    let run = |made: Value| ("Go", made, "ok", "Done.");
    let cases = [
        (call("pay", json!({"to": 1})), "calls pay(to)"),
        (call("find", json!({"id": 1, "all": true})), "calls find(all, id)"),
    ];
    for (other, words) in cases {
        let shop = Shop::empty();
        let refused = make(&shop, &[run(call("find", json!({"id": 1}))), run(other)]).exits(1);
        refused.says(&format!("differ at call 1: c-1 calls find(id), and c-2 {words}"));
        assert_eq!(shop.ok("scenario list"), json!([]));
    }
    let shop = Shop::paying("");
    shop.run("run agent.toml Pay --name r").exits(3);
    shop.run("scenario make r").exits(1).says("has not finished");
    shop.ok("deny r");
    shop.run("scenario make r").exits(1).says("did not succeed");
}

#[test]
fn values_are_told_from_words() {
    let look = |arguments: Value| call("look", arguments);
    let cases: [(_, &[_]); 9] = [
        (
            vec![
                ("Restart 1 in Dev", look(json!({"n": 1})), "{}", "Ok"),
                ("Restart 2 in Test", look(json!({"n": 2})), "{}", "Ok"),
            ],
            &[("Restart 3 in Production", None)],
        ),
        (
            vec![
                ("Delete a.txt", look(json!({"p": "a.txt"})), "{}", "Ok"),
                ("Delete b.md", look(json!({"p": "b.md"})), "{}", "Ok"),
            ],
            &[("Delete c.rs", Some(json!({"p": "c.rs"}))), ("Delete everything", None), ("Delete ..", None)],
        ),
        (
            vec![("Pay $12.50", look(json!({"n": 12.5})), "{}", "Ok"), ("Pay $3", look(json!({"n": 3.0})), "{}", "Ok")],
            &[("Pay $7.25", Some(json!({"n": 7.25})))],
        ),
        (
            vec![
                ("Weather in Paris?", look(json!({"city": "Paris"})), "{}", "Ok"),
                ("Weather in New York?", look(json!({"city": "New York"})), "{}", "Ok"),
            ],
            &[("Weather in São Paulo?", Some(json!({"city": "São Paulo"}))), ("Weather in Paris tomorrow?", None)],
        ),
        (
            vec![
                ("Send 5 of item 5", look(json!({"n": 5, "item": "5"})), "{}", "Ok"),
                ("Send 2 of item 7", look(json!({"n": 2, "item": "7"})), "{}", "Ok"),
            ],
            &[("Send 3 of item 41", Some(json!({"n": 3, "item": "41"}))), ("Send 3.5 of item 41", None)],
        ),
        (
            vec![("Show {order} A-12", look(json!({"path": "orders/A-12.json", "v": 2})), "{}", "Ok")],
            &[("Show {order} B-7", Some(json!({"path": "orders/B-7.json", "v": 2}))), ("Show {order} ../B-7", None)],
        ),
        (
            vec![
                ("Check 1 now", look(json!({"n": 1})), "{}", "Ok"),
                ("Check 2 please", look(json!({"n": 2})), "{}", "Ok"),
            ],
            &[("Check 3 please", Some(json!({"n": 3}))), ("Check 3 never", None)],
        ),
        (
            vec![
                ("Mail a@b.org", look(json!({"to": "a@b.org"})), "{}", "Ok"),
                ("Could you mail c.d@e.net, please?", look(json!({"to": "c.d@e.net"})), "{}", "Ok"),
            ],
            &[
                ("Mail x@y.io", Some(json!({"to": "x@y.io"}))),
                ("Could you mail x@y.io, please?", Some(json!({"to": "x@y.io"}))),
            ],
        ),
        (
            vec![
                ("Pay $5", look(json!({"cents": 500})), "{}", "Ok"),
                ("Pay $7", look(json!({"cents": 700})), "{}", "Ok"),
            ],
            &[("Pay $9", None)],
        ),
    ];
    for (runs, tries) in cases {
        let shop = Shop::new(
            "[[tools]]\nname = 'look'\neffect = 'read'\ncommand = ['echo', '{}']",
            &[answer("By the model.")],
        );
        make(&shop, &runs).exits(0);
        shop.ok("scenario enable s");
        for (prompt, expected) in tries {
            let name = shop.ok(&format!("run agent.toml '{prompt}'"))["run"].clone();
            let made = shop.ok(&format!("log {name}"))[2]["calls"][0]["arguments"].as_str().map(String::from);
            assert_eq!(
                made,
                expected.as_ref().map(Value::to_string),
                "{prompt}\n{}",
                shop.read(".reseal/scenarios/s.toml")
            );
        }
    }
}

#[test]
fn a_result_leads_to_a_write_only_if_it_is_like_those_that_did() {
    // Each case has the results that led to refunds of 11 and 22, one that leads to 33, and some that must hand over.
    let cases: [(&[&str], &str, &[&str]); 7] = [
        (
            &[r#"[{"n":11,"status":"paid"}]"#, r#"[{"n":22,"status":"paid"},{"n":1}]"#],
            r#"[{"n":33,"status":"paid"}]"#,
            &[r#"[{"n":33,"status":"void"}]"#],
        ),
        (
            &[r#"{"n":11,"owed":0,"holds":[]}"#, r#"{"n":22,"owed":0,"holds":[]}"#],
            r#"{"n":33,"owed":0,"holds":[]}"#,
            &[r#"{"n":33,"owed":9,"holds":[]}"#, r#"{"n":33,"owed":0,"holds":[1]}"#],
        ),
        (
            &[r#"{"data":{"n":11}}"#, r#"{"data":{"n":22}}"#],
            r#"{"data":{"n":33}}"#,
            &[r#"{"data":{"n":33,"error":"locked"}}"#],
        ),
        (&[r#"{"n":11,"message":"Fine"}"#], r#"{"n":33,"message":"Fine"}"#, &[r#"{"n":33,"message":"Declined"}"#]),
        (&["11 is approved", "22 is verified"], "33 is verified", &["33 is rejected"]),
        (
            &["Ticket 11 for Al Smith (Sales), due", "Ticket 22 for Bo van Dyke (Customer Care), due"],
            "Ticket 33 for Cy Young (Big Deals), due",
            &["Ticket 33 for Cy Young (Big Deals), DISPUTED"],
        ),
        (&["Owes 11 to Al Smith", "Owes 22 to Bo van Dyke"], "Owes 33 to Cy", &["Owes 33 to Cy\nWARNING: closed"]),
    ];
    for (seen, alike, unlike) in cases {
        let shop = Shop::new(&format!("mode = 'auto'\n{TOOLS}"), &[]);
        for (at, result) in (1..).zip(seen) {
            shop.script(&[call("find", json!({})), call("refund", json!({"cents": 11 * at})), answer("Done.")]);
            shop.write("order-", result);
            shop.ok(&format!("run agent.toml Go --name r{at}"));
        }
        shop.ok(&format!("scenario make r1 {}", if seen.len() > 1 { "r2" } else { "" }));
        shop.ok("scenario enable refund");
        shop.script(&[answer("By the model."), answer("By the model.")]);
        for result in unlike {
            shop.write("order-", result);
            by_the_model(shop.run("run agent.toml Go"));
        }
        shop.write("order-", alike);
        assert_eq!(shop.ok("run agent.toml Go")["text"], "Done.", "{}", shop.read(PLAN));
        assert!(shop.payments() == seen.len() + 1 && shop.read("ledger").ends_with("{\"cents\":33}\n"));
    }
}

#[test]
fn the_page_makes_and_runs_a_scenario() {
    let (shop, server) = recorded();
    shop.shell("$RESEAL fork a monday && $RESEAL fork b tuesday && rm -r .reseal/scenarios").exits(0);
    crate::transcript::run(&crate::docs::page("docs/scenarios.md"), "refunds", &mut crate::docs::shell_in(&shop));
    assert_eq!(server.requests().len(), 6);
}
