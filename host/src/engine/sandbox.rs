//! Runs an untrusted module, with no imports and with caps on fuel, memory and stack.
//!
//! Guests and wasm tools are called in the same way. The host asks `reseal_buffer` for room, writes the request there,
//! and calls `reseal_call` or `reseal_tool`. That returns `address << 32 | length` of the answer, which the host checks
//! against the module's memory before it reads it.

use std::sync::OnceLock;

use reseal_guest_abi::{ABI_VERSION, Format};
use reseal_kernel::Cid;
use rustix::process::{Resource, getrlimit};
use wasmtime::{
    Config, Instance, Memory, Store, StoreLimits, StoreLimitsBuilder, Strategy, Trap, TypedFunc, WasmParams,
    WasmResults,
};

use super::{Peak, cache};
use crate::{Error, ErrorKind, Result};

/// The stack that `docs/abi.md` promises. Wasm runs on the calling thread's stack, and Rust gives a new thread 2 MiB.
const STACK_BYTES: usize = 1 << 20;
/// Tables do not count towards the cap on memory, so their number and their size have caps of their own.
const TABLES_MAX: usize = 4;
const TABLE_ELEMENTS_MAX: usize = 1 << 16;
/// A 32-bit memory cannot grow past this, whatever its cap is.
const ADDRESSABLE_BYTES: u64 = 1 << 32;
/// Under a limit on address space, a memory reserves this much beyond its size. Growing past that moves it.
const LIMITED_HEADROOM_BYTES: u64 = 16 << 20;
/// Under the same limit, the guard region of a memory is one wasm page.
const LIMITED_GUARD_BYTES: u64 = 64 << 10;

/// The most that one call may use. Fuel differs between platforms and releases, so these are only backstops.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caps {
    pub(crate) fuel: u64,
    pub(crate) memory_bytes: u64,
}

/// Wasmtime's two compilers.
#[derive(Clone, Copy, Debug)]
pub(super) enum Compiler {
    /// Cranelift.
    Optimising,
    /// Winch.
    Baseline,
}

/// This process's one wasmtime engine for a compiler.
fn engine(compiler: Compiler) -> Result<&'static wasmtime::Engine> {
    static ENGINES: [OnceLock<Result<wasmtime::Engine>>; 2] = [OnceLock::new(), OnceLock::new()];
    let engine = ENGINES[compiler as usize].get_or_init(|| {
        wasmtime::Engine::new(&config(compiler))
            .map_err(|cause| Error::new(ErrorKind::Engine, format!("wasmtime cannot start here: {cause:#}")))
    });
    engine.as_ref().map_err(Error::clone)
}

fn config(compiler: Compiler) -> Config {
    let mut config = Config::new();
    config.strategy(match compiler {
        Compiler::Optimising => Strategy::Cranelift,
        Compiler::Baseline => Strategy::Winch,
    });
    config.consume_fuel(true).max_wasm_stack(STACK_BYTES).wasm_backtrace_max_frames(None);
    // Only backtraces need these, and they are a third of a compiled module.
    config.generate_address_map(false).native_unwind_info(false);
    // Copy-on-write keeps the initial memory in a file, which a full disk or a limit on file size would refuse.
    config.memory_init_cow(false);
    // A wasm tool must give the same bytes on every machine.
    config.cranelift_nan_canonicalization(true).wasm_relaxed_simd(false);
    // By default each memory reserves over 4 GiB of addresses to save bounds checks, and `ulimit -v` counts those.
    if getrlimit(Resource::As).current.is_some() {
        config.memory_reservation(0).memory_reservation_for_growth(LIMITED_HEADROOM_BYTES);
        config.memory_guard_size(LIMITED_GUARD_BYTES);
    }
    config
}

/// A compiled module that has no imports.
pub(crate) struct Module {
    compiled: wasmtime::Module,
    /// What errors call the module: "guest" or "wasm tool".
    role: &'static str,
}

