//! `recall`: searches the whole chain by keyword, summarised parts included.

use std::collections::HashSet;

use reseal_kernel::Call;

use crate::{Outcome, Result, Runner, Snapshot, json::Raw};

const DEFAULT_RESULTS: u64 = 5;
const QUERY_WORDS_MAX: usize = 32;
const BYTES_BEFORE: usize = 200;
const BYTES_AFTER: usize = 600;
/// How each passage starts, before its step.
pub(super) const PASSAGE_START: &str = "[step ";

pub(crate) struct Recall(pub(crate) Snapshot);

/// The passage of `text` around its first match, with how well it matches.
fn passage(text: &str, phrase: &str, words: &[&str]) -> Option<(usize, String)> {
    // Only ASCII is folded, which keeps every offset in place.
    let folded = text.to_ascii_lowercase();
    let places: Vec<usize> = [phrase].iter().chain(words).filter_map(|word| folded.find(word)).collect();
    let at = *places.first()?;
    let (start, end) =
        (text.floor_char_boundary(at.saturating_sub(BYTES_BEFORE)), text.floor_char_boundary(at + BYTES_AFTER));
    let [before, after] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
    Some((places.len(), format!("{before}{}{after}", &text[start..end])))
}

/// The steps that a result of `recall` quotes.
pub(super) fn quoted_steps(result: &str) -> impl Iterator<Item = u64> {
    let passages = result.split("\n\n");
    passages.filter_map(|passage| passage.strip_prefix(PASSAGE_START)?.split_once(", ")?.0.parse().ok())
}

impl Recall {
    fn search(&self, call: &Call) -> Result<String> {
        let arguments = Raw::parse(&call.arguments);
        let (phrase, most) = (
            arguments.get("query").text().to_ascii_lowercase(),
            arguments.get("limit").count().unwrap_or(DEFAULT_RESULTS),
        );
        let words: Vec<&str> = phrase.split_whitespace().take(QUERY_WORDS_MAX).collect();
        // Only what came before the call is read, so a second attempt finds the same.
        let earlier = self.0.at(call.id.step.saturating_sub(1))?;
        let (mut best, mut recalls) = (Vec::new(), HashSet::new());
        for entry in earlier.log(0)? {
            let entry = entry?;
            recalls.extend(entry.calls.iter().filter(|earlier| earlier.name == call.name).map(|earlier| earlier.id));
            if matches!(entry.kind, "start" | "amend" | "summary")
                || entry.call.is_some_and(|answered| recalls.contains(&answered))
            {
                continue;
            }
            let calls = entry
                .calls
                .iter()
                .filter(|it| !recalls.contains(&it.id))
                .map(|it| format!("{} {}", it.name, it.arguments));
            let texts: Vec<String> = entry
                .text
                .iter()
                .cloned()
                .chain(calls)
                .chain(entry.notes.iter().map(|note| note.text.clone()))
                .collect();
            if let Some((score, passage)) = passage(&texts.join("\n"), &phrase, &words) {
                best.push((
                    std::cmp::Reverse((score, entry.step)),
                    format!("{PASSAGE_START}{}, {}] {passage}", entry.step, entry.kind),
                ));
                best.sort_unstable();
                best.truncate(most as usize);
            }
        }
        let passages: Vec<String> = best.into_iter().map(|(_, passage)| passage).collect();
        Ok(if passages.is_empty() { "Nothing matches. Try other words.".into() } else { passages.join("\n\n") })
    }
}

impl Runner for Recall {
    fn run(&self, call: &Call, _: u64) -> Outcome {
        self.search(call).map_err(|error| error.to_string()).into()
    }
}
