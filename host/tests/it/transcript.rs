//! Runs the `console` blocks of a page, in one shell. The Temporal worker's tests use it too.

use std::{
    fs,
    process::{Command, Stdio},
};

/// The text of each fenced block, after what follows its opening fence.
pub(crate) fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

struct Step {
    command: String,
    output: String,
    exit: String,
}

fn steps(page: &str, need: &str) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    let is_run = |fence: &str| fence == "console" || fence.strip_prefix("console needs=") == Some(need);
    for line in blocks(page).filter(|(fence, _)| is_run(fence)).flat_map(|(_, block)| block.lines()) {
        if let Some(command) = line.strip_prefix("$ ") {
            steps.push(Step { command: command.into(), output: String::new(), exit: "0".into() });
            continue;
        }
        let step = steps.last_mut().unwrap();
        // Editors strip the space from the end of an empty continuation line.
        let continuation = line.strip_prefix("> ").or((line == ">").then_some(""));
        match (continuation, line.strip_prefix("[exit ")) {
            (Some(more), _) => step.command += &format!("\n{more}"),
            (_, Some(exit)) => step.exit = exit.trim_end_matches(']').into(),
            _ => step.output += &format!("{line}\n"),
        }
    }
    steps
}

/// Whether `found` is `expected`, with any text for each `…`.
fn fits(expected: &str, found: &str) -> bool {
    let Some((start, rest)) = expected.split_once('…') else { return expected == found };
    found.strip_prefix(start).is_some_and(|found| {
        (0..=found.len()).filter(|at| found.is_char_boundary(*at)).any(|at| fits(rest, &found[at..]))
    })
}

/// Runs the blocks that need nothing or `need`, in the folder and the environment of `bash`.
pub(crate) fn run(page: &str, need: &str, bash: &mut Command) {
    let (steps, records) = (steps(page, need), tempfile::tempdir().unwrap());
    assert!(!steps.is_empty() && (need.is_empty() || page.contains(&format!("needs={need}\n"))));
    let mut script = String::from("trap 'kill $(jobs -p)' EXIT\n");
    for (at, Step { command, .. }) in steps.iter().enumerate() {
        script += &format!("{{ {command}\n}} >\"$RECORDS/{at}\" 2>&1; printf $? >\"$RECORDS/{at}.exit\"\n");
    }
    bash.args(["-c", &script]).env("RECORDS", records.path()).stdin(Stdio::null()).output().unwrap();
    for (at, Step { command, output, exit }) in steps.iter().enumerate() {
        let [found, status] =
            ["", ".exit"].map(|end| fs::read_to_string(records.path().join(format!("{at}{end}"))).unwrap());
        let is_background = command.split('#').next().unwrap().trim_end().ends_with('&');
        let is_right = status == *exit && (is_background || fits(output.trim_end(), found.trim_end()));
        assert!(is_right, "$ {command}\n{found}[exit {status}]\n\nbut the page has\n\n{output}[exit {exit}]");
    }
}
