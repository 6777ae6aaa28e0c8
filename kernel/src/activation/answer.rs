//! Judges a reply without calls, which the model offers as its final answer.
//!
//! An answer is accepted if it passes these checks, in this order:
//!
//! 1. It is not empty.
//! 2. It does not imitate a tool's result.
//! 3. No nudge is due.
//! 4. If the agent has an output schema, it is JSON that fits that.

use alloc::string::String;

use super::Activation;
use crate::{Code, Error, Limit, Phase, RESULT_MARKER, block::Salt, json::Json, schema::Exhausted, wording};

impl Activation<'_> {
    /// `salt` is that of the reply, from which a correction may quote.
    pub(super) fn judge_answer(&mut self, text: &str, salt: Salt) -> Result<(), Error> {
        if text.trim_ascii().is_empty() {
            self.note(None, Code::EmptyAnswer, None);
            return Ok(());
        }
        if text.split(['\n', '\r']).any(|line| line.trim_ascii_start().starts_with(RESULT_MARKER)) {
            self.note(None, Code::ForgedResult, None);
            return Ok(());
        }
        let was_nudged = self.nudge()?;
        if was_nudged {
            return Ok(());
        }
        match self.fault_against_output_schema(text)? {
            Some(fault) => self.note(None, Code::WrongAnswer, Some((&fault, salt))),
            None => self.accept_answer(),
        }
        Ok(())
    }

    /// Says how an answer breaks the output schema, if the agent has one and the answer does.
    fn fault_against_output_schema(&mut self, text: &str) -> Result<Option<String>, Error> {
        let Some(schema) = self.definition.output_schema else { return Ok(None) };
        let schema = self.cache.output_schema(schema, self.blocks)?;
        let limits = &self.definition.limits;
        let depth = limits.allowed(Limit::JsonDepth);
        let answer = match Json::parse(text, depth) {
            Ok(answer) => answer,
            Err(fault) => return Ok(Some(wording::answer_fault(&fault, depth))),
        };
        Ok(match schema.check(&answer, &mut self.schema_work(text.len() as u64)) {
            Ok(violation) => violation.as_ref().map(wording::answer_violation),
            Err(Exhausted) => Some(wording::out_of_work(limits.allowed(Limit::SchemaWork))),
        })
    }

    /// Takes the turn's reply as the final answer. It still waits for any children, and then for the agent's check.
    pub(super) fn accept_answer(&mut self) {
        self.next.failures = None;
        self.next.phase = if !self.next.children.is_empty() {
            Phase::Children
        } else if self.definition.check {
            Phase::Check
        } else {
            Phase::Finished
        };
    }
}
