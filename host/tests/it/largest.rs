//! The largest and most awkward inputs that the limits allow stay clear of the engine's backstops.

use reseal::{
    Host, Reply,
    kernel::{Checkpoint, Effect, Limit, Spec, Tool},
};
use serde_json::{Value, json};

use crate::{
    bundles::Parts,
    support::{Shop, calls},
};

fn repeated(item: &str, bytes: u64) -> String {
    format!("[{}0]", format!("{item},").repeat(bytes as usize / (item.len() + 1)))
}

fn check(choose: fn(Limit) -> u64) {
    let mut spec = Spec::default();
    Limit::ALL
        .iter()
        .filter(|limit| limit.default_value().is_some())
        .for_each(|&limit| spec.limits.set(limit, choose(limit)));
    spec.limits.set(Limit::Corrections, 100);
    spec.limits.set(Limit::LocalCallsPerActivation, 1 << 40);
    let schema = |name: &str, schema: Value| Tool::new(name, "", &schema.to_string(), Effect::Read);
    spec.tools = vec![
        schema("any", json!({})),
        schema("unique", json!({"uniqueItems": true})),
        schema("pattern", json!({"pattern": "(.{0,90}x?){9}!"})),
        schema(
            "branches",
            json!({"anyOf": [{"items": {"$ref": "#"}, "const": 1}, {"items": {"$ref": "#"}, "const": 2}, {"items": {"$ref": "#"}}]}),
        ),
        Tool::builtin("tasks", &[]).unwrap(),
    ];
    let [reply, memory, most, depth] =
        [Limit::ReplyBytes, Limit::MemoryBytes, Limit::CallsPerReply, Limit::JsonDepth].map(choose);
    let (room, nested) =
        (reply - 200, format!("{}0{}", "[".repeat(depth as usize - 1), "]".repeat(depth as usize - 1)));
    let flood = |name: &str, arguments: fn(u64) -> Value| {
        Reply::new(calls(&(0..most).map(|at| (name, arguments(at))).collect::<Vec<_>>()).to_string())
    };
    let replies = [
        Reply::call("any", &repeated("0", room)),
        Reply::call("any", &repeated(&nested, room - 300)),
        Reply::call("unique", &format!("{:?}", (0..room / 9).collect::<Vec<_>>())),
        Reply::call("pattern", &json!("a".repeat(room as usize)).to_string()),
        Reply::call("branches", &repeated(&nested, room - 300)),
        Reply::new(format!(r#"{{"tool_calls":{}}}"#, repeated("0", room))),
        Reply::call("memory_patch", &format!(r#"{{"intents":{{"a":{}}}}}"#, repeated("[0]", memory.min(room) - 100))),
        flood("memory_patch", |at| json!({"intents": {"b": at}})),
        Reply::call("memory_patch", &json!({"intents": null, "tactics": (0..memory.min(room) / 16).map(|at| (format!("{at:x}"), json!(0))).collect::<serde_json::Map<_, _>>()}).to_string()),
        flood("memory_patch", |at| json!({"tactics": {"": at}})),
        Reply::call("tasks", &json!({"add": vec!["t"; choose(Limit::Tasks) as usize]}).to_string()),
        flood("tasks", |at| json!({"update": [{"id": 1, "note": at.to_string()}]})),
        flood("any", |at| json!(at)),
    ];
    let shop = Shop::empty();
    let host = Host::open(shop.path("store")).unwrap();
    drop(host.start("r", spec).unwrap());
    for (at, reply) in replies.iter().enumerate() {
        // A fresh instance has been given the least fuel.
        let mut run = host.run("r").unwrap();
        run.input("Go.").unwrap();
        run.reply(reply).unwrap_or_else(|error| panic!("reply {at}: {error}"));
        println!("reply {at}: {:?}", run.peak());
        assert!(run.peak().backstop_percent <= 67, "reply {at}: {:?}", run.peak());
        run.cancel().unwrap();
    }
}

#[test]
fn at_the_default_limits() {
    check(|limit| limit.default_value().unwrap());
}

#[test]
#[ignore = "takes minutes"]
fn at_the_highest_limits() {
    check(Limit::ceiling);
}

#[test]
fn a_chain_that_claims_billions_of_steps_is_refused_at_once() {
    let shop = Shop::paid();
    let mut parts = Parts::read(&shop, "r.car");
    let mut head: Checkpoint = parts.blocks.pop().unwrap().decode().unwrap();
    head.step = 9_000_000_000;
    parts.blocks.push(reseal::kernel::Block::encode(&head).unwrap());
    parts.roots.0 = parts.blocks.last().unwrap().cid();
    parts.write(&shop, "r.car");
    shop.shell("ulimit -t 20; $RESEAL verify r.car").exits(5).says("and the parent of step");
    shop.shell("ulimit -t 20; $RESEAL status r.car@8000000000").exits(1).says("there is no step");
}
