//! The blocks of a tree of files. docs/format.md defines them.

use std::{collections::BTreeMap, fmt};

use reseal_kernel::{Block, Checkpoint, Cid, Payload};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result, SnapshotLimits, Source, store::source::CidSet};

/// One block of the trie.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Node {
    Entries(Vec<Entry>),
    /// Each key is the next hex digit of the hashes of the paths below it.
    Branches(BTreeMap<String, Cid>),
    /// This takes the place of a whole tree, where no snapshot was taken. The one before must not pass for current.
    Unrecorded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    /// From the workspace, with `/` between its names. It is a payload, so that it can be erased.
    pub(super) path: Payload,
    pub(super) item: Item,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Item {
    File(Payload),
    Executable(Payload),
    /// A symbolic link, with its target.
    Link(Payload),
    Folder,
    LeftOut(Omission),
}

/// Why something is named, and not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Omission {
    FileBytes,
    Files,
    TotalBytes,
    Unreadable,
    Special,
    Secret,
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FileBytes => "it is larger than file_bytes in [workspace]",
            Self::Files => "it is past the number of files in [workspace]",
            Self::TotalBytes => "it is past total_bytes in [workspace]",
            Self::Unreadable => "it could not be read",
            Self::Special => "it is a pipe, a socket or a device",
            Self::Secret => "it holds the model's key",
        })
    }
}

impl Item {
    pub(super) fn content(self) -> Option<Payload> {
        match self {
            Self::File(content) | Self::Executable(content) | Self::Link(content) => Some(content),
            Self::Folder | Self::LeftOut(_) => None,
        }
    }
}

pub(super) fn damaged(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Damaged, format!("the recorded files are not sound: {why}")).with_hint("get a sound copy")
}

impl Node {
    pub(super) fn read(source: &dyn Source, cid: Cid) -> Result<Self> {
        Ok(source.require(cid)?.decode()?)
    }
}

/// The block that says that the files are not recorded from here on.
pub(crate) fn unrecorded_block() -> Result<Block> {
    Ok(Block::encode(&Node::Unrecorded)?)
}

/// The tree of a step's files, if they are recorded.
pub(crate) fn tree_of(checkpoint: &Checkpoint) -> Option<Cid> {
    checkpoint.workspace.filter(|tree| unrecorded_block().is_ok_and(|unrecorded| unrecorded.cid() != *tree))
}

/// Every entry under these nodes.
///
/// A few blocks that each link the next many times would stand for any number of entries. No path occurs twice in a
/// sound tree, so no node does either.
pub(super) fn entries_under(source: &dyn Source, nodes: impl IntoIterator<Item = Cid>) -> Result<Vec<Entry>> {
    // What is left out is named beyond the limit on files.
    let entries_max = 2 * SnapshotLimits::CEILING.files as usize;
    let mut entries = Vec::new();
    let mut seen = CidSet::default();
    let mut pending = Vec::from_iter(nodes);
    while let Some(cid) = pending.pop() {
        if !seen.insert(cid) {
            return Err(damaged(format!("block {cid} occurs twice")));
        }
        match Node::read(source, cid)? {
            Node::Entries(listed) => entries.extend(listed),
            Node::Branches(branches) => pending.extend(branches.into_values()),
            Node::Unrecorded => return Err(damaged("a part of the tree is unrecorded")),
        }
        if entries.len() > entries_max {
            return Err(damaged(format!("there are more than {entries_max} entries")));
        }
    }
    Ok(entries)
}
