//! A WebAssembly module as a pure tool: no imports, and a fresh instance for each call.

use reseal_kernel::{Call, Cid, Codec};

use super::{Outcome, Runner};
use crate::{
    ErrorKind, Result,
    engine::sandbox::{Caps, Module},
};

const CAPS: Caps = Caps { fuel: 2_000_000_000, memory_bytes: 256 << 20 };

/// A module built with `export_tool!`, or to the same ABI.
pub struct WasmTool(Module);

impl WasmTool {
    /// Compiles the module, and checks that it is fit to be a tool.
    pub fn new(wasm: &[u8]) -> Result<Self> {
        let module = Module::compile(wasm, Cid::of(Codec::Raw, wasm), "wasm tool")?;
        module.instantiate(CAPS)?;
        module.expect_export("reseal_tool")?;
        Ok(Self(module))
    }
}

impl Runner for WasmTool {
    fn run(&self, call: &Call, bytes_max: u64) -> Outcome {
        let outcome = self.0.instantiate(CAPS).and_then(|mut sandbox| {
            Ok(match sandbox.call_tool(call.arguments.as_bytes(), CAPS)?.split_first() {
                Some((_, content)) if content.len() as u64 > bytes_max => Outcome::Oversize(content.len() as u64),
                Some((0, content)) => Outcome::Done(content.into()),
                Some((1, content)) => Outcome::Failed(content.into()),
                _ => Outcome::Failed("the tool gave a malformed answer".into()),
            })
        });
        // A replay compares these words, so they cannot be the engine's own.
        outcome.unwrap_or_else(|error| match error.typed_kind() {
            // Another machine may have the memory that this one lacked, so that is no trap.
            ErrorKind::Exhausted | ErrorKind::Engine => Outcome::Exhausted,
            _ => Outcome::Failed("the tool trapped".into()),
        })
    }
}
