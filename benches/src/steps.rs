//! A durable step through the library, beside two one-row commits and two writes to a plain file.

use std::ops::Range;

use reseal::{Host, Run};
use tempfile::TempDir;

use crate::{
    Result,
    timing::{Floor, PlainFile, median, scratch, store_bytes, timed},
    workload,
};

/// A young run is timed over these steps, and an old one over as many. They hold several rounds of packing.
const YOUNG_STEPS: Range<u64> = 500..1500;

/// A run of the workload, in a store of its own.
struct Subject {
    run: Run,
    steps: u64,
    folder: TempDir,
}

impl Subject {
    fn start() -> Result<Self> {
        let folder = scratch()?;
        let mut run = Host::open(&folder)?.start("bench", crate::agent::spec())?;
        run.input("Go.")?;
        Ok(Self { run, steps: 0, folder })
    }

    /// Takes the next step, and gives its microseconds.
    fn step(&mut self) -> Result<f64> {
        let (reply, result) = (workload::reply(self.steps), workload::result(self.steps));
        self.steps += 1;
        timed(|| workload::step(&mut self.run, &reply, &result))
    }
}

/// Means over a whole run.
struct Trial {
    step: f64,
    floor: f64,
    plain_file: f64,
    store_over_payload: f64,
    /// The time of further steps over that of a young run's, which take turns with them.
    old_over_young: Option<f64>,
}

fn measure(steps: u64) -> Result<Trial> {
    let folder = scratch()?;
    let (sqlite, file) = (Floor::open(folder.path())?, PlainFile::open(folder.path())?);
    let mut subject = Subject::start()?;
    let (mut ours, mut floor, mut plain_file) = (0.0, 0.0, 0.0);
    // The three take turns, so that all see the same disk and the same neighbours.
    for step in 0..steps {
        let (reply, result) = (workload::reply(step), workload::result(step));
        let bodies = [reply.message.as_str(), result.as_str()];
        floor += sqlite.step(bodies)?;
        plain_file += file.step(bodies)?;
        ours += subject.step()?;
    }
    let old_over_young = (steps > YOUNG_STEPS.end).then(|| compare_with_young(&mut subject)).transpose()?;

    let Subject { run, steps: all_steps, folder: store } = subject;
    drop(run);
    let payload_bytes: usize =
        (0..all_steps).map(|at| workload::reply(at).message.len() + workload::result(at).len()).sum();
    let [step, floor, plain_file] = [ours, floor, plain_file].map(|total| total / steps as f64);
    let store_over_payload = store_bytes(store.path())? as f64 / payload_bytes as f64;
    Ok(Trial { step, floor, plain_file, store_over_payload, old_over_young })
}

fn compare_with_young(old: &mut Subject) -> Result<f64> {
    let (mut old_total, mut young_total) = (0.0, 0.0);
    for _ in 0..5 {
        let mut young = Subject::start()?;
        while young.steps < YOUNG_STEPS.start {
            young.step()?;
        }
        for _ in YOUNG_STEPS {
            young_total += young.step()?;
            old_total += old.step()?;
        }
    }
    Ok(old_total / young_total)
}

pub(crate) fn compare(steps: u64) -> Result<()> {
    let count = if steps > YOUNG_STEPS.end { 1 } else { 7 };
    let trials = (0..count).map(|_| measure(steps)).collect::<Result<Vec<_>>>()?;
    let of = |figure: fn(&Trial) -> f64| median(trials.iter().map(figure).collect());
    println!(
        "{steps} steps: {:.0} µs a step, floor {:.0} µs, plain file {:.0} µs; step ÷ floor {:.2}; store ÷ payload {:.2}",
        of(|trial| trial.step),
        of(|trial| trial.floor),
        of(|trial| trial.plain_file),
        of(|trial| trial.step / trial.floor),
        of(|trial| trial.store_over_payload),
    );
    if let Some(ratio) = trials[0].old_over_young {
        println!("step {steps} ÷ step 1000: {ratio:.2}");
    }
    Ok(())
}
