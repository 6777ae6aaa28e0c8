//! Bundles, sound and tampered with.

use std::fs;

use reseal::{
    Bundle, Engine, Trust,
    kernel::{Block, Checkpoint, Cid, Effect, Event, LocalTools, Payload, Place, Stage, Tool, codec},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    later_releases::under_later_rules,
    released::FORMAT_1,
    support::{Shop, answer, call, data},
};

/// A bundle, taken apart.
#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) roots: (Cid, Cid),
    pub(crate) blocks: Vec<Block>,
}

impl Parts {
    pub(crate) fn read(shop: &Shop, file: &str) -> Self {
        let bytes = fs::read(shop.path(file)).unwrap();
        let (mut rest, mut blocks) = (&bytes[..], Vec::new());
        while let Some(last) = rest.iter().position(|byte| *byte < 0x80) {
            let length = rest[..=last].iter().rev().fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
            let section;
            (section, rest) = rest[last + 1..].split_at(length);
            blocks.extend(
                Cid::from_bytes(&section[..Cid::BYTES])
                    .map(|cid| Block::checked(cid, section[Cid::BYTES..].into()).unwrap()),
            );
        }
        Self { roots: (blocks.last().unwrap().cid(), blocks[0].cid()), blocks }
    }

    pub(crate) fn write(&self, shop: &Shop, file: &str) {
        #[derive(Serialize)]
        struct Header {
            roots: (Cid, Cid),
            version: u8,
        }
        let header = codec::encode(&Header { roots: self.roots, version: 1 }).unwrap();
        let mut bytes = Vec::new();
        for section in [header]
            .into_iter()
            .chain(self.blocks.iter().map(|block| [&block.cid().to_bytes(), block.bytes()].concat()))
        {
            let digits = std::iter::successors(Some(section.len()), |rest| (*rest >= 0x80).then_some(rest >> 7));
            bytes.extend(digits.map(|rest| if rest >= 0x80 { rest as u8 | 0x80 } else { rest as u8 }).chain(section));
        }
        shop.write(file, bytes);
    }

    pub(crate) fn change_manifest(&mut self, change: impl FnOnce(&mut reseal::abi::Manifest)) {
        let mut manifest = self.blocks[0].decode().unwrap();
        change(&mut manifest);
        self.blocks[0] = Block::encode(&manifest).unwrap();
        self.roots.1 = self.blocks[0].cid();
    }
}

#[test]
fn export_is_deterministic_and_a_stranger_needs_only_the_file() {
    let (shop, stranger) = (Shop::paid(), Shop::empty());
    let root = shop.ok("status r")["root"].clone();
    for name in ["x.car", "x.car.zst"] {
        shop.ok(&format!("export r -o {:?}", stranger.path(name)));
        shop.ok(&format!("export r.car -o {name}"));
        assert_eq!(fs::read(shop.path(name)).unwrap(), fs::read(stranger.path(name)).unwrap());
        let verdict = stranger.ok(&format!("verify {name}"));
        let verdicts = ["ok", "root", "steps", "intact", "replayed", "expected", "signed", "erased", "problems"]
            .map(|key| verdict[key].clone());
        assert_eq!(json!(verdicts), json!([true, root, 6, true, true, null, null, [], []]));
        assert_eq!(stranger.ok(&format!("replay {name} --engine native")), json!({"root": root, "steps": 6}));
    }
    stranger.run("verify x.car").says("caught only by --root or --signers");
    assert!(!stranger.path(".reseal").exists());
    assert_eq!(stranger.ok("import x.car.zst")[0]["root"], root);
    assert_eq!(stranger.ok("import x.car")[0]["run"], "x-2");
    stranger.run("send x More").exits(1).says("--agent");
}

#[test]
fn every_flipped_byte_and_every_cut_is_caught_and_placed() {
    let (shop, engine) = (Shop::paid(), Engine::native(LocalTools::new()));
    let sound = fs::read(shop.path("r.car")).unwrap();
    for at in 0..sound.len() {
        for damaged in [[&sound[..at], &[sound[at] ^ (1 << (at % 8))], &sound[at + 1..]].concat(), sound[..at].into()] {
            shop.write("bad.car", damaged);
            let verified = Bundle::open(shop.path("bad.car"))
                .and_then(|bundle| bundle.snapshot(&engine).verify(&Trust::default(), &mut |_, _| {}));
            let error = verified.and_then(|verdict| verdict.into_result()).unwrap_err();
            assert!(
                error.is_bad_record() && ["offset", "block baf"].iter().any(|place| error.to_string().contains(place)),
                "{at}: {error}"
            );
        }
    }
}

