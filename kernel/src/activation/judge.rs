//! Judges each call of a reply, and either opens it or answers it with a note.
//!
//! A call is opened if it passes these checks, in this order:
//!
//! 1. Its tool is offered to the model.
//! 2. Its arguments are JSON, and fit the tool's schema.
//! 3. The agent's mode does not refuse it.
//! 4. It does not repeat an earlier call of the same reply.
//!
//! Each call is judged separately, so a faulty one does not stop the others.

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
    vec::Vec,
};

use super::Activation;
use crate::{
    Code, Error, Limit, OpenCall, Permission, Stage,
    block::Salt,
    builtin,
    cache::{ReadReply, call_identity},
    json::Json,
    limits::add,
    offer::Offer,
    schema::{Exhausted, Work},
    wording,
};

/// The schema work allowed for each byte, on top of `schema_work`. Checking large arguments takes work in proportion to
/// their size, and they must not be refused for that.
const WORK_PER_BYTE: u64 = 32;

/// The code and the body of a note that corrects the model.
pub(super) type Correction = (Code, String);

/// The index of the first call in a reply that has each identity.
type FirstCalls = BTreeMap<[u8; blake3::OUT_LEN], u32>;

impl Activation<'_> {
    pub(super) fn judge_calls(&mut self, read: &ReadReply, reply_bytes: u64) -> Result<(), Error> {
        let definition = self.definition.clone();
        // The model is held to the tools that it was offered when it wrote the reply.
        let offer = Offer::new(&definition, &self.previous.found);
        let tools: Vec<Option<u32>> = read.reply.calls.iter().map(|call| find_visible(&offer, &call.name)).collect();
        self.require_schemas(&tools)?;

        // All the calls share one allowance, which bounds the work of the step.
        let mut work = self.schema_work(reply_bytes);
        let mut first_calls = FirstCalls::new();
        for ((index, call), tool) in (0..).zip(&read.reply.calls).zip(tools) {
            let is_patch = call.name == builtin::MEMORY_PATCH && definition.has_memory();
            let judged = if tool.is_some() || is_patch {
                self.judge_arguments(tool, &call.arguments, &mut work)?
            } else {
                Err(unoffered_tool(&offer, &call.name))
            };
            let arguments = match judged {
                Ok(arguments) => arguments,
                Err((code, body)) => {
                    self.note(Some(index), code, Some((&body, read.salt)));
                    continue;
                }
            };

            // A memory patch has no stamped tool. It runs in every mode, and is never taken for a duplicate.
            let mut stage = Stage::Queued;
            if let Some(stamped) = tool.map(|tool| &definition.tools[tool as usize]) {
                stage = match definition.permission(stamped) {
                    Permission::Runs => Stage::Queued,
                    Permission::NeedsApproval => Stage::Approval,
                    Permission::Refused => {
                        self.note(Some(index), Code::ModeRefusal, None);
                        self.count_failure(index)?;
                        continue;
                    }
                };
                // A call that is alone in its reply repeats nothing, which saves hashing its arguments.
                if !stamped.without_deduplication && read.reply.calls.len() > 1 {
                    let identity = call_identity(&call.name, &arguments);
                    let first: u32 = *first_calls.entry(*identity.as_bytes()).or_insert(index);
                    if first != index {
                        self.note_duplicate(index, first);
                        continue;
                    }
                }
            }
            self.turn_mut()?.open.push(OpenCall { index, tool, stage, edited: None });
        }
        Ok(())
    }

    /// Reports all the missing descriptors of `tools` at once, which saves the host round trips.
    fn require_schemas(&self, tools: &[Option<u32>]) -> Result<(), Error> {
        let called = tools.iter().flatten().map(|index| &self.definition.tools[*index as usize]);
        let uncompiled = called.filter(|tool| !self.cache.has_schema(tool));
        self.blocks.require(uncompiled.map(|tool| tool.descriptor.cid()))
    }

    fn note_duplicate(&mut self, index: u32, first: u32) {
        // The model counts calls from 1.
        let number = (first + 1).to_string();
        self.note(Some(index), Code::DuplicateCall, Some((&number, Salt::default())));
    }

    /// The work allowed for checking this many bytes against their schemas.
    pub(super) fn schema_work(&self, bytes: u64) -> Work {
        Work(add(self.definition.limits.allowed(Limit::SchemaWork), bytes.saturating_mul(WORK_PER_BYTE)))
    }

    /// Parses arguments, and checks them against the schema of `tool`. `None` is `memory_patch`, which has no schema.
    ///
    /// The inner error is a fault in the arguments. The outer error means that the schema could not be read.
    pub(super) fn judge_arguments(
        &mut self,
        tool: Option<u32>,
        text: &str,
        work: &mut Work,
    ) -> Result<Result<Json, Correction>, Error> {
        let depth = self.definition.limits.allowed(Limit::JsonDepth);
        let arguments = match Json::parse(text, depth) {
            Ok(arguments) => arguments,
            Err(fault) => return Ok(Err(wording::json_fault(&fault, depth))),
        };
        let Some(tool) = tool else { return Ok(Ok(arguments)) };
        let schema = self.cache.schema(&self.definition.tools[tool as usize], self.blocks)?;
        let correction = match schema.check(&arguments, work) {
            Ok(None) => return Ok(Ok(arguments)),
            Ok(Some(violation)) => (Code::SchemaViolation, wording::arguments_violation(&violation)),
            Err(Exhausted) => {
                (Code::OverLimit, wording::out_of_work(self.definition.limits.allowed(Limit::SchemaWork)))
            }
        };
        Ok(Err(correction))
    }
}

/// The index in the definition of the visible tool with this name.
fn find_visible(offer: &Offer<'_>, name: &str) -> Option<u32> {
    offer.visible().find(|(_, tool)| tool.name == name).map(|(index, _)| index)
}

/// The correction for a call to a tool that is not visible.
fn unoffered_tool(offer: &Offer<'_>, name: &str) -> Correction {
    if offer.searchable().any(|(_, tool)| tool.name == name) {
        return (Code::HiddenTool, wording::hidden_tool(name));
    }
    (Code::UnknownTool, wording::unknown_tool(name, offer.names()))
}
