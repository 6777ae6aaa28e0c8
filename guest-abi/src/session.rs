//! Dispatches requests to the kernel. The same code serves a wasm guest and the native engine.
//!
//! `start`, `restore` and `replay` set the session's agent, and `feed` and `status` use it. Blocks that come with a
//! request accumulate for as long as the response is `need`, and are dropped after any other response.

use alloc::{boxed::Box, format, string::ToString, vec::Vec};

use reseal_kernel::{
    Agent, Block, Blocks, Cause, Cid, Error, LocalTools, Payload, Plan, RULES, Sealed, Spec, memory_text,
};

use crate::{
    Answer, Bytes, Divergence, Format, Inspection, JsonText, Manifest, Op, Request, Response, Structured, WireBlock,
    openai,
};

/// The state of one guest instance: at most one agent, and the blocks of the op under way.
#[derive(Debug, Default)]
pub struct Session {
    local_tools: LocalTools,
    agent: Option<Agent>,
    blocks: Blocks,
    /// The roots that the `replay_all` under way has produced again. It need not start over after a `need`.
    reproduced: Vec<Cid>,
}

impl Session {
    /// A session whose agents may call `local_tools`.
    pub fn new(local_tools: LocalTools) -> Self {
        Self { local_tools, ..Self::default() }
    }

    /// Answers an encoded request. `format` is the number of a [`Format`].
    pub fn call(&mut self, format: u32, request: &[u8]) -> Vec<u8> {
        let known_format = Format::from_number(format);
        let request = match known_format {
            Some(known) => known.decode_request(request),
            None => Err(format!("there is no format {format}")),
        };
        let response = match request {
            Ok(request) => self.handle(request),
            Err(why) => Response::Error {
                kind: "request".into(),
                message: format!("the guest cannot read this request: {why}"),
            },
        };
        // If encoding fails, the empty response tells the host that this guest is broken.
        known_format.unwrap_or(Format::Json).encode(&response).unwrap_or_default()
    }

    /// Answers a request.
    pub fn handle(&mut self, request: Request) -> Response {
        let response = match self.try_handle(request) {
            Ok(response) => response,
            // Keep the blocks supplied so far, because the host will send the same op again.
            Err(Error::Missing(cids)) => return Response::Need(cids),
            Err(error) => Response::Error { kind: error.kind().into(), message: error.to_string() },
        };
        self.blocks = Blocks::new();
        self.reproduced.clear();
        response
    }

    fn try_handle(&mut self, request: Request) -> Result<Response, Error> {
        for block in request.blocks {
            self.blocks.insert(Block::try_from(block)?);
        }
        self.dispatch(request.op)
    }

    fn dispatch(&mut self, op: Op) -> Result<Response, Error> {
        let blocks = &self.blocks;
        let no_agent = || Error::OutOfTurn("the session has no agent; send start or restore first".into());
        let answer = match op {
            Op::Hello => Answer::Hello { rules: RULES, tools: JsonText(self.local_tools.tools().cloned().collect()) },
            Op::Put { content, salt } => {
                let salt = match salt {
                    Some(Bytes(salt)) => Some(salt.try_into().map_err(|_| Error::Event("a salt is 16 bytes".into()))?),
                    None => None,
                };
                // The host has the salt and the content, so it builds the block itself.
                let (payload, _block) = Payload::new(&content.0, salt);
                Answer::Payload(payload)
            }
            Op::Links(cid) => Answer::Links(blocks.get(cid)?.links()?),
            Op::Define(spec) => {
                let defined = spec.0.define()?;
                Answer::Defined {
                    definition: defined.definition,
                    blocks: wire_blocks(defined.blocks),
                    unchecked: defined.unchecked,
                }
            }
            Op::Spec(definition) => Answer::Spec(Box::new(JsonText(Spec::load(definition, blocks)?))),
            Op::Bind { definition, tools } => {
                Spec::load(definition, blocks)?.bind(&tools.0)?;
                Answer::Done
            }
            Op::Start(definition) => sealed_answer(self.start(definition)?),
            Op::Restore(root) => {
                self.agent = Some(Agent::restore(root, blocks, self.local_tools.clone())?);
                Answer::Done
            }
            Op::Feed { step, event } => {
                let agent = self.agent.as_mut().ok_or_else(no_agent)?;
                sealed_answer(agent.feed_at(step, event.0, blocks)?)
            }
            Op::Status { run_id, without_answer } => {
                let agent = self.agent.as_mut().ok_or_else(no_agent)?;
                let status = if without_answer {
                    agent.status_without_answer(&run_id, blocks)?
                } else {
                    agent.status(&run_id, blocks)?
                };
                Answer::Status(Box::new(status))
            }
            Op::Context { root, since } => Answer::Context(Plan::at(root, since, blocks)?),
            Op::Transcript(root) => Answer::Context(Plan::transcript(root, blocks)?),
            Op::Memory(root) => Answer::Memory(memory_text(root, blocks)?),
            Op::Checkpoint(root) => Answer::Checkpoint(Box::new(Structured(blocks.get(root)?.checkpoint()?))),
            Op::Replay(root) => Answer::Replayed(self.replay(root)?),
            Op::ReplayAll(roots) => Answer::Reproduced(self.replay_all(&roots)?),
            Op::Inspect(cids) => Answer::Inspected(inspect(&cids, blocks)?),
            Op::Manifest(cid) => Answer::Manifest(Structured(Manifest::read(blocks.get(cid)?)?)),
            Op::PutManifest(manifest) => Answer::Block(Block::encode(&manifest.0)?.into()),
            Op::ReadReply { message, finish_reason, usage } => {
                match read_reply(&message, &finish_reason.unwrap_or_default(), &usage.unwrap_or_default()) {
                    Ok(answer) => answer,
                    // A refusal has kinds that the kernel's `Error` lacks.
                    Err(refusal) => return Ok(Response::Error { kind: refusal.kind.into(), message: refusal.message }),
                }
            }
        };
        Ok(Response::Ok(answer))
    }

