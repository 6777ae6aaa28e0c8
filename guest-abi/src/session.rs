//! Dispatch: the same code serves a wasm guest and the native engine.

use alloc::{
    boxed::Box,
    format,
    string::{String, ToString},
    vec::Vec,
};

use reseal_kernel::{
    Agent, Block, Blocks, Cause, Cid, Error, LocalTools, Payload, Plan, RULES, Sealed, Spec, memory_text,
};

use crate::{Answer, Divergence, Format, JsonText, Manifest, Op, Request, Response, Structured, WireBlock, openai};

/// The state of one guest instance: at most one agent, and the blocks of the op under way.
#[derive(Debug, Default)]
pub struct Session {
    local_tools: LocalTools,
    agent: Option<Agent>,
    blocks: Blocks,
}

impl Session {
    /// A session whose agents may call `local_tools`.
    pub fn new(local_tools: LocalTools) -> Self {
        Self { local_tools, ..Self::default() }
    }

    /// Answers an encoded request. `format` is the number of a [`Format`].
    pub fn call(&mut self, format: u32, request: &[u8]) -> Vec<u8> {
        let known = [Format::Postcard, Format::Json].into_iter().find(|known| *known as u32 == format);
        let request =
            known.ok_or_else(|| format!("there is no format {format}")).and_then(|known| known.decode_request(request));
        let refuse = |why: String| Response::Error {
            kind: "request".into(),
            message: format!("the guest cannot read this request: {why}"),
        };
        let response = request.map_or_else(refuse, |request| self.handle(request));
        // An empty response tells the host that this guest is broken.
        known.unwrap_or(Format::Json).encode(&response).unwrap_or_default()
    }

    /// Answers a request.
    pub fn handle(&mut self, request: Request) -> Response {
        let supplied = request
            .blocks
            .into_iter()
            .try_for_each(|block| Block::try_from(block).map(|block| _ = self.blocks.insert(block)));
        let response = match supplied.and_then(|()| self.answer(request.op)) {
            Err(Error::Missing(cids)) => return Response::Need(cids),
            Err(error) => Response::Error { kind: error.kind().into(), message: error.to_string() },
            Ok(response) => response,
        };
        self.blocks = Blocks::new();
        response
    }

    fn answer(&mut self, op: Op) -> Result<Response, Error> {
        let blocks = &self.blocks;
        let no_agent = || Error::OutOfTurn("the session has no agent; send start or restore first".into());
        let answer = match op {
            Op::Hello => Answer::Hello { rules: RULES, tools: JsonText(self.local_tools.tools().cloned().collect()) },
            Op::Put { content, salt } => {
                let salt = salt.map(|salt| salt.0.try_into().map_err(|_| Error::Event("a salt is 16 bytes".into())));
                Answer::Payload(Payload::new(&content.0, salt.transpose()?).0)
            }
            Op::Links(cid) => Answer::Links(blocks.get(cid)?.links()?),
            Op::Define(spec) => {
                let defined = spec.0.define()?;
                Answer::Defined {
                    definition: defined.definition,
                    blocks: wire(defined.blocks),
                    unchecked: defined.unchecked,
                }
            }
            Op::Spec(definition) => Answer::Spec(Box::new(JsonText(Spec::load(definition, blocks)?))),
            Op::Bind { definition, tools } => Spec::load(definition, blocks)?.bind(&tools.0).map(|()| Answer::Done)?,
            Op::Start(definition) => sealed(self.start(definition)?),
            Op::Restore(root) => {
                self.agent = Some(Agent::restore(root, blocks, self.local_tools.clone())?);
                Answer::Done
            }
            Op::Feed { step, event } => {
                sealed(self.agent.as_mut().ok_or_else(no_agent)?.feed_at(step, event.0, blocks)?)
            }
            Op::Status { run_id, without_answer } => {
                let read = if without_answer { Agent::status_without_answer } else { Agent::status };
                Answer::Status(Box::new(read(self.agent.as_mut().ok_or_else(no_agent)?, &run_id, blocks)?))
            }
            Op::Context { root, since } => Answer::Context(Plan::at(root, since, blocks)?),
            Op::Transcript(root) => Answer::Context(Plan::transcript(root, blocks)?),
            Op::Memory(root) => Answer::Memory(memory_text(root, blocks)?),
            Op::Checkpoint(root) => Answer::Checkpoint(Box::new(Structured(blocks.get(root)?.checkpoint()?))),
            Op::Replay(root) => Answer::Replayed(self.replay(root)?),
            Op::Manifest(cid) => Answer::Manifest(Structured(Manifest::read(blocks.get(cid)?)?)),
            Op::PutManifest(manifest) => Answer::Block(Block::encode(&manifest.0)?.into()),
            Op::ReadReply { message, finish_reason, usage } => {
                let read = read_reply(&message, &finish_reason.unwrap_or_default(), &usage.unwrap_or_default());
                let refuse = |openai::Refusal { kind, message }| Response::Error { kind: kind.into(), message };
                return Ok(read.map_or_else(refuse, Response::Ok));
            }
        };
        Ok(Response::Ok(answer))
    }

    fn start(&mut self, definition: Cid) -> Result<Sealed, Error> {
        let (agent, sealed) = Agent::start(definition, &self.blocks, self.local_tools.clone())?;
        self.agent = Some(agent);
        Ok(sealed)
    }

    fn replay(&mut self, root: Cid) -> Result<Option<Divergence>, Error> {
        // An equal root vouches for the whole block, so the rest is read only where they differ.
        let cause: Cause = self.blocks.get(root)?.peek()?;
        let (step, outcome) = match cause.parent {
            None => (0, self.start(cause.definition)),
            Some(parent) => {
                let agent = match &mut self.agent {
                    Some(agent) if agent.root() == parent => agent,
                    other => other.insert(Agent::restore(parent, &self.blocks, self.local_tools.clone())?),
                };
                (agent.checkpoint().step.saturating_add(1), agent.feed(cause.event, &self.blocks))
            }
        };
        if outcome.as_ref().is_ok_and(|sealed| sealed.root == root) {
            return Ok(None);
        }
        let recorded = self.blocks.get(root)?.checkpoint()?;
        match outcome {
            Ok(_) => Ok(self.agent.as_ref().map(|agent| Divergence::between(&recorded, agent.checkpoint()))),
            // These say that the step cannot be judged here, not that it is wrong.
            Err(error @ (Error::Missing(_) | Error::Damaged { .. } | Error::Newer(_) | Error::Binding { .. })) => {
                Err(error)
            }
            Err(refusal) => Ok(Some(Divergence::refused(step, &recorded, refusal))),
        }
    }
}

fn read_reply(message: &str, finish_reason: &str, usage: &str) -> Result<Answer, openai::Refusal> {
    let finish = openai::finish(finish_reason)?;
    let usage = openai::usage(usage)?;
    openai::expect_calls_in_tool_calls(message)?;
    Ok(Answer::Reply { finish, usage })
}

fn wire(blocks: Vec<Block>) -> Vec<WireBlock> {
    blocks.into_iter().map(WireBlock::from).collect()
}

fn sealed(sealed: Sealed) -> Answer {
    Answer::Sealed { root: sealed.root, blocks: wire(sealed.blocks) }
}
