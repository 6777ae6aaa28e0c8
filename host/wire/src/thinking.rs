//! Separates thinking from the answer, for models that write both in their text.

use crate::json::Raw;

pub(crate) const THINK_OPEN: &str = "<think>";
pub(crate) const THINK_CLOSE: &str = "</think>";

/// Splits a text into its leading thinking, without the tags, and the answer after that. `None` if it has no thinking.
///
/// `has_calls` says whether the reply has calls beside this text, so that it needs no answer.
pub(crate) fn split_thinking(text: &str, has_calls: bool) -> Option<(String, &str)> {
    let mut answer = text.trim_start();

    // A chat template may have supplied the opening tag, so that the model wrote only the closing one.
    if let Some((before, after)) = text.split_once(THINK_CLOSE)
        && !before.contains(THINK_OPEN)
        && (has_calls || !after.trim().is_empty())
        && !is_only_mentioned(before, after)
    {
        answer = after.trim_start();
    }
    while let Some(rest) = answer.strip_prefix(THINK_OPEN) {
        answer = match rest.split_once(THINK_CLOSE) {
            Some((_, after)) => after.trim_start(),
            // The tag is the first word of a sentence.
            None if rest.starts_with([' ', ',']) && !has_calls => break,
            // Thinking that was cut off leaves no answer.
            None => "",
        };
    }

    let thinking = text[..text.len() - answer.len()].trim();
    if thinking.is_empty() {
        return None;
    }
    let without_tags = thinking.replace(THINK_OPEN, "").replace(THINK_CLOSE, "");
    Some((without_tags.trim().into(), answer))
}

/// Whether a tag between these two texts is talked about, and not used.
fn is_only_mentioned(before: &str, after: &str) -> bool {
    let is_in_code_block = before.matches("```").count() % 2 == 1;
    let is_in_json = before.trim_start().starts_with(['{', '[']) && Raw::parse(&format!("{before}{after}")).exists();
    // A template's tag starts a line, or follows the last word of the thinking directly.
    let is_set_apart =
        before.ends_with([' ', '`', '(', '[', '*', ':', '=']) && !before.trim_end_matches(' ').ends_with('\n');
    let is_announced = before.trim_end().ends_with(':') && after.trim_start().starts_with(char::is_lowercase);
    let is_quoted = ['"', '\''].iter().any(|quote| before.ends_with(*quote) && after.starts_with(*quote));
    let continues_a_sentence = after.starts_with([',', '.', ';', ')']);
    is_in_code_block || is_in_json || is_set_apart || is_announced || is_quoted || continues_a_sentence
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_is_split_off_with_or_without_its_opening_tag() {
        assert_eq!(split_thinking(" <think> Hm </think>\nYes", false), Some(("Hm".into(), "Yes")));
        assert_eq!(split_thinking("Hm\n</think>\nYes", false), Some(("Hm".into(), "Yes")));
        assert_eq!(split_thinking("Hm.</think>Yes", false), Some(("Hm.".into(), "Yes")));
        assert_eq!(split_thinking("Hm\n</think>\n", true), Some(("Hm".into(), "")));
        assert_eq!(split_thinking("<think>Cut o", false), Some(("Cut o".into(), "")));
    }

    #[test]
    fn a_tag_that_is_only_mentioned_stays_in_the_answer() {
        for text in [
            "Write `</think>` there",
            "The tag </think> ends it",
            "```\n</think>\n```",
            "Use <think>x</think>",
            "The closing tag is </think>",
            "The closing tag is:\n</think>",
            "It is </think>\nThat is all.",
            "The tag (</think>) ends it",
            "<think> is the opening tag.",
            "It ends where x=</think> always",
            "Write this line:\n</think>\nand then the answer.",
            r#"{"tags": "a</think>b"}"#,
        ] {
            assert_eq!(split_thinking(text, false), None, "{text}");
        }
    }
}
