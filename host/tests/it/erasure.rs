//! `erase`, `rm` and `gc`.

use reseal::{
    Host,
    kernel::{Cid, Payload},
};
use serde_json::json;

use crate::{
    bundles::Parts,
    support::{Shop, TOOLS, answer, call},
};

pub(crate) const ADDRESS: &str = "12 Mill Lane";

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

/// Makes the run `r`, and an erasure from it that stays pending. Gives the command without `--yes`.
fn cut_an_erasure_short(shop: &Shop) -> String {
    shop.ok(&format!("run agent.toml '{ADDRESS}' --name r"));
    let erase = format!("erase r --matching '{ADDRESS}'");
    // While a reader is in a transaction, the file cannot be rewritten.
    let reader = rusqlite::Connection::open(shop.path(".reseal/store.sqlite")).unwrap();
    reader.execute_batch("BEGIN; CREATE TEMPORARY TABLE seen AS SELECT name FROM runs").unwrap();
    shop.run(&format!("{erase} --yes")).exits(1).says("the erasure is pending");
    erase
}

#[test]
fn an_erasure_that_is_cut_short_is_reported_until_it_is_finished() {
    let shop = Shop::new("", &[answer("Noted.")]);
    let erase = cut_an_erasure_short(&shop);
    assert_eq!(shop.ok(&erase)["pending"], true);
    for command in [&*erase, "runs", "verify r"] {
        shop.run(command).exits(0).says("an erasure is pending");
    }
    shop.run("gc").exits(0).says("is now finished");
    assert!(shop.ok(&erase)["pending"] == false && !shop.stores(ADDRESS));
}

#[test]
fn a_payload_that_more_runs_share_than_a_process_can_lock_is_erased() {
    let shop = Shop::empty();
    share_a_message(&shop, 300, &[]);
    let erased = shop.shell(&format!("ulimit -n 64; exec $RESEAL erase chat-1 --matching '{ADDRESS}' --yes --json"));
    assert_eq!(erased.exits(0).json()["runs"].as_array().unwrap().len(), 300);
    assert!(!shop.stores(ADDRESS));
}

/// Imports `count` conversations, named from `chat-1` on, whose system message holds [`ADDRESS`].
pub(crate) fn share_a_message(shop: &Shop, count: usize, variables: &[(&str, &str)]) {
    let conversation = |number: usize| {
        let system = json!({"role": "system", "content": format!("Deliver to {ADDRESS}.")});
        let messages = [system, json!({"role": "user", "content": number.to_string()}), answer("Yes.")];
        format!("{}\n", json!({"messages": messages}))
    };
    shop.write("chat.jsonl", (0..count).map(conversation).collect::<String>());
    shop.run_with("import chat.jsonl", variables).exits(0);
}

/// Makes the run `other`, whose head is damaged.
fn add_a_damaged_run(shop: &Shop) {
    let root: Cid = shop.ok("run agent.toml Hello --name other")["root"].as_str().unwrap().parse().unwrap();
    let head = Host::open(shop.path(".reseal")).unwrap().store().block(root).unwrap().unwrap();
    let database = rusqlite::Connection::open(shop.path(".reseal/store.sqlite")).unwrap();
    assert_eq!(database.execute("UPDATE blocks SET bytes = x'00' WHERE bytes = ?", [head.bytes()]), Ok(1));
}

#[test]
fn damage_in_one_run_does_not_stop_an_erasure_in_another() {
    let shop = Shop::new("", &[answer("Noted.")]);
    shop.ok(&format!("run agent.toml '{ADDRESS}' --name r"));
    add_a_damaged_run(&shop);
    shop.run(&format!("erase r --matching '{ADDRESS}' --yes"))
        .exits(0)
        .says("damage kept the search from part of other");
    assert!(!shop.stores(ADDRESS));
}

#[test]
fn damage_in_one_run_does_not_keep_gc_from_finishing_an_erasure() {
    let shop = Shop::new("", &[answer("Noted.")]);
    add_a_damaged_run(&shop);
    let erase = cut_an_erasure_short(&shop);
    assert_ne!(shop.run("gc").code, 0, "the damage is reported");
    assert!(shop.ok(&erase)["pending"] == false && !shop.stores(ADDRESS));
}
