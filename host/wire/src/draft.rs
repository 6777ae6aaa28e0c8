//! A reply as a decoder leaves it, and as a run gets it.

use reseal_kernel::{Finish, Usage};

use crate::{
    content::{self, FilePart},
    json::{Object, Raw},
};

/// A whole reply in OpenAI's form, with its tools still named as on the wire.
#[derive(Debug)]
pub struct Draft {
    pub(crate) message: Object,
    pub(crate) finish: Finish,
    pub(crate) usage: Option<Usage>,
    /// The output as the server counts it without thinking, where it gives that apart.
    pub(crate) completion_tokens: Option<u64>,
    /// The provider's own form of the message: an object with one key, which names that form.
    pub(crate) original: Option<Object>,
}

impl Draft {
    /// The files that a model made. Only the provider's own form has a place for them.
    pub(crate) fn files(&self) -> Vec<FilePart> {
        let original = self.original.as_ref().map(Object::to_string).unwrap_or_default();
        Raw::parse(&original).members().flat_map(|(_, parts)| content::files(parts)).collect()
    }
}

/// A reply that is ready to be sealed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelReply {
    /// An assistant message in OpenAI's form, as JSON text.
    pub message: String,
    /// Why the model stopped.
    pub finish: Finish,
    /// What it used, if the provider said.
    pub usage: Option<Usage>,
    /// The provider's own form, where the message alone would lose something.
    pub original: Option<String>,
}

impl From<Draft> for ModelReply {
    fn from(draft: Draft) -> Self {
        Self {
            message: draft.message.to_string(),
            finish: draft.finish,
            usage: draft.usage,
            original: draft.original.map(|original| original.to_string()),
        }
    }
}
