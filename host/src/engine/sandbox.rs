//! Runs a module that is not trusted: no imports, and caps on fuel, memory and stack.

use std::sync::OnceLock;

use reseal_guest_abi::{ABI_VERSION, Format};
use reseal_kernel::Cid;
use rustix::process::{Resource, getrlimit};
use wasmtime::{
    Config, Instance, Memory, Store, StoreLimits, StoreLimitsBuilder, Trap, TypedFunc, WasmParams, WasmResults,
};

use super::{Peak, cache};
use crate::{Error, ErrorKind, Result};

const STACK_BYTES: usize = 1 << 20;
const TABLE_ELEMENTS_MAX: usize = 1 << 16;
/// Under a limit on address space, a memory reserves this much beyond its size. Growing past that moves it.
const LIMITED_HEADROOM_BYTES: u64 = 16 << 20;
/// One page of wasm.
const LIMITED_GUARD_BYTES: u64 = 64 << 10;

/// Backstops. Passing one seals nothing, since fuel differs between platforms and releases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caps {
    pub(crate) fuel: u64,
    pub(crate) memory_bytes: u64,
}

fn engine() -> Result<&'static wasmtime::Engine> {
    static ENGINE: OnceLock<Result<wasmtime::Engine>> = OnceLock::new();
    let engine = ENGINE.get_or_init(|| {
        let mut config = Config::new();
        config.consume_fuel(true).max_wasm_stack(STACK_BYTES).wasm_backtrace_max_frames(None);
        // Only backtraces need these, and they are a third of a compiled module.
        config.generate_address_map(false).native_unwind_info(false);
        // Its image of memory is a file, which a full disk or a limit on file size would refuse.
        config.memory_init_cow(false);
        // A wasm tool must give the same bytes on every machine.
        config.cranelift_nan_canonicalization(true).wasm_relaxed_simd(false);
        // By default each memory reserves over 4 GiB of addresses, which saves bounds checks. `ulimit -v` counts those.
        if getrlimit(Resource::As).current.is_some() {
            config.memory_reservation(0).memory_reservation_for_growth(LIMITED_HEADROOM_BYTES);
            config.memory_guard_size(LIMITED_GUARD_BYTES);
        }
        wasmtime::Engine::new(&config)
            .map_err(|cause| Error::new(ErrorKind::Engine, format!("wasmtime cannot start here: {cause:#}")))
    });
    engine.as_ref().map_err(Error::clone)
}

/// A compiled module, and what to call it in errors.
pub(crate) struct Module(wasmtime::Module, &'static str);

pub(super) fn unfit(role: &str, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Guest, format!("the {role} {why}"))
        .with_hint("nothing was sealed. Rebuild it against this release, or use another")
}

impl Module {
    pub(crate) fn compile(wasm: &[u8], cid: Cid, role: &'static str) -> Result<Self> {
        let module = cache::load_or_compile(engine()?, wasm, cid).map_err(|cause| {
            system_refusal(&cause).unwrap_or_else(|| unfit(role, format!("is not valid WebAssembly ({cause:#})")))
        })?;
        if let Some(import) = module.imports().next() {
            return Err(unfit(
                role,
                format!("imports {:?} from {:?}, and may have no imports", import.name(), import.module()),
            ));
        }
        Ok(Self(module, role))
    }

    pub(crate) fn expect_export(&self, name: &str) -> Result<()> {
        self.0.get_export(name).map(drop).ok_or_else(|| unfit(self.1, format!("does not export {name}")))
    }

    pub(crate) fn instantiate(&self, caps: Caps) -> Result<Sandbox> {
        let (mut store, role) = (Store::new(engine()?, StoreLimits::default()), self.1);
        store.limiter(|limits| limits);
        apply(&mut store, caps)?;
        let instance = Instance::new(&mut store, &self.0, &[]).map_err(|cause| trapped(role, &cause))?;
        let memory = instance.get_memory(&mut store, "memory").ok_or_else(|| unfit(role, "exports no memory"))?;
        let version: TypedFunc<(), u32> = export(&mut store, instance, role, "reseal_abi")?;
        match version.call(&mut store, ()).map_err(|cause| trapped(role, &cause))? {
            ABI_VERSION => {
                let buffer = export(&mut store, instance, role, "reseal_buffer")?;
                Ok(Sandbox { store, instance, memory, buffer, call: None, role, peak: Peak::default() })
            }
            other => {
                Err(unfit(role, format!("speaks ABI version {other}, and this host speaks version {ABI_VERSION}")))
            }
        }
    }
}

