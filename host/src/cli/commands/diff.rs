use std::collections::HashSet;

use crate::{
    Diff, LogCall, LogEntry, Result,
    cli::{app::App, files_text, step_text},
    console::{Exit, output},
    record::diff::shorter_word_diff,
};

/// How many steps of the second run are searched for a reworded copy of a step of the first.
const CANDIDATES_MAX: usize = 8;

/// Show where two runs diverge, and how their behaviour differs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal diff monday monday-again")]
pub(crate) struct Arguments {
    /// The first run, bundle file or root
    #[arg(value_name = "REF")]
    left: String,
    /// The second
    #[arg(value_name = "REF")]
    right: String,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let mut diff = app.service.find(&self.left)?.diff(&app.service.find(&self.right)?)?;
        if app.json {
            return output::json(&diff).map(|()| Exit::Done);
        }
        let mut lines = vec![match diff.common_step.zip(diff.common_root) {
            Some((step, root)) if diff.equal => format!("They are the same: step {step}, root {root}."),
            Some((step, root)) => format!("They part after step {step}, root {root}."),
            None => "They share no step.".into(),
        }];
        if diff.same_behaviour && !diff.equal {
            lines.push("They behave the same: they have the same inputs, calls, results and answers.".into());
        }
        for (title, changes) in [("definition", &diff.definition), ("memory", &diff.memory)] {
            if !changes.is_empty() {
                lines.push(format!("\n{title}:"));
            }
            lines.extend(changes.iter().map(|change| format!("  {change}")));
        }
        if !diff.files.is_empty() {
            lines.push("\nfiles:".into());
            lines.extend(files_text::change_lines(&diff.files, true));
        }
        let reworded = take_reworded(&mut diff);
        if !reworded.is_empty() {
            lines.push("\nreworded:".into());
            lines.extend(reworded.iter().map(|entry| step_text::in_words(entry, false)));
        }
        for (name, entries) in [(&self.left, &diff.left), (&self.right, &diff.right)] {
            if !entries.is_empty() {
                lines.push(format!("\nonly in {name}:"));
            }
            lines.extend(entries.iter().map(|entry| step_text::in_words(entry, false)));
        }
        output::line(lines.join("\n")).map(|()| Exit::Done)
    }
}

/// Removes the pairs of steps that differ only in a few words of a long text. Returns a word diff of each pair.
fn take_reworded(diff: &mut Diff) -> Vec<LogEntry> {
    let mut reworded = Vec::new();
    // An extra step on one side shifts the numbers, so steps are paired by their order.
    let mut next_right = 0;
    diff.left.retain(|left| {
        let mut candidates = diff.right.iter().enumerate().skip(next_right).take(CANDIDATES_MAX);
        let Some((position, changes)) = candidates.find_map(|(at, right)| Some((at, changes_only(left, right)?)))
        else {
            return true;
        };
        next_right = position + 1;
        reworded.push(changes);
        false
    });
    let taken_steps: HashSet<u64> = reworded.iter().map(|entry| entry.step).collect();
    diff.right.retain(|entry| !taken_steps.contains(&entry.step));
    reworded
}

/// `right` with only the words in which it differs from `left`, unless the two are better shown whole.
fn changes_only(left: &LogEntry, right: &LogEntry) -> Option<LogEntry> {
    let outline = |entry: &LogEntry| {
        let tools: Vec<String> = entry.calls.iter().map(|call| call.name.clone()).collect();
        (entry.kind, entry.role, entry.error, entry.attachments.clone(), tools)
    };
    if outline(left) != outline(right) {
        return None;
    }
    let changed = |from: &Option<String>, to: &Option<String>| match from == to {
        true => Some(None),
        false => shorter_word_diff(from.as_deref()?, to.as_deref()?).map(Some),
    };
    let (text, system) = changed(&left.text, &right.text).zip(changed(&left.system, &right.system))?;
    let mut calls = Vec::new();
    for (was, is) in left.calls.iter().zip(&right.calls).filter(|(was, is)| was.arguments != is.arguments) {
        calls.push(LogCall { arguments: shorter_word_diff(&was.arguments, &is.arguments)?, ..is.clone() });
    }
    let has_changes = text.is_some() || system.is_some() || !calls.is_empty();
    has_changes.then(|| LogEntry { text, system, calls, thinking: None, ..right.clone() })
}
