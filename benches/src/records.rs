//! How fast a bundle is replayed and verified, and how soon a process starts, beside release 1.

use std::{path::Path, process::Command};

use reseal::{
    Engine, Export, Host, Source,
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

/// Leaves the bundle of a run at `bundle`.
pub(crate) fn export(steps: u64, bundle: &Path) -> Result<()> {
    let folder = scratch()?;
    Ok(workload::run(&Host::open(&folder)?, steps)?.snapshot().export_to(bundle, &Export::default())?)
}

/// `release_1` is that release's binary.
pub(crate) fn replay(steps: u64, release_1: &Path) -> Result<()> {
    let folder = scratch()?;
    let (host, bundle) = (Host::open(&folder)?, folder.path().join("run.car"));
    let snapshot = workload::run(&host, steps)?.snapshot();
    snapshot.export_to(&bundle, &Export::default())?;
    let current = binary()?;
    let on = |cores: &str, binary: &Path, command: &str| {
        timed_process(Command::new("taskset").args(["-c", cores]).arg(binary).arg(command).arg(&bundle), 0)
    };
    let round = |_| {
        Ok([
            floor(&**host.store(), snapshot.root())?,
            on("0", &current, "replay")?,
            on("0", &current, "verify")?,
            on("0,1", &current, "verify")?,
            on("0,1", release_1, "verify")?,
        ])
    };
    let rounds = (0..9).map(round).collect::<Result<Vec<_>>>()?;
    let [least, replay, one, two, released] =
        [0, 1, 2, 3, 4].map(|at| median(rounds.iter().map(|it| it[at]).collect()) / (2 * steps) as f64);
    println!(
        "replay on one core: {replay:.1} µs an event ({:.0} a second), floor {least:.1} µs, ratio {:.1}",
        1e6 / replay,
        replay / least
    );
    println!("verify: {one:.1} µs an event on one core, {two:.1} µs on two, ratio {:.2}", one / two);
    println!(
        "verify on two cores: {:.0} events a second, release 1 {:.0}, ratio {:.2}",
        1e6 / two,
        1e6 / released,
        released / two
    );
    Ok(())
}

/// A process that verifies a run of one step, with an empty module cache and then again with the cache that it left.
pub(crate) fn first_start(release_1: &Path) -> Result<()> {
    let folder = scratch()?;
    let bundle = folder.path().join("run.car");
    export(1, &bundle)?;
    let twice = |binary: &Path| -> Result<[f64; 2]> {
        let cache = scratch()?;
        let mut verify = Command::new(binary);
        verify.arg("verify").arg(&bundle).env("XDG_CACHE_HOME", cache.path().canonicalize()?);
        Ok([timed_process(&mut verify, 0)?, timed_process(&mut verify, 0)?])
    };
    let rounds = (0..7).map(|_| Ok([twice(&binary()?)?, twice(release_1)?])).collect::<Result<Vec<_>>>()?;
    for (start, name) in ["first", "second"].into_iter().enumerate() {
        let [ours, released] = [0, 1].map(|at| median(rounds.iter().map(|round| round[at][start]).collect()) / 1000.0);
        println!("{name} start: {ours:.0} ms, release 1 {released:.0} ms, ratio {:.2}", ours / released);
    }
    Ok(())
}
