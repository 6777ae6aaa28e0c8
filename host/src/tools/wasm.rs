//! Runs a WebAssembly module as a pure tool, with no imports and a fresh instance for each call.
//!
//! The module answers with one status byte followed by the content. A replay runs the tool again and compares the
//! results, so the texts of the failures here are part of the ABI and must not change.

use reseal_kernel::{Call, Cid, Codec};

use super::{Outcome, Runner};
use crate::{
    ErrorKind, Result,
    engine::sandbox::{Caps, Module},
};

/// The caps that `docs/abi.md` promises. Lowering one could keep a recorded call from being replayed.
const CAPS: Caps = Caps { fuel: 2_000_000_000, memory_bytes: 256 << 20 };

const STATUS_DONE: u8 = 0;
const STATUS_FAILED: u8 = 1;

/// A module built with `export_tool!`, or to the same ABI.
pub struct WasmTool(Module);

impl WasmTool {
    /// Compiles the module, and checks that it has the exports of a tool.
    pub fn new(wasm: &[u8]) -> Result<Self> {
        let module = Module::compile(wasm, Cid::of(Codec::Raw, wasm), "wasm tool")?;
        module.instantiate(CAPS)?;
        module.expect_export("reseal_tool")?;
        Ok(Self(module))
    }

    fn call(&self, arguments: &str, bytes_max: u64) -> Result<Outcome> {
        let mut instance = self.0.instantiate(CAPS)?;
        let answer = instance.call_tool(arguments.as_bytes(), CAPS)?;
        Ok(read_answer(answer, bytes_max))
    }
}

impl Runner for WasmTool {
    fn run(&self, call: &Call, bytes_max: u64) -> Outcome {
        self.call(&call.arguments, bytes_max).unwrap_or_else(|error| match error.typed_kind() {
            // Another machine may have the memory that this one lacked, so that does not count as a trap.
            ErrorKind::Exhausted | ErrorKind::Engine => Outcome::Exhausted,
            // Wasmtime's own message could change between releases.
            _ => Outcome::Failed("the tool trapped".into()),
        })
    }
}

fn read_answer(answer: &[u8], bytes_max: u64) -> Outcome {
    match answer.split_first() {
        Some((_, content)) if content.len() as u64 > bytes_max => Outcome::Oversize(content.len() as u64),
        Some((&STATUS_DONE, content)) => Outcome::Done(content.into()),
        Some((&STATUS_FAILED, content)) => Outcome::Failed(content.into()),
        _ => Outcome::Failed("the tool gave a malformed answer".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_byte_is_the_status() {
        let malformed = Outcome::Failed("the tool gave a malformed answer".into());
        assert_eq!(read_answer(b"\x00ok", 10), Outcome::Done("ok".into()));
        assert_eq!(read_answer(b"\x01no", 10), Outcome::Failed("no".into()));
        assert_eq!(read_answer(b"\x02what", 10), malformed);
        assert_eq!(read_answer(b"", 10), malformed);
    }

    #[test]
    fn the_status_does_not_count_towards_the_size() {
        assert_eq!(read_answer(b"\x00abc", 3), Outcome::Done("abc".into()));
        assert_eq!(read_answer(b"\x00abcd", 3), Outcome::Oversize(4));
    }
}