fn apply(store: &mut Store<StoreLimits>, caps: Caps) -> Result<()> {
    let limits = StoreLimitsBuilder::new().memory_size(caps.memory_bytes.try_into().unwrap_or(usize::MAX));
    *store.data_mut() =
        limits.table_elements(TABLE_ELEMENTS_MAX).memories(1).tables(4).trap_on_grow_failure(true).build();
    store.set_fuel(caps.fuel).map_err(|cause| Error::new(ErrorKind::Engine, cause))
}

/// The error to give if it was the operating system that refused, which says nothing about the module.
fn system_refusal(cause: &wasmtime::Error) -> Option<Error> {
    let is_from_system = cause.chain().any(|link| link.is::<rustix::io::Errno>() || link.is::<std::io::Error>())
        || cause.is::<wasmtime::OutOfMemory>();
    let why = format!("the system gave wasmtime no memory ({cause:#}); free some, or raise the limit of `ulimit -v`");
    is_from_system.then(|| Error::new(ErrorKind::Engine, why))
}

fn trapped(role: &str, cause: &wasmtime::Error) -> Error {
    if let Some(error) = system_refusal(cause) {
        return error;
    }
    let spent = |what: &str| Error::new(ErrorKind::Exhausted, unfit(role, what));
    match cause.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => spent("ran out of fuel"),
        Some(Trap::StackOverflow) => spent("overflowed its stack"),
        Some(trap) => unfit(role, format!("trapped ({trap})")),
        // With no imports, only the limiter is left to stop a module without a trap.
        None => spent(&format!("passed its memory cap ({})", cause.root_cause())),
    }
}

fn export<P: WasmParams, R: WasmResults>(
    store: &mut Store<StoreLimits>,
    instance: Instance,
    role: &str,
    name: &str,
) -> Result<TypedFunc<P, R>> {
    instance
        .get_typed_func(store, name)
        .map_err(|_| unfit(role, format!("does not export {name} as the ABI describes it")))
}

/// An instance of a [`Module`].
pub(crate) struct Sandbox {
    store: Store<StoreLimits>,
    instance: Instance,
    memory: Memory,
    buffer: TypedFunc<u32, u32>,
    /// Kept, since a look-up takes as long as a small call.
    call: Option<TypedFunc<u32, u64>>,
    pub(super) peak: Peak,
    role: &'static str,
}

impl Sandbox {
    fn exchange<P: WasmParams>(
        &mut self,
        (function, parameters): (TypedFunc<P, u64>, P),
        request: &[u8],
        caps: Caps,
    ) -> Result<&[u8]> {
        apply(&mut self.store, caps)?;
        let role = self.role;
        let wild = || unfit(role, "returned a pointer outside its memory");
        let length = u32::try_from(request.len())
            .map_err(|_| Error::new(ErrorKind::OverLimit, "a request to a module is larger than 4 GiB"))?;
        let address = self.buffer.call(&mut self.store, length).map_err(|cause| trapped(role, &cause))?;
        self.memory.write(&mut self.store, address as usize, request).map_err(|_| wild())?;
        let answer = function.call(&mut self.store, parameters).map_err(|cause| trapped(role, &cause))?;
        let (fuel, memory_bytes) =
            (caps.fuel - self.store.get_fuel().unwrap_or(0), self.memory.data_size(&self.store) as u64);
        let backstop_percent = (fuel / (caps.fuel / 100)).max(memory_bytes * 100 / caps.memory_bytes.min(1 << 32));
        self.peak = self.peak.max(Peak { fuel, memory_bytes, backstop_percent });
        let (address, length) = ((answer >> 32) as usize, answer as u32 as usize);
        self.memory.data(&self.store).get(address..).and_then(|rest| rest.get(..length)).ok_or_else(wild)
    }

    pub(super) fn call_guest(&mut self, request: &[u8], caps: Caps) -> Result<&[u8]> {
        let call =
            self.call.take().map_or_else(|| export(&mut self.store, self.instance, self.role, "reseal_call"), Ok)?;
        let call = self.call.insert(call).clone();
        self.exchange((call, Format::Postcard as u32), request, caps)
    }

    pub(crate) fn call_tool(&mut self, arguments: &[u8], caps: Caps) -> Result<&[u8]> {
        let tool = export(&mut self.store, self.instance, self.role, "reseal_tool")?;
        self.exchange((tool, ()), arguments, caps)
    }
}
