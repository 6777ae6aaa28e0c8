//! `erase` follows what was made from a payload, and names the places that it cannot reach.

use serde_json::json;

use crate::{
    erasure::ADDRESS,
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
