//! Memory stays bounded, or the job is refused, as jobs grow. `benches/run.sh` shows how their time grows.

use serde_json::json;

use crate::support::{Shop, answer, call};

/// Run `r`, with `count` different results of `megabytes` each.
fn with_results(count: usize, megabytes: usize) -> Shop {
    let command = json!(["sh", "-c", format!("cat; yes | tr -d '\\n' | head -c {megabytes}000000")]);
    let agent = format!("[[tools]]\nname = 'big'\neffect = 'read'\ncommand = {command}");
    let calls = (0..count).map(|number| call("big", json!({"number": number})));
    let shop = Shop::new(&agent, &calls.chain([answer("Done.")]).collect::<Vec<_>>());
    shop.ok("run agent.toml Go --name r");
    shop
}

#[test]
#[ignore = "needs GNU time"]
fn the_log_as_json_holds_one_entry_at_a_time() {
    let [small, large] = [4, 40].map(|count| with_results(count, 2).peak_megabytes("log r --json > log.json"));
    assert!(large < small + 30, "{small} MB for a run of 8 MB, and {large} MB for one of 80 MB");
}

#[test]
#[ignore = "needs GNU time"]
fn runs_that_wait_for_a_person_take_no_memory_in_drive() {
    let [few, many] = [300, 1500].map(|count| {
        let shop = Shop::empty();
        shop.write("agent.toml", "[[tools]]\nname = 'pay'");
        let lines = (0..count).map(|number| format!("r{number}")).flat_map(|run| {
            [
                json!({"op": "start", "run": run, "agent": "agent.toml"}),
                json!({"op": "input", "run": run, "text": "Pay."}),
                json!({"op": "reply", "run": run, "message": call("pay", json!({}))}),
            ]
        });
        shop.write("lines", lines.map(|line| format!("{line}\n")).collect::<String>());
        let peak = shop.peak_megabytes("drive < lines > answers");
        assert_eq!(shop.read("answers").lines().filter(|line| line.contains("\"approval\"")).count(), count);
        peak
    });
    assert!(many < few + 30, "{few} MB for 300 runs, and {many} MB for 1,500");
}

#[test]
#[ignore = "writes 300 MB"]
fn a_run_that_is_too_large_for_a_browser_gets_no_page() {
    let shop = with_results(5, 60);
    let refused = shop.run("view r -o r.html --json").exits(1).says("RUN@STEP");
    assert_eq!(refused.json()["error"]["kind"], "over_limit");
    assert!(!shop.path("r.html").exists());
    shop.ok("view r@2 -o r.html");
}
