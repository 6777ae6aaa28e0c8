//! How much room real conversations take, and many versions of one memory plane.

use std::{collections::HashSet, path::Path};

use reseal::{Conversation, Export, Host, Reply, kernel::Limit};
use serde_json::{Map, Value, json};

use crate::{
    Result,
    timing::{scratch, store_bytes},
};

const PATCHES: usize = 500;
/// This many notes of 50 characters make about 60 KB.
const NOTES: usize = 1005;

/// Imports `file`, which has a conversation on each line. Its messages are counted as OpenAI's JSON, minified.
pub(crate) fn conversations(file: &Path) -> Result<()> {
    let folder = scratch()?;
    let host = Host::open(&folder)?;
    let mut compressed = Export::default();
    compressed.compressed = true;
    let mut distinct_messages = HashSet::new();
    let (mut count, mut payload_bytes, mut bundle_bytes) = (0, 0, 0);
    for (_, conversation) in Conversation::read_all(file)? {
        let snapshot = host.import_conversation(&conversation?, &format!("c{count}"))?.snapshot();
        let (text, mut bundle) = (snapshot.to_openai()?, Vec::new());
        snapshot.export(&mut bundle, &compressed)?;
        let exported: Value = serde_json::from_str(&text)?;
        let messages = exported["messages"].as_array().ok_or("an export has no messages")?;
        distinct_messages.extend(messages.iter().map(Value::to_string));
        count += 1;
        payload_bytes += text.len();
        bundle_bytes += bundle.len();
    }
    host.store().collect(None)?;
    drop(host);
    let distinct_bytes: usize = distinct_messages.iter().map(String::len).sum();
    println!(
        "{count} conversations, {distinct_bytes} bytes of distinct messages: store ÷ those, after gc, {:.2}; \
        .car.zst ÷ payload {:.2}",
        store_bytes(folder.path())? as f64 / distinct_bytes as f64,
        bundle_bytes as f64 / payload_bytes as f64,
    );
    Ok(())
}

/// Random digits, which compress less than words do.
fn note(seed: usize) -> Value {
    json!(blake3::hash(&seed.to_le_bytes()).to_hex()[..50])
}

/// Each patch changes one note, and seals a whole new version of the plane. No command is run on the store.
pub(crate) fn memory() -> Result<()> {
    let folder = scratch()?;
    let mut spec = crate::agent::spec();
    spec.limits.set(Limit::ModelCallsPerActivation, 2 * PATCHES as u64);
    let mut run = Host::open(&folder)?.start("bench", spec)?;
    let patch = |notes: Map<String, Value>| Reply::call("memory_patch", &json!({"tactics": notes}).to_string());
    run.input("Go.")?;
    run.reply(&patch((0..NOTES).map(|at| (format!("n{at}"), note(at))).collect()))?;
    let mut reply_bytes = 0;
    for at in 0..PATCHES {
        let reply = patch(Map::from_iter([(format!("n{at}"), note(NOTES + at))]));
        reply_bytes += reply.message.len();
        run.reply(&reply)?;
    }
    let memory = run.snapshot().memory()?;
    if !memory.contains(&note(NOTES + PATCHES - 1).to_string()) {
        return Err("the last patch was not applied".into());
    }
    drop(run);
    let stored = store_bytes(folder.path())?;
    println!(
        "{PATCHES} patches to {} bytes of memory: {stored} bytes stored, store ÷ replies {:.1}",
        memory.len(),
        stored as f64 / reply_bytes as f64
    );
    Ok(())
}
