//! The `recall` tool, which searches the whole chain by keyword, including the parts that were summarised.
//!
//! A result is a list of passages with blank lines between them, and each starts with `[step NUMBER, KIND]`. Erasure
//! reads that form back to find the results that quote an erased payload.

use std::{cmp::Reverse, collections::HashSet};

use reseal_kernel::{Call, CallId};
use reseal_wire::json::Raw;

use crate::{LogEntry, Outcome, Result, Runner, Snapshot};

/// How many passages a call gets if it gives no `limit`. The tool's schema allows up to 20.
const DEFAULT_RESULTS: u64 = 5;
/// Each word costs one pass over the chain's text, so any further words of a query are ignored.
const QUERY_WORDS_MAX: usize = 32;
/// A passage starts this far before its match. It is cut so that a large result does not fill the window again.
const BYTES_BEFORE: usize = 200;
/// A passage ends this far after the start of its match.
const BYTES_AFTER: usize = 600;
/// How each passage starts, before its step.
pub(super) const PASSAGE_START: &str = "[step ";
const PASSAGE_SEPARATOR: &str = "\n\n";

/// Answers calls to `recall` from the chain behind this snapshot.
pub(crate) struct Recall(pub(crate) Snapshot);

/// The part of one step's text that lies around a match.
struct Passage {
    /// How many of the query's words were found, and one more if the whole phrase was.
    score: usize,
    text: String,
}

impl Runner for Recall {
    fn run(&self, call: &Call, _: u64) -> Outcome {
        self.search(call).map_err(|error| error.to_string()).into()
    }
}

impl Recall {
    fn search(&self, call: &Call) -> Result<String> {
        let arguments = Raw::parse(&call.arguments);
        let phrase = arguments.get("query").text().to_ascii_lowercase();
        let words: Vec<&str> = phrase.split_whitespace().take(QUERY_WORDS_MAX).collect();
        let limit = arguments.get("limit").count().unwrap_or(DEFAULT_RESULTS) as usize;

        // Only what came before the call is read, so a second attempt finds the same.
        let earlier = self.0.at(call.id.step.saturating_sub(1))?;
        let mut recall_calls = HashSet::new();
        let mut best = Vec::new();
        for entry in earlier.log(0)? {
            let entry = entry?;
            recall_calls.extend(entry.calls.iter().filter(|made| made.name == call.name).map(|made| made.id));
            let Some(text) = searchable_text(&entry, &recall_calls) else { continue };
            let Some(passage) = find_passage(&text, &phrase, &words) else { continue };

            // A higher score comes first, and then a later step.
            let rank = Reverse((passage.score, entry.step));
            best.push((rank, format!("{PASSAGE_START}{}, {}] {}", entry.step, entry.kind, passage.text)));
            best.sort_unstable();
            best.truncate(limit);
        }
        if best.is_empty() {
            return Ok("Nothing matches. Try other words.".into());
        }
        let passages: Vec<String> = best.into_iter().map(|(_, passage)| passage).collect();
        Ok(passages.join(PASSAGE_SEPARATOR))
    }
}

/// A step's text, calls and notes, unless the step is not searched.
///
/// Prompts and summaries are left out, since the model is shown the current ones. So are earlier calls to `recall` and
/// their results, which would only match the same words again.
fn searchable_text(entry: &LogEntry, recall_calls: &HashSet<CallId>) -> Option<String> {
    let answers_recall = entry.call.is_some_and(|call| recall_calls.contains(&call));
    if answers_recall || matches!(entry.kind, "start" | "amend" | "summary") {
        return None;
    }
    let mut lines = Vec::new();
    lines.extend(entry.text.clone());
    for call in entry.calls.iter().filter(|call| !recall_calls.contains(&call.id)) {
        lines.push(format!("{} {}", call.name, call.arguments));
    }
    lines.extend(entry.notes.iter().map(|note| note.text.clone()));
    Some(lines.join("\n"))
}

/// The passage around the phrase, or else around the first of its words that occurs. Both must be in lower case.
fn find_passage(text: &str, phrase: &str, words: &[&str]) -> Option<Passage> {
    // Only ASCII is folded, which keeps every offset in place.
    let folded = text.to_ascii_lowercase();
    let offsets: Vec<usize> = [phrase].iter().chain(words).filter_map(|term| folded.find(term)).collect();
    let offset = *offsets.first()?;
    let start = text.floor_char_boundary(offset.saturating_sub(BYTES_BEFORE));
    let end = text.floor_char_boundary(offset + BYTES_AFTER);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < text.len() { "…" } else { "" };
    Some(Passage { score: offsets.len(), text: format!("{before}{}{after}", &text[start..end]) })
}

/// The steps that a result of `recall` quotes.
pub(super) fn quoted_steps(result: &str) -> impl Iterator<Item = u64> {
    result.split(PASSAGE_SEPARATOR).filter_map(step_of_passage)
}

fn step_of_passage(passage: &str) -> Option<u64> {
    let (step, _) = passage.strip_prefix(PASSAGE_START)?.split_once(", ")?;
    step.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phrase_and_each_word_add_to_the_score() {
        let score = |text: &str| find_passage(text, "red door", &["red", "door"]).map(|passage| passage.score);
        assert_eq!(score("The RED DOOR"), Some(3));
        assert_eq!(score("The door is red"), Some(2));
        assert_eq!(score("The gate"), None);
    }

    #[test]
    fn a_long_text_is_cut_between_characters() {
        let text = format!("{0}key{0}", "é".repeat(1000));
        // The 597 bytes after the word end in the middle of the 299th character.
        let expected = format!("…{}key{}…", "é".repeat(100), "é".repeat(298));
        assert_eq!(find_passage(&text, "key", &["key"]).unwrap().text, expected);
    }

    #[test]
    fn only_the_start_of_a_passage_names_a_step() {
        let result = "[step 7, input] see [step 1, x]\n\nmore\n\n[step two, x]\n\n[step 3, reply] ok";
        assert_eq!(quoted_steps(result).collect::<Vec<_>>(), [7, 3]);
    }
}
