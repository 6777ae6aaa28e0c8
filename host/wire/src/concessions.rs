//! Changes to a request that are made only after a server has refused it.
//!
//! Servers that speak one format still differ, and neither a URL nor a model's name says how. A refusal costs no
//! tokens, and names what it objects to. So the request is changed in that one respect and sent again. A change that
//! worked is kept for the later requests of the same context.

use std::collections::BTreeSet;

use crate::failure::{Failure, TOO_LARGE_STATUS, has_any};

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
const FILE_MARKS: &[&str] =
    &["image", "pdf", "file", "document", "vision", "multimodal", "multi-modal", "media", "mime", "content"];
/// Words that blame the number or the size of all the files together.
const EXCESS_MARKS: &[&str] = &["too many", "at most", "too much", "request too large", "payload", "total"];
/// A server that gives these statuses may be refusing a file, even if it does not say so.
const INVALID_STATUSES: [u16; 3] = [400, 415, 422];
/// This many of the newest files are each withheld alone, to find one that is at fault. Each try is a request.
const SINGLE_FILE_TRIES_MAX: usize = 8;
/// Statuses that concern the key or the account, whatever their text mentions.
const ACCOUNT_STATUSES: [u16; 4] = [401, 402, 403, 429];

/// How the requests of one context differ from what Reseal would send at first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Concessions {
    pub(crate) dialect: Dialect,
    /// The server is not told the output schema.
    pub(crate) omits_output_schema: bool,
    /// The replies before this position are sent without their thinking and its signatures.
    pub(crate) unsigned_before: usize,
    pub(crate) withheld: BTreeSet<FilePlace>,
}

/// One file of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FilePlace {
    /// The position of its message.
    pub(crate) position: usize,
    /// Its index among the files of that message.
    pub(crate) index: usize,
    pub(crate) is_image: bool,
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
    /// `files` holds all the files of the conversation, in order.
    pub(crate) fn remedies_for(&self, refusal: &Failure, message_count: usize, files: &[FilePlace]) -> Vec<Remedy> {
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
        let is_too_much = status == TOO_LARGE_STATUS || has_any(&why, EXCESS_MARKS);
        if status == TOO_LARGE_STATUS || INVALID_STATUSES.contains(&status) || has_any(&why, FILE_MARKS) {
            let sent: Vec<FilePlace> = files.iter().copied().filter(|file| !self.withheld.contains(file)).collect();
            for group in groups_to_withhold(&sent, is_too_much) {
                add(Some("some files are withheld"), &|changed| changed.withheld.extend(&group));
            }
        }
        remedies
    }
}

/// The groups of files to try without, each by itself. The first request that is accepted gets a reply and ends the
/// search, so the groups that lose least come first.
fn groups_to_withhold(sent: &[FilePlace], is_too_much: bool) -> Vec<Vec<FilePlace>> {
    let mut groups = Vec::new();
    if !is_too_much {
        // A newer file is likelier to be at fault, since the others have been taken before.
        groups.extend(sent.iter().rev().take(SINGLE_FILE_TRIES_MAX).map(|file| vec![*file]));
        // Many servers take images, and no PDF.
        groups.push(sent.iter().copied().filter(|file| !file.is_image).collect());
    }
    // The oldest go first, since the model has seen them already.
    let mut kept_count = sent.len();
    while kept_count > 0 {
        kept_count /= 2;
        groups.push(sent[..sent.len() - kept_count].to_vec());
    }
    groups.retain(|group| !group.is_empty());
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The positions that each remedy withholds, where the messages at `positions` have one image each.
    fn withheld(status: u16, why: &str, positions: &[usize]) -> Vec<Vec<usize>> {
        let files: Vec<_> =
            positions.iter().map(|&position| FilePlace { position, index: 0, is_image: true }).collect();
        let remedies = Concessions::default().remedies_for(&Failure::classify(Some(status), why), 9, &files);
        remedies.iter().map(|remedy| remedy.concessions.withheld.iter().map(|file| file.position).collect()).collect()
    }

    #[test]
    fn each_file_is_withheld_alone_before_many_are() {
        for why in ["Could not process image", "Request contains an invalid argument."] {
            assert_eq!(withheld(400, why, &[1, 3, 5]), [vec![5], vec![3], vec![1], vec![1, 3], vec![1, 3, 5]]);
        }
    }

    #[test]
    fn where_there_are_too_many_the_oldest_go() {
        for (status, why) in [(400, "Too many images"), (413, "Request Entity Too Large")] {
            assert_eq!(withheld(status, why, &[1, 3, 5, 7]), [vec![1, 3], vec![1, 3, 5], vec![1, 3, 5, 7]]);
        }
    }

    #[test]
    fn a_refusal_that_names_nothing_or_concerns_the_key_has_no_remedy() {
        assert!(withheld(400, "Unknown model", &[]).is_empty());
        assert!(withheld(404, "Unknown model", &[1]).is_empty());
        assert!(withheld(401, "The key's signature is wrong", &[1]).is_empty());
        assert!(withheld(503, "The image service is down", &[1]).is_empty());
    }
}