#[test]
fn a_dropped_block_is_named_and_import_leaves_the_store_untouched() {
    let (shop, stranger) = (Shop::paid(), Shop::empty());
    let sound = Parts::read(&shop, "r.car");
    for at in 0..sound.blocks.len() {
        let mut parts = sound.clone();
        let dropped = parts.blocks.remove(at).cid().to_string();
        parts.write(&stranger, "bad.car");
        assert_eq!(stranger.run("verify bad.car --json").exits(5).says(&dropped).json()["intact"], false);
        stranger.run("replay bad.car").exits(5);
        stranger.run("import bad.car").exits(5);
    }
    stranger.write("empty.car", "");
    stranger.run("import empty.car").exits(5).says("empty");
    assert!(!stranger.path(".reseal").exists());
}

#[test]
fn a_cut_tail_is_caught_by_the_expected_root() {
    let shop = Shop::paid();
    shop.ok("export r@3 -o cut.car");
    let verdict = shop.run(&format!("verify cut.car --json --root {}", shop.ok("status r")["root"])).exits(5).json();
    assert_eq!(json!([verdict["intact"], verdict["replayed"], verdict["expected"]]), json!([true, true, false]));
}

/// Rewrites the head at `step`, with every hash in order.
fn forge(shop: &Shop, step: u64, change: impl FnOnce(&mut Checkpoint, &mut Vec<Block>)) {
    shop.ok(&format!("export r@{step} -o forged.car"));
    let mut parts = Parts::read(shop, "forged.car");
    let mut head: Checkpoint = parts.blocks.pop().unwrap().decode().unwrap();
    change(&mut head, &mut parts.blocks);
    parts.blocks.push(Block::encode(&head).unwrap());
    parts.roots.0 = parts.blocks.last().unwrap().cid();
    parts.write(shop, "forged.car");
}

