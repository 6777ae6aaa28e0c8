//! The typed loop: each state offers only the events that it takes.
//!
//! [`Agent::poll`] returns a value for what the agent waits for. Its `handle_*` method consumes that value and seals
//! one event, so the caller must poll again before the next. The crate's front page shows the whole loop.

use alloc::{string::String, vec::Vec};

use crate::{Agent, Blocks, Call, CallId, CallState, Cid, Error, Event, Finish, Plan, State, Status, Usage};

/// What an agent waits for.
#[derive(Debug)]
#[non_exhaustive]
pub enum Next<'a> {
    /// It is idle or has finished, and takes an input.
    Input(WantsInput<'a>),
    /// It takes the model's reply.
    Reply(WantsReply<'a>),
    /// It takes the result of one of its ready calls.
    Result(WantsResult<'a>),
    /// It waits for a person or a check. Give [`Agent::feed`] the event that settles it.
    Paused(Status),
}

/// An agent, and the pool that takes the blocks of its next step.
#[derive(Debug)]
struct Waiting<'a> {
    agent: &'a mut Agent,
    blocks: &'a mut Blocks,
}

impl Waiting<'_> {
    fn feed(self, event: Event) -> Result<Cid, Error> {
        let sealed = self.agent.feed(event, self.blocks)?;
        self.blocks.extend(sealed.blocks);
        Ok(sealed.root)
    }
}

/// An agent that takes an input.
#[derive(Debug)]
pub struct WantsInput<'a> {
    waiting: Waiting<'a>,
    answer: Option<String>,
}

impl WantsInput<'_> {
    /// The final answer of the episode that has ended.
    pub fn answer(&self) -> Option<&str> {
        self.answer.as_deref()
    }

    /// Starts an episode, and returns the new root.
    pub fn handle_input(self, text: &str) -> Result<Cid, Error> {
        let text = self.waiting.blocks.put(text);
        self.waiting.feed(Event::input(text))
    }
}

/// An agent that takes a reply.
#[derive(Debug)]
pub struct WantsReply<'a> {
    waiting: Waiting<'a>,
}

impl WantsReply<'_> {
    /// What the model is to be shown.
    pub fn context(&self) -> Result<Plan, Error> {
        Plan::at(self.waiting.agent.root(), None, self.waiting.blocks)
    }

    /// Takes an assistant message in OpenAI's form, and returns the new root.
    pub fn handle_reply(self, message: &str, finish: Finish, usage: Option<Usage>) -> Result<Cid, Error> {
        let message = self.waiting.blocks.put(message);
        self.waiting.feed(Event::reply(message, finish, usage))
    }
}

/// An agent that takes a result.
#[derive(Debug)]
pub struct WantsResult<'a> {
    waiting: Waiting<'a>,
    calls: Vec<Call>,
}

impl WantsResult<'_> {
    /// The calls that may run now. There is at least one.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Takes a tool's output, or the reason that it failed, and returns the new root.
    pub fn handle_result(self, call: CallId, result: Result<&str, &str>) -> Result<Cid, Error> {
        let (Ok(content) | Err(content)) = result;
        let content = self.waiting.blocks.put(content);
        self.waiting.feed(Event::result(call, content, result.is_err()))
    }
}

impl Agent {
    /// Says what the agent waits for. Whatever is then sealed goes into `blocks`.
    pub fn poll<'a>(&'a mut self, run_id: &str, blocks: &'a mut Blocks) -> Result<Next<'a>, Error> {
        let mut status = self.status(run_id, blocks)?;
        let waiting = Waiting { agent: self, blocks };
        Ok(match status.state {
            State::Idle | State::Finished => Next::Input(WantsInput { waiting, answer: status.text }),
            State::Model => Next::Reply(WantsReply { waiting }),
            State::Tools => {
                status.calls.retain(|call| call.state == CallState::Ready);
                Next::Result(WantsResult { waiting, calls: status.calls })
            }
            _ => Next::Paused(status),
        })
    }
}
