//! Changes to a request that are made only after a server has refused it.
//!
//! Servers that speak one format still differ, and neither a URL nor a model's name says how. A refusal costs no
//! tokens, and names what it objects to. So the request is changed in that one respect and sent again. A change that
//! worked is kept for the later requests of the same context.

use std::collections::BTreeSet;

use crate::failure::{Failure, has_any};

/// Words in a refusal that point at the format of the answer.
const OUTPUT_FORMAT_MARKS: &[&str] = &[
    "response_format",
    "output_config",
    "output format",
    "text.format",
    "mime type",
    "structured",
    "schema",
    "grammar",
];
/// Words that point at a reply's signed or encrypted thinking, or at the members that carry it.
const SIGNATURE_MARKS: &[&str] = &["signature", "encrypted", "thinking", "reasoning", "extra_content"];
/// Words that point at a file, or at content that is a list of parts.
const FILE_MARKS: &[&str] = &[
    "image",
    "pdf",
    "file",
    "document",
    "vision",
    "multimodal",
    "multi-modal",
    "media",
    "mime",
    "content",
    "too large",
];
/// Statuses that concern the key or the account, whatever their text mentions.
const ACCOUNT_STATUSES: [u16; 4] = [401, 402, 403, 429];
const TOO_LARGE_STATUS: u16 = 413;

/// How the requests of one context differ from what Reseal would send at first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Concessions {
    pub(crate) dialect: Dialect,
    /// The server is not told the output schema.
    pub(crate) omits_output_schema: bool,
    /// The replies before this position are sent without their thinking and its signatures.
    pub(crate) unsigned_before: usize,
    /// The positions of the messages whose files are withheld.
    pub(crate) withheld: BTreeSet<usize>,
}

/// The concessions that a format applies itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dialect {
    /// A call that no Gemini model signed gets Google's placeholder for a signature.
    pub(crate) signs_every_call: bool,
    /// A reply with calls gets an empty `reasoning_content` if it has none, which DeepSeek demands.
    pub(crate) has_reasoning_in_every_call: bool,
    /// The request does not ask for encrypted reasoning.
    pub(crate) omits_reasoning_request: bool,
}

/// A change to try, and what a person is told if it works.
pub(crate) struct Remedy {
    pub(crate) concessions: Concessions,
    /// Completes "the server refused the request, so …". It is `None` if the model loses nothing.
    pub(crate) cost: Option<&'static str>,
}

impl Concessions {
    /// The changes that may answer `refusal`, the most likely first. Each differs from `self` in one respect.
    ///
    /// `with_files` holds the positions of the messages that have files, in order.
    pub(crate) fn remedies_for(&self, refusal: &Failure, message_count: usize, with_files: &[usize]) -> Vec<Remedy> {
        // A failure without a status came after the model had begun, so another attempt would be paid for.
        let (Failure::Lasting(why), Some(status)) = (refusal, refusal.http_status()) else { return Vec::new() };
        if ACCOUNT_STATUSES.contains(&status) {
            return Vec::new();
        }
        let why = why.to_lowercase();
        let mut remedies = Vec::new();
        let mut add = |cost: Option<&'static str>, change: &dyn Fn(&mut Self)| {
            let mut concessions = self.clone();
            change(&mut concessions);
            remedies.push(Remedy { concessions, cost });
        };

        let concerns_gemini_signature = has_any(&why, &["thought_signature", "thought signature"]);
        if concerns_gemini_signature {
            add(None, &|changed| changed.dialect.signs_every_call = true);
        }
        if why.contains("reasoning_content") {
            add(None, &|changed| changed.dialect.has_reasoning_in_every_call = true);
        }
        if has_any(&why, &["encrypted content is not supported", "'include"]) {
            add(None, &|changed| changed.dialect.omits_reasoning_request = true);
        }
        if has_any(&why, SIGNATURE_MARKS) {
            add(Some("the model is not shown its earlier thinking"), &|changed| {
                changed.unsigned_before = message_count;
                changed.dialect.signs_every_call |= concerns_gemini_signature;
            });
        }
        if has_any(&why, OUTPUT_FORMAT_MARKS) {
            add(Some("only the kernel enforces output_schema"), &|changed| changed.omits_output_schema = true);
        }
        if status == TOO_LARGE_STATUS || has_any(&why, FILE_MARKS) {
            let sent: Vec<usize> = with_files.iter().copied().filter(|at| !self.withheld.contains(at)).collect();
            let (older, newest) = sent.split_at(sent.len().saturating_sub(1));
            // The newest file is the likeliest to be at fault, since the others have been taken before.
            for positions in [newest, older, &sent] {
                add(Some("some files are withheld"), &|changed| changed.withheld.extend(positions));
            }
        }
        remedies
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remedies(status: u16, why: &str) -> Vec<Concessions> {
        let refusal = Failure::classify(Some(status), why);
        Concessions::default().remedies_for(&refusal, 9, &[1, 3, 5]).into_iter().map(|it| it.concessions).collect()
    }

    #[test]
    fn the_newest_files_are_withheld_first_and_all_of_them_last() {
        let withheld: Vec<Vec<usize>> =
            remedies(400, "Could not process image").into_iter().map(|it| it.withheld.into_iter().collect()).collect();
        assert_eq!(withheld, [vec![5], vec![1, 3], vec![1, 3, 5]]);
    }

    #[test]
    fn a_refusal_that_names_nothing_or_concerns_the_key_has_no_remedy() {
        assert_eq!(remedies(400, "Unknown model"), []);
        assert_eq!(remedies(401, "The key's signature is wrong"), []);
        assert_eq!(remedies(503, "The image service is down"), []);
    }
}