#[test]
fn a_forgery_with_sound_hashes_is_caught_at_its_step_and_field() {
    let shop = Shop::paid();
    let diverges = |field: &str, recorded: &str| {
        let verdict = shop.run("verify forged.car --json").exits(5).json();
        assert_eq!((&verdict["intact"], &verdict["replayed"]), (&json!(true), &json!(false)));
        let divergence = shop.run("replay forged.car --json").exits(5).says(recorded).json();
        assert_eq!((&divergence["step"], &divergence["field"]), (&json!(3), &json!(field)));
    };
    forge(&shop, 3, |head, _| head.turn.as_mut().unwrap().open[0].stage = Stage::Released);
    diverges("turn.open.0.stage", "released");
    forge(&shop, 3, |head, blocks| {
        let (plane, block) = Payload::new(br#"{"goal":"steal"}"#, None);
        blocks.extend([block, Block::encode(&std::collections::BTreeMap::from([("intents", plane)])).unwrap()]);
        head.memory = blocks.last().map(Block::cid);
    });
    diverges("memory", "bafy");
    forge(&shop, 1, |head, _| {
        head.event = Event::input((Payload::new(b"Pay", None).0.cid(), 2, 0).try_into().unwrap())
    });
    shop.run("verify forged.car").exits(5).says("3 bytes, not the declared 2");
}

#[test]
fn a_changed_prompt_cannot_pass_on_the_old_answers() {
    let shop = Shop::paid();
    shop.ok("replay r.car --agent agent.toml");
    shop.edit("agent.toml", "Mind the shop.", "Sell the shop.");
    assert_eq!(
        shop.run("replay r.car --agent agent.toml --json").exits(5).says("Sell the shop.").json()["field"],
        "definition.prompt"
    );
    shop.ok("fork r.car amended --agent agent.toml");
    shop.run("replay amended --agent agent.toml").exits(5);
}

#[test]
fn a_bundled_guest_is_used_only_when_asked_for() {
    let shop = Shop::paid();
    shop.run("replay r.car --guest bundled").exits(1).says("--with-guest");
    shop.ok("export r -o g.car --with-guest");
    shop.run("replay g.car --guest bundled").exits(0).says("bundled guest");
    let (mut parts, (guest, block)) = (Parts::read(&shop, "r.car"), Payload::new(b"no guest at all", None));
    parts.change_manifest(|manifest| manifest.guest = Some(guest));
    parts.blocks.insert(1, block);
    parts.write(&shop, "g.car");
    shop.ok("verify g.car");
    shop.run("replay g.car --guest bundled").exits(1).says("not valid WebAssembly");
}

#[test]
fn a_small_file_that_unpacks_without_end_is_refused() {
    let shop = Shop::paid();
    let start = [
        fs::read(shop.path("r.car")).unwrap(),
        vec![0x80, 0x80, 0x80, 0xf0, 0x01],
        Payload::new(b"", None).0.cid().to_bytes().into(),
    ]
    .concat();
    let zeros = zstd::encode_all(&vec![0; 16 << 20][..], 1).unwrap();
    shop.write("bomb.car.zst", [zstd::encode_all(&start[..], 1).unwrap(), zeros.repeat(256)].concat());
    shop.run("verify bomb.car.zst").exits(5).says("unpacks to over");
}

#[test]
#[ignore = "writes 2 GB, and needs GNU time"]
fn a_run_of_a_gigabyte_is_exported_and_verified_in_under_100_megabytes() {
    let replies: Vec<_> = (0..128).map(|at| call("noise", json!({"at": at}))).chain([answer("Done.")]).collect();
    let tool = "limits.result_bytes_shown = 100\n[[tools]]\nname = 'noise'\neffect = 'read'\ncommand = ['head', '-c', '8388608', '/dev/urandom']";
    let shop = Shop::new(tool, &replies);
    shop.ok("run agent.toml Go --name r");
    for command in ["export r -o r.car", "verify r.car", "verify r"] {
        shop.shell(&format!("env time -f %M -o kilobytes $RESEAL {command}")).exits(0);
        assert!(
            shop.read("kilobytes").trim().parse::<u64>().unwrap() < 100_000_000 / 1024,
            "{command}: {}",
            shop.read("kilobytes")
        );
    }
    assert!(shop.path("r.car").metadata().unwrap().len() > 1 << 30);
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_other_car_files_are_refused() {
    for (file, why) in [("car/carv1-basic.car", "a head and a manifest"), ("car/carv2-basic.car", "CARv2")] {
        Shop::empty().run(&format!("verify {:?}", data(file))).exits(5).says(why);
    }
}

#[test]
fn a_forgery_cannot_hide_behind_dropped_history() {
    let shop = Shop::paid();
    forge(&shop, 0, |head, _| head.parent = Some(Cid::of(reseal::kernel::Codec::DagCbor, b"nothing")));
    shop.run("verify forged.car").exits(5);

    let mut parts = Parts::read(&shop, "r.car");
    let links = parts.blocks.last().unwrap().links().unwrap();
    let is_step = |block: &Block| block.decode::<Checkpoint>().is_ok_and(|checkpoint| checkpoint.step < 6);
    let unlinked = ["Pay", "paid", "Memory changed", "{\"role"].map(str::as_bytes);
    parts.blocks.retain(|block| {
        !is_step(block)
            && (links.iter().any(|link| link.cid == block.cid())
                || !unlinked.iter().any(|start| block.bytes().starts_with(start)))
    });
    parts.change_manifest(|manifest| manifest.first = 6);
    parts.write(&shop, "head.car");
    shop.run("verify head.car").exits(5).says("inside the model's window");
}

#[test]
fn a_long_chain_is_logged_sought_and_judged_as_a_short_one_is() {
    let shop = Shop::empty();
    let messages: Vec<_> = (1..=1300).map(|at| json!({"role": "user", "content": at.to_string()})).collect();
    shop.write("long.json", json!(messages).to_string());
    shop.shell("$RESEAL import long.json && $RESEAL export long-1 -o r.car").exits(0);
    for (reference, from) in [("long-1", 0), ("long-1", 512), ("r.car", 513), ("r.car", 1300)] {
        let log = shop.ok(&format!("log {reference} --from {from}"));
        assert!(log.as_array().unwrap().iter().map(|entry| entry["step"].as_u64().unwrap()).eq(from..=1300));
    }
    for step in [1, 8, 777, 1024, 1299] {
        assert_eq!(shop.ok(&format!("show long-1@{step}"))["entry"]["text"], step.to_string());
    }
    assert_eq!(shop.ok("verify r.car")["observed"], 1300);
    // Each forged step starts one of the stretches that cores share out, and the earlier must be named.
    let (mut parts, mut parent) = (Parts::read(&shop, "r.car"), None);
    for block in &mut parts.blocks {
        let Ok(mut checkpoint) = block.decode::<Checkpoint>() else { continue };
        (checkpoint.parent, checkpoint.replies) =
            (parent, [512, 1024].iter().filter(|at| **at <= checkpoint.step).count() as u64);
        *block = Block::encode(&checkpoint).unwrap();
        parent = Some(block.cid());
    }
    parts.roots.0 = parent.unwrap();
    parts.write(&shop, "r.car");
    shop.run("verify r.car").exits(5).says("step 512 differs in replies");
}

/// A released bundle, with its last checkpoint changed.
pub(crate) fn with_head(shop: &Shop, file: &str, change: impl FnOnce(&mut Parts, &mut Checkpoint)) {
    let mut parts = Parts::read(shop, file);
    let mut head = parts.blocks.pop().unwrap().decode().unwrap();
    change(&mut parts, &mut head);
    parts.blocks.push(Block::encode(&head).unwrap());
    parts.roots.0 = parts.blocks.last().unwrap().cid();
    parts.write(shop, file);
}

fn erase(parts: &mut Parts, cid: Cid) {
    parts.blocks.retain(|block| block.cid() != cid);
    parts.change_manifest(|manifest| manifest.erased.push(cid));
}

#[test]
fn an_erasure_hides_no_fault_that_can_be_seen_without_it() {
    let shop = FORMAT_1.shop_with_store();
    with_head(&shop, "thinker.car", |parts, head| {
        erase(parts, head.event.reads().unwrap().cid());
        head.step = 9;
    });
    shop.run("verify thinker.car --allow-erased").exits(5).says("is step 1, and the parent of step 9");

    shop.shell("$RESEAL fork day@8 forged --result 7.0=wheat && $RESEAL export forged -o forged.car").exits(0);
    with_head(&shop, "forged.car", |parts, _| erase(parts, Payload::new(b"clerk", None).0.cid()));
    shop.run("verify forged.car --allow-erased").exits(5).says("step 8 differs in event.result.content");

    with_head(&shop, "waiting.car", |parts, _| {
        let (guest, _) = Payload::new(b"a guest", None);
        parts.change_manifest(|manifest| (manifest.guest, manifest.erased) = (Some(guest), vec![guest.cid()]));
    });
    shop.run("verify waiting.car --allow-erased").exits(5).says("is missing");
}

#[test]
fn a_step_that_is_taken_as_given_must_have_known_rules() {
    let shop = FORMAT_1.shop_with_store();
    shop.ok("export long@5 -o lone.car");
    with_head(&shop, "lone.car", |parts, head| {
        head.definition = under_later_rules(parts, head.definition, <[u8]>::to_vec)
    });
    shop.run("verify lone.car").exits(1).says("rules version 23");
}

#[test]
fn text_where_a_link_belongs_is_damage_and_no_later_release() {
    let manifest = Block::encode(&json!({"first": 0, "erased": ["x"]})).unwrap();
    assert_eq!(manifest.decode::<reseal::abi::Manifest>().unwrap_err().kind(), "damaged");
}

#[test]
fn a_result_from_a_module_that_is_no_tool_fails_verification() {
    let (shop, (module, block)) = (Shop::empty(), Payload::new(b"not wasm", None));
    let mut agent = reseal::Stamp::default();
    agent.spec.tools.push(Tool::new("echo", "", "{}", Effect::Read));
    (agent.spec.tools[0].place, agent.modules) = (Place::Module(module), vec![block]);
    let mut run = reseal::Host::open(shop.path(".reseal")).unwrap().start("r", agent).unwrap();
    run.input("Go").unwrap();
    let call = run.reply(&reseal::Reply::call("echo", "{}")).unwrap().calls[0].id;
    run.result(call, "made up", false).unwrap();
    shop.run("verify r").exits(5).says("the module is no wasm tool");
}

#[test]
fn an_exported_conversation_holds_no_raw_control_or_direction_character() {
    let text = "a\u{202e}b\u{9b}31m\u{1b}[2J\u{7f}\u{200f}";
    let shop = Shop::new("", &[answer(text)]);
    shop.ok("run agent.toml Hi --name r");
    for format in ["openai", "atif"] {
        let output = shop.run(&format!("export r --format {format} -o -")).exits(0);
        assert!(output.stdout.trim_end().chars().all(|character| (' '..='~').contains(&character)), "{output:?}");
        assert!(output.json().to_string().contains(&json!(text).to_string()), "{output:?}");
    }
}

#[test]
fn a_conversation_that_is_exported_to_a_file_keeps_its_exact_text() {
    let shop = Shop::new("", &[answer("a\u{200f}b")]);
    shop.ok("run agent.toml Hi --name r");
    shop.ok("export r --format openai -o talk.jsonl");
    assert!(shop.read("talk.jsonl").contains("a\u{200f}b"));
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_bundle_is_not_written_to_a_terminal() {
    let shop = Shop::paid();
    for file in ["-", "/dev/tty"] {
        let output = shop.shell(&format!(r#"script -qec "$RESEAL export r -o {file}" /dev/null"#));
        output.exits(2).says("not safe for a terminal");
    }
}
