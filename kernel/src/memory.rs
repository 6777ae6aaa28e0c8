//! Memory: one JSON object of planes, patched whole or not at all.

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use crate::{
    Block, Blocks, Cid, Error, Limit, Payload,
    block::Salt,
    context::{Part, Room},
    definition::Definition,
    json::{Json, Quoted},
    limits::{JSON_DEPTH_MAX, add},
    wording,
};

/// The name of the tool that patches memory.
pub(crate) const TOOL: &str = "memory_patch";

/// Each plane that is not empty, as canonical JSON in a payload of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Memory(BTreeMap<String, Payload>);

/// Memory in RAM: the planes, and the blocks of those that have been read or written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loaded {
    pub(crate) memory: Memory,
    blocks: BTreeMap<String, Block>,
}

impl Memory {
    pub(crate) fn initial(definition: &Definition) -> Self {
        Self(definition.planes.iter().filter_map(|plane| Some((plane.name.clone(), plane.initial?))).collect())
    }

    pub(crate) fn load(link: Option<Cid>, blocks: &Blocks) -> Result<Self, Error> {
        link.map_or(Ok(Self::default()), |cid| blocks.get(cid)?.decode())
    }

    /// Takes the planes that `definition` dictates: its read-only ones, and starts for empty ones.
    pub(crate) fn amend(&mut self, definition: &Definition) {
        for plane in &definition.planes {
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
        (!self.0.is_empty()).then(|| Block::encode(self)).transpose()
    }

    /// The memory object as canonical JSON.
    pub(crate) fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::from([Part::from("{")]);
        for (at, (name, payload)) in self.0.iter().enumerate() {
            parts.push(Part::Literal(alloc::format!("{}{}:", if at > 0 { "," } else { "" }, Quoted(name))));
            parts.push(Part::whole(*payload));
        }
        parts.push("}".into());
        parts
    }

    /// The size of the memory object. Empty memory takes no room.
    pub(crate) fn size(&self) -> u64 {
        if self.0.is_empty() { 0 } else { self.parts().iter().map(Part::size).fold(0, add) }
    }
}

impl Loaded {
    pub(crate) fn new(memory: Memory) -> Self {
        Self { memory, blocks: BTreeMap::new() }
    }

    /// The planes written since memory was `before`.
    pub(crate) fn written_since(&self, before: &Memory) -> impl Iterator<Item = Block> {
        let is_new = |name: &String| self.memory.0.get(name) != before.0.get(name);
        self.blocks.iter().filter(move |(name, _)| is_new(name)).map(|(_, block)| block.clone())
    }

    fn plane(&self, name: &str, blocks: &Blocks) -> Result<Json, Error> {
        let Some(payload) = self.memory.0.get(name) else { return Ok(Json::Object(Vec::new())) };
        let content = payload.content(self.blocks.get(name).map_or_else(|| blocks.get(payload.cid()), Ok)?)?;
        let plane = str::from_utf8(content).ok().and_then(|text| Json::parse(text, JSON_DEPTH_MAX).ok());
        plane.ok_or_else(|| Error::damaged(payload.cid(), "it is not a plane of memory"))
    }

    /// Applies `patch` and says what changed, or leaves memory as it was and says why.
    pub(crate) fn patch(
        &mut self,
        patch: &Json,
        definition: &Definition,
        salt: Salt,
        blocks: &Blocks,
    ) -> Result<Result<String, String>, Error> {
        let Some(changes) = patch.as_object() else { return Ok(Err(wording::PATCH_NOT_OBJECT.into())) };
        let (mut next, mut written) = (self.memory.clone(), Vec::new());
        let (mut changed, mut skipped) = (Vec::new(), Vec::new());
        for (name, change) in changes {
            let Some(rules) = definition.planes.iter().find(|plane| plane.name == *name) else {
                skipped.push(name.as_str());
                continue;
            };
            let old = self.plane(name, blocks)?;
            let new = match change {
                Json::Null => Json::Object(Vec::new()),
                Json::Object(_) => old.clone().merge(change),
                _ => return Ok(Err(wording::plane_not_object(name))),
            };
            if new == old {
                continue;
            }
            if rules.read_only {
                return Ok(Err(wording::plane_read_only(name)));
            }
            changed.extend(changed_keys(&old, &new).map(|key| alloc::format!("{name}.{key}")));
            next.0.remove(name);
            let block = new.as_object().is_some_and(|members| !members.is_empty()).then(|| {
                let (payload, block) = salt.derive(&new.to_string());
                next.0.insert(name.clone(), payload);
                block
            });
            written.push((name, block));
        }
        // A lower limit after an amendment must still let memory shrink.
        let (size, allowed) = (next.size(), Room::of(definition).memory);
        if size > allowed.max(self.memory.size()) {
            return Ok(Err(wording::over_limit(Limit::MemoryBytes, allowed, size)));
        }
        self.memory = next;
        for (name, block) in written {
            match block {
                Some(block) => self.blocks.insert(name.clone(), block),
                None => self.blocks.remove(name),
            };
        }
        Ok(Ok(wording::patched(&changed, &skipped, definition)))
    }
}

fn changed_keys<'a>(old: &'a Json, new: &'a Json) -> impl Iterator<Item = &'a str> {
    let members = |plane: &'a Json| plane.as_object().unwrap_or_default().iter();
    let set = members(new).filter(|(key, value)| old.get(key) != Some(value));
    set.chain(members(old).filter(|(key, _)| new.get(key).is_none())).map(|(key, _)| key.as_str())
}

/// The memory object at the checkpoint `root`, as canonical JSON.
pub fn memory_text(root: Cid, blocks: &Blocks) -> Result<String, Error> {
    let memory = Memory::load(blocks.get(root)?.decode::<crate::Checkpoint>()?.memory, blocks)?;
    blocks.require(memory.0.values().map(Payload::cid))?;
    let text = |part: Part| match part {
        Part::Literal(text) => Ok(text),
        Part::Range { payload, .. } => blocks.text(&payload).map(String::from),
    };
    memory.parts().into_iter().map(text).collect()
}
