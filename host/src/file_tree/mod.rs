//! The files of a workspace as a tree of blocks: how it is recorded, compared and written out again.
//!
//! The tree does not follow the folders. It is a trie on the hashes of whole paths, so one edit rewrites only a few
//! small blocks, however wide or deep the folders are.
//!
//! | module | job |
//! |---|---|
//! | `node` | the blocks |
//! | `scan`, `ignore_rules` | list what is on disk, and apply the limits and `.gitignore` |
//! | `record` | turns that list into blocks, and reuses what has not changed |
//! | `index` | remembers between snapshots which files have not changed |
//! | `changes` | compares two trees |
//! | `checkout` | writes a tree into an empty folder |

mod changes;
mod checkout;
mod ignore_rules;
mod index;
mod node;
mod record;
mod scan;

pub use changes::{FileChange, FileChangeKind};
pub(crate) use changes::{changes_between, paths_holding, summary_of};
pub use checkout::CheckedOut;
pub(crate) use checkout::check_out;
pub(crate) use index::{Fingerprint, INDEX_FOLDER, Index};
pub(crate) use node::{tree_of, unrecorded_block};
pub(crate) use record::{Recorded, Recorder};
