//! The path of one request through the index, with the ids that it names resolved.

use std::borrow::Cow;

use reseal_kernel::Role;
use reseal_wire::message;

use super::Index;
use crate::{
    Result,
    proxy::{
        identity::{History, Identity},
        request::ReplyRequest,
    },
    store::source::ERASED,
};

/// Where the text of a message on a path is.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// In the request, as this one of its steps.
    Request(usize),
    /// In the record, as the reply of this node. That step of the request only names it.
    Reference(usize, History),
    /// Nowhere: the server holds earlier messages that were never recorded, and a note says so.
    Unrecorded,
}

pub(crate) struct Path<'a> {
    pub(crate) request: &'a ReplyRequest,
    /// The messages that follow the start, each with its identity.
    pub(crate) messages: Vec<(Identity, Origin)>,
    /// The history at the start, and after each message. The start is the reply that the request continues by its id.
    pub(crate) histories: Vec<History>,
}

fn note_on_unrecorded(request: &ReplyRequest) -> String {
    let id = request.parameters.continued_id.as_deref().unwrap_or_default();
    let note = format!("The server holds any earlier messages, under the id {id}.");
    message::text("server", &note).to_string()
}

impl Index {
    /// The reply that a request continues by its id, if that was recorded.
    pub(crate) fn continued_by(&self, request: &ReplyRequest) -> Option<History> {
        self.by_id.get(&Identity::of_text(request.api, request.parameters.continued_id.as_ref()?)).copied()
    }

    /// `start` is that reply, unless it is to count as not recorded.
    pub(crate) fn path_of<'a>(&self, request: &'a ReplyRequest, start: Option<History>) -> Path<'a> {
        let mut messages = Vec::new();
        if start.is_none() && request.parameters.continued_id.is_some() {
            messages.push((Identity::of_message(request.api, &note_on_unrecorded(request)), Origin::Unrecorded));
        }
        for step in 0..request.step_count() {
            let summary = request.summary(step);
            let has_every_item =
                |reply: &&History| summary.references.iter().all(|id| self.ids.contains(&(**reply, *id)));
            let reply = summary.references.first().and_then(|id| self.by_id.get(id)).filter(has_every_item);
            messages.push(match reply.and_then(|reply| Some((*reply, self.nodes[reply].message?))) {
                Some((reply, message)) => (message.identity, Origin::Reference(step, reply)),
                None => (summary.identity, Origin::Request(step)),
            });
        }
        let mut histories = vec![start.unwrap_or(History::EMPTY)];
        for (position, (identity, _)) in messages.iter().enumerate() {
            histories.push(histories[position].followed_by(*identity));
        }
        Path { request, messages, histories }
    }

    /// The recorded prefixes of a path, longest first, each with its count of the path's messages.
    pub(crate) fn prefixes<'a>(&'a self, path: &'a Path<'_>) -> impl Iterator<Item = (usize, History)> {
        path.histories.iter().copied().enumerate().rev().filter(|(_, history)| self.nodes.contains_key(history))
    }
}

impl<'a> Path<'a> {
    /// The identity of all its messages.
    pub(crate) fn history(&self) -> History {
        self.histories[self.messages.len()]
    }

    pub(crate) fn text(&self, position: usize, index: &Index) -> Result<Cow<'a, str>> {
        Ok(match self.messages[position].1 {
            Origin::Request(step) => self.request.text(step).into(),
            Origin::Reference(_, reply) => {
                index.text_at(reply)?.unwrap_or_else(|| message::text("assistant", ERASED).to_string()).into()
            }
            Origin::Unrecorded => note_on_unrecorded(self.request).into(),
        })
    }

    pub(crate) fn role(&self, position: usize) -> Role {
        match self.messages[position].1 {
            Origin::Request(step) | Origin::Reference(step, _) => self.request.summary(step).role,
            Origin::Unrecorded => Role::Other,
        }
    }

    /// Where a message is in the client's request. One past the last names the end of the list.
    pub(crate) fn place_of(&self, position: usize) -> String {
        match self.messages.get(position) {
            Some((_, Origin::Request(step) | Origin::Reference(step, _))) => self.request.place_of(*step),
            Some((_, Origin::Unrecorded)) => "the id of the earlier messages".into(),
            None => self.request.place_of(self.request.step_count()),
        }
    }
}
