//! What a reply with many calls costs. Each checkpoint lists the calls that are still open, so the cost is quadratic.

use reseal::{Host, Reply, kernel::Limit};
use serde_json::{Value, json};

use crate::{
    Result,
    timing::{median, scratch, store_bytes, timed},
};

/// The milliseconds for the reply and all its results, and the kilobytes of their store.
fn measure(count: u64) -> Result<[f64; 2]> {
    let folder = scratch()?;
    let mut spec = crate::agent::spec();
    spec.limits.set(Limit::CallsPerReply, count);
    let mut run = Host::open(&folder)?.start("bench", spec)?;
    run.input("Go.")?;
    let call = |at| json!({"id": format!("c{at}"), "function": {"name": "tool_0", "arguments": {"order": at}}});
    let reply =
        Reply::new(json!({"role": "assistant", "tool_calls": (0..count).map(call).collect::<Value>()}).to_string());
    let time = timed(|| {
        let calls: Vec<_> = run.reply(&reply)?.calls.iter().map(|call| call.id).collect();
        if calls.len() as u64 != count {
            return Err("not every call is open".into());
        }
        calls.into_iter().try_for_each(|call| Ok(run.result(call, "Shipped.", false).map(drop)?))
    })?;
    drop(run);
    Ok([time / 1000.0, store_bytes(folder.path())? as f64 / 1000.0])
}

pub(crate) fn compare() -> Result<()> {
    for count in [128, 1280] {
        let trials = (0..3).map(|_| measure(count)).collect::<Result<Vec<_>>>()?;
        let [time, size] = [0, 1].map(|at| median(trials.iter().map(|trial| trial[at]).collect()));
        println!("a reply with {count} calls, and their results: {time:.0} ms, {size:.0} KB stored");
    }
    Ok(())
}
