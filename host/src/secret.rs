//! Keeps keys and passwords out of what is shown or stored.

use std::sync::LazyLock;

use regex_lite::Regex;

/// What stands in for a secret.
pub(crate) const REDACTED: &str = "[key]";

/// Shorter keys are placeholders for servers that need none, and would match ordinary text.
pub(crate) const SECRET_BYTES_MIN: usize = 8;

/// `text` with the password of each URL in it starred out.
pub(crate) fn without_passwords(text: &str) -> String {
    static PASSWORD: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(postgres(?:ql)?:/+[^:/]*:).*(@)|(://[^\s:/]*:)\S*(@)|(\bpassword=)[^&\n]*").ok()
    });
    PASSWORD.as_ref().map_or_else(String::new, |password| password.replace_all(text, "$1$3$5***$2$4").into())
}
