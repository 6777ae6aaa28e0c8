//! `erase`, `rm` and `gc`.

use reseal::kernel::Payload;
use serde_json::json;

use crate::{
    bundles::Parts,
    support::{Shop, TOOLS, answer, call},
};

const ADDRESS: &str = "12 Mill Lane";

fn remembering(settings: &str) -> Shop {
    let patch = |value| call("memory_patch", json!({"tactics": {"address": value}}));
    let replies = [
        call("look", json!({"at": ADDRESS})),
        patch(json!(ADDRESS)),
        answer(ADDRESS),
        patch(json!(null)),
        answer("Forgotten."),
        answer("Hello."),
    ];
    let shop = Shop::new(&format!("{settings}\n{TOOLS}"), &replies);
    shop.ok(&format!("run agent.toml '{ADDRESS}' --name r"));
    shop
}

#[test]
fn erased_text_is_in_no_file_and_the_run_verifies_and_goes_on() {
    let (shop, erase) = (remembering("erasable = true"), format!("erase r --matching '{ADDRESS}'"));
    shop.run(&format!("{erase} --yes")).exits(1).says("it is in memory, so first");
    let root = shop.ok("send r Forget")["root"].clone();
    assert_eq!(shop.ok(&erase)["matches"].as_array().unwrap().len(), 6);
    assert!(shop.stores(ADDRESS));

    shop.ok(&format!("{erase} --yes"));
    assert!(!shop.stores(ADDRESS));
    let verdict = shop.ok(&format!("verify r --root {root}"));
    assert_eq!(verdict["erased"].as_array().unwrap().len(), 6);
    assert!(verdict["unchecked"].as_array().unwrap().contains(&json!(2)), "{verdict}");
    assert_eq!(shop.ok("send r Hi")["text"], "Hello.");
    shop.run("fork r@5 f").exits(1).says("use a later step");
    for command in [
        "show r@5 --memory",
        "diff r@5 r",
        "show r --context",
        "log r",
        "log r --memory /tactics",
        "export r --format atif -o -",
    ] {
        shop.run(command).exits(0).says("[erased]");
    }
}

#[test]
fn only_an_erasable_run_hides_a_payload_from_a_guess() {
    let guess = Payload::new(ADDRESS.as_bytes(), None).0.cid().to_string();
    for (settings, is_guessed) in [("", true), ("erasable = true", false)] {
        assert_eq!(remembering(settings).ok("show r@1").to_string().contains(&guess), is_guessed);
    }
}

#[test]
fn an_erased_result_leaves_every_step_checked() {
    let shop = Shop::paid();
    shop.ok(&format!("erase r --matching {} --yes", Payload::new(b"paid", None).0.cid()));
    assert_eq!((&shop.ok("verify r")["unchecked"], &*shop.results("r")[1]), (&json!([]), "[erased]"));
}

#[test]
fn a_claim_of_erasure_is_never_trusted_unasked_and_hides_nothing() {
    let (shop, stranger, result) = (Shop::paid(), Shop::empty(), Payload::new(b"paid", None).0.cid());
    let mut parts = Parts::read(&shop, "r.car");
    parts.blocks.retain(|block| block.cid() != result);
    parts.change_manifest(|manifest| manifest.erased.push(result));
    [&shop, &stranger].iter().for_each(|place| parts.write(place, "claim.car"));

    stranger.run("verify claim.car").exits(5).says("--allow-erased");
    assert_eq!(stranger.ok("verify claim.car --allow-erased")["erased"], json!([result]));
    stranger.run("replay claim.car").exits(5);
    stranger.ok("import claim.car");
    stranger.run("verify claim").exits(5);
    shop.ok("import claim.car");
    assert_eq!((&shop.ok("verify r")["erased"], &*shop.results("r")[1]), (&json!([]), "paid"));

    shop.ok("erase r --matching paid --yes");
    shop.run("verify claim").exits(5);
    shop.ok("import r.car");
    assert_eq!(shop.results("r-2")[1], "[erased]");
}

#[test]
fn gc_frees_a_removed_run_and_keeps_its_fork() {
    let shop = Shop::new(
        "[[tools]]\nname = 'big'\neffect = 'read'\ncommand = ['head', '-c', '2000000', '/dev/urandom']",
        &[call("big", json!({})), answer("Big.")],
    );
    shop.ok("run agent.toml Go --name r");
    shop.ok("fork r@1 f");
    let size = || shop.path(".reseal/store.sqlite").metadata().unwrap().len();
    assert!(shop.ok("gc")["blocks"] == 0 && size() > 2_000_000);
    shop.ok("rm r");
    assert!(shop.ok("gc")["bytes"].as_u64().unwrap() > 2_000_000 && size() < 200_000);
    assert_eq!(shop.ok("resume f")["text"], "Big.");
    shop.ok("verify f");
}
