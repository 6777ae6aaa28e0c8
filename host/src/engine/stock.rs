//! The guest that this crate embeds, and the choice of a compiler for it.
//!
//! Optimised code takes about a second to compile, which every new container would spend before its first step. So a
//! process that finds none in the cache starts with the baseline compiler, which is several times quicker and gives
//! slower code. If the process lasts, it compiles optimised code in the background, for its later instances and for the
//! cache. Both compilers count fuel and give the same answers.
//!
//! Only this guest is treated so. A stranger's module always goes to the optimising compiler, which has had far more
//! scrutiny.

use std::{
    sync::{LazyLock, Mutex, OnceLock, PoisonError},
    thread,
    time::Duration,
};

use reseal_kernel::{Cid, Codec};

use super::sandbox::{Compiler, Module};
use crate::Result;

pub(super) const GUEST: &[u8] = include_bytes!("../../guest/guest.wasm");
pub(super) static GUEST_CID: LazyLock<Cid> = LazyLock::new(|| Cid::of(Codec::Raw, GUEST));

/// A process that ends sooner than this would throw away a compilation that it had begun.
const OPTIMISE_AFTER: Duration = Duration::from_secs(2);

static OPTIMISED: OnceLock<Module> = OnceLock::new();

/// The best code that can be had without a long wait.
pub(super) fn module() -> Result<&'static Module> {
    static BASELINE: OnceLock<Option<Module>> = OnceLock::new();
    if let Some(module) = OPTIMISED.get() {
        return Ok(module);
    }
    BASELINE.get_or_init(baseline_unless_cached).as_ref().map_or_else(optimised, Ok)
}

/// The optimised code, which is compiled now if need be.
pub(super) fn optimised() -> Result<&'static Module> {
    static COMPILING: Mutex<()> = Mutex::new(());
    let _only_compiler = COMPILING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(module) = OPTIMISED.get() {
        return Ok(module);
    }
    let module = Module::compile(GUEST, *GUEST_CID, "guest")?;
    Ok(OPTIMISED.get_or_init(|| module))
}

/// Gives `None` if the cache has optimised code, or if the baseline compiler cannot be used on this processor.
fn baseline_unless_cached() -> Option<Module> {
    // On other architectures, it lacks some of the guest's vector instructions.
    if !cfg!(target_arch = "x86_64") || Module::is_cached(*GUEST_CID) {
        return None;
    }
    let module = Module::compile_with(Compiler::Baseline, GUEST, *GUEST_CID, "guest").ok()?;
    // If the thread cannot start, or its compilation fails, the baseline code stays in use.
    _ = thread::Builder::new().name("reseal-compiler".into()).spawn(|| {
        thread::sleep(OPTIMISE_AFTER);
        _ = optimised();
    });
    Some(module)
}
