//! Times Reseal beside floors measured in the same run: `cargo run --release -p reseal-benches [STEPS]`.

mod workload;

use std::{error::Error, path::Path, sync::Arc, time::Instant};

use reseal::{Bundle, Engine, Export, Host, SqliteStore, Trust, kernel::LocalTools};
use rusqlite::Connection;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The microseconds that `work` takes.
fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e6)
}

/// A database in which each commit is one row, as durable as the store's.
fn floor(folder: &Path) -> Result<Connection> {
    let connection = Connection::open(folder.join("floor.sqlite"))?;
    connection
        .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (body TEXT)")?;
    Ok(connection)
}

fn measure(name: &str, engine: &Engine, steps: u64) -> Result<()> {
    // The system's temporary folder may be in RAM, where a sync costs nothing.
    let folder = tempfile::tempdir_in(".")?;
    let (floor, host) = (floor(folder.path())?, Host::new(Arc::new(SqliteStore::open(&folder)?), engine.clone()));
    let mut run = host.start("bench", workload::spec())?;
    run.input("Go.")?;
    let (mut ours, mut least, mut payload_bytes) = (0.0, 0.0, 0);
    // The two take turns, so that both see the same disk and the same neighbours.
    for step in 0..steps {
        let (reply, result) = (workload::reply(step), workload::result(step));
        payload_bytes += reply.message.len() + result.len();
        least += timed(|| {
            let mut insert = floor.prepare_cached("INSERT INTO events VALUES (?)")?;
            Ok([&reply.message, &result].iter().try_for_each(|body| insert.execute([body]).map(drop))?)
        })?;
        ours += timed(|| {
            let call = run.reply(&reply)?.calls[0].id;
            Ok(run.result(call, &result, false).map(drop)?)
        })?;
    }
    let bundle = folder.path().join("run.car");
    run.snapshot().export_to(&bundle, &Export::default())?;
    drop((run, host));
    let stored = folder.path().join("store.sqlite").metadata()?.len();
    let replay = timed(|| {
        match Bundle::open(&bundle)?.snapshot(engine).replay(&Trust::default(), &mut |_, _| {})?.divergence {
            None => Ok(()),
            Some(divergence) => Err(divergence.to_string().into()),
        }
    })?;
    let [step, least, event] = [ours, least, replay / 2.0].map(|total| total / steps as f64);
    println!(
        "| {name} | {step:.0} | {least:.0} | {:.2} | {event:.1} | {:.2} |",
        step / least,
        stored as f64 / payload_bytes as f64
    );
    Ok(())
}

fn main() -> Result<()> {
    let steps = std::env::args().nth(1).map_or(Ok(1000), |steps| steps.parse())?;
    println!("| engine | durable step, µs | floor, µs | step ÷ floor | replay of an event, µs | store ÷ payload |");
    println!("|---|---|---|---|---|---|");
    measure("wasm", &Engine::wasm(), steps)?;
    measure("native", &Engine::native(LocalTools::new()), steps)
}
