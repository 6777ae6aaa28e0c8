//! Lists the steps that changed one value in an agent's memory.

use reseal_kernel::Cid;
use reseal_wire::json::Raw;

use crate::{Change, Error, ErrorKind, LogEntry, Result, Snapshot};

impl Snapshot {
    /// The steps that changed the value at a JSON Pointer into memory, each with the change.
    pub fn memory_changes(&self, pointer: &str) -> Result<Vec<(LogEntry, Change)>> {
        self.each_memory_change(pointer)?.collect()
    }

    /// Like [`Self::memory_changes`], but reads each step only when the iterator reaches it.
    pub(crate) fn each_memory_change<'a>(
        &'a self,
        pointer: &'a str,
    ) -> Result<impl Iterator<Item = Result<(LogEntry, Change)>> + 'a> {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return Err(Error::new(ErrorKind::Usage, format!("{pointer:?} is no JSON Pointer"))
                .with_hint("write one such as /intents/goal"));
        }
        let chain = self.source().chain(self.root, 0)?;
        let mut watch = Watch { pointer, memory: None, value: None };
        Ok(chain.into_iter().filter_map(move |root| watch.advance_to(&self.at_root(root)).transpose()))
    }
}

/// Follows one value along a chain.
struct Watch<'a> {
    pointer: &'a str,
    /// The memory block of the previous step. While that stays the same, memory need not be read.
    memory: Option<Cid>,
    /// The value at the previous step, as JSON text.
    value: Option<String>,
}

impl Watch<'_> {
    /// Moves to the next step, and returns its entry and the change if it changed the value.
    fn advance_to(&mut self, step: &Snapshot) -> Result<Option<(LogEntry, Change)>> {
        let memory = step.checkpoint()?.memory;
        if memory == self.memory {
            return Ok(None);
        }
        self.memory = memory;

        let value = value_at(&step.memory()?, self.pointer);
        if value == self.value {
            return Ok(None);
        }
        let change = Change::new(self.pointer, self.value.as_deref(), value.as_deref());
        self.value = value;
        Ok(Some((step.entry()?, change)))
    }
}

/// The JSON text at `pointer`, or the marker if the plane that held it was erased.
fn value_at(memory: &str, pointer: &str) -> Option<String> {
    let memory = Raw::parse(memory);
    // The pointer's first token, which follows its leading slash, names the plane.
    let plane_pointer = pointer.split('/').take(2).collect::<Vec<_>>().join("/");
    let plane = memory.pointer(&plane_pointer);
    // Only the marker of an erased plane is a string.
    let value = if plane.string().is_some() { plane } else { memory.pointer(pointer) };
    value.json().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_in_an_erased_plane_reads_as_the_marker() {
        let memory = r#"{"facts":{"n":1.50},"intents":"[erased]"}"#;
        assert_eq!(value_at(memory, "/facts/n").as_deref(), Some("1.50"));
        assert_eq!(value_at(memory, "/facts/absent"), None);
        assert_eq!(value_at(memory, "/intents/goal").as_deref(), Some(r#""[erased]""#));
        assert_eq!(value_at(memory, "").as_deref(), Some(memory));
    }
}
