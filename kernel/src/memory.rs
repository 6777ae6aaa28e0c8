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
    gather::Gather,
    json::{Json, Quoted},
    limits::{JSON_DEPTH_MAX, add},
    wording,
};

/// The name of the tool that patches memory.
pub(crate) const TOOL: &str = "memory_patch";
const EMPTY_BYTES: u64 = "{}".len() as u64;

/// Each plane that is not empty, as canonical JSON in a payload of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Memory(BTreeMap<String, Payload>);

/// Memory in RAM: the planes, and the blocks of those that have been read or written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loaded {
    pub(crate) memory: Memory,
    blocks: BTreeMap<String, Block>,
    drafts: BTreeMap<String, Draft>,
}

/// A plane during one step. It is read and written once, however many patches it takes.
#[derive(Clone, Debug)]
struct Draft {
    value: Json,
    bytes: u64,
    /// Set once a patch has changed it.
    salt: Option<Salt>,
}

impl Memory {
    pub(crate) fn initial(definition: &Definition) -> Self {
        Self(definition.planes.iter().filter_map(|plane| Some((plane.name.clone(), plane.initial?))).gather())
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

    pub(crate) fn size(&self) -> u64 {
        Loaded::new(self.clone()).size()
    }
}

impl Loaded {
    pub(crate) fn new(memory: Memory) -> Self {
        Self { memory, ..Self::default() }
    }

    /// The planes written since memory was `before`.
    pub(crate) fn written_since(&self, before: &Memory) -> impl Iterator<Item = Block> {
        let is_new = |name: &String| self.memory.0.get(name) != before.0.get(name);
        self.blocks.iter().filter(move |(name, _)| is_new(name)).map(|(_, block)| block.clone())
    }

    /// The size of the memory object, with `growth` more in its planes. Empty memory takes no room.
    fn size_with(&self, growth: &BTreeMap<&String, i64>) -> u64 {
        let sealed = self
            .memory
            .0
            .iter()
            .filter(|(name, _)| !self.drafts.contains_key(*name))
            .map(|(name, it)| (name, it.content_bytes()));
        let drafts = self
            .drafts
            .iter()
            .map(|(name, draft)| (name, draft.bytes.saturating_add_signed(growth.get(name).copied().unwrap_or(0))));
        let members = sealed
            .chain(drafts)
            .filter(|(_, bytes)| *bytes > EMPTY_BYTES)
            .map(|(name, bytes)| bytes + member_frame(name) as u64);
        members.reduce(add).map_or(0, |bytes| add(bytes, 1))
    }

    pub(crate) fn size(&self) -> u64 {
        self.size_with(&BTreeMap::new())
    }

    fn open_draft(&mut self, name: &str, blocks: &Blocks) -> Result<&Json, Error> {
        if !self.drafts.contains_key(name) {
            let mut draft = Draft { value: Json::Object(Vec::new()), bytes: EMPTY_BYTES, salt: None };
            if let Some(payload) = self.memory.0.get(name) {
                let content = payload.content(self.blocks.get(name).map_or_else(|| blocks.get(payload.cid()), Ok)?)?;
                let plane = str::from_utf8(content).ok().and_then(|text| Json::parse(text, JSON_DEPTH_MAX).ok());
                draft.value = plane.ok_or_else(|| Error::damaged(payload.cid(), "it is not a plane of memory"))?;
                draft.bytes = payload.content_bytes();
            }
            self.drafts.insert(name.into(), draft);
        }
        Ok(&self.drafts[name].value)
    }

