//! What a step and each command cost as a run with compaction grows.

use std::{
    fmt::Write,
    io::Read,
    path::Path,
    process::{Command, Stdio},
};

use reseal::{
    AgentFile, Choices, Host, Reply, Run, RunNotes,
    kernel::{Limit, State},
};

use crate::{
    Result,
    timing::{Floor, binary, median_of, scratch, timed, timed_process},
    workload,
};

/// Each point is the mean of this many steps, which holds several summaries, and a round of packing.
const SAMPLE: u64 = 200;

/// An agent file for the workload, whose model is a script that can only answer.
fn agent_file(folder: &Path) -> Result<AgentFile> {
    let spec = crate::agent::spec();
    let mut text = format!("prompt = {:?}\n[model]\nprovider = 'script'\nscript = 'replies.jsonl'\n", spec.prompt);
    writeln!(
        text,
        "context_tokens = 32000\n[limits]\nmodel_calls_per_episode = {}",
        spec.limits.allowed(Limit::ModelCallsPerEpisode)
    )?;
    for tool in &spec.tools {
        let (name, description, schema) = (&tool.name, &tool.description, &tool.parameters);
        writeln!(
            text,
            "[[tools]]\nname = {name:?}\ndescription = {description:?}\neffect = 'read'\nparameters = {schema:?}"
        )?;
    }
    std::fs::write(folder.join("agent.toml"), text)?;
    Ok(AgentFile::read(&folder.join("agent.toml"))?)
}

/// One step as a driver takes it: the context is built, and summarised when that is asked for.
fn step(run: &mut Run, reply: &Reply, result: &str) -> Result<()> {
    if run.status().wants_summary {
        run.context()?;
        run.reply(&Reply::text("Orders were looked up."))?;
    }
    run.context()?;
    workload::step(run, reply, result)
}

fn resident_megabytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("this needs Linux")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1000.0)
}

