//! The macros that turn a `cdylib` into a guest, or into a wasm tool.
//!
//! A host calls either kind of module in three steps. It calls `reseal_buffer` with the length of its request, writes
//! the request at the address that is returned, and calls `reseal_call` or `reseal_tool`. That returns the address and
//! length of the answer, which stays valid until the next call.

use alloc::{string::String, vec::Vec};

// The status byte that starts the answer of a wasm tool.
const TOOL_SUCCEEDED: u8 = 0;
const TOOL_FAILED: u8 = 1;

/// Packs a slice's address into the high half of a number, and its length into the low half.
///
/// An `extern "C"` function returns only one value, and on wasm32 both of these fit 32 bits.
fn pack_address_and_length(bytes: &[u8]) -> u64 {
    let address = bytes.as_ptr().expose_provenance() as u64;
    (address << u32::BITS) | bytes.len() as u64
}

/// The one buffer that a module shares with its host. The module owns it throughout.
#[derive(Debug, Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    /// Makes room for a request, and returns its address.
    pub fn reserve(&mut self, length: u32) -> u32 {
        self.0.clear();
        self.0.resize(length as usize, 0);
        self.0.as_mut_ptr().expose_provenance() as u32
    }

    /// Replaces the request with its answer, and returns `address << 32 | length`.
    pub fn answer(&mut self, answer: impl FnOnce(&[u8]) -> Vec<u8>) -> u64 {
        self.0 = answer(&self.0);
        pack_address_and_length(&self.0)
    }

    /// Runs `tool` on the arguments in the buffer. The answer is a status byte, and then the result or the error.
    pub fn run_tool(&mut self, tool: impl FnOnce(&str) -> Result<String, String>) -> u64 {
        self.answer(|arguments| match tool(&String::from_utf8_lossy(arguments)) {
            Ok(result) => [&[TOOL_SUCCEEDED], result.as_bytes()].concat(),
            Err(why) => [&[TOOL_FAILED], why.as_bytes()].concat(),
        })
    }
}

/// Defines the buffer and the two exports that guests and wasm tools have in common.
#[doc(hidden)]
#[macro_export]
macro_rules! export_buffer {
    () => {
        ::std::thread_local! {
            static BUFFER: ::std::cell::RefCell<$crate::Buffer> = ::std::default::Default::default();
        }

        #[unsafe(no_mangle)]
        extern "C" fn reseal_abi() -> u32 {
            $crate::ABI_VERSION
        }

        #[unsafe(no_mangle)]
        extern "C" fn reseal_buffer(length: u32) -> u32 {
            BUFFER.with_borrow_mut(|buffer| buffer.reserve(length))
        }
    };
}

/// Exports a guest whose agents may call the given [`LocalTools`](reseal_kernel::LocalTools).
#[macro_export]
macro_rules! export_guest {
    ($local_tools:expr) => {
        const _: () = {
            $crate::export_buffer!();

            ::std::thread_local! {
                static SESSION: ::std::cell::RefCell<$crate::Session> = $crate::Session::new($local_tools).into();
            }

            #[unsafe(no_mangle)]
            extern "C" fn reseal_call(format: u32) -> u64 {
                BUFFER.with_borrow_mut(|buffer| {
                    buffer.answer(|request| SESSION.with_borrow_mut(|session| session.call(format, request)))
                })
            }
        };
    };
}

/// Exports a `fn(&str) -> Result<String, String>` as a wasm tool. It gets the arguments' text.
#[macro_export]
macro_rules! export_tool {
    ($function:expr) => {
        const _: () = {
            $crate::export_buffer!();

            #[unsafe(no_mangle)]
            extern "C" fn reseal_tool() -> u64 {
                BUFFER.with_borrow_mut(|buffer| buffer.run_tool($function))
            }
        };
    };
}
