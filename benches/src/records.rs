//! Bundles: how fast one is replayed and verified, and how small real conversations pack.

use std::{path::Path, process::Command};

use reseal::{
    Conversation, Engine, Export, Host, Source,
    abi::{Op, Request},
    kernel::Block,
};

use crate::{
    Result,
    timing::{binary, median, scratch, timed, timed_process},
    workload,
};

/// Hashes each block of a step, and makes one call to the guest, which checks those that a replay would send it.
fn floor(store: &dyn Source, head: reseal::kernel::Cid) -> Result<f64> {
    let (mut instance, mut next, mut total) = (Engine::wasm().instance()?, Some(head), 0.0);
    while let Some(block) = next.map(|root| store.block(root)).transpose()?.flatten() {
        let checkpoint: reseal::kernel::Checkpoint = block.decode()?;
        let payload = match checkpoint.event {
            reseal::kernel::Event::Reply { message: payload, .. }
            | reseal::kernel::Event::Result { content: payload, .. } => store.block(payload.cid())?,
            _ => None,
        };
        let blocks: Vec<Block> = [block].into_iter().chain(payload).collect();
        total += timed(|| {
            blocks.iter().for_each(|block| _ = std::hint::black_box(blake3::hash(block.bytes())));
            let sent = blocks.into_iter().take(1 + usize::from(checkpoint.event.reads().is_some()));
            Ok(instance.call(Request { op: Op::Hello, blocks: sent.map(Into::into).collect() }).map(drop)?)
        })?;
        next = checkpoint.parent;
    }
    Ok(total)
}

pub(crate) fn replay(steps: u64) -> Result<()> {
    let folder = scratch()?;
    let (host, bundle) = (Host::open(&folder)?, folder.path().join("run.car"));
    let snapshot = workload::run(&host, steps)?.snapshot();
    snapshot.export_to(&bundle, &Export::default())?;
    let on = |cores: &str, command: &str| {
        timed_process(Command::new("taskset").args(["-c", cores]).arg(binary()?).arg(command).arg(&bundle), 0)
    };
    let round = |_| {
        Ok([floor(&**host.store(), snapshot.root())?, on("0", "replay")?, on("0", "verify")?, on("0,1", "verify")?])
    };
    let rounds = (0..7).map(round).collect::<Result<Vec<_>>>()?;
    let [least, replay, one, two] =
        [0, 1, 2, 3].map(|at| median(rounds.iter().map(|it| it[at]).collect()) / (2 * steps) as f64);
    println!(
        "replay on one core: {replay:.1} µs an event ({:.0} a second), floor {least:.1} µs, ratio {:.1}",
        1e6 / replay,
        replay / least
    );
    println!("verify: {one:.1} µs an event on one core, {two:.1} µs on two, ratio {:.2}", one / two);
    Ok(())
}

/// Imports every `.jsonl` file in `data`. The payload is each conversation as OpenAI's JSON, minified.
pub(crate) fn conversations(data: &Path) -> Result<()> {
    let folder = scratch()?;
    let (host, mut packed) = (Host::open(&folder)?, Export::default());
    packed.compressed = true;
    let (mut count, mut payload_bytes, mut packed_bytes) = (0, 0, 0);
    for file in data.read_dir()? {
        let Some(path) = Some(file?.path()).filter(|path| path.extension().is_some_and(|it| it == "jsonl")) else {
            continue;
        };
        for (_, conversation) in Conversation::read_all(&path)? {
            let (snapshot, mut bundle) =
                (host.import_conversation(&conversation?, &format!("c{count}"))?.snapshot(), Vec::new());
            snapshot.export(&mut bundle, &packed)?;
            (count, payload_bytes, packed_bytes) =
                (count + 1, payload_bytes + snapshot.to_openai()?.len(), packed_bytes + bundle.len());
        }
    }
    drop(host);
    let [packed, stored] = [packed_bytes as u64, folder.path().join("store.sqlite").metadata()?.len()]
        .map(|bytes| bytes as f64 / payload_bytes as f64);
    println!(
        "{count} conversations, {payload_bytes} bytes: .car.zst ÷ payload {packed:.2}, store ÷ payload {stored:.2}"
    );
    Ok(())
}
