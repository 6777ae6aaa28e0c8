//! Makes the ids of calls unique in a whole conversation, which some APIs demand and many servers do not give.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use crate::{
    json::{Object, Raw},
    names::wire_name,
};

/// The ids that a request has used so far.
#[derive(Default)]
pub(crate) struct UniqueIds<'a> {
    used: HashSet<String>,
    /// From a recorded id to the one under which its latest call was sent.
    sent_as: HashMap<&'a str, String>,
}

impl<'a> UniqueIds<'a> {
    /// Chooses the id under which a call is sent. `cleaned` is its recorded id in the characters that the API allows.
    pub(crate) fn assign(&mut self, recorded_id: &'a str, cleaned: String) {
        let mut id = cleaned;
        while self.used.contains(&id) {
            // An id has the same limits as a name.
            id = wire_name(&format!("{id}_{}", self.used.len()));
        }
        self.used.insert(id.clone());
        self.sent_as.insert(recorded_id, id);
    }

    /// The JSON of a call or a result, with the id under `key` changed if its call is sent under another.
    pub(crate) fn apply_to(&self, json: &'a str, key: &str, recorded_id: &str) -> Cow<'a, str> {
        match self.sent_as.get(recorded_id) {
            Some(id) if id != recorded_id => Object::from(Raw::parse(json)).with_text(key, id).to_string().into(),
            _ => Cow::from(json),
        }
    }
}
