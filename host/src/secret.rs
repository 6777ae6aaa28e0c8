//! Keeps keys and passwords out of what is shown or stored.

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock},
};

use regex_lite::Regex;

/// What stands in for a secret.
pub(crate) const REDACTED: &str = "[key]";

/// Shorter keys are placeholders for servers that need none, and would match ordinary text.
pub(crate) const SECRET_BYTES_MIN: usize = 8;

/// No provider's key is this short.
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

/// The model's key, where there is one.
#[derive(Clone, Default)]
pub(crate) struct ModelKey(Option<Arc<str>>);

impl ModelKey {
    pub(crate) fn new(key: Option<&str>) -> Self {
        Self(key.filter(|key| !key.is_empty()).map(Arc::from))
    }

    /// Whether blanking would change `content`.
    pub(crate) fn is_in(&self, content: &[u8], author: Author) -> bool {
        matches!(self.blanked_from(content, author), Cow::Owned(_))
    }

    /// `content` with the key blanked out. It need not be UTF-8.
    pub(crate) fn blanked_from<'a>(&self, content: &'a [u8], author: Author) -> Cow<'a, [u8]> {
        let key = self.0.as_deref().filter(|key| match author {
            Author::Program => true,
            // People and models use such words as "lm-studio", and blanking one would change what a write is given.
            Author::Speaker => !is_placeholder(key),
            Author::WasmTool => false,
        });
        let Some(key) = key.filter(|key| content.utf8_chunks().any(|chunk| chunk.valid().contains(key))) else {
            return content.into();
        };
        let mut blanked = Vec::with_capacity(content.len());
        for chunk in content.utf8_chunks() {
            blanked.extend(chunk.valid().replace(key, REDACTED).as_bytes());
            blanked.extend(chunk.invalid());
        }
        blanked.into()
    }
}

/// Whether a key is short, or made of words, as those are that local servers take in place of a real one.
fn is_placeholder(key: &str) -> bool {
    let is_word =
        |part: &str| part.len() <= PLACEHOLDER_BYTES_MAX && part.bytes().all(|byte| byte.is_ascii_alphabetic());
    key.len() <= PLACEHOLDER_BYTES_MAX || key.split(['-', '_', ' ']).all(is_word)
}

/// `text` with the password of each URL in it starred out.
pub(crate) fn without_passwords(text: &str) -> String {
    static PASSWORD: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(postgres(?:ql)?:/+[^:/]*:).*(@)|(://[^\s:/]*:)\S*(@)|(\bpassword=)[^&\n]*").ok()
    });
    PASSWORD.as_ref().map_or_else(String::new, |password| password.replace_all(text, "$1$3$5***$2$4").into())
}
