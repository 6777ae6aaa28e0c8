//! Says whether two episodes have the same behaviour, and how they differ if not.

use reseal_wire::json::{self, Raw};

use super::behaviour::{Call, Episode, Fate};
use crate::{ignored::Ignored, record::diff::word_diff};

/// How many calls are listed on each side of a difference.
const CALLS_SHOWN_MAX: usize = 5;
/// Enough to recognise a call by. The place of a difference in longer arguments is named apart.
const ARGUMENT_CHARACTERS_SHOWN: usize = 300;

/// What counts as the same behaviour.
#[derive(Default)]
pub(crate) struct Criteria {
    /// What may differ in arguments and in answers.
    pub(crate) ignored: Ignored,
    pub(crate) compares_answers: bool,
    /// Whether calls may come in any order within their episode.
    pub(crate) allows_any_order: bool,
}

/// A call as it is compared.
struct Line<'a> {
    tool: &'a str,
    /// For people, with what is ignored masked.
    arguments: String,
    normal_arguments: String,
    /// Why it did not run as it was written, if it did not.
    remark: String,
}

impl Line<'_> {
    fn is_same_as(&self, other: &Self) -> bool {
        (self.tool, &self.normal_arguments, &self.remark) == (other.tool, &other.normal_arguments, &other.remark)
    }

    fn shown(&self, sign: char) -> String {
        let arguments = &self.arguments;
        let cut = if arguments.chars().count() > ARGUMENT_CHARACTERS_SHOWN { "…" } else { "" };
        format!("{sign} {} {arguments:.ARGUMENT_CHARACTERS_SHOWN$}{cut}{}", self.tool, self.remark)
    }
}

impl Criteria {
    /// A text that is equal for two sets of arguments exactly when they count as the same.
    pub(super) fn normal_arguments(&self, arguments: &str) -> String {
        json::canonical(&self.masked(arguments))
    }

    /// A text as JSON, without what is ignored. One that is not JSON becomes a string.
    fn masked(&self, text: &str) -> String {
        let json = match text.trim() {
            "" => "{}".into(),
            text => json::minify(text).unwrap_or_else(|_| json::Quoted(text).to_string()),
        };
        self.ignored.mask(&json).into_owned()
    }

    /// The calls in their groups, last group first.
    fn groups<'a>(&self, calls: &'a [Call]) -> Vec<Vec<Line<'a>>> {
        let line = |call: &'a Call| {
            let remark = match (&call.fate, &call.edited) {
                (Fate::Denied(_), _) => " (denied)".into(),
                (Fate::Refused, _) => " (refused by the mode)".into(),
                (_, Some(edited)) => format!(" (a person changed it to {edited:.ARGUMENT_CHARACTERS_SHOWN$})"),
                (_, None) => String::new(),
            };
            let arguments = self.masked(&call.arguments);
            Line { tool: &call.tool, normal_arguments: json::canonical(&arguments), arguments, remark }
        };
        let groups = calls.chunk_by(|first, second| self.allows_any_order || first.group == second.group);
        groups.rev().map(|group| group.iter().map(line).collect()).collect()
    }

    /// The lines of a short diff, which has none if the behaviour is the same.
    ///
    /// With `was_stopped`, today's agent was not allowed to go past its last call.
    pub(super) fn compare(&self, recorded: &Episode, today: &Episode, was_stopped: bool) -> Vec<String> {
        let mut expected = self.groups(&recorded.calls);
        let mut actual = self.groups(&today.calls);
        let mut last_shared = None;
        // Calls that were made together may now be made in turn, or the other way round.
        while let Some((expected_group, actual_group)) = expected.last_mut().zip(actual.last_mut()) {
            let find = |(at, line): (usize, &Line<'_>)| {
                Some((expected_group.iter().position(|other| other.is_same_as(line))?, at))
            };
            let Some((expected_at, actual_at)) = actual_group.iter().enumerate().find_map(find) else { break };
            expected_group.remove(expected_at);
            last_shared = Some(actual_group.remove(actual_at));
            expected.pop_if(|group| group.is_empty());
            actual.pop_if(|group| group.is_empty());
        }
        if expected.is_empty() && actual.is_empty() {
            return self.compare_answers(recorded, today);
        }
        if was_stopped {
            expected.drain(..expected.len().saturating_sub(1));
        }

        let mut lines = Vec::from_iter(last_shared.map(|line| line.shown(' ')));
        for (sign, groups) in [('-', &expected), ('+', &actual)] {
            let calls: Vec<&Line<'_>> = groups.iter().rev().flatten().collect();
            lines.extend(calls.iter().take(CALLS_SHOWN_MAX).map(|line| line.shown(sign)));
            if calls.len() > CALLS_SHOWN_MAX {
                lines.push(format!("{sign} and {} more", calls.len() - CALLS_SHOWN_MAX));
            }
        }
        let first = |groups: &'_ [Vec<Line<'_>>]| {
            Some(groups.last()?.first()?).map(|line| (line.tool.to_owned(), line.arguments.clone()))
        };
        if let Some(((tool, was), (same_tool, is))) = first(&expected).zip(first(&actual))
            && tool == same_tool
            && let Some(json::Difference { path, recorded, sent }) =
                json::Difference::between("", Raw::parse(&was), Raw::parse(&is))
        {
            lines.push(format!("  the argument {path} was {recorded}, and is now {sent}"));
        }
        lines
    }

    fn compare_answers(&self, recorded: &Episode, today: &Episode) -> Vec<String> {
        match (&recorded.answer, &today.answer) {
            (Some(_), None) => vec!["- an answer".into(), "+ no answer".into()],
            (Some(was), Some(is))
                if self.compares_answers && self.normal_arguments(was) != self.normal_arguments(is) =>
            {
                let [was, is] = [was, is].map(|answer| Raw::parse(&self.masked(answer)).string_or_json());
                vec![format!("  the answer differs: {}", word_diff(&was, &is))]
            }
            _ => Vec::new(),
        }
    }
}
