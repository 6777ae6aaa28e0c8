//! Jobs whose cost must grow no faster than they do, each at some size and at ten times that.

use std::{fmt::Write, fs, path::Path, process::Command};

use reseal::{Fork, Host, Reply, Wire};
use serde_json::json;

use crate::{
    Result,
    agent::spec,
    timing::{binary, median, scratch, timed, timed_process},
    workload,
};

const TRIES: usize = 3;
const STEPS_PER_FORK: u64 = 10;

/// What one try of a job took.
struct Cost {
    microseconds: f64,
    /// The peak resident memory, where the job is a process.
    megabytes: Option<f64>,
}

/// Sets a job up at a size in an empty folder, and measures it.
type Job = fn(&Path, u64) -> Result<Cost>;

/// Runs the binary in `folder`. The shell reads `arguments`, so they may redirect its input.
fn process(folder: &Path, arguments: &str) -> Result<Cost> {
    let script = format!("exec env time -f %M -o peak \"$0\" {arguments}");
    let mut command = Command::new("sh");
    command.args(["-c", &script]).arg(binary()?).current_dir(folder).env("RESEAL_STORE", "store");
    let microseconds = timed_process(&mut command, 0)?;
    let kilobytes: f64 = fs::read_to_string(folder.join("peak"))?.trim().parse()?;
    Ok(Cost { microseconds, megabytes: Some(kilobytes / 1000.0) })
}

/// Makes a run of `steps`, and forks of its head that are named from `f0` on.
fn make_forks(folder: &Path, steps: u64, forks: u64) -> Result<()> {
    let host = Host::open(folder.join("store"))?;
    let head = workload::run(&host, steps)?.snapshot();
    for number in 0..forks {
        host.fork(&head, &format!("f{number}"), Fork::default())?;
    }
    Ok(())
}

fn collect(folder: &Path, forks: u64) -> Result<Cost> {
    make_forks(folder, forks * STEPS_PER_FORK, forks)?;
    process(folder, "gc")
}

fn erase(folder: &Path, forks: u64) -> Result<Cost> {
    make_forks(folder, forks * STEPS_PER_FORK, forks)?;
    process(folder, "erase bench --matching Go. --yes")
}

fn remove(folder: &Path, runs: u64) -> Result<Cost> {
    make_forks(folder, 1, runs)?;
    process(folder, &format!("rm $(seq -f f%g 0 {})", runs - 1))
}

fn drive(folder: &Path, runs: u64) -> Result<Cost> {
    fs::write(folder.join("agent.toml"), "[[tools]]\nname = 'pay'")?;
    let message = json!({"tool_calls": [{"function": {"name": "pay", "arguments": "{}"}}]});
    let mut lines = String::new();
    for run in (0..runs).map(|number| format!("r{number}")) {
        writeln!(lines, "{}", json!({"op": "start", "run": run, "agent": "agent.toml"}))?;
        writeln!(lines, "{}", json!({"op": "input", "run": run, "text": "Pay."}))?;
        writeln!(lines, "{}", json!({"op": "reply", "run": run, "message": message}))?;
    }
    fs::write(folder.join("lines"), lines)?;
    let cost = process(folder, "drive < lines > answers")?;
    let waiting = fs::read_to_string(folder.join("answers"))?.lines().filter(|line| line.contains("approval")).count();
    if waiting as u64 == runs { Ok(cost) } else { Err("not every run waits for a person".into()) }
}

fn log(folder: &Path, megabytes: u64) -> Result<Cost> {
    let mut run = Host::open(folder.join("store"))?.start("bench", spec())?;
    run.input("Go.")?;
    for step in 0..megabytes {
        workload::step(&mut run, &workload::reply(step), &workload::result(step).repeat(1000))?;
    }
    drop(run);
    process(folder, "log bench --json")
}

fn stream(_: &Path, calls: u64) -> Result<Cost> {
    let mut body = String::new();
    for index in 0..calls {
        let call = json!({"index": index, "id": format!("c{index}"), "function": {"name": "look", "arguments": "{}"}});
        write!(body, "data: {}\n\n", json!({"choices": [{"delta": {"tool_calls": [call]}}]}))?;
    }
    write!(body, "data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}))?;
    let mut reply = Reply::text("");
    let microseconds = timed(|| {
        reply = Wire::OpenAi.read_reply(body.as_bytes())?;
        Ok(())
    })?;
    if reply.message.matches("look").count() as u64 != calls {
        return Err("the reply lacks some calls".into());
    }
    Ok(Cost { microseconds, megabytes: None })
}

fn median_cost(job: Job, size: u64) -> Result<Cost> {
    let tries = (0..TRIES).map(|_| job(scratch()?.path(), size)).collect::<Result<Vec<_>>>()?;
    let megabytes: Option<Vec<f64>> = tries.iter().map(|cost| cost.megabytes).collect();
    let microseconds = median(tries.iter().map(|cost| cost.microseconds).collect());
    Ok(Cost { microseconds, megabytes: megabytes.map(median) })
}

/// Prints a table in Markdown.
pub(crate) fn compare() -> Result<()> {
    let jobs: [(&str, u64, Job); 6] = [
        ("`gc`, with N forks of a run of 10 N steps", 20, collect),
        ("`erase`, of an input that those all share", 20, erase),
        ("`rm`, of N runs", 500, remove),
        ("`drive`, with N runs that wait for a person", 1000, drive),
        ("`log --json`, of a run of N MB", 100, log),
        ("reading a streamed reply with N calls", 5000, stream),
    ];
    println!("| job | N | ms at N | ms at 10 N | ratio | resident MB at N, and at 10 N |\n|---|---|---|---|---|---|");
    for (name, size, job) in jobs {
        let (small, large) = (median_cost(job, size)?, median_cost(job, 10 * size)?);
        let memory = small.megabytes.zip(large.megabytes).map(|(small, large)| format!("{small:.0}, {large:.0}"));
        let [small, large] = [small, large].map(|cost| cost.microseconds / 1000.0);
        println!(
            "| {name} | {size} | {small:.0} | {large:.0} | {:.1} | {} |",
            large / small,
            memory.unwrap_or_default()
        );
    }
    Ok(())
}
