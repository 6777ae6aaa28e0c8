//! A durable step through the library, beside two one-row commits.

use reseal::Host;

use crate::{
    Result,
    timing::{Floor, median, scratch, timed},
    workload,
};

/// The microseconds of a step, those of the floor, and the store's size over the payload's.
fn measure(steps: u64) -> Result<[f64; 3]> {
    let folder = scratch()?;
    let (floor, mut run) = (Floor::open(folder.path())?, Host::open(&folder)?.start("bench", crate::agent::spec())?);
    run.input("Go.")?;
    let (mut ours, mut least, mut payload_bytes) = (0.0, 0.0, 0);
    // The two take turns, so that both see the same disk and the same neighbours.
    for step in 0..steps {
        let (reply, result) = (workload::reply(step), workload::result(step));
        payload_bytes += reply.message.len() + result.len();
        least += floor.step([&reply.message, &result])?;
        ours += timed(|| workload::step(&mut run, &reply, &result))?;
    }
    drop(run);
    let stored = folder.path().join("store.sqlite").metadata()?.len();
    Ok([ours / steps as f64, least / steps as f64, stored as f64 / payload_bytes as f64])
}

pub(crate) fn compare(steps: u64) -> Result<()> {
    let tries = (0..if steps > 10_000 { 1 } else { 7 }).map(|_| measure(steps)).collect::<Result<Vec<_>>>()?;
    let of = |figure: fn(&[f64; 3]) -> f64| median(tries.iter().map(figure).collect());
    let (step, least, ratio, size) = (of(|it| it[0]), of(|it| it[1]), of(|it| it[0] / it[1]), of(|it| it[2]));
    println!("{steps} steps: {step:.0} µs a step, floor {least:.0} µs, ratio {ratio:.2}; store ÷ payload {size:.2}");
    Ok(())
}
