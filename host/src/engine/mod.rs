//! What runs the kernel: a guest in wasmtime, or the same dispatch natively.

mod cache;
mod kernel;
pub(crate) mod sandbox;

use std::{
    borrow::Cow,
    path::Path,
    sync::{Arc, OnceLock},
};

pub(crate) use kernel::Kernel;
use reseal_guest_abi::{Format, Request, Response, Session};
use reseal_kernel::{Cid, Codec, LocalTools, Tool};
use sandbox::{Caps, Module, Sandbox};

use crate::{Error, Result, text_file};

const STOCK_GUEST: &[u8] = include_bytes!("../../guest/guest.wasm");
pub(crate) const MODULE_BYTES_MAX: u64 = 32 << 20;

/// What runs the kernel. Clones share the compiled guest.
#[derive(Clone)]
pub struct Engine(Arc<Kind>);

enum Kind {
    Wasm { guest: Cow<'static, [u8]>, compiled: OnceLock<Result<Module>> },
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
        Self(Arc::new(Kind::Wasm { guest: guest.into(), compiled: OnceLock::new() }))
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
        self.guest().map(|guest| Cid::of(Codec::Raw, guest))
    }

    /// The pure tools that are compiled into the guest.
    pub fn local_tools(&self) -> Result<Vec<Tool>> {
        Kernel::new(self).local_tools()
    }

    /// A fresh instance, to speak the ABI with directly.
    pub fn instance(&self) -> Result<Instance> {
        Ok(Instance(match &*self.0 {
            Kind::Native(local_tools) => Running::Native(Box::new(Session::new(local_tools.clone()))),
            Kind::Wasm { guest, compiled } => {
                let module = compiled.get_or_init(|| Module::compile(guest, "guest")).as_ref().map_err(Error::clone)?;
                Running::Wasm { sandbox: Box::new(module.instantiate(guest_caps(0))?), load: Load::default() }
            }
        }))
    }
}

/// The backstops for a call, given how many bytes it may have to work on.
///
/// They sit far above what the kernel's own limits let it use. The most work for a byte is a
/// reply whose every call patches a full memory.
fn guest_caps(bytes: u64) -> Caps {
    Caps {
        fuel: bytes.saturating_mul(30_000).saturating_add(1_500_000_000),
        memory_bytes: bytes.saturating_mul(96).saturating_add(256 << 20),
    }
}

/// What the host has asked of a guest. A guest keeps blocks between calls, so the largest counts.
#[derive(Default)]
struct Load {
    this_op: u64,
    largest_op: u64,
}

/// One running guest, or one native session.
pub struct Instance(Running);

enum Running {
    Wasm { sandbox: Box<Sandbox>, load: Load },
    Native(Box<Session>),
}

impl Instance {
    /// Makes one call. After an error the instance must be dropped.
    pub fn call(&mut self, request: Request) -> Result<Response> {
        let (sandbox, load) = match &mut self.0 {
            Running::Native(session) => return Ok(session.handle(request)),
            Running::Wasm { sandbox, load } => (sandbox, load),
        };
        let encoded = Format::Postcard.encode(&request).map_err(|why| Error::new("event", why))?;
        drop(request);
        load.this_op += encoded.len() as u64;
        load.largest_op = load.largest_op.max(load.this_op);
        let answer = sandbox.call_guest(&encoded, guest_caps(load.largest_op))?;
        let response = Format::Postcard
            .decode(answer)
            .map_err(|why| kernel::misbehaved(format!("gave an answer that cannot be read ({why})")))?;
        if !matches!(response, Response::Need(_)) {
            load.this_op = 0;
        }
        Ok(response)
    }
}