    fn start(&mut self, definition: Cid) -> Result<Sealed, Error> {
        let (agent, sealed) = Agent::start(definition, &self.blocks, self.local_tools.clone())?;
        self.agent = Some(agent);
        Ok(sealed)
    }

    /// Returns how many of `roots` are produced again. Only a lack of blocks is an error.
    fn replay_all(&mut self, roots: &[Cid]) -> Result<u64, Error> {
        if !roots.starts_with(&self.reproduced) {
            self.reproduced.clear();
        }
        for &root in &roots[self.reproduced.len()..] {
            match self.replay(root) {
                Ok(None) => self.reproduced.push(root),
                Err(missing @ Error::Missing(_)) => return Err(missing),
                Ok(Some(_)) | Err(_) => break,
            }
        }
        Ok(self.reproduced.len() as u64)
    }

    /// Feeds the event of the checkpoint at `root` to its parent, and returns `None` if that produces `root` again.
    fn replay(&mut self, root: Cid) -> Result<Option<Divergence>, Error> {
        // An equal root proves that the whole block is equal, so the rest is decoded only if the roots differ.
        let cause: Cause = self.blocks.get(root)?.peek()?;
        let (step, outcome) = match cause.parent {
            None => (0, self.start(cause.definition)),
            Some(parent) => {
                // When a chain is replayed in order, the agent is at the parent already.
                let agent = match &mut self.agent {
                    Some(agent) if agent.root() == parent => agent,
                    other => other.insert(Agent::restore(parent, &self.blocks, self.local_tools.clone())?),
                };
                let step = agent.checkpoint().step.saturating_add(1);
                let outcome = agent.feed(cause.event, &self.blocks);
                (step, outcome)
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

fn inspect(cids: &[Cid], blocks: &Blocks) -> Result<Vec<Inspection>, Error> {
    let missing: Vec<Cid> = cids.iter().copied().filter(|cid| blocks.get(*cid).is_err()).collect();
    if !missing.is_empty() {
        return Err(Error::Missing(missing));
    }
    let mut inspections = Vec::new();
    for cid in cids {
        let block = blocks.get(*cid)?;
        inspections.push(Inspection { links: block.links()?, checkpoint: block.checkpoint().ok().map(Structured) });
    }
    Ok(inspections)
}

fn read_reply(message: &str, finish_reason: &str, usage: &str) -> Result<Answer, openai::Refusal> {
    let finish = openai::finish(finish_reason)?;
    let usage = openai::usage(usage)?;
    openai::expect_calls_in_tool_calls(message)?;
    Ok(Answer::Reply { finish, usage: usage.map(Structured) })
}

fn wire_blocks(blocks: Vec<Block>) -> Vec<WireBlock> {
    blocks.into_iter().map(WireBlock::from).collect()
}

fn sealed_answer(sealed: Sealed) -> Answer {
    Answer::Sealed { root: sealed.root, blocks: wire_blocks(sealed.blocks) }
}