    /// Applies `patch` to the drafts and says what changed, or leaves them as they were and says why.
    pub(crate) fn patch(
        &mut self,
        patch: &Json,
        definition: &Definition,
        salt: Salt,
        blocks: &Blocks,
    ) -> Result<Result<String, String>, Error> {
        let Some(planes) = patch.as_object() else { return Ok(Err(wording::PATCH_NOT_OBJECT.into())) };
        let (mut effective, mut skipped) = (Vec::new(), Vec::new());
        for (name, change) in planes {
            let Some(rules) = definition.planes.iter().find(|plane| plane.name == *name) else {
                skipped.push(name.as_str());
                continue;
            };
            let old = self.open_draft(name, blocks)?;
            let has_effect = match change {
                Json::Null => old.as_object().is_some_and(|members| !members.is_empty()),
                Json::Object(_) => changes(Some(old), change),
                _ => return Ok(Err(wording::plane_not_object(name))),
            };
            if has_effect && rules.read_only {
                return Ok(Err(wording::plane_read_only(name)));
            }
            effective.extend(has_effect.then_some((name, change)));
        }
        let grows = |&(name, change): &(&'_ String, &Json)| match change {
            Json::Null => EMPTY_BYTES as i64 - self.drafts[name].bytes as i64,
            _ => growth(&self.drafts[name].value, change),
        };
        let growth: BTreeMap<&String, i64> = effective.iter().map(|plane| (plane.0, grows(plane))).gather();
        // A lower limit after an amendment must still let memory shrink.
        let (size, allowed) = (self.size_with(&growth), Room::of(definition).memory);
        if size > allowed.max(self.size()) {
            return Ok(Err(wording::over_limit(Limit::MemoryBytes, allowed, size)));
        }
        let mut changed = Vec::new();
        for (name, change) in effective {
            let Some(Draft { value, bytes, .. }) = self.drafts.remove(name) else { continue };
            changed.extend(changed_keys(&value, change).map(|key| alloc::format!("{name}.{key}")));
            let value = if *change == Json::Null { Json::Object(Vec::new()) } else { value.merge(change) };
            self.drafts.insert(
                name.clone(),
                Draft { value, bytes: bytes.saturating_add_signed(growth[name]), salt: Some(salt) },
            );
        }
        Ok(Ok(wording::patched(&changed, &skipped, definition)))
    }

    pub(crate) fn has_drafts(&self) -> bool {
        !self.drafts.is_empty()
    }

    /// Writes the planes that patches have changed.
    pub(crate) fn seal_drafts(&mut self) {
        for (name, Draft { value, bytes, salt }) in core::mem::take(&mut self.drafts) {
            let Some(salt) = salt else { continue };
            self.memory.0.remove(&name);
            self.blocks.remove(&name);
            if bytes > EMPTY_BYTES {
                let (payload, block) = salt.derive(&value.to_string());
                self.memory.0.insert(name.clone(), payload);
                self.blocks.insert(name, block);
            }
        }
    }
}

/// Whether merging `patch` would change `old`.
fn changes(old: Option<&Json>, patch: &Json) -> bool {
    match (old, patch) {
        (_, Json::Null) => old.is_some(),
        (Some(old @ Json::Object(_)), Json::Object(members)) => {
            members.iter().any(|(key, inner)| changes(old.get(key), inner))
        }
        _ => old != Some(patch),
    }
}

/// A member's key, with its colon and a comma or brace.
fn member_frame(key: &str) -> i64 {
    Quoted(key).to_string().len() as i64 + 2
}

/// How many bytes of canonical JSON merging `patch` would add to `old`. It reads only what the patch touches.
fn growth(old: &Json, patch: &Json) -> i64 {
    let bytes = |value: &Json| value.to_string().len() as i64;
    let (Some(members), Some(touched)) = (old.as_object(), patch.as_object()) else {
        return bytes(&Json::Null.merge(patch)) - bytes(old);
    };
    let (mut count, mut sum) = (members.len(), 0);
    for (key, change) in touched {
        (count, sum) = match (old.get(key), change) {
            (None, Json::Null) => continue,
            (Some(value), Json::Null) => (count - 1, sum - member_frame(key) - bytes(value)),
            (None, _) => (count + 1, sum + member_frame(key) + bytes(&Json::Null.merge(change))),
            (Some(value), _) => (count, sum + growth(value, change)),
        };
    }
    // With no member, the closing brace has no frame to be counted in.
    sum + i64::from(count == 0) - i64::from(members.is_empty())
}

/// The keys of a plane that `patch` sets, and then those that it removes.
fn changed_keys<'a>(old: &'a Json, patch: &'a Json) -> impl Iterator<Item = &'a str> {
    let touched = patch.as_object().unwrap_or_default().iter().filter(|(key, change)| changes(old.get(key), change));
    let (removed, set): (Vec<_>, Vec<_>) = touched.partition(|(_, change)| *change == Json::Null);
    let emptied = old.as_object().filter(|_| *patch == Json::Null).unwrap_or_default();
    set.into_iter().chain(removed).chain(emptied).map(|(key, _)| key.as_str())
}

/// The memory object at the checkpoint `root`, as canonical JSON.
pub fn memory_text(root: Cid, blocks: &Blocks) -> Result<String, Error> {
    let memory = Memory::load(blocks.get(root)?.checkpoint()?.memory, blocks)?;
    blocks.require(memory.0.values().map(Payload::cid))?;
    let text = |part: Part| match part {
        Part::Literal(text) => Ok(text),
        Part::Range { payload, .. } => blocks.text(&payload).map(String::from),
    };
    memory.parts().into_iter().map(text).collect()
}
