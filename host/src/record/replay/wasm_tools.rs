//! Runs a wasm tool again, and compares what it returns with the recorded result.
//!
//! A wasm tool's module is in the chain and has no access to the world, so its result can be checked. The result of
//! any other tool must be taken as recorded.

use std::collections::{HashMap, hash_map::Entry};

use reseal_guest_abi::Divergence;
use reseal_kernel::{Call, Cause, Cid, Event, Limit, Limits, Payload, Place};
use serde::Deserialize;

use super::Finding;
use crate::{ErrorKind, Outcome, Result, Runner, Snapshot, Source, tools::WasmTool};

/// A divergence shows this much of each result, since a result may be hundreds of megabytes long.
const EXCERPT_BYTES: usize = 200;

/// Checks results, and keeps what it has read and compiled for the next one.
#[derive(Default)]
pub(super) struct WasmToolChecker {
    /// The latest definition that was read, with its CID.
    definition: Option<(Cid, DefinitionOutline)>,
    /// Each module, or why it could not be compiled.
    modules: HashMap<Cid, Result<WasmTool>>,
}

/// What a rerun needs of a definition. None of it is in a payload, which could have been erased.
#[derive(Deserialize)]
struct DefinitionOutline {
    limits: Limits,
    #[serde(default)]
    tools: Vec<ToolOutline>,
}

#[derive(Deserialize)]
struct ToolOutline {
    #[serde(default)]
    place: Place,
}

impl ToolOutline {
    fn module(&self) -> Option<Payload> {
        if let Place::Module(module) = self.place { Some(module) } else { None }
    }
}

impl DefinitionOutline {
    /// The module of the tool behind the call at `call_index`, which is open at the checkpoint `parent`.
    fn module_for_call(&self, source: &dyn Source, parent: Cid, call_index: u32) -> Result<Option<Payload>> {
        // An agent with no wasm tool is spared the read of the parent.
        if self.tools.iter().all(|tool| tool.module().is_none()) {
            return Ok(None);
        }
        let Some(turn) = source.checkpoint(parent)?.turn else { return Ok(None) };
        let tool_index = turn.open.iter().find(|open| open.index == call_index).and_then(|open| open.tool);
        Ok(tool_index.and_then(|index| self.tools.get(index as usize)).and_then(ToolOutline::module))
    }
}

impl WasmToolChecker {
    /// If the result in `checkpoint` came from a wasm tool, runs that tool again and compares.
    pub(super) fn check(&mut self, snapshot: &Snapshot, checkpoint: &Cause) -> Result<Finding> {
        let source = snapshot.source();
        let definition = self.read_definition(source, checkpoint.definition)?;
        let Some(parent) = checkpoint.parent else { return Ok(Finding::Follows) };
        let Some(id) = checkpoint.event.call() else { return Ok(Finding::Follows) };
        let Some(module) = definition.module_for_call(source, parent, id.index)? else { return Ok(Finding::Follows) };
        let result_bytes_max = definition.limits.allowed(Limit::ResultBytes);
        let calls = snapshot.at_root(parent).status()?.calls;
        let Some(call) = calls.iter().find(|call| call.id == id) else { return Ok(Finding::Follows) };

        let replayed = self.run(source, module, call, result_bytes_max)?;
        let Some(recorded) = recorded_outcome(source, &checkpoint.event)? else { return Ok(Finding::Follows) };
        if replayed == recorded {
            return Ok(Finding::Follows);
        }
        // Fuel differs between platforms, so running out of it here proves nothing.
        if replayed == Outcome::Exhausted {
            return Ok(Finding::Unchecked);
        }
        Ok(Finding::Diverges(Divergence {
            step: checkpoint.step,
            field: "event.result.content".into(),
            recorded: describe(&recorded),
            replayed: describe(&replayed),
        }))
    }

    fn read_definition(&mut self, source: &dyn Source, cid: Cid) -> Result<&DefinitionOutline> {
        let outline = match self.definition.take() {
            Some((known, outline)) if known == cid => outline,
            _ => source.require(cid)?.peek::<DefinitionOutline>()?,
        };
        let (_, outline) = self.definition.insert((cid, outline));
        Ok(&*outline)
    }

    fn run(&mut self, source: &dyn Source, module: Payload, call: &Call, result_bytes_max: u64) -> Result<Outcome> {
        let compiled = match self.modules.entry(module.cid()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let block = source.require(module.cid())?;
                slot.insert(WasmTool::new(module.content(&block)?))
            }
        };
        match compiled {
            Ok(tool) => Ok(tool.run(call, result_bytes_max)),
            Err(error) if error.has_kind(ErrorKind::Exhausted) => Ok(Outcome::Exhausted),
            Err(error) if error.has_kind(ErrorKind::Guest) => Ok(Outcome::Lost("the module is no wasm tool".into())),
            Err(error) => Err(error.clone()),
        }
    }
}

/// The outcome that an event records, if the event is a result.
fn recorded_outcome(source: &dyn Source, event: &Event) -> Result<Option<Outcome>> {
    Ok(match *event {
        Event::Result { content, error, .. } => {
            let bytes = content.content(&source.require(content.cid())?)?.to_vec();
            Some(if error { Outcome::Failed(bytes) } else { Outcome::Done(bytes) })
        }
        Event::OversizeResult { size, .. } => Some(Outcome::Oversize(size)),
        _ => None,
    })
}

fn describe(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Done(bytes) => format!("{:?}", excerpt(bytes)),
        Outcome::Failed(bytes) => format!("the error {:?}", excerpt(bytes)),
        Outcome::Lost(why) => format!("nothing, since {why}"),
        other => format!("{other:?}"),
    }
}

fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(EXCERPT_BYTES)]).into_owned()
}