impl Module {
    pub(crate) fn compile(wasm: &[u8], cid: Cid, role: &'static str) -> Result<Self> {
        Self::compile_with(Compiler::Optimising, wasm, cid, role)
    }

    /// Whether the cache seems to have optimised code for a module.
    pub(super) fn is_cached(cid: Cid) -> bool {
        engine(Compiler::Optimising).is_ok_and(|engine| cache::has(engine, cid))
    }

    pub(super) fn compile_with(compiler: Compiler, wasm: &[u8], cid: Cid, role: &'static str) -> Result<Self> {
        let compiled = cache::load_or_compile(engine(compiler)?, wasm, cid).map_err(|cause| {
            system_error(&cause).unwrap_or_else(|| module_error(role, format!("is not valid WebAssembly ({cause:#})")))
        })?;
        if let Some(import) = compiled.imports().next() {
            let fault = format!("imports {:?} from {:?}, and may have no imports", import.name(), import.module());
            return Err(module_error(role, fault));
        }
        Ok(Self { compiled, role })
    }

    pub(crate) fn expect_export(&self, name: &str) -> Result<()> {
        if self.compiled.get_export(name).is_none() {
            return Err(module_error(self.role, format!("does not export {name}")));
        }
        Ok(())
    }

    /// Starts an instance, and checks that it uses this host's version of the ABI.
    pub(crate) fn instantiate(&self, caps: Caps) -> Result<Sandbox> {
        let role = self.role;
        let mut store = Store::new(self.compiled.engine(), StoreLimits::default());
        store.limiter(|limits| limits);
        // A module can run code while it starts, so the caps come first.
        apply_caps(&mut store, caps)?;
        let instance = Instance::new(&mut store, &self.compiled, &[]).map_err(|cause| trap_error(role, &cause))?;
        let memory =
            instance.get_memory(&mut store, "memory").ok_or_else(|| module_error(role, "exports no memory"))?;

        let reseal_abi: TypedFunc<(), u32> = exported_function(&mut store, instance, role, "reseal_abi")?;
        let version = reseal_abi.call(&mut store, ()).map_err(|cause| trap_error(role, &cause))?;
        if version != ABI_VERSION {
            let fault = format!("speaks ABI version {version}, and this host speaks version {ABI_VERSION}");
            return Err(module_error(role, fault));
        }

        let reseal_buffer = exported_function(&mut store, instance, role, "reseal_buffer")?;
        Ok(Sandbox { store, instance, memory, reseal_buffer, reseal_call: None, role, peak: Peak::default() })
    }
}

/// An instance of a [`Module`].
pub(crate) struct Sandbox {
    store: Store<StoreLimits>,
    instance: Instance,
    memory: Memory,
    reseal_buffer: TypedFunc<u32, u32>,
    /// Only a guest has this. It is kept after its first use, since looking it up takes as long as a small call.
    reseal_call: Option<TypedFunc<u32, u64>>,
    pub(super) peak: Peak,
    role: &'static str,
}

impl Sandbox {
    /// Sends a guest a request in postcard, and returns its response.
    pub(super) fn call_guest(&mut self, request: &[u8], caps: Caps) -> Result<&[u8]> {
        let reseal_call = match self.reseal_call.take() {
            Some(function) => function,
            None => exported_function(&mut self.store, self.instance, self.role, "reseal_call")?,
        };
        self.reseal_call = Some(reseal_call.clone());
        self.exchange(reseal_call, Format::Postcard as u32, request, caps)
    }

    /// Calls a wasm tool, and returns its status byte followed by its content.
    pub(crate) fn call_tool(&mut self, arguments: &[u8], caps: Caps) -> Result<&[u8]> {
        let reseal_tool = exported_function(&mut self.store, self.instance, self.role, "reseal_tool")?;
        self.exchange(reseal_tool, (), arguments, caps)
    }

