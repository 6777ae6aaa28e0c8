//! What runs the kernel: a guest in wasmtime, or the same dispatch natively.

mod cache;
mod kernel;
pub(crate) mod sandbox;

use std::{
    borrow::Cow,
    path::Path,
    sync::{Arc, OnceLock},
};

pub(crate) use cache::cache_folder;
pub(crate) use kernel::Kernel;
use reseal_guest_abi::{Format, Request, Response, Session};
use reseal_kernel::{Cid, Codec, Limit, LocalTools, Tool};
use sandbox::{Caps, Module, Sandbox};

use crate::{Error, ErrorKind, Result, text_file};

const STOCK_GUEST: &[u8] = include_bytes!("../../guest/guest.wasm");
pub(crate) const MODULE_BYTES_MAX: u64 = 32 << 20;
const BASE_FUEL: u64 = 1_500_000_000;
const FUEL_PER_BYTE: u64 = 30_000;
/// A guest cannot buy itself more fuel than this by answering at length.
const ANSWER_BYTES_FUELLED: u64 = 1 << 20;
const BASE_MEMORY_BYTES: u64 = 256 << 20;
const MEMORY_PER_BYTE: u64 = 96;

/// What runs the kernel. Clones share the compiled guest.
#[derive(Clone)]
pub struct Engine(Arc<Kind>);

enum Kind {
    Wasm { guest: Cow<'static, [u8]>, cid: OnceLock<Cid>, compiled: OnceLock<Result<Module>> },
    Native(LocalTools),
}

impl Default for Engine {
    fn default() -> Self {
        Self::wasm()
    }
}

impl Engine {
    /// The stock guest in wasmtime.
    pub fn wasm() -> Self {
        Self::with_guest(STOCK_GUEST)
    }

    /// A guest of one's own in wasmtime. It is not trusted.
    pub fn with_guest(guest: impl Into<Cow<'static, [u8]>>) -> Self {
        Self(Arc::new(Kind::Wasm { guest: guest.into(), cid: OnceLock::new(), compiled: OnceLock::new() }))
    }

    /// The guest in a file.
    pub fn with_guest_file(path: &Path) -> Result<Self> {
        Ok(Self::with_guest(text_file::read_bytes(path, MODULE_BYTES_MAX)?))
    }

    /// The kernel compiled into this program, with no sandbox.
    pub fn native(local_tools: LocalTools) -> Self {
        Self(Arc::new(Kind::Native(local_tools)))
    }

    /// The guest's bytes, unless the engine is native.
    pub fn guest(&self) -> Option<&[u8]> {
        if let Kind::Wasm { guest, .. } = &*self.0 { Some(guest) } else { None }
    }

    /// The guest's hash.
    pub fn guest_cid(&self) -> Option<Cid> {
        let Kind::Wasm { guest, cid, .. } = &*self.0 else { return None };
        Some(*cid.get_or_init(|| Cid::of(Codec::Raw, guest)))
    }

    /// The pure tools that are compiled into the guest.
    pub fn local_tools(&self) -> Result<Vec<Tool>> {
        Kernel::new(self).local_tools()
    }

    /// A fresh instance, to speak the ABI with directly.
    pub fn instance(&self) -> Result<Instance> {
        Ok(Instance(match &*self.0 {
            Kind::Native(local_tools) => Running::Native(Box::new(Session::new(local_tools.clone()))),
            Kind::Wasm { guest, cid, compiled } => {
                let cid = *cid.get_or_init(|| Cid::of(Codec::Raw, guest));
                let module =
                    compiled.get_or_init(|| Module::compile(guest, cid, "guest")).as_ref().map_err(Error::clone)?;
                Running::Wasm { sandbox: Box::new(module.instantiate(Load::default().caps())?), load: Load::default() }
            }
        }))
    }
}

/// What a guest has had to work on. It keeps blocks between calls, so the largest counts.
#[derive(Default)]
struct Load {
    this_op: u64,
    largest_op: u64,
    /// Memory can grow by small patches, and then shows only in what the guest returns.
    largest_answer: u64,
}

impl Load {
    /// The backstops for a call. They sit well above what the kernel's own limits let it use.
    fn caps(&self) -> Caps {
        let fuel = FUEL_PER_BYTE.saturating_mul(self.largest_op + self.largest_answer.min(ANSWER_BYTES_FUELLED));
        let held = self.largest_op + self.largest_answer.min(Limit::MemoryBytes.ceiling());
        Caps {
            fuel: fuel.saturating_add(BASE_FUEL),
            memory_bytes: held.saturating_mul(MEMORY_PER_BYTE).saturating_add(BASE_MEMORY_BYTES),
        }
    }
}

/// The most that one call into a guest has taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Peak {
    /// Wasmtime's fuel, which differs between platforms and releases.
    pub fuel: u64,
    /// The guest's memory.
    pub memory_bytes: u64,
    /// The largest share of the fuel or memory backstop, in percent.
    pub backstop_percent: u64,
}

impl Peak {
    pub(crate) fn max(self, other: Self) -> Self {
        let (fuel, memory_bytes) = (self.fuel.max(other.fuel), self.memory_bytes.max(other.memory_bytes));
        Self { fuel, memory_bytes, backstop_percent: self.backstop_percent.max(other.backstop_percent) }
    }
}

/// One running guest, or one native session.
pub struct Instance(Running);

enum Running {
    Wasm { sandbox: Box<Sandbox>, load: Load },
    Native(Box<Session>),
}

impl Instance {
    /// The most that a call has taken so far. The native engine counts nothing.
    pub fn peak(&self) -> Peak {
        if let Running::Wasm { sandbox, .. } = &self.0 { sandbox.peak } else { Peak::default() }
    }

    /// Makes one call. After an error the instance must be dropped.
    pub fn call(&mut self, request: Request) -> Result<Response> {
        let (sandbox, load) = match &mut self.0 {
            Running::Native(session) => return Ok(session.handle(request)),
            Running::Wasm { sandbox, load } => (sandbox, load),
        };
        let encoded = Format::Postcard.encode(&request).map_err(|why| Error::new(ErrorKind::Event, why))?;
        drop(request);
        load.this_op += encoded.len() as u64;
        load.largest_op = load.largest_op.max(load.this_op);
        let answer = sandbox.call_guest(&encoded, load.caps())?;
        load.largest_answer = load.largest_answer.max(answer.len() as u64);
        let response = Format::Postcard
            .decode_response(answer)
            .map_err(|why| kernel::misbehaved(format!("gave an answer that cannot be read ({why})")))?;
        if !matches!(response, Response::Need(_)) {
            load.this_op = 0;
        }
        Ok(response)
    }
}
