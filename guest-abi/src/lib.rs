//! The messages that cross the boundary of a Reseal WebAssembly guest, and their dispatch.
//!
//! A guest is the kernel, a [`Session`] and three exports. This is a whole one, with a tool of its
//! own compiled in:
//!
//! ```
//! use reseal_guest_abi::{export_guest, kernel::LocalTools};
//!
//! export_guest!(LocalTools::new().with("ping", "Says pong.", r#"{"type":"object"}"#, |_| Ok("pong".into())));
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod divergence;
mod export;
mod manifest;
mod message;
#[doc(hidden)]
pub mod openai;
mod session;
mod wire;

pub use divergence::Divergence;
#[doc(hidden)]
pub use export::Buffer;
pub use manifest::Manifest;
pub use message::{Answer, Inspection, Op, Request, Response};
pub use reseal_kernel as kernel;
pub use session::Session;
pub use wire::{Bytes, Format, JsonText, Structured, WireBlock};

/// The version of the ABI, as a guest's `reseal_abi` export returns it.
pub const ABI_VERSION: u32 = 1;