    fn exchange<P: WasmParams>(
        &mut self,
        function: TypedFunc<P, u64>,
        parameters: P,
        request: &[u8],
        caps: Caps,
    ) -> Result<&[u8]> {
        apply_caps(&mut self.store, caps)?;
        let role = self.role;
        let out_of_bounds = || module_error(role, "returned a pointer outside its memory");

        let length = u32::try_from(request.len())
            .map_err(|_| Error::new(ErrorKind::OverLimit, "a request to a module is larger than 4 GiB"))?;
        let address = self.reseal_buffer.call(&mut self.store, length).map_err(|cause| trap_error(role, &cause))?;
        self.memory.write(&mut self.store, address as usize, request).map_err(|_| out_of_bounds())?;

        let packed = function.call(&mut self.store, parameters).map_err(|cause| trap_error(role, &cause))?;
        self.record_peak(caps);

        let answer_address = (packed >> 32) as usize;
        let answer_length = packed as u32 as usize;
        let from_answer = self.memory.data(&self.store).get(answer_address..).ok_or_else(out_of_bounds)?;
        from_answer.get(..answer_length).ok_or_else(out_of_bounds)
    }

    /// Notes what the call that has just ended used of `caps`.
    fn record_peak(&mut self, caps: Caps) {
        let fuel = caps.fuel - self.store.get_fuel().unwrap_or(0);
        let memory_bytes = self.memory.data_size(&self.store) as u64;
        // The cap is divided first, because `fuel * 100` could overflow.
        let fuel_percent = fuel / (caps.fuel / 100);
        let memory_percent = memory_bytes * 100 / caps.memory_bytes.min(ADDRESSABLE_BYTES);
        self.peak = self.peak.max(Peak { fuel, memory_bytes, backstop_percent: fuel_percent.max(memory_percent) });
    }
}

fn apply_caps(store: &mut Store<StoreLimits>, caps: Caps) -> Result<()> {
    *store.data_mut() = StoreLimitsBuilder::new()
        .memory_size(caps.memory_bytes.try_into().unwrap_or(usize::MAX))
        .table_elements(TABLE_ELEMENTS_MAX)
        // The cap on size applies to each memory, so a second one would double it.
        .memories(1)
        .tables(TABLES_MAX)
        .trap_on_grow_failure(true)
        .build();
    store.set_fuel(caps.fuel).map_err(|cause| Error::new(ErrorKind::Engine, cause))
}

fn exported_function<P: WasmParams, R: WasmResults>(
    store: &mut Store<StoreLimits>,
    instance: Instance,
    role: &str,
    name: &str,
) -> Result<TypedFunc<P, R>> {
    instance
        .get_typed_func(store, name)
        .map_err(|_| module_error(role, format!("does not export {name} as the ABI describes it")))
}

/// An error that is the module's fault. `fault` completes a sentence that starts with "the guest" or "the wasm tool".
pub(super) fn module_error(role: &str, fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Guest, format!("the {role} {fault}"))
        .with_hint("nothing was sealed. Rebuild it against this release, or use another")
}

/// The error to report if `cause` came from the operating system, in which case the module is not to blame.
fn system_error(cause: &wasmtime::Error) -> Option<Error> {
    let is_from_system = cause.chain().any(|link| link.is::<rustix::io::Errno>() || link.is::<std::io::Error>())
        || cause.is::<wasmtime::OutOfMemory>();
    if !is_from_system {
        return None;
    }
    let error = Error::new(ErrorKind::Engine, format!("the system gave wasmtime no memory ({cause:#})"));
    Some(error.with_hint("free some, or raise the limit of `ulimit -v`"))
}

/// The error for a module that stopped before it returned.
fn trap_error(role: &str, cause: &wasmtime::Error) -> Error {
    if let Some(error) = system_error(cause) {
        return error;
    }
    let exhausted = |fault: &str| module_error(role, fault).with_kind(ErrorKind::Exhausted);
    match cause.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => exhausted("ran out of fuel"),
        Some(Trap::StackOverflow) => exhausted("overflowed its stack"),
        Some(trap) => module_error(role, format!("trapped ({trap})")),
        // A module has no imports, so only the limiter can stop it without a trap.
        None => exhausted(&format!("passed its memory cap ({})", cause.root_cause())),
    }
}
