//! The moves of a case. They are saved with a violation, so their serialized form must stay readable.

use std::collections::BTreeMap;

use reseal_kernel::{Cid, Codec, Effect, Event, Finish, Mode, Payload, Usage};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// One thing that the model, a tool or the person does.
///
/// `call` is an index into the open calls, and not an id, so that a move still makes sense when shrinking removes
/// earlier moves. An index past the end stands for a call that is not open.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Move {
    Input {
        bytes: u64,
    },
    /// The message is padded to `bytes`.
    Reply {
        message: String,
        bytes: u64,
        finish: Finish,
        usage: Option<Usage>,
    },
    Result {
        call: usize,
        bytes: u64,
        error: bool,
    },
    Approve {
        call: usize,
        arguments: Option<String>,
    },
    Deny {
        call: usize,
    },
    Resolve {
        call: usize,
        retry: bool,
    },
    Check {
        passed: bool,
    },
    /// The program of an outside loop gets a reply of this size.
    ProgramReply {
        bytes: u64,
        usage: Option<Usage>,
    },
    /// It asks for a new call, whose arguments are padded to `bytes`.
    ProgramCall {
        name: String,
        effect: Effect,
        bytes: u64,
    },
    /// It asks again for an open call.
    Launch {
        call: usize,
    },
    /// An event that holds no payload.
    Plain(Event),
    /// The first live child gives its answer.
    EndChild,
    /// The last event is sent again. It names the head, or if it is stale, the step that it first answered.
    Again {
        is_stale: bool,
    },
    /// The agent is amended to this mode. Only a traced case has this move.
    Amend {
        mode: Mode,
        /// For an outside loop, the effects that the new definition lists.
        #[serde(default)]
        effects: Option<BTreeMap<String, Effect>>,
    },
    /// The host restarts, so each kernel is restored from the head.
    Restart,
}

/// A call as the model wrote it in a reply.
#[derive(Clone, Debug, Default)]
pub(super) struct WrittenCall {
    pub(super) name: String,
    /// This need not be valid JSON.
    pub(super) arguments: String,
}

impl WrittenCall {
    pub(super) fn new(name: &str, arguments: impl std::fmt::Display) -> Self {
        Self { name: name.into(), arguments: arguments.to_string() }
    }
}

/// A payload that has a size but no block. The kernel reads only the size of an input or a result, so a case can send a
/// huge one without allocating it.
pub(super) fn phantom_payload(bytes: u64) -> Result<Payload> {
    let cid = Cid::of(Codec::Raw, &bytes.to_le_bytes());
    let salt_bytes = 0;
    (cid, bytes, salt_bytes).try_into().map_err(|reason| Error::new(ErrorKind::Event, reason))
}

/// Whether [`phantom_payload`] made this payload. Its CID is the hash of its size.
pub(super) fn is_phantom(payload: Payload) -> bool {
    phantom_payload(payload.content_bytes()) == Ok(payload)
}
