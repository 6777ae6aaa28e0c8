//! What a snapshot of the workspace costs beside `git status`, and what the sandbox adds to a command.

use std::{fs, path::Path, process::Command, thread, time::Duration};

use reseal::{
    AgentFile, Choices, Export, Host, Reply, Run, RunNotes,
    kernel::{CallId, State},
};

use crate::{
    Result,
    timing::{median, scratch, timed, timed_process},
};

const FILE_COUNT: usize = 10_000;
const ROUNDS: usize = 40;
const COMMAND_ROUNDS: usize = 300;
/// Longer than the tick of a file system's clock, within which a snapshot does not trust a file's times.
const SETTLING_TIME: Duration = Duration::from_millis(50);
/// Git trusts no file that has the same time, in whole seconds, as its index.
const GIT_SETTLING_TIME: Duration = Duration::from_millis(1100);

/// The path of each file of a tree, by its number.
type Layout = fn(usize) -> String;

const LAYOUTS: [(&str, Layout); 3] = [
    ("100 folders of 100", |at| format!("d{}/f{at}.txt", at % 100)),
    ("1,000 folders of 10, three deep", |at| format!("a{}/b{}/c{}/f{at}.txt", at % 10, at / 10 % 10, at / 100 % 10)),
    ("one folder", |at| format!("f{at}.txt")),
];

pub(crate) fn compare() -> Result<()> {
    // Starting a confined command takes a `fork`, which costs more once this process has held large trees.
    sandbox_row()?;
    println!();
    println!("| 10,000 files in | a snapshot after one edit, ms | `git status`, ms | ratio | bytes beyond the file |");
    println!("|---|---|---|---|---|");
    for (name, layout) in LAYOUTS {
        snapshot_row(name, layout)?;
    }
    Ok(())
}

fn git(repository: &Path, arguments: &[&str]) -> Result<f64> {
    let identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"];
    timed_process(Command::new("git").current_dir(repository).args(identity).args(arguments), 0)
}

/// Writes an agent with `shell` and these tables, whose script calls `true` without end.
fn agent_file(folder: &Path, name: &str, tables: &str) -> Result<AgentFile> {
    let call = Reply::call("shell", r#"{"command": "true"}"#).message;
    fs::write(folder.join("script.jsonl"), format!("{call}\n{{\"content\": \"Done.\"}}\n").repeat(COMMAND_ROUNDS))?;
    let path = folder.join(format!("{name}.toml"));
    let model = "[model]\nprovider = 'script'\nscript = 'script.jsonl'";
    fs::write(&path, format!("mode = 'auto'\nbuiltins = ['shell']\n{model}\n[workspace]\nfolder = 'repo'\n{tables}"))?;
    Ok(AgentFile::read(&path)?)
}

fn start(host: &Host, name: &str, file: &AgentFile) -> Result<Run> {
    let prepared = file.prepare(&Choices::default(), host.engine())?;
    let mut notes = RunNotes::default();
    notes.folder = prepared.working_folder()?;
    Ok(host.start_with(name, &prepared.stamp, notes, None)?)
}

/// Takes a run to the point where a write waits for its result.
fn release_write(run: &mut Run) -> Result<CallId> {
    if run.status().state == State::Model {
        run.reply(&Reply::text("Done."))?;
    }
    run.input("Go.")?;
    Ok(run.reply(&Reply::call("shell", r#"{"command": "true"}"#))?.calls[0].id)
}

fn bundle_bytes(run: &Run) -> Result<usize> {
    let mut bundle = Vec::new();
    run.snapshot().export(&mut bundle, &Export::default())?;
    Ok(bundle.len())
}

/// A snapshot's cost is what sealing a write's result takes with one, less what it takes without.
fn snapshot_row(name: &str, layout: Layout) -> Result<()> {
    let folder = scratch()?;
    let repository = folder.path().join("repo");
    let content = |at: usize, version: usize| format!("file {at:5}, version {version:3}\n").repeat(40);
    for at in 0..FILE_COUNT {
        let path = repository.join(layout(at));
        fs::create_dir_all(path.parent().unwrap_or(&repository))?;
        fs::write(path, content(at, 0))?;
    }
    fs::write(repository.join(".gitignore"), "*.pyc\ntarget/\n/build\n")?;
    thread::sleep(GIT_SETTLING_TIME);
    for arguments in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "Start"]] {
        git(&repository, arguments)?;
    }
    let host = Host::open(folder.path().join("store"))?;
    let mut recorded = start(&host, "recorded", &agent_file(folder.path(), "recorded", "snapshots = true")?)?;
    let mut plain = start(&host, "plain", &agent_file(folder.path(), "plain", "")?)?;
    recorded.input("Go.")?;
    plain.input("Go.")?;
    let bytes_before = bundle_bytes(&recorded)? - bundle_bytes(&plain)?;

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        thread::sleep(SETTLING_TIME);
        let calls = [release_write(&mut recorded)?, release_write(&mut plain)?];
        let at = round * (FILE_COUNT / ROUNDS) - 1;
        fs::write(repository.join(layout(at)), content(at, round))?;
        let with_snapshot = timed(|| Ok(recorded.result(calls[0], "ok", false).map(drop)?))?;
        ours.push(with_snapshot - timed(|| Ok(plain.result(calls[1], "ok", false).map(drop)?))?);
        theirs.push(git(&repository, &["status", "--porcelain"])?);
    }
    let added = (bundle_bytes(&recorded)? - bundle_bytes(&plain)? - bytes_before) / ROUNDS - content(0, 0).len();
    let (ours, theirs) = (median(ours) / 1000.0, median(theirs) / 1000.0);
    println!("| {name} | {ours:.1} | {theirs:.1} | {:.2} | {added} |", ours / theirs);
    Ok(())
}

/// Times whole episodes with one call to `shell`, in turn without a sandbox and with one.
fn sandbox_row() -> Result<()> {
    let folder = scratch()?;
    fs::create_dir(folder.path().join("repo"))?;
    git(&folder.path().join("repo"), &["init", "-q"])?;
    let host = Host::open(folder.path().join("store"))?;
    let mut sides = Vec::new();
    for (name, tables) in [("plain", ""), ("sandboxed", "[sandbox]")] {
        let file = agent_file(folder.path(), name, tables)?;
        let run = start(&host, name, &file)?;
        sides.push((file.bindings_for(run.spec())?, run, Vec::new()));
    }
    for _ in 0..COMMAND_ROUNDS {
        for (bindings, run, times) in &mut sides {
            run.input("Go.")?;
            times.push(timed(|| Ok(run.drive(bindings, &mut ()).map(drop)?))?);
            let result = run.snapshot().at(run.status().step - 1)?.entry()?;
            if result.kind != "result" || result.error {
                return Err(format!("the command did not run: {result:?}").into());
            }
        }
    }
    let medians: Vec<f64> = sides.into_iter().map(|(_, _, times)| median(times) / 1000.0).collect();
    println!("| an episode with one command, ms | in the sandbox, ms | added, ms |\n|---|---|---|");
    println!("| {:.2} | {:.2} | {:.2} |", medians[0], medians[1], medians[1] - medians[0]);
    Ok(())
}
