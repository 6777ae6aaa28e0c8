//! Writes an agent as JSON for people to read.
//!
//! A serialised `Spec` holds schemas and other JSON as strings, and leaves out limits that have their defaults. A
//! description nests that JSON, and shows every limit.

use reseal_kernel::{Limit, Place, Spec, Tool};
use reseal_wire::json::{self, Object, Quoted, Raw};

/// An agent as JSON for people, with every limit written out.
pub(crate) fn describe(spec: &Spec) -> String {
    let serialised = serde_json::to_string(spec).unwrap_or_default();
    let serialised = Raw::parse(&serialised);
    let tools = serialised.get("tools").items().zip(&spec.tools).map(|(json, tool)| describe_tool(json, tool));
    let planes = serialised.get("planes").items().map(describe_plane);

    let mut agent = Object::from(serialised);
    agent.set("model", nested(&spec.model));
    agent.set("limits", describe_limits(spec));
    if let Some(price) = spec.price {
        // A price is counted in the same unit as the cost limit, so it is shown in the same way.
        let mut amounts = Object::new();
        for (key, amount) in Raw::parse(&serde_json::json!(price).to_string()).members() {
            amounts.set(&key, Limit::CostPerEpisode.show(amount.count().unwrap_or_default()));
        }
        agent.set("price", amounts);
    }
    if let Some(schema) = &spec.output_schema {
        agent.set("output_schema", nested(schema));
    }
    agent.set("observed", nested(spec.observed.as_deref().unwrap_or_default()));
    agent.set("tools", json::list(tools));
    agent.set("planes", json::list(planes));
    agent.to_string()
}

fn describe_tool(serialised: Raw<'_>, tool: &Tool) -> Object {
    let described = Object::from(serialised).with("parameters", nested(&tool.parameters));
    match tool.place {
        Place::Module(module) => described.with_text("place", &format!("module {}", module.cid())),
        _ => described,
    }
}

fn describe_plane(serialised: Raw<'_>) -> Object {
    Object::from(serialised).with("initial", nested(&serialised.get("initial").text()))
}

fn describe_limits(spec: &Spec) -> Object {
    let mut limits = Object::new();
    for &limit in Limit::ALL {
        match spec.limits.get(limit) {
            Some(value) => limits.set(limit.name(), limit.show(value)),
            None => limits.set(limit.name(), "null"),
        }
    }
    limits
}

/// The JSON that a text holds. An empty text becomes null, and any other that is not JSON stays a string.
fn nested(text: &str) -> String {
    match json::minify(text) {
        Ok(json) => json,
        Err(_) if text.is_empty() => "null".into(),
        Err(_) => Quoted(text).to_string(),
    }
}
