//! Runs the kernel, either as a guest in wasmtime or natively through the same dispatch.
//!
//! An [`Engine`] holds a guest, and compiles it on first use. An [`Instance`] is one running copy, which answers one
//! request of the ABI at a time. The rest of the host uses [`Kernel`], which wraps an instance in typed calls.

mod backstops;
mod cache;
mod kernel;
pub(crate) mod sandbox;
mod stock;

use std::{
    borrow::Cow,
    path::Path,
    sync::{Arc, OnceLock},
};

use backstops::Load;
pub(crate) use cache::cache_folder;
pub(crate) use kernel::Kernel;
use reseal_guest_abi::{Format, Request, Response, Session};
use reseal_kernel::{Cid, Codec, LocalTools, Tool};
use sandbox::{Module, Sandbox};

use crate::{Error, ErrorKind, Result, text_file};

/// The largest guest or wasm tool. A module may come from a stranger's bundle, and no fuel limits its compilation.
pub(crate) const MODULE_BYTES_MAX: u64 = 32 << 20;

/// What runs the kernel. Clones share the compiled guest.
#[derive(Clone)]
pub struct Engine(Arc<Kind>);

enum Kind {
    Stock,
    Custom { guest: Cow<'static, [u8]>, cid: OnceLock<Cid>, compiled: OnceLock<Result<Module>> },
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
        Self(Arc::new(Kind::Stock))
    }

    /// A custom guest in wasmtime. It is not trusted.
    pub fn with_guest(guest: impl Into<Cow<'static, [u8]>>) -> Self {
        Self(Arc::new(Kind::Custom { guest: guest.into(), cid: OnceLock::new(), compiled: OnceLock::new() }))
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
        match &*self.0 {
            Kind::Stock => Some(stock::GUEST),
            Kind::Custom { guest, .. } => Some(guest),
            Kind::Native(_) => None,
        }
    }

    /// The guest's hash.
    pub fn guest_cid(&self) -> Option<Cid> {
        match &*self.0 {
            Kind::Stock => Some(*stock::GUEST_CID),
            Kind::Custom { guest, cid, .. } => Some(*cid.get_or_init(|| Cid::of(Codec::Raw, guest))),
            Kind::Native(_) => None,
        }
    }

    /// Waits until new instances run optimised code.
    ///
    /// Where the module cache is empty, the stock guest starts as code that is quick to compile and slower to run. It is
    /// optimised in the background a few seconds later. Call this first if much work is about to start.
    pub fn optimise(&self) -> Result<()> {
        match &*self.0 {
            Kind::Stock => stock::optimised().map(drop),
            Kind::Custom { .. } | Kind::Native(_) => Ok(()),
        }
    }

    /// The pure tools that are compiled into the guest.
    pub fn local_tools(&self) -> Result<Vec<Tool>> {
        Kernel::new(self).local_tools()
    }

    /// Starts a fresh instance, for a caller that uses the ABI directly.
    pub fn instance(&self) -> Result<Instance> {
        let module = match &*self.0 {
            Kind::Native(local_tools) => {
                return Ok(Instance(Running::Native(Box::new(Session::new(local_tools.clone())))));
            }
            Kind::Stock => stock::module()?,
            Kind::Custom { guest, cid, compiled } => {
                let cid = *cid.get_or_init(|| Cid::of(Codec::Raw, guest));
                let compiled = compiled.get_or_init(|| Module::compile(guest, cid, "guest"));
                compiled.as_ref().map_err(Error::clone)?
            }
        };
        let load = Load::default();
        let sandbox = Box::new(module.instantiate(load.caps())?);
        Ok(Instance(Running::Wasm { sandbox, load }))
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
        Self {
            fuel: self.fuel.max(other.fuel),
            memory_bytes: self.memory_bytes.max(other.memory_bytes),
            backstop_percent: self.backstop_percent.max(other.backstop_percent),
        }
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
        // A request can hold large blocks, which need not stay in memory beside their encoding.
        drop(request);
        load.record_request(encoded.len() as u64);
        let answer = sandbox.call_guest(&encoded, load.caps())?;
        load.record_answer(answer.len() as u64);
        let response = Format::Postcard
            .decode_response(answer)
            .map_err(|why| kernel::misbehaved(format!("gave an answer that cannot be read ({why})")))?;
        if !matches!(response, Response::Need(_)) {
            load.end_operation();
        }
        Ok(response)
    }
}
