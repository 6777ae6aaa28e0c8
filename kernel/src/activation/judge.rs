//! Judges a reply: what it may do, and what the model must be told.

use alloc::{
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::Activation;
use crate::{
    COUNT_MAX, Code, Error, Event, Finish, Limit, OpenCall, Payload, Permission, Phase, RESULT_MARKER, ReplyCall,
    Stage, Turn, Usage,
    block::Salt,
    builtin,
    cache::{ReadReply, call_identity},
    json::Json,
    limits::add,
    offer::Offer,
    schema::{Exhausted, Work},
    wording,
};

/// Large arguments take work to check in proportion, and must not be refused for it.
const WORK_PER_BYTE: u64 = 32;

/// A correction and its particulars.
pub(super) type Fault = (Code, String);

fn unoffered_tool(name: &str, offer: &Offer<'_>) -> Fault {
    if offer.searchable().any(|(_, tool)| tool.name == name) {
        return (Code::HiddenTool, wording::hidden_tool(name));
    }
    (Code::UnknownTool, wording::unknown_tool(name, offer.names()))
}

impl Activation<'_> {
    pub(super) fn handle_reply(
        &mut self,
        message: Payload,
        finish: Finish,
        usage: Option<Usage>,
        original: Option<Payload>,
    ) -> Result<(), Error> {
        self.expect_reply()?;
        let size = message.content_bytes().max(original.map_or(0, |original| original.content_bytes()));
        if size > self.definition.limits.allowed(Limit::ReplyBytes) {
            return self.handle_oversize_reply(size, usage);
        }
        let read = self.cache.reply(message, self.blocks)?;
        let (text, calls) = (&read.reply.text, &read.reply.calls);
        if finish == Finish::Length && calls.is_empty() && text.trim_ascii().is_empty() {
            return Err(Error::TokenLimit);
        }
        self.count_reply(usage)?;
        if self.next.phase == Phase::Summary {
            return self.take_summary(&read, finish);
        }
        let most = self.definition.limits.allowed(Limit::CallsPerReply);
        if calls.len() as u64 > most {
            self.drop_reply(Limit::CallsPerReply, calls.len() as u64);
            return Ok(());
        }
        self.next.turn =
            Some(Turn { step: self.next.step, reply: message, open: Vec::new(), failed: Vec::new(), faulty: false });
        self.next.phase = Phase::Tools;
        let veto = match finish {
            Finish::Length => Some(Code::CutOff),
            Finish::Malformed => Some(Code::MalformedCall),
            Finish::Stop | Finish::Pause => None,
        };
        match veto {
            Some(code) if calls.is_empty() => self.note(None, code, None),
            Some(code) => (0..calls.len() as u32).for_each(|index| self.note(Some(index), code, None)),
            None if !calls.is_empty() => self.judge_calls(&read, message.content_bytes())?,
            None if finish == Finish::Pause => {}
            None => self.judge_answer(text)?,
        }
        Ok(())
    }

    fn expect_reply(&self) -> Result<(), Error> {
        self.expect_phase(&[Phase::Model, Phase::Summary])?;
        if self.next.children.iter().any(|child| child.unknown) { self.expect_no_children() } else { Ok(()) }
    }

    pub(super) fn handle_oversize_reply(&mut self, size: u64, usage: Option<Usage>) -> Result<(), Error> {
        self.expect_reply()?;
        self.expect_oversize(Limit::ReplyBytes, size)?;
        self.next.event = Event::OversizeReply { size, usage };
        self.count_reply(usage)?;
        self.drop_reply(Limit::ReplyBytes, size);
        Ok(())
    }

    pub(super) fn expect_oversize(&self, limit: Limit, size: u64) -> Result<(), Error> {
        if size <= self.definition.limits.allowed(limit) || size > COUNT_MAX {
            return Err(Error::Event(format!("{size} bytes cannot be sealed as past {limit}")));
        }
        Ok(())
    }

    fn drop_reply(&mut self, limit: Limit, found: u64) {
        let body = wording::over_limit(limit, self.definition.limits.allowed(limit), found);
        self.note(None, Code::OversizeReply, Some((&body, Salt::default())));
    }

    fn judge_answer(&mut self, text: &str) -> Result<(), Error> {
        if text.trim_ascii().is_empty() {
            self.note(None, Code::EmptyAnswer, None);
        } else if text.split(['\n', '\r']).any(|line| line.trim_ascii_start().starts_with(RESULT_MARKER)) {
            self.note(None, Code::ForgedResult, None);
        } else if !self.nudge()? {
            self.accept_answer();
        }
        Ok(())
    }

    pub(super) fn accept_answer(&mut self) {
        self.next.failures = None;
        self.next.phase = match self.definition.check {
            _ if !self.next.children.is_empty() => Phase::Children,
            true => Phase::Check,
            false => Phase::Finished,
        };
    }

    pub(super) fn schema_work(&self, bytes: u64) -> Work {
        Work(add(self.definition.limits.allowed(Limit::SchemaWork), bytes.saturating_mul(WORK_PER_BYTE)))
    }

    fn judge_calls(&mut self, read: &ReadReply, reply_bytes: u64) -> Result<(), Error> {
        let definition = self.definition.clone();
        let offer = Offer::new(&definition, &self.previous.found);
        let position =
            |call: &ReplyCall| offer.visible().find(|(_, tool)| tool.name == call.name).map(|(at, _)| at as usize);
        let tools: Vec<Option<usize>> = read.reply.calls.iter().map(position).collect();
        let called = tools.iter().flatten().map(|tool| &definition.tools[*tool]);
        self.blocks.require(called.filter(|tool| !self.cache.has_schema(tool)).map(|tool| tool.descriptor.cid()))?;

        let mut work = self.schema_work(reply_bytes);
        let mut firsts = BTreeMap::new();
        for ((index, call), tool) in (0..).zip(&read.reply.calls).zip(tools) {
            let is_patch = call.name == builtin::MEMORY_PATCH && definition.has_memory();
            let judged = match tool {
                None if !is_patch => Err(unoffered_tool(&call.name, &offer)),
                _ => self.judge_arguments(tool, &call.arguments, &mut work)?,
            };
            let arguments = match judged {
                Ok(arguments) => arguments,
                Err((code, body)) => {
                    self.note(Some(index), code, Some((&body, read.salt)));
                    continue;
                }
            };
            let mut stage = Stage::Queued;
            if let Some(stamped) = tool.map(|tool| &definition.tools[tool]) {
                let permission = definition.mode.permission(stamped.effect, stamped.ask);
                if permission == Permission::Refused {
                    self.note(Some(index), Code::ModeRefusal, None);
                    self.count_failure(index)?;
                    continue;
                }
                if !stamped.without_deduplication && read.reply.calls.len() > 1 {
                    let first: u32 = *firsts.entry(*call_identity(&call.name, &arguments).as_bytes()).or_insert(index);
                    if first != index {
                        self.note(Some(index), Code::DuplicateCall, Some((&(first + 1).to_string(), Salt::default())));
                        continue;
                    }
                }
                if permission == Permission::NeedsApproval {
                    stage = Stage::Approval;
                }
            }
            let tool = tool.map(|tool| tool as u32);
            self.turn_mut()?.open.push(OpenCall { index, tool, stage, edited: None });
        }
        Ok(())
    }

    /// Reads arguments, and checks them against the schema of `tool` where there is one.
    pub(super) fn judge_arguments(
        &mut self,
        tool: Option<usize>,
        text: &str,
        work: &mut Work,
    ) -> Result<Result<Json, Fault>, Error> {
        let depth = self.definition.limits.allowed(Limit::JsonDepth);
        let arguments = match Json::parse(text, depth) {
            Ok(arguments) => arguments,
            Err(fault) => return Ok(Err(wording::json_fault(&fault, depth))),
        };
        let Some(tool) = tool else { return Ok(Ok(arguments)) };
        Ok(match self.cache.schema(&self.definition.tools[tool], self.blocks)?.check(&arguments, work) {
            Ok(None) => Ok(arguments),
            Ok(Some(violation)) => Err((
                Code::SchemaViolation,
                wording::violation(&violation.path, &violation.keyword, &violation.expected),
            )),
            Err(Exhausted) => {
                Err((Code::OverLimit, wording::out_of_work(self.definition.limits.allowed(Limit::SchemaWork))))
            }
        })
    }
}
