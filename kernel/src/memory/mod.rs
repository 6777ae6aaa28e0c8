//! Memory: one JSON object whose members, called planes, outlast the model's window.
//!
//! A checkpoint links a [`Memory`], which maps each plane to a payload. A step therefore stores only the planes that
//! it changed. The model edits memory with JSON Merge Patches, which [`WorkingMemory`] applies.

mod merge;
mod working;

use alloc::{collections::BTreeMap, format, string::String, vec, vec::Vec};

use serde::{Deserialize, Serialize};
pub(crate) use working::WorkingMemory;

use crate::{Block, Blocks, Cid, Error, Part, Payload, codec::is_default, json::Quoted, limits::add};

/// The size of an empty plane.
const EMPTY_BYTES: u64 = "{}".len() as u64;

/// The stored form of a [`Plane`](crate::Plane), in a definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StampedPlane {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) read_only: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) initial: Option<Payload>,
}

/// Each plane that is not empty, as canonical JSON in a payload of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Memory(BTreeMap<String, Payload>);

impl Memory {
    /// The memory that a run with these planes starts with.
    pub(crate) fn initial(planes: &[StampedPlane]) -> Self {
        let mut memory = Self::default();
        for plane in planes {
            if let Some(initial) = plane.initial {
                memory.0.insert(plane.name.clone(), initial);
            }
        }
        memory
    }

    /// Loads the memory that a checkpoint links. No link means empty memory.
    pub(crate) fn load(link: Option<Cid>, blocks: &Blocks) -> Result<Self, Error> {
        match link {
            Some(cid) => blocks.get(cid)?.decode(),
            None => Ok(Self::default()),
        }
    }

    /// Applies the planes of an amended definition. Read-only and empty planes take their initial values from it.
    pub(crate) fn amend(&mut self, planes: &[StampedPlane]) {
        for plane in planes {
            if plane.read_only {
                self.0.remove(&plane.name);
            }
            if let Some(initial) = plane.initial {
                self.0.entry(plane.name.clone()).or_insert(initial);
            }
        }
    }

    /// The block that a checkpoint links. Empty memory has none.
    pub(crate) fn block(&self) -> Result<Option<Block>, Error> {
        if self.0.is_empty() { Ok(None) } else { Block::encode(self).map(Some) }
    }

    /// The memory object as canonical JSON.
    pub(crate) fn parts(&self) -> Vec<Part> {
        let mut parts = vec![Part::from("{")];
        for (index, (name, payload)) in self.0.iter().enumerate() {
            let separator = if index > 0 { "," } else { "" };
            parts.push(Part::Literal(format!("{separator}{}:", Quoted(name))));
            parts.push(Part::whole(*payload));
        }
        parts.push(Part::from("}"));
        parts
    }

    /// The size of the memory object, as it counts against `memory_bytes`.
    pub(crate) fn size(&self) -> u64 {
        object_size(self.0.iter().map(|(name, payload)| (name, payload.content_bytes())))
    }
}

/// The size of a memory object, given the name and size of each plane. Empty planes and empty memory take no room.
fn object_size<'a>(planes: impl Iterator<Item = (&'a String, u64)>) -> u64 {
    let mut size = 0;
    for (name, bytes) in planes {
        if bytes > EMPTY_BYTES {
            size = add(size, bytes + merge::member_overhead(name) as u64);
        }
    }
    // The members' overhead includes the closing brace, but not the opening one.
    if size == 0 { 0 } else { add(size, 1) }
}

/// The memory object at the checkpoint `root`, as canonical JSON.
pub fn memory_text(root: Cid, blocks: &Blocks) -> Result<String, Error> {
    let checkpoint = blocks.get(root)?.checkpoint()?;
    let memory = Memory::load(checkpoint.memory, blocks)?;
    blocks.require(memory.0.values().map(Payload::cid))?;
    let mut text = String::new();
    for part in memory.parts() {
        match part {
            Part::Literal(literal) => text.push_str(&literal),
            Part::Range { payload, .. } => text.push_str(blocks.text(&payload)?),
            // Memory holds no files.
            Part::Attachment { .. } => {}
        }
    }
    Ok(text)
}