/// The milliseconds of whole processes: one more step with its context, `fork`, `show`, and the first line of `log`.
fn commands(folder: &Path, at: u64) -> Result<[f64; 4]> {
    let (binary, mut forks) = (binary()?, 0);
    let reseal = |words: &[&str]| {
        let mut command = Command::new(&binary);
        command.arg("--store").arg(folder).args(words);
        command
    };
    let mut fork = || {
        forks += 1;
        let name = format!("fork-{at}-{forks}");
        timed_process(&mut reseal(&["fork", "bench", &name]), 0).map(|time| (name, time))
    };
    let (reply, result) = (workload::reply(!at >> 48).message, serde_json::json!(workload::result(!at)));
    let resume = median_of(15, || {
        let run = fork()?.0;
        let call = format!("{}.0", Host::open(folder)?.snapshot(&run)?.checkpoint()?.step + 1);
        let lines = [
            format!(r#"{{"op":"context","run":"{run}"}}"#),
            format!(r#"{{"op":"reply","run":"{run}","message":{reply}}}"#),
            format!(r#"{{"op":"result","run":"{run}","call":"{call}","content":{result}}}"#),
        ];
        std::fs::write(folder.join("lines"), lines.join("\n"))?;
        timed(|| {
            let answers = String::from_utf8(
                reseal(&["drive"]).stdin(std::fs::File::open(folder.join("lines"))?).output()?.stdout,
            )?;
            let is_sound = answers.lines().filter(|line| !line.starts_with(r#"{"error""#)).count() == lines.len();
            if is_sound { Ok(()) } else { Err(answers.into()) }
        })
    })?;
    let first_line = || {
        let mut log = None;
        let time = timed(|| {
            let log = log.insert(reseal(&["log", "bench"]).stdout(Stdio::piped()).spawn()?);
            Ok(log.stdout.take().ok_or("no stdout")?.read_exact(&mut [0])?)
        });
        log.map(|mut log| log.wait()).transpose()?;
        time
    };
    let show = || timed_process(&mut reseal(&["show", &format!("bench@{}", at + 1)]), 0);
    Ok([resume, median_of(15, || Ok(fork()?.1))?, median_of(15, show)?, median_of(15, first_line)?]
        .map(|time| time / 1000.0))
}

pub(crate) fn measure(steps: u64, plot: &Path) -> Result<()> {
    let folder = scratch()?;
    let (floor, host) = (Floor::open(folder.path())?, Host::open(&folder)?);
    let stamp = agent_file(folder.path())?.prepare(&Choices::default(), host.engine())?.stamp;
    let (mut run, mut done, mut points) =
        (host.start_with("bench", &stamp, RunNotes::default(), Some("Go."))?, 0, Vec::new());
    // A new log grows with each commit, which is slower than the reuse that follows.
    (0..1000).try_for_each(|_| floor.step([&workload::result(0), ""]).map(drop))?;
    println!(
        "| step | µs a step | floor, µs | ratio | resident MB | one more step, ms | `fork` | `show` | `log` starts |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for middle in [100, 300, 1000, 3000, 10_000, 30_000, 100_000].into_iter().filter(|middle| *middle <= steps) {
        let (mut ours, mut least) = (0.0, 0.0);
        for at in done..middle + SAMPLE / 2 {
            let (reply, result) = (workload::reply(at), workload::result(at));
            let time = timed(|| step(&mut run, &reply, &result))?;
            if at >= middle - SAMPLE / 2 {
                (ours, least) =
                    (ours + time / SAMPLE as f64, least + floor.step([&reply.message, &result])? / SAMPLE as f64);
            }
        }
        done = middle + SAMPLE / 2;
        // The processes go on from a window of the same size each time.
        while run.context()?.messages.len() != 42 || run.status().state != State::Model {
            step(&mut run, &workload::reply(done), &workload::result(done))?;
            done += 1;
        }
        let (resident, [resume, fork, show, log]) = (resident_megabytes()?, commands(folder.path(), done)?);
        let ratio = ours / least;
        println!(
            "| {middle} | {ours:.0} | {least:.0} | {ratio:.2} | {resident:.1} | {resume:.1} | {fork:.1} | {show:.1} | {log:.1} |"
        );
        points.push((middle, [ours, least]));
    }
    Ok(std::fs::write(plot, svg(&points)?)?)
}

fn svg(points: &[(u64, [f64; 2])]) -> Result<String> {
    let top = (points.iter().map(|(_, times)| times[0]).fold(0.0, f64::max) / 250.0).ceil() * 250.0 + 250.0;
    let (x, y) = (|step: u64| 70.0 + ((step as f64).log10() - 2.0) * 160.0, |time: f64| 220.0 - time / top * 200.0);
    let mut svg = String::from(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 260" font-family="sans-serif" font-size="12">"#,
    );
    svg += "\n<title>The cost of a step against the length of the run</title>\n<path d=\"M0 0h640v260H0z\" fill=\"white\"/>\n";
    for time in (0..=top as u64).step_by(250) {
        let y = y(time as f64);
        writeln!(
            svg,
            r#"<path d="M70 {y:.0}h480" stroke="lightgray"/><text x="62" y="{y:.0}" dy="4" text-anchor="end">{time} µs</text>"#
        )?;
    }
    for step in [100, 1000, 10_000, 100_000] {
        writeln!(svg, r#"<text x="{:.0}" y="242" text-anchor="middle">step {step}</text>"#, x(step))?;
    }
    for (at, (name, colour)) in [("Reseal", "royalblue"), ("floor", "dimgray")].into_iter().enumerate() {
        let line: Vec<String> =
            points.iter().map(|(step, times)| format!("{:.0},{:.0}", x(*step), y(times[at]))).collect();
        let end = points.last().map_or(0.0, |(_, times)| y(times[at]));
        writeln!(svg, r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#, line.join(" "))?;
        writeln!(svg, r#"<text x="560" y="{end:.0}" dy="4" fill="{colour}">{name}</text>"#)?;
    }
    Ok(svg + "</svg>\n")
}
