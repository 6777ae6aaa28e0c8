//! What a run waits for, as a host needs to know it.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{Agent, Blocks, CallId, Child, Cid, Effect, Error, Halt, Phase, Stage, builtin::SPAWN};

/// What a run waits for. Where several apply, the first of halted, unknown, tools, approval and children.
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
    /// A grant, or a person's leave to go on.
    Halted,
    /// Nothing: it is someone else's conversation.
    Observed,
    /// The end of its children.
    Children,
}

/// What an open call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallState {
    /// This host may run it, once the step that says so is durable.
    Ready,
    /// Other calls, or a grant.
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
    /// The replies in the whole chain.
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

    /// Reads the head but not a finished run's answer, which may have been erased.
    pub fn status_without_answer(&mut self, run_id: &str, blocks: &Blocks) -> Result<Status, Error> {
        self.read_status(run_id, self.checkpoint.phase != Phase::Finished, blocks)
    }

    fn read_status(&mut self, run_id: &str, reads_reply: bool, blocks: &Blocks) -> Result<Status, Error> {
        let (mut text, mut calls, mut needs_adoption) = (None, Vec::new(), false);
        if let Some(turn) = self.checkpoint.turn.as_ref().filter(|_| reads_reply) {
            let read = self.cache.reply(turn.reply, blocks)?;
            blocks.require(turn.open.iter().filter_map(|call| Some(call.edited?.cid())))?;
            text = (self.checkpoint.phase != Phase::Tools).then(|| read.reply.text.clone());
            for open in &turn.open {
                let (id, effect) = (CallId { step: turn.step, index: open.index }, open.effect(&self.definition));
                let state = match open.stage {
                    Stage::Approval => CallState::Approval,
                    Stage::Queued | Stage::Waiting => CallState::Queued,
                    Stage::Released if effect != Effect::Write || self.released_here.contains(&id) => CallState::Ready,
                    Stage::Released | Stage::Unknown => CallState::Unknown,
                };
                let written = read.call(open.index)?;
                let arguments =
                    open.edited.map_or(Ok(written.arguments.as_str()), |edited| blocks.text(&edited))?.into();
                calls.push(Call { id, name: written.name.clone(), arguments, key: id.key(run_id), state, effect });
                needs_adoption |= open.needs_adoption(&self.definition);
            }
        }
        let (unknown, children): (Vec<_>, Vec<_>) = self.checkpoint.children.iter().partition(|child| child.unknown);
        calls.extend(unknown.into_iter().map(|&Child { id, .. }| Call {
            id,
            name: SPAWN.into(),
            arguments: "{}".into(),
            key: id.key(run_id),
            state: CallState::Unknown,
            effect: Effect::Write,
        }));
        let children: Vec<_> = children.into_iter().map(|child| (child.id, child.start)).collect();
        needs_adoption |= !children.is_empty();
        let any = |state: CallState| calls.iter().any(|call| call.state == state);
        let crate::Checkpoint { step, definition, halt, replies, phase, .. } = self.checkpoint;
        let state = match phase {
            _ if halt.is_some() => State::Halted,
            _ if any(CallState::Unknown) => State::Unknown,
            Phase::Tools if any(CallState::Ready) => State::Tools,
            Phase::Tools if any(CallState::Approval) => State::Approval,
            Phase::Tools | Phase::Children => State::Children,
            Phase::Idle => State::Idle,
            Phase::Model | Phase::Summary => State::Model,
            Phase::Check => State::Check,
            Phase::Finished => State::Finished,
            Phase::Observed => State::Observed,
        };
        Ok(Status {
            step,
            root: self.root,
            state,
            text,
            halt,
            calls,
            definition,
            replies,
            needs_adoption,
            wants_summary: phase == Phase::Summary,
            children,
        })
    }
}
