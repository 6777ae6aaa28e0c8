//! `erase` follows what was made from a payload, and names the places that it cannot reach.

use serde_json::json;

use crate::{
    erasure::ADDRESS,
    server::{Server, completion, response},
    support::{Shop, answer, call},
};

#[test]
fn a_recalled_passage_that_holds_part_of_the_text_goes_with_it() {
    const CARD: &str = "4111222233334444";
    let replies = [answer("Noted."), call("recall", json!({"query": "billing"})), answer("Found.")];
    let shop = Shop::new("builtins = ['recall']", &replies);
    // A passage ends 600 bytes after its match, which here is two digits before the number does.
    shop.ok(&format!("run agent.toml '{:.<586}{CARD} is the card.' --name r", "billing"));
    shop.ok("send r Look");
    assert!(shop.results("r")[0].ends_with(&format!("{}…", &CARD[..14])));

    let erased = shop.ok(&format!("erase r --matching {CARD} --yes"));
    assert!(!shop.stores(&CARD[..8]));
    let derived = erased["matches"].as_array().unwrap().iter().map(|found| found["derived"].clone());
    assert_eq!(derived.collect::<Vec<_>>(), [false, true]);
    shop.ok("verify r");
}

#[test]
fn each_place_that_holds_the_text_and_is_out_of_reach_is_named() {
    let shop = Shop::new("[memory]\nmiller = {}", &[answer("Noted."), answer("Noted again.")]);
    shop.ok(&format!("run agent.toml '{ADDRESS}' --name r"));
    let places = |text: &str| shop.ok(&format!("erase r --matching '{text}'"))["out_of_reach"].to_string();
    assert_eq!(places(ADDRESS), "[]");
    assert!(places("miller").contains("name of a plane"));

    shop.write(".reseal/scenarios/deliver.toml", format!("to = '{ADDRESS}'"));
    shop.write("state/reseal/history", format!("Deliver to {ADDRESS}\n"));
    shop.ok(&format!("send r '{}'", ADDRESS.to_uppercase()));
    let output = shop.run(&format!("erase r --matching '{ADDRESS}' --yes")).exits(0);
    output.says("deliver.toml").says("chat history").says("another letter case");
}

#[test]
fn a_run_whose_folder_has_the_text_in_its_path_is_named() {
    let shop = Shop::new("[workspace]\nfolder = 'Quince'", &[answer("Noted.")]);
    shop.write("Quince/a.txt", "one");
    shop.ok("run agent.toml 'Ask Quince.' --name r");
    shop.run("erase r --matching Quince --yes").exits(0).says("in a noted path, of r");
}

#[test]
fn a_result_that_only_looks_like_a_recalled_passage_stays() {
    let tool = "[[tools]]\nname = 'progress'\neffect = 'read'\ncommand = ['echo', '[step 1, input] done']";
    let shop = Shop::new(&format!("builtins = ['recall']\n{tool}"), &[call("progress", json!({})), answer("Done.")]);
    shop.ok(&format!("run agent.toml '{ADDRESS}' --name r"));
    shop.ok(&format!("erase r --matching '{ADDRESS}' --yes"));
    assert_eq!(shop.results("r"), ["[step 1, input] done\n"]);
}

#[test]
fn a_summary_that_may_retell_the_text_is_named() {
    let usage = json!({"prompt_tokens": 7000, "completion_tokens": 0});
    let nearly_full = response(200, json!({"choices": [{"message": answer("Noted.")}], "usage": usage}));
    let server =
        Server::new(vec![nearly_full, completion(answer("They live by the mill.")), completion(answer("Yes."))]);
    let shop = Shop::empty();
    shop.write("agent.toml", format!("{}context_tokens = 8000", server.model("openai")));
    shop.ok(&format!("run agent.toml '{ADDRESS}' --name r"));
    shop.ok("send r Later");
    shop.ok("send r Goodbye");
    let places = |text: &str| shop.ok(&format!("erase r --matching '{text}'"))["out_of_reach"].to_string();
    assert!(places(ADDRESS).contains("a later summary"), "{}", places(ADDRESS));
    assert_eq!(places("Goodbye"), "[]");
}
