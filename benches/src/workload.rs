//! Each step is a reply with one call, then 1 KiB of varied JSON as its result.

use reseal::{Host, Reply, Run, kernel::Tool};

use crate::{Result, agent::spec};

const WORDS: [&str; 8] = ["pending", "shipped", "flour", "invoice", "northern", "baker", "returned", "priority"];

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

/// Two durable events.
pub(crate) fn step(run: &mut Run, reply: &Reply, result: &str) -> Result<()> {
    let call = run.reply(reply)?.calls.first().ok_or("the reply's call is not open")?.id;
    Ok(run.result(call, result, false).map(drop)?)
}

pub(crate) fn run(host: &Host, steps: u64) -> Result<Run> {
    let mut run = host.start("bench", spec())?;
    run.input("Go.")?;
    (0..steps).try_for_each(|at| step(&mut run, &reply(at), &result(at)))?;
    Ok(run)
}

/// The same for the peers, with one step more for a new process to take.
pub(crate) fn as_json(steps: u64) -> serde_json::Value {
    use serde_json::{Value, json};
    let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
    let tool = |tool: &Tool| json!({"name": tool.name, "description": tool.description, "parameters": parsed(&tool.parameters)});
    let step = |at: u64| {
        let call = &parsed(&reply(at).message)["tool_calls"][0]["function"];
        json!({"tool": call["name"], "arguments": call["arguments"], "result": result(at)})
    };
    let tools: Value = spec().tools.iter().map(tool).collect();
    json!({"prompt": spec().prompt, "tools": tools, "steps": (0..=steps).map(step).collect::<Value>()})
}
