//! A 4 KiB prompt and 10 tools. Each step is a reply with one call, then 1 KiB of varied JSON as its result.

use reseal::{
    Reply,
    kernel::{COUNT_MAX, Effect, Limit, Spec, Tool},
};

const SCHEMA: &str =
    r#"{"type":"object","properties":{"order":{"type":"integer"},"note":{"type":"string"}},"required":["order"]}"#;
const WORDS: [&str; 8] = ["pending", "shipped", "flour", "invoice", "northern", "baker", "returned", "priority"];

pub(crate) fn spec() -> Spec {
    let mut spec = Spec::new(&"You look after the shop's orders. ".repeat(200)[..4096]);
    spec.tools =
        (0..10).map(|at| Tool::new(&format!("tool_{at}"), "Look up an order.", SCHEMA, Effect::Read)).collect();
    spec.limits.set(Limit::ModelCallsPerEpisode, COUNT_MAX);
    spec
}

/// JSON of about `bytes` that differs from step to step, as real results do.
fn varied(step: u64, bytes: usize) -> String {
    let (mut noise, mut rows) = (blake3::Hasher::new().update(&step.to_le_bytes()).finalize_xof(), String::new());
    while rows.len() + 64 < bytes {
        let mut seed = [0; 6];
        noise.fill(&mut seed);
        let [a, b, c, d, e, f] = seed.map(usize::from);
        rows += &format!(
            r#"{{"id":"{a:02x}{b:02x}{c:02x}","state":"{}","tag":"{}","cents":{}}},"#,
            WORDS[d % 8],
            WORDS[e % 8],
            f * 37
        );
    }
    format!(r#"{{"rows":[{rows}{step}]}}"#)
}

pub(crate) fn reply(step: u64) -> Reply {
    let note = varied(!step, 230).replace('"', "'");
    Reply::call(&format!("tool_{}", step % 10), &format!(r#"{{"order":{step:<6},"note":"{note:<174.174}"}}"#))
}

pub(crate) fn result(step: u64) -> String {
    format!("{:<1024}", varied(step, 1024))
}
