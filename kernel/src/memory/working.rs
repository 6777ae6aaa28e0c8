//! Memory in RAM, and how patches are applied to it.
//!
//! The first patch to touch a plane in a step parses it into a draft, and later patches edit that draft. When the
//! step's local calls are done, [`WorkingMemory::seal_drafts`] writes the changed drafts back. A plane is therefore
//! parsed and serialised once per step, however many patches it takes.

use alloc::{
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{EMPTY_BYTES, Memory, StampedPlane, merge, object_size};
use crate::{Block, Blocks, Error, Limit, block::Salt, json::Json, limits::JSON_DEPTH_MAX, wording};

#[derive(Clone, Debug, Default)]
pub(crate) struct WorkingMemory {
    /// The planes as they were last sealed.
    pub(crate) sealed: Memory,
    /// The blocks of the planes that were sealed here, so that the host need not supply them again.
    blocks: BTreeMap<String, Block>,
    drafts: BTreeMap<String, Draft>,
}

/// A parsed plane, during one step.
#[derive(Clone, Debug)]
struct Draft {
    value: Json,
    /// The size of `value` as canonical JSON.
    bytes: u64,
    /// The salt of the reply that changed the plane. It is `None` while the plane is unchanged.
    salt: Option<Salt>,
}

impl WorkingMemory {
    pub(crate) fn new(sealed: Memory) -> Self {
        Self { sealed, ..Self::default() }
    }

    /// The blocks of the planes that were written since memory was `before`.
    pub(crate) fn written_since(&self, before: &Memory) -> impl Iterator<Item = Block> {
        let is_new = |name: &String| self.sealed.0.get(name) != before.0.get(name);
        self.blocks.iter().filter(move |(name, _)| is_new(name)).map(|(_, block)| block.clone())
    }

    /// The size of the memory object, including the drafts.
    pub(crate) fn size(&self) -> u64 {
        self.size_after(&BTreeMap::new())
    }

    /// The size that the memory object would have if each draft grew by its entry in `growth`.
    fn size_after(&self, growth: &BTreeMap<&String, i64>) -> u64 {
        let without_draft = self.sealed.0.iter().filter(|(name, _)| !self.drafts.contains_key(*name));
        let sealed = without_draft.map(|(name, payload)| (name, payload.content_bytes()));
        let drafts = self.drafts.iter().map(|(name, draft)| {
            let added = growth.get(name).copied().unwrap_or(0);
            (name, draft.bytes.saturating_add_signed(added))
        });
        object_size(sealed.chain(drafts))
    }

    /// Returns the current value of a plane, parsing it if this step has not done so yet.
    fn open_draft(&mut self, name: &str, blocks: &Blocks) -> Result<&Json, Error> {
        if !self.drafts.contains_key(name) {
            let draft = self.read_plane(name, blocks)?;
            self.drafts.insert(name.into(), draft);
        }
        Ok(&self.drafts[name].value)
    }

    fn read_plane(&self, name: &str, blocks: &Blocks) -> Result<Draft, Error> {
        let Some(payload) = self.sealed.0.get(name) else {
            return Ok(Draft { value: Json::Object(Vec::new()), bytes: EMPTY_BYTES, salt: None });
        };
        let block = match self.blocks.get(name) {
            Some(block) => block,
            None => blocks.get(payload.cid())?,
        };
        let text = str::from_utf8(payload.content(block)?).ok();
        let value = text.and_then(|text| Json::parse(text, JSON_DEPTH_MAX).ok());
        let value = value.ok_or_else(|| Error::damaged(payload.cid(), "it is not a plane of memory"))?;
        Ok(Draft { value, bytes: payload.content_bytes(), salt: None })
    }

    /// Applies all of `patch` to the drafts, or none of it.
    ///
    /// The inner result is text for the model: what changed, or why the patch was refused. The outer error means that
    /// a plane could not be read.
    pub(crate) fn patch(
        &mut self,
        patch: &Json,
        planes: &[StampedPlane],
        bytes_max: u64,
        salt: Salt,
        blocks: &Blocks,
    ) -> Result<Result<String, String>, Error> {
        let Some(members) = patch.as_object() else { return Ok(Err(wording::PATCH_NOT_OBJECT.into())) };

        // Check the change to every plane first.
        let mut effective = Vec::new();
        let mut skipped = Vec::new();
        for (name, change) in members {
            let Some(plane) = planes.iter().find(|plane| plane.name == *name) else {
                skipped.push(name.as_str());
                continue;
            };
            let old = self.open_draft(name, blocks)?;
            let has_effect = match change {
                Json::Null => old.as_object().is_some_and(|members| !members.is_empty()),
                Json::Object(_) => merge::changes(Some(old), change),
                _ => return Ok(Err(wording::plane_not_object(name))),
            };
            if !has_effect {
                continue;
            }
            if plane.read_only {
                return Ok(Err(wording::plane_read_only(name)));
            }
            effective.push((name, change));
        }

        // Then check the size that memory would have.
        let mut growth: BTreeMap<&String, i64> = BTreeMap::new();
        for &(name, change) in &effective {
            let draft = &self.drafts[name];
            let added = match change {
                Json::Null => EMPTY_BYTES as i64 - draft.bytes as i64,
                _ => merge::growth(&draft.value, change),
            };
            growth.insert(name, added);
        }
        let size = self.size_after(&growth);
        // An amendment can lower the limit below the current size, and memory must still be able to shrink.
        if size > bytes_max.max(self.size()) {
            return Ok(Err(wording::over_limit(Limit::MemoryBytes, bytes_max, size)));
        }

        // Nothing can fail from here on.
        let mut changed = Vec::new();
        for (name, change) in effective {
            let Some(old) = self.drafts.remove(name) else { continue };
            for key in merge::changed_keys(&old.value, change) {
                changed.push(format!("{name}.{key}"));
            }
            let bytes = old.bytes.saturating_add_signed(growth[name]);
            let value = if *change == Json::Null { Json::Object(Vec::new()) } else { old.value.merge(change) };
            self.drafts.insert(name.clone(), Draft { value, bytes, salt: Some(salt) });
        }
        Ok(Ok(wording::patched(&changed, &skipped, planes.iter().map(|plane| plane.name.as_str()))))
    }

    pub(crate) fn has_drafts(&self) -> bool {
        !self.drafts.is_empty()
    }

    /// Writes the planes that patches have changed, and discards every draft.
    pub(crate) fn seal_drafts(&mut self) {
        for (name, draft) in core::mem::take(&mut self.drafts) {
            let Some(salt) = draft.salt else { continue };
            self.sealed.0.remove(&name);
            self.blocks.remove(&name);
            if draft.bytes > EMPTY_BYTES {
                let (payload, block) = salt.derive(&draft.value.to_string());
                self.sealed.0.insert(name.clone(), payload);
                self.blocks.insert(name, block);
            }
        }
    }
}
