//! Reads the steps that only an outside loop has.

use reseal_kernel::{CallId, ProgramCall, ProgramReply, RequestMessages};
use serde::Serialize;

use super::{LogCall, LogEntry};
use crate::{Error, ErrorKind, Result, Snapshot};

/// What a program asked its model, in the framework's own form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LogRequest {
    /// Its messages, in order.
    pub messages: Vec<LogMessages>,
    /// The rest of it, each as the JSON text of an object with one member.
    pub fields: Vec<String>,
}

/// Consecutive messages of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum LogMessages {
    /// One message, as JSON text.
    One(String),
    /// Messages that an earlier request has too. Repeating them would make the log grow quadratically.
    Copy {
        /// The step of that request.
        step: u64,
        /// The position of the first in it, counting from 0.
        from: u32,
        /// How many there are.
        count: u32,
    },
}

impl Snapshot {
    pub(super) fn read_program_reply(&self, reply: &ProgramReply, entry: &mut LogEntry) -> Result<()> {
        let read_messages = |messages: &RequestMessages| match *messages {
            RequestMessages::One(message) => self.text_or_marker(message).map(LogMessages::One),
            RequestMessages::Copy { from, count } => {
                Ok(LogMessages::Copy { step: reply.base.unwrap_or(0), from, count })
            }
            _ => Err(Error::new(ErrorKind::Damaged, "a request has messages in an unknown form")),
        };
        entry.request = Some(LogRequest {
            messages: reply.messages.iter().map(read_messages).collect::<Result<_>>()?,
            fields: reply.fields.iter().map(|field| self.text_or_marker(*field)).collect::<Result<_>>()?,
        });
        entry.inside = reply.inside;
        entry.input = reply.input.map(|input| self.text_or_marker(input)).transpose()?;
        entry.usage = reply.usage;
        entry.read_message(self.text_or_marker(reply.message)?);
        Ok(())
    }

    pub(super) fn read_program_call(&self, call: &ProgramCall, entry: &mut LogEntry) -> Result<()> {
        let id = CallId { step: entry.step, index: 0 };
        let name = self.text_or_marker(call.name)?;
        let arguments = self.text_or_marker(call.arguments)?;
        entry.calls.push(LogCall { id, name, arguments });
        entry.inside = call.inside;
        entry.asked_by = call.asked_by;
        entry.replaces = call.replaces;
        Ok(())
    }
}
