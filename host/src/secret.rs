//! Keeps keys and passwords out of what is shown or stored.

use std::{
    borrow::Cow,
    cmp::Reverse,
    sync::{Arc, LazyLock},
};

use regex_lite::Regex;

/// The text that replaces a secret.
pub(crate) const REDACTED: &str = "[key]";

/// Shorter keys are placeholders for servers that need none, and would match ordinary text.
pub(crate) const SECRET_BYTES_MIN: usize = 8;

/// No provider's key is this short, so a key or a word up to this length counts as a placeholder.
const PLACEHOLDER_BYTES_MAX: usize = 19;

/// Who wrote a text that is to be sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Author {
    /// A tool or a check, which can read the key from this machine.
    Program,
    /// A person or the model.
    Speaker,
    /// A wasm tool. A replay runs it again without the key, and must get the same bytes. It reads only what is
    /// already sealed, so it has no key to give away.
    WasmTool,
}

/// The model's key, where there is one, and the secrets in its headers.
#[derive(Clone, Default)]
pub(crate) struct ModelKey(Arc<[String]>);

impl ModelKey {
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut secrets: Vec<String> =
            secrets.into_iter().filter(|secret| !secret.is_empty()).map(String::from).collect();
        // One secret may hold another, so the longer is blanked first.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets.into())
    }

    /// The secrets in those of these environment variables that hold more than a placeholder.
    pub(crate) fn in_variables(variables: impl IntoIterator<Item = String>) -> Self {
        let values: Vec<String> = variables.into_iter().filter_map(|variable| std::env::var(variable).ok()).collect();
        Self::new(values.iter().map(|value| value.trim()).filter(|secret| secret.len() >= SECRET_BYTES_MIN))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether blanking would change `content`.
    pub(crate) fn is_in(&self, content: &[u8], author: Author) -> bool {
        matches!(self.blanked_from(content, author), Cow::Owned(_))
    }

    /// `content` with every secret blanked out. It need not be UTF-8.
    pub(crate) fn blanked_from<'a>(&self, content: &'a [u8], author: Author) -> Cow<'a, [u8]> {
        let mut content = Cow::Borrowed(content);
        for secret in self.0.iter().filter(|secret| is_blanked_for(author, secret)) {
            if content.utf8_chunks().any(|chunk| chunk.valid().contains(secret)) {
                content = Cow::Owned(without_secret(&content, secret));
            }
        }
        content
    }

    /// The same for a text.
    pub(crate) fn blanked_from_text(&self, text: &str, author: Author) -> String {
        String::from_utf8_lossy(&self.blanked_from(text.as_bytes(), author)).into_owned()
    }

    /// Takes from a model's `pending` text all that is safe to show, blanked. An end that may start a secret is left.
    pub(crate) fn take_showable(&self, pending: &mut String) -> String {
        let mut shown = self.blanked_from_text(pending, Author::Speaker);
        let secrets = self.0.iter().filter(|secret| is_blanked_for(Author::Speaker, secret));
        let starts = secrets.flat_map(|secret| secret.char_indices().map(|(at, _)| &secret[..at]));
        let held_bytes = starts.filter(|start| shown.ends_with(start)).map(str::len).max().unwrap_or(0);
        *pending = shown.split_off(shown.len() - held_bytes);
        shown
    }
}

fn without_secret(content: &[u8], secret: &str) -> Vec<u8> {
    let mut blanked = Vec::with_capacity(content.len());
    for chunk in content.utf8_chunks() {
        blanked.extend(chunk.valid().replace(secret, REDACTED).as_bytes());
        blanked.extend(chunk.invalid());
    }
    blanked
}

/// Whether a secret is blanked out of what this author writes.
fn is_blanked_for(author: Author, secret: &str) -> bool {
    match author {
        Author::Program => true,
        // People and models use words such as "lm-studio", and blanking one would change a write's arguments.
        Author::Speaker => !is_placeholder(secret),
        Author::WasmTool => false,
    }
}

/// Whether a key looks like one that a local server accepts in place of a real key: short, or made only of words.
fn is_placeholder(key: &str) -> bool {
    let is_word =
        |part: &str| part.len() <= PLACEHOLDER_BYTES_MAX && part.bytes().all(|byte| byte.is_ascii_alphabetic());
    key.len() <= PLACEHOLDER_BYTES_MAX || key.split(['-', '_', ' ']).all(is_word)
}

/// `text` with the password of each URL in it starred out.
pub(crate) fn without_passwords(text: &str) -> String {
    // The groups capture what is kept: 1, 3 or 5 comes before the password, and 2 or 4 after it.
    const PATTERN: &str = concat!(
        // In a PostgreSQL URL, everything up to the line's last `@` counts, even spaces.
        r"(postgres(?:ql)?:/+[^:/]*:).*(@)",
        // Any other URL ends at white space.
        r"|(://[^\s:/]*:)\S*(@)",
        // A password can also be a parameter.
        r"|(\bpassword=)[^&\n]*",
    );
    static PASSWORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    // If the pattern were ever invalid, showing nothing would be safer than showing a password.
    let Some(password) = PASSWORD.as_ref() else { return String::new() };
    password.replace_all(text, "$1$3$5***$2$4").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_blanked_between_bytes_that_are_not_utf8() {
        let key = ModelKey::new(Some("lm-studio"));
        assert_eq!(key.blanked_from(b"\xfflm-studio\xfe", Author::Program).into_owned(), b"\xff[key]\xfe");
    }

    #[test]
    fn what_is_blanked_depends_on_the_author() {
        let is_blanked = |key: &str, author: Author| ModelKey::new(Some(key)).is_in(key.as_bytes(), author);
        assert!(is_blanked("lm-studio", Author::Program));
        assert!(!is_blanked("lm-studio", Author::Speaker));
        assert!(is_blanked("example-0123456789-0123456789", Author::Speaker));
        assert!(!is_blanked("example-0123456789-0123456789", Author::WasmTool));
        assert!(!is_blanked("", Author::Program));
    }

    #[test]
    fn a_key_is_blanked_wherever_a_stream_cuts_it() {
        let key = ModelKey::new(Some("example-0123456789-0123456789"));
        let text = "an example: example-0123456789-0123456789.";
        for cut in 0..text.len() {
            let (mut pending, mut shown) = (String::new(), String::new());
            for piece in [&text[..cut], &text[cut..]] {
                pending += piece;
                shown += &key.take_showable(&mut pending);
            }
            assert_eq!(shown, "an example: [key].");
        }
    }

    #[test]
    fn a_placeholder_is_short_or_made_of_words() {
        assert!(is_placeholder(&"1".repeat(PLACEHOLDER_BYTES_MAX)));
        assert!(!is_placeholder(&"a".repeat(PLACEHOLDER_BYTES_MAX + 1)));
        assert!(is_placeholder("no-key-is-needed_for this server"));
    }

    #[test]
    fn passwords_are_starred_out() {
        assert_eq!(without_passwords("postgres://ann:a b@c@host/db"), "postgres://ann:***@host/db");
        assert_eq!(without_passwords("https://ann:pw@host, ann@mail"), "https://ann:***@host, ann@mail");
        assert_eq!(without_passwords("db?password=a b&user=ann"), "db?password=***&user=ann");
        assert_eq!(without_passwords("http://host:8080/path"), "http://host:8080/path");
    }
}
