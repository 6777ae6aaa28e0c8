//! What a run waits for, as a host needs to know it.
//!
//! A status is derived from the head, with one exception. A released write is ready only for the [`Agent`] value that
//! released it. For any other, such as one restored after a crash, the same write is unknown.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{
    Agent, Blocks, CallId, Checkpoint, Cid, Effect, Error, Halt, OpenCall, Phase, ReplyCall, Stage, builtin::SPAWN,
};

/// What a run waits for.
///
/// If several apply, the order of precedence is halted, unknown, tools, approval and children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// An input: there has been none, or the episode was cancelled.
    Idle,
    /// The model's reply.
    Model,
    /// The results of ready calls.
    Tools,
    /// A person's decision.
    Approval,
    /// A result, or a person who knows what became of a write.
    Unknown,
    /// A check's verdict on the final answer.
    Check,
    /// The next input, after a final answer.
    Finished,
    /// A grant, or a person's permission to continue.
    Halted,
    /// Nothing: it is someone else's conversation.
    Observed,
    /// The end of its children.
    Children,
    /// The program that owns its loop.
    Program,
}

/// What an open call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallState {
    /// This host may run it, once the step that says so is durable.
    Ready,
    /// Other calls, a grant, or the program of an outside loop.
    Queued,
    /// A decision.
    Approval,
    /// Its result, or a person who knows what became of it. It must not be started.
    Unknown,
}

/// An open call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// The kernel's number for it.
    pub id: CallId,
    /// The tool.
    pub name: String,
    /// The exact text of its arguments.
    pub arguments: String,
    /// An idempotency key: the same on every attempt, and shared with no other call or run.
    pub key: String,
    /// What it waits for.
    pub state: CallState,
    /// What running it does.
    pub effect: Effect,
}

/// A head, read for a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The head's step.
    pub step: u64,
    /// The head's CID.
    pub root: Cid,
    /// What the run waits for.
    pub state: State,
    /// The final answer, or the one that waits for its check.
    pub text: Option<String>,
    /// Why the run is halted.
    pub halt: Option<Halt>,
    /// The open calls.
    pub calls: Vec<Call>,
    /// The definition in force.
    pub definition: Cid,
    /// The number of replies in the whole chain.
    pub replies: u64,
    /// Whether a copy of this head must take [`Event::Adopt`](crate::Event::Adopt) first.
    pub needs_adoption: bool,
    /// Whether the next reply is taken as a summary of the window.
    pub wants_summary: bool,
    /// The children to run, each with the root at which its chain starts.
    pub children: Vec<(CallId, Cid)>,
}

impl Agent {
    /// Reads the head. `run_id` is the run's own random id, from which calls get their keys.
    pub fn status(&mut self, run_id: &str, blocks: &Blocks) -> Result<Status, Error> {
        self.read_status(run_id, true, blocks)
    }

    /// Reads the head, but not a finished run's answer, which may have been erased.
    pub fn status_without_answer(&mut self, run_id: &str, blocks: &Blocks) -> Result<Status, Error> {
        self.read_status(run_id, self.checkpoint.phase != Phase::Finished, blocks)
    }

    fn read_status(&mut self, run_id: &str, reads_reply: bool, blocks: &Blocks) -> Result<Status, Error> {
        let head = &self.checkpoint;
        let mut text = None;
        let mut calls = Vec::new();
        let mut needs_adoption = false;
        if reads_reply && let Some(turn) = &head.turn {
            let read = self.cache.reply(turn.reply, blocks)?;
            blocks.require(turn.open.iter().filter_map(|call| call.edited).map(|edited| edited.cid()))?;
            // A turn outlasts its calls only if its reply is the final answer.
            if head.phase != Phase::Tools {
                text = Some(read.reply.text.clone());
            }
            for open in &turn.open {
                let id = CallId { step: turn.step, index: open.index };
                let written = read.call(open.index)?;
                let key = self.cache.call_keys.key(id, run_id);
                calls.push(self.describe_call(id, open, written, key, blocks)?);
                needs_adoption |= open.stage.needs_adoption(open.effect(&self.definition));
            }
        }

        blocks.require(head.program_calls.iter().flat_map(|call| [call.name.cid(), call.arguments.cid()]))?;
        for open in &head.program_calls {
            let id = open.id();
            calls.push(Call {
                id,
                name: blocks.text(&open.name)?.into(),
                arguments: blocks.text(&open.arguments)?.into(),
                key: id.key(run_id),
                state: self.call_state(id, open.stage, open.effect),
                effect: open.effect,
            });
            needs_adoption |= open.stage.needs_adoption(open.effect);
        }

        let mut children = Vec::new();
        for child in &head.children {
            if child.unknown {
                calls.push(unknown_child(child.id, run_id));
            } else {
                children.push((child.id, child.start));
                needs_adoption = true;
            }
        }
        Ok(Status {
            step: head.step,
            root: self.root,
            state: state_of(head, &calls),
            text,
            halt: head.halt,
            calls,
            definition: head.definition,
            replies: head.replies,
            needs_adoption,
            wants_summary: head.phase == Phase::Summary,
            children,
        })
    }

    /// Combines the state of an open call with the call as the model wrote it.
    fn describe_call(
        &self,
        id: CallId,
        open: &OpenCall,
        written: &ReplyCall,
        key: String,
        blocks: &Blocks,
    ) -> Result<Call, Error> {
        let effect = open.effect(&self.definition);
        let state = self.call_state(id, open.stage, effect);
        let arguments = match &open.edited {
            Some(edited) => blocks.text(edited)?,
            None => written.arguments.as_str(),
        };
        Ok(Call { id, name: written.name.clone(), arguments: arguments.into(), key, state, effect })
    }

    fn call_state(&self, id: CallId, stage: Stage, effect: Effect) -> CallState {
        match stage {
            Stage::Approval => CallState::Approval,
            Stage::Queued | Stage::Waiting => CallState::Queued,
            // A write that was released elsewhere may have run already. Any other call is safe to repeat.
            Stage::Released if effect != Effect::Write || self.released_here.contains(&id) => CallState::Ready,
            Stage::Released | Stage::Unknown => CallState::Unknown,
        }
    }
}

/// Presents an unknown child as an unknown write, so that a person resolves both in the same way.
fn unknown_child(id: CallId, run_id: &str) -> Call {
    Call {
        id,
        name: SPAWN.into(),
        arguments: "{}".into(),
        key: id.key(run_id),
        state: CallState::Unknown,
        effect: Effect::Write,
    }
}

fn state_of(head: &Checkpoint, calls: &[Call]) -> State {
    let has_call = |state: CallState| calls.iter().any(|call| call.state == state);
    if head.halt.is_some() {
        return State::Halted;
    }
    if has_call(CallState::Unknown) {
        return State::Unknown;
    }
    match head.phase {
        Phase::Tools | Phase::Program if has_call(CallState::Ready) => State::Tools,
        Phase::Tools | Phase::Program if has_call(CallState::Approval) => State::Approval,
        // With nothing to run or approve, the open calls are all `wait`.
        Phase::Tools | Phase::Children => State::Children,
        Phase::Idle => State::Idle,
        Phase::Model | Phase::Summary => State::Model,
        Phase::Check => State::Check,
        Phase::Finished => State::Finished,
        Phase::Observed => State::Observed,
        Phase::Program => State::Program,
    }
}
