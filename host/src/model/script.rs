//! A model that reads its replies from a file, for examples and tests.

use std::path::{Path, PathBuf};

use crate::{
    Error, ErrorKind, Model, Observer, Reply, Request, Result,
    json::{Object, Raw},
    text_file,
};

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
        let bytes = text_file::read_unmarked(path, SCRIPT_BYTES_MAX)?;
        let mut replies = Vec::new();
        for (line, value) in text_file::json_values(&bytes) {
            let unfit = |why: &str| {
                let form = r#"write one assistant message a line, such as {"role": "assistant", "content": "Hello"}"#;
                Error::new(ErrorKind::Script, format!("line {line} of {} {why}", path.display())).with_hint(form)
            };
            let value = Raw::parse(value.map_err(|why| unfit(&why))?);
            for message in if value.is_list() { value.items().collect() } else { vec![value] } {
                reseal_kernel::Reply::parse(&message.to_string())
                    .map_err(|why| unfit(&format!("is refused: {why}")))?;
                reseal_guest_abi::openai::expect_calls_in_tool_calls(&message.to_string())
                    .map_err(|refusal| unfit(&format!("is refused: {}", refusal.message)))?;
                replies.push((line, message.to_string()));
            }
        }
        Ok(Self { path: path.into(), replies })
    }
}

impl Model for Script {
    /// A child reads `STEM.PERSONA.jsonl`, or else `STEM.child.jsonl`. A summary takes no line.
    fn reply(&self, request: &Request<'_>, _: &mut dyn Observer) -> Result<Reply> {
        let beside = |name: &str| self.path.with_extension(format!("{}.jsonl", name.replace('/', "-")));
        match request.spec {
            _ if request.wants_summary => {
                Ok(Reply::text(&format!("The script has given {} replies.", request.replies)))
            }
            spec if spec.child => Self::read(
                &spec.persona.as_deref().map(beside).filter(|path| path.exists()).unwrap_or(beside("child")),
            )?
            .line(request),
            _ => self.line(request),
        }
    }
}

impl Script {
    fn line(&self, request: &Request<'_>) -> Result<Reply> {
        let (path, held) = (self.path.display(), self.replies.len());
        let (line, text) = self.replies.get(request.replies as usize).ok_or_else(|| {
            let wanted = request.replies + 1;
            Error::new(
                ErrorKind::Script,
                format!("the script {path} has run out: it holds {held} replies, and reply {wanted} is needed"),
            )
            .with_hint("add a line to it")
        })?;
        let written = Raw::parse(text);
        let (finish, usage) = (written.get("finish_reason").string(), written.get("usage").json());
        let mut message = text.clone();
        if finish.is_some() || usage.is_some() {
            let mut object = Object::from(written);
            object.retain(|key| !["finish_reason", "usage"].contains(&key));
            message = object.to_string();
        }
        Reply::from_openai(&message, finish.as_deref(), usage)
            .map_err(|error| error.within(format!("line {line} of {path}")))
    }
}
