//! Instructions for an event, counted by callgrind, which no load on the machine can change.

use std::process::Command;

use reseal::{Engine, Host, Trust, kernel::LocalTools};

use crate::{Result, engines, timing::scratch, workload};

const STEPS: [u64; 2] = [100, 600];

pub(crate) fn work(kind: &str, steps: u64) -> Result<()> {
    let folder = scratch()?;
    match kind {
        "native" => engines::measure(&Engine::native(LocalTools::new()), steps).map(drop),
        "wasm" => engines::measure(&Engine::wasm(), steps).map(drop),
        "durable" => workload::run(&Host::open(&folder)?, steps).map(drop),
        _ => {
            let bundle = reseal::Bundle::open(kind)?.snapshot(&Engine::wasm());
            Ok(bundle.verify(&Trust::default(), &mut |_, _| {})?.into_result().map(drop)?)
        }
    }
}

fn counted(kind: &str, steps: u64) -> Result<u64> {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--callgrind-out-file=/dev/null"]).arg(std::env::current_exe()?);
    let output = valgrind.args(["work", kind, &steps.to_string()]).output()?;
    let report = String::from_utf8(output.stderr)?;
    let line = report.lines().find_map(|line| line.split_once("Collected : ")).filter(|_| output.status.success());
    Ok(line.ok_or(report.clone())?.1.trim().parse()?)
}

/// Two lengths are counted and subtracted, which leaves out the start.
pub(crate) fn count() -> Result<()> {
    // Under valgrind the processor looks different, so the guest is compiled for it first.
    counted("wasm", 1)?;
    let verified = |steps: u64| {
        let folder = scratch()?;
        let bundle = folder.path().join("run.car");
        workload::run(&Host::open(&folder)?, steps)?.snapshot().export_to(&bundle, &Default::default())?;
        counted(&bundle.to_string_lossy(), steps)
    };
    for kind in ["native", "wasm", "durable", "verified"] {
        let [short, long] = STEPS.map(|steps| if kind == "verified" { verified(steps) } else { counted(kind, steps) });
        println!("{kind}: {} instructions an event", (long? - short?) / (2 * (STEPS[1] - STEPS[0])));
    }
    Ok(())
}
