//! Separates thinking from the answer, for models that write both in their text.

pub(crate) const THINK_OPEN: &str = "<think>";
pub(crate) const THINK_CLOSE: &str = "</think>";

/// Splits a text into its leading thinking, without the tags, and the answer after that. `None` if it has no thinking.
pub(crate) fn split_thinking(text: &str) -> Option<(String, &str)> {
    let mut answer = text.trim_start();

    // A chat template may have supplied the opening tag, so that the model wrote only the closing one.
    if let Some((before, after)) = text.split_once(THINK_CLOSE)
        && !before.contains(THINK_OPEN)
        && !is_only_mentioned(before, after)
    {
        answer = after.trim_start();
    }
    while let Some(rest) = answer.strip_prefix(THINK_OPEN) {
        // Thinking that was cut off leaves no answer.
        answer = rest.split_once(THINK_CLOSE).map_or("", |(_, after)| after.trim_start());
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
    let is_quoted = ['`', '"', '\''].iter().any(|quote| before.ends_with(*quote) && after.starts_with(*quote));
    let is_in_a_sentence = before.ends_with(' ') && after.starts_with([' ', ',', '.']);
    is_in_code_block || is_quoted || is_in_a_sentence
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_is_split_off_with_or_without_its_opening_tag() {
        assert_eq!(split_thinking(" <think> Hm </think>\nYes"), Some(("Hm".into(), "Yes")));
        assert_eq!(split_thinking("Hm\n</think>\nYes"), Some(("Hm".into(), "Yes")));
        assert_eq!(split_thinking("<think>Cut o"), Some(("Cut o".into(), "")));
    }

    #[test]
    fn a_tag_that_is_only_mentioned_stays_in_the_answer() {
        for text in ["Write `</think>` there", "The tag </think> ends it", "```\n</think>\n```", "Use <think>x</think>"]
        {
            assert_eq!(split_thinking(text), None, "{text}");
        }
    }
}
