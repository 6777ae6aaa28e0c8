//! The agent of the workload: a 4 KiB prompt and 10 tools.

use reseal_kernel::{COUNT_MAX, Effect, Limit, Spec, Tool};

const SCHEMA: &str =
    r#"{"type":"object","properties":{"order":{"type":"integer"},"note":{"type":"string"}},"required":["order"]}"#;

pub(crate) fn spec() -> Spec {
    let mut spec = Spec::new(&"You look after the shop's orders. ".repeat(200)[..4096]);
    spec.tools =
        (0..10).map(|at| Tool::new(&format!("tool_{at}"), "Look up an order.", SCHEMA, Effect::Read)).collect();
    spec.limits.set(Limit::ModelCallsPerEpisode, COUNT_MAX);
    spec
}
