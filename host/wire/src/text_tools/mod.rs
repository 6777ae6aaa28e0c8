//! Tools for a model that has none of its own: described in the prompt, and called in its text.

mod calls;
mod turns;

pub(crate) use calls::find_calls;
pub(crate) use turns::{TextTurn, as_text};

const CALL_OPEN: &str = "<tool_call>";
const CALL_CLOSE: &str = "</tool_call>";
/// The key under which a reply's text is kept as the model wrote it.
pub(crate) const ORIGINAL_FORM: &str = "text";
