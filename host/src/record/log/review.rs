//! Works out what the kernel would have told the model about a reply that it only observed.
//!
//! An observed reply is sealed unchecked. To check it afterwards, the reply is fed to a scratch agent that has the
//! conversation's tools, and the notes that this agent emits are reported. Nothing of that agent is stored.

use reseal_kernel::{Agent, Blocks, Cid, Effect, Event, Finish, LocalTools, Mode, Payload, Spec, Tool};
use reseal_wire::{json::Raw, message::ToolView};

use super::{LogEntry, LogNote};
use crate::{Result, Source};

/// Reviews the observed replies of one chain, oldest first.
pub(super) struct Reviewer {
    /// `None` if the tools are unknown, or if the kernel refuses them.
    agent: Option<ScratchAgent>,
    /// The proxied request whose tools `agent` has. Before the first one, it has those of the definition.
    request: Option<Payload>,
}

impl Reviewer {
    /// Starts with the tools in the envelope that the chain's definition holds, if it holds one.
    pub(super) fn new(envelope: Option<&str>) -> Self {
        Self { agent: envelope.and_then(ScratchAgent::new), request: None }
    }

    /// The notes that the kernel would have emitted for an observed reply.
    pub(super) fn review(&mut self, source: &dyn Source, reply: &LogEntry) -> Result<Vec<LogNote>> {
        // A proxied client may offer different tools in each request.
        if let Event::Observed { exchange: Some(exchange), .. } = source.checkpoint(reply.root)?.event
            && self.request != Some(exchange.request)
        {
            self.request = Some(exchange.request);
            self.agent = source.text(exchange.request)?.as_deref().and_then(ScratchAgent::new);
        }
        Ok(self.agent.as_ref().and_then(|agent| agent.notes_on(reply)).unwrap_or_default())
    }
}

/// An agent that has an observed conversation's tools, and is waiting for a reply.
struct ScratchAgent {
    blocks: Blocks,
    root: Cid,
}

impl ScratchAgent {
    fn new(envelope: &str) -> Option<Self> {
        let mut spec = Spec::default();
        spec.mode = Mode::Auto;
        spec.planes = Vec::new();
        spec.tools = ToolView::all_in(Raw::parse(envelope)).map(kernel_tool).collect();

        let mut blocks = Blocks::new();
        let mut agent = Agent::create(&spec, &mut blocks).ok()?;
        let input = Event::input(blocks.put(""));
        let sealed = agent.feed(input, &blocks).ok()?;
        blocks.extend(sealed.blocks);
        Some(Self { blocks, root: sealed.root })
    }

    /// Feeds the reply to a copy of the agent, so that every reply meets the same state.
    fn notes_on(&self, reply: &LogEntry) -> Option<Vec<LogNote>> {
        let mut blocks = self.blocks.clone();
        let mut agent = Agent::restore(self.root, &blocks, LocalTools::new()).ok()?;
        let event = Event::reply(blocks.put(&reply.message), Finish::Stop, None);
        let sealed = agent.feed(event, &blocks).ok()?;
        blocks.extend(sealed.blocks);

        let mut notes = Vec::new();
        for note in &agent.checkpoint().emitted {
            let body = note.body.and_then(|body| blocks.text(&body).ok()).unwrap_or_default();
            notes.push(LogNote::new(note, reply.step, body));
        }
        Some(notes)
    }
}

/// Only a tool's name and schema decide whether a call is correct. A tool with no schema accepts any arguments.
fn kernel_tool(offered: ToolView<'_>) -> Tool {
    let function = offered.function().or(offered.raw());
    let schema = function.get("parameters").json().unwrap_or("true");
    Tool::new(&function.get("name").text(), "", schema, Effect::Read)
}
