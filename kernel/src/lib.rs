//! The rules of a Reseal agent, with no clock, entropy or I/O.
//!
//! An [`Agent`] is restored from content-addressed [`Blocks`], takes one [`Event`] at a time, and
//! seals a [`Checkpoint`] for each. The new root depends on the old root and the event alone.
//!
//! ```
//! use reseal_kernel::{Agent, Blocks, Effect, Finish, LocalTools, Next, Spec, Tool};
//!
//! let mut spec = Spec::new("You look after the shop.");
//! spec.tools.push(Tool::new("stock", "Count the loaves.", r#"{"type":"object"}"#, Effect::Read));
//! let mut model = [
//!     r#"{"tool_calls":[{"function":{"name":"stock","arguments":"{}"}}]}"#,
//!     r#"{"content":"There are 12 loaves."}"#,
//! ]
//! .into_iter();
//!
//! let mut blocks = Blocks::new();
//! let mut agent = Agent::create(&spec, &mut blocks)?;
//! let answer = loop {
//!     match agent.poll("a random id for this run", &mut blocks)? {
//!         Next::Input(waiting) => match waiting.answer() {
//!             Some(answer) => break answer.to_owned(),
//!             None => waiting.handle_input("How much bread is left?")?,
//!         },
//!         Next::Reply(waiting) => waiting.handle_reply(model.next().unwrap(), Finish::Stop, None)?,
//!         Next::Result(waiting) => {
//!             let call = waiting.calls()[0].id;
//!             waiting.handle_result(call, Ok("12"))?
//!         }
//!         paused => panic!("this agent never needs a person: {paused:?}"),
//!     };
//! };
//! assert_eq!(answer, "There are 12 loaves.");
//!
//! let restored = Agent::restore(agent.root(), &blocks, LocalTools::new())?;
//! assert_eq!(restored.checkpoint().step, 4);
//! # Ok::<(), reseal_kernel::Error>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod activation;
mod agent;
mod attachment;
mod block;
mod builtin;
mod cache;
mod call_id;
mod checkpoint;
mod cid;
mod context;
mod definition;
mod error;
mod event;
mod gather;
mod limits;
mod local;
mod memory;
mod offer;
mod outside;
mod part;
mod persona;
mod poll;
mod reply;
mod room;
mod spec;
mod stamp;
mod status;
mod task;
mod tool_index;
mod wording;

// The hidden items serve Reseal's other crates, which pin this one's version. They are not part of the API.
#[doc(hidden)]
pub mod codec;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod schema;
#[doc(hidden)]
pub use {
    checkpoint::{Cause, Position, Stamped},
    definition::check_rules,
    reply::{Reply, ReplyCall},
    wording::{DENIED, DENIED_BECAUSE, RESULT_MARKER},
};

pub use agent::{Agent, Sealed};
pub use attachment::{ATTACHMENTS_MAX, Attached, MediaType};
pub use block::{Block, Blocks, Payload, SALT_BYTES};
pub use call_id::CallId;
pub use checkpoint::{Checkpoint, Child, Code, Failures, Fill, Halt, Note, OpenCall, Phase, Spent, Stage, Turn};
pub use cid::{Cid, Codec, InvalidCid};
pub use codec::Link;
pub use context::{Entry, Plan};
pub use definition::RULES;
pub use error::Error;
pub use event::{Api, Aside, Event, Exchange, Finish, Provenance, Resolution, Role, Usage};
pub use limits::{COUNT_MAX, Limit, Limits};
pub use local::LocalTools;
pub use memory::memory_text;
pub use offer::Visibility;
pub use outside::{OpenProgramCall, Outside, ProgramCall, ProgramReply, RequestMessages};
pub use part::Part;
pub use persona::{Persona, Policy};
pub use poll::{Next, WantsInput, WantsReply, WantsResult};
pub use spec::{Effect, Mode, Permission, Place, Plane, Price, Spec, Tool};
pub use stamp::Defined;
pub use status::{Call, CallState, State, Status};
