//! The committed guest, guests and tools of the user's own, and guests that misbehave.

use std::{fs, process::Command};

use reseal::{
    abi::{Answer, Bytes, Format, Response, WireBlock},
    kernel::{Cid, Codec},
};
use serde_json::json;

use crate::support::{Shop, answer, call, project};

#[test]
fn the_committed_guest_is_as_new_as_its_sources() {
    let output = Command::new("bash").arg(project("guest-abi/build.sh")).arg("--fingerprint").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let recorded = fs::read(project("host/guest/fingerprint")).unwrap();
    assert!(
        output.stdout.trim_ascii() == recorded.trim_ascii(),
        "the guest is older than its sources: run guest-abi/build.sh"
    );
}

/// A module whose entry point has this body, beside `extra`.
fn module(entry: &str, abi: u32, body: &str, extra: &str) -> Vec<u8> {
    let parameter = if entry == "reseal_call" { "(param i32)" } else { "" };
    wat::parse_str(format!(
        r#"(module {extra} (memory (export "memory") 4)
            (func (export "reseal_abi") (result i32) i32.const {abi})
            (func (export "reseal_buffer") (param i32) (result i32) i32.const 4096)
            (func $entry (export "{entry}") {parameter} (result i64) {body}))"#
    ))
    .unwrap()
}

fn always_answering(response: &Response) -> Vec<u8> {
    let bytes = Format::Postcard.encode(response).unwrap();
    let escaped: String = bytes.iter().map(|byte| format!("\\{byte:02x}")).collect();
    module("reseal_call", 1, &format!("i64.const {}", bytes.len()), &format!(r#"(data (i32.const 0) "{escaped}")"#))
}

const LOOP: &str = "(loop (br 0)) unreachable";

#[test]
fn a_guest_that_misbehaves_gives_a_clear_error_and_moves_nothing() {
    let guest = |body: &str| module("reseal_call", 1, body, "");
    let cid = Cid::of(Codec::DagCbor, b"one thing");
    let forged = Answer::Defined {
        definition: cid,
        blocks: vec![WireBlock { cid, bytes: Bytes(b"another".into()) }],
        unchecked: Vec::new(),
    };
    let shop = Shop::paying("");
    let before = shop.run("run agent.toml Pay --name r --json").exits(3).json();
    for (wasm, words) in [
        (guest(LOOP), "ran out of fuel"),
        (guest("(loop (drop (memory.grow (i32.const 64))) (br 0)) unreachable"), "memory cap"),
        (guest("(i64.add (call $entry (i32.const 0)) (i64.const 1))"), "overflowed its stack"),
        (guest("unreachable"), "trapped"),
        (guest("i64.const 0x7fffffff00000010"), "pointer outside its memory"),
        (guest("i64.const 3"), "cannot be read"),
        (module("reseal_call", 1, "unreachable", r#"(import "env" "now" (func))"#), "imports \"now\""),
        (module("reseal_call", 2, "unreachable", ""), "ABI version 2"),
        (module("other", 1, "unreachable", ""), "does not export reseal_call"),
        (b"not wasm".into(), "not valid WebAssembly"),
        (always_answering(&Response::Ok(Answer::Memory("{}".into()))), "another question"),
    ] {
        shop.write("bad.wasm", wasm);
        shop.run("approve r --guest bad.wasm").exits(1).says(words);
    }
    assert_eq!((shop.ok("status r"), shop.payments()), (before, 0));

    let engine = reseal::Engine::with_guest(always_answering(&Response::Ok(forged)));
    let host = reseal::Host::new(reseal::Host::open(shop.path(".reseal")).unwrap().store().clone(), engine);
    let error = host.start("s", reseal::kernel::Spec::default()).err().unwrap();
    assert!(error.to_string().contains("does not match its CID") && host.head("s").is_err(), "{error}");
}

#[test]
fn a_damaged_or_exposed_module_cache_is_not_run() {
    let shop = Shop::empty();
    shop.write("bad.wasm", module("reseal_call", 2, "unreachable", ""));
    shop.ok("init");
    let cache = shop.path("cache");
    let compile = |cache: &str| {
        shop.run_with("manifest agent.toml --guest bad.wasm", &[("XDG_CACHE_HOME", cache), ("HOME", "")])
            .says("ABI version 2")
    };
    compile(cache.to_str().unwrap());
    let entry = cache
        .join("reseal/modules")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .find(|it| it.extension().is_some())
        .unwrap();
    let sound = fs::read(&entry).unwrap();
    fs::write(&entry, [&sound[..100], &[!sound[100]], &sound[101..]].concat()).unwrap();
    compile(cache.to_str().unwrap());
    assert_eq!(fs::read(&entry).unwrap(), sound);
    compile("relative");
    assert!(!shop.path("relative").exists());
}

#[test]
fn a_wasm_tool_travels_in_the_bundle_and_runs_again_on_replay() {
    let (shop, elsewhere) = (Shop::empty(), Shop::empty());
    shop.ok(&format!("run {:?} Sum --name r", project("examples/wasm-tool/agent.toml")));
    assert_eq!(shop.results("r"), ["60"]);
    shop.ok(&format!("export r -o {:?}", elsewhere.path("r.car")));
    assert_eq!(elsewhere.ok("verify r.car")["unchecked"], json!([]));

    shop.ok("fork r@3 forged --result 2.0=61");
    let divergence = shop.run("replay forged --json").exits(5).json();
    assert_eq!(
        (&divergence["step"], &divergence["recorded"], &divergence["replayed"]),
        (&json!(3), &json!("\"61\""), &json!("\"60\""))
    );
}

#[test]
fn a_wasm_tool_that_runs_out_of_fuel_is_an_error_result_and_unchecked() {
    let shop = Shop::new("[[tools]]\nname = 'spin'\nwasm = 'spin.wasm'", &[call("spin", json!({})), answer("Stuck.")]);
    shop.write("spin.wasm", module("reseal_tool", 1, LOOP, ""));
    shop.ok("run agent.toml Go --name r");
    assert!(shop.results("r")[0].contains("ran out of fuel"));
    assert_eq!(shop.ok("verify r")["unchecked"], json!([3]));
    shop.write("spin.wasm", module("reseal_tool", 1, "i64.const 1", ""));
    shop.run("send r Again").exits(1).says("module differs");
}

#[test]
#[ignore = "needs the guest that guest-abi/build.sh builds"]
fn a_custom_guest_runs_its_own_tool_and_can_ride_in_the_bundle() {
    let (shop, guest) = (Shop::empty(), project("examples/custom-guest/guest.wasm"));
    let status =
        shop.ok(&format!("run {:?} Count --name r --guest {guest:?}", project("examples/custom-guest/agent.toml")));
    assert_eq!(shop.results("r"), ["4"]);
    shop.ok("export r -o r.car --with-guest");
    shop.run("replay r.car").exits(1).says("count_words");
    assert_eq!(shop.ok(&format!("replay r.car --guest {guest:?}"))["root"], status["root"]);
    shop.run("replay r.car --guest bundled").exits(0).says("bundled guest");
}
