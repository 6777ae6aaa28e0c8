//! Constructors for events. The variants are non-exhaustive, so that adding a field does not break a caller.

use alloc::{boxed::Box, vec::Vec};

use super::{Event, Exchange, Finish, Provenance, Resolution, Role, Usage};
use crate::{Attached, CallId, Cid, Limit, Payload};

impl Event {
    /// Makes an [`Event::Input`].
    pub fn input(text: Payload) -> Self {
        Self::Input { text, attachments: Vec::new(), workspace: None }
    }

    /// Makes an [`Event::Reply`].
    pub fn reply(message: Payload, finish: Finish, usage: Option<Usage>) -> Self {
        Self::Reply { message, finish, usage, original: None, source: None, workspace: None }
    }

    /// Makes an [`Event::OversizeReply`].
    pub fn oversize_reply(size: u64, usage: Option<Usage>) -> Self {
        Self::OversizeReply { size, usage }
    }

    /// Makes an [`Event::Result`].
    pub fn result(call: CallId, content: Payload, error: bool) -> Self {
        Self::Result { call, content, error, attachments: Vec::new(), workspace: None }
    }

    /// Makes an [`Event::OversizeResult`].
    pub fn oversize_result(call: CallId, size: u64) -> Self {
        Self::OversizeResult { call, size, workspace: None }
    }

    /// Makes an [`Event::Exhausted`].
    pub fn exhausted(call: CallId) -> Self {
        Self::Exhausted { call }
    }

    /// Makes an [`Event::Approve`].
    pub fn approve(call: CallId, arguments: Option<Payload>) -> Self {
        Self::Approve { call, arguments, source: None, workspace: None }
    }

    /// Makes an [`Event::Deny`].
    pub fn deny(call: CallId, reason: Option<Payload>) -> Self {
        Self::Deny { call, reason, workspace: None }
    }

    /// Makes an [`Event::Resolve`].
    pub fn resolve(call: CallId, outcome: Resolution) -> Self {
        Self::Resolve { call, outcome, workspace: None }
    }

    /// Makes an [`Event::Grant`].
    pub fn grant(limit: Limit, amount: u64) -> Self {
        Self::Grant { limit, amount }
    }

    /// Makes an [`Event::Amend`].
    pub fn amend(definition: Cid) -> Self {
        Self::Amend { definition }
    }

    /// Makes an [`Event::Check`].
    pub fn check(passed: bool, output: Payload) -> Self {
        Self::Check { passed, output, workspace: None }
    }

    /// Makes an [`Event::Observed`].
    pub fn observed(role: Role, message: Payload, exchange: Option<Exchange>) -> Self {
        Self::observed_from(Provenance::default(), role, message, exchange)
    }

    /// Makes an [`Event::Observed`] that has a provenance.
    pub fn observed_from(provenance: Provenance, role: Role, message: Payload, exchange: Option<Exchange>) -> Self {
        Self::Observed { role, message, exchange, provenance: Box::new(provenance) }
    }

    /// Makes an [`Event::Snapshot`].
    pub fn snapshot(workspace: Cid) -> Self {
        Self::Snapshot { workspace }
    }

    /// Makes an [`Event::Child`].
    pub fn child(child: CallId, root: Cid) -> Self {
        Self::Child { child, root, workspace: None }
    }

    /// Makes an [`Event::Launch`].
    pub fn launch(call: CallId) -> Self {
        Self::Launch { call }
    }

    /// Makes an [`Event::ProgramEnd`].
    pub fn program_end(answer: Option<Payload>) -> Self {
        Self::ProgramEnd { answer }
    }

    /// Adds files to an input or a result. Any other event is left as it is.
    #[must_use]
    pub fn with_attachments(mut self, files: Vec<Attached>) -> Self {
        if let Self::Input { attachments, .. } | Self::Result { attachments, .. } = &mut self {
            *attachments = files;
        }
        self
    }

    /// Links the tree of the workspace's files. An event that has no place for the link is left as it is.
    #[must_use]
    pub fn with_workspace(mut self, tree: Option<Cid>) -> Self {
        if let Self::Input { workspace, .. }
        | Self::Reply { workspace, .. }
        | Self::Result { workspace, .. }
        | Self::OversizeResult { workspace, .. }
        | Self::Approve { workspace, .. }
        | Self::Deny { workspace, .. }
        | Self::Resolve { workspace, .. }
        | Self::Check { workspace, .. }
        | Self::Child { workspace, .. } = &mut self
        {
            *workspace = tree;
        }
        self
    }

    /// Keeps the provider's own form beside a reply. Any other event is left as it is.
    #[must_use]
    pub fn with_original(mut self, payload: Option<Payload>) -> Self {
        if let Self::Reply { original, .. } = &mut self {
            *original = payload;
        }
        self
    }

    /// Records what replied in place of the model, or approved in place of a person. Any other event is left as it is.
    #[must_use]
    pub fn with_source(mut self, payload: Option<Payload>) -> Self {
        if let Self::Reply { source, .. } | Self::Approve { source, .. } = &mut self {
            *source = payload;
        }
        self
    }
}
