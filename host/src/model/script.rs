//! A model that reads its replies from a file, for examples and tests.

use std::path::{Path, PathBuf};

use reseal_kernel::Spec;
use reseal_wire::json::{Object, Raw};

use super::interface::{Model, Reply, Request};
use crate::{Error, ErrorKind, Observer, Result, json_lines, text_file::Decoded};

/// A script is read into memory whole. This leaves room for several of the largest replies.
const SCRIPT_BYTES_MAX: u64 = 512 << 20;

/// Replies in order. The chain's count of replies is the position, so a restart loses no place.
#[derive(Clone, Debug)]
pub struct Script {
    path: PathBuf,
    /// Each with its line number.
    replies: Vec<(usize, String)>,
}

impl Script {
    /// Reads one assistant message in OpenAI's form a line. It may hold `usage` and `finish_reason`.
    pub fn read(path: &Path) -> Result<Self> {
        let file = Decoded::read(path, SCRIPT_BYTES_MAX)?;
        let mut replies = Vec::new();
        for (line, value) in json_lines::values(&file) {
            let bad_line = |why: String| {
                let form = r#"write one assistant message a line, such as {"role": "assistant", "content": "Hello"}"#;
                Error::new(ErrorKind::Script, format!("line {line} of {} {why}", path.display())).with_hint(form)
            };
            let value = Raw::parse(value.map_err(bad_line)?);
            let messages = if value.is_list() { value.items().collect() } else { vec![value] };
            for message in messages {
                let message = message.to_string();
                check_reply(&message).map_err(|why| bad_line(format!("is refused: {why}")))?;
                replies.push((line, message));
            }
        }
        Ok(Self { path: path.into(), replies })
    }

    fn path_for_child(&self, child: &Spec) -> PathBuf {
        let beside = |name: &str| self.path.with_extension(format!("{}.jsonl", name.replace('/', "-")));
        let for_persona = child.persona.as_deref().map(beside).filter(|path| path.exists());
        for_persona.unwrap_or_else(|| beside("child"))
    }

    fn reply_at(&self, index: u64) -> Result<Reply> {
        let path = self.path.display();
        let Some((line, text)) = self.replies.get(index as usize) else {
            let count = self.replies.len();
            let reason =
                format!("the script {path} has run out: it holds {count} replies, and reply {} is needed", index + 1);
            return Err(Error::new(ErrorKind::Script, reason).with_hint("add a line to it"));
        };
        let written = Raw::parse(text);
        let finish_reason = written.get("finish_reason").string();
        let usage = written.get("usage").json();
        let message = if finish_reason.is_some() || usage.is_some() {
            Object::from(written).without(&["finish_reason", "usage"]).to_string()
        } else {
            text.clone()
        };
        Reply::from_openai(&message, finish_reason.as_deref(), usage)
            .map_err(|error| error.within(format!("line {line} of {path}")))
    }
}

/// Finds a message that a run would refuse, before any run starts.
fn check_reply(message: &str) -> Result<(), String> {
    reseal_kernel::Reply::parse(message).map_err(|why| why.to_string())?;
    reseal_guest_abi::openai::expect_calls_in_tool_calls(message).map_err(|refusal| refusal.message)
}

impl Model for Script {
    /// A child reads `STEM.PERSONA.jsonl`, or else `STEM.child.jsonl`. A summary takes no line.
    fn reply(&self, request: &Request<'_>, _: &mut dyn Observer) -> Result<Reply> {
        if request.wants_summary {
            return Ok(Reply::text(&format!("The script has given {} replies.", request.replies)));
        }
        if request.spec.child {
            return Self::read(&self.path_for_child(request.spec))?.reply_at(request.replies);
        }
        self.reply_at(request.replies)
    }
}
