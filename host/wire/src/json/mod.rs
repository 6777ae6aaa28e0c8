//! Reads and edits foreign JSON as text, so that its key order and its digits survive.
//!
//! Providers cache on the exact text of a request and sign parts of it, so parsing into a tree and printing it again
//! would break both.

mod compare;
mod indent;
mod object;
mod raw;

pub use compare::{Difference, canonical, first_difference, paired_members, shared_prefix_bytes};
pub use indent::indented;
pub use object::{Object, list};
pub use raw::Raw;
pub use reseal_kernel::json::{Quoted, Span, minify};

/// A response's body without its spaces and any byte order mark, or `None` if it is not JSON.
pub(crate) fn minify_body(body: &str) -> Option<String> {
    minify(body.trim_start_matches('\u{feff}')).ok()
}
