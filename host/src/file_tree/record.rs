//! Takes a snapshot: turns what is on disk into blocks, and reads only the files that may have changed.

use std::{
    collections::{BTreeMap, HashMap},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cap_std::{ambient_authority, fs::Dir};
use rayon::prelude::*;
use reseal_kernel::{Block, Cid, Payload};

use super::{
    ignore_rules::IgnoreRules,
    index::{Fingerprint, Index},
    node::{Entry, Item, Node, Omission, entries_under},
    scan::{Found, Kind, Stat, read_file, scan},
};
use crate::{
    Error, Result, SnapshotLimits, Source,
    secret::{Author, ModelKey},
};

/// With at most this many entries or branches, a node has under 2 KB. Another number would give other roots.
const LEAF_ENTRIES_MAX: usize = 16;
/// A file system stamps a file with a clock that moves in ticks, so two writes this close can get one time.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The same, for one that stamps whole seconds. FAT counts them in twos.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// What a snapshot is taken of, and how.
pub(crate) struct Recorder<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) limits: SnapshotLimits,
    /// Whether a repository around the folder has no say in what is ignored.
    pub(crate) is_apart_from_git: bool,
    /// The host's own folders, which are skipped if they are inside.
    pub(crate) host_folders: Vec<PathBuf>,
    /// The run's latest snapshot, whose blocks are in `source`.
    pub(crate) previous: Option<Cid>,
    pub(crate) source: &'a dyn Source,
    pub(crate) index: Option<Index>,
    pub(crate) is_salted: bool,
    pub(crate) model_key: &'a ModelKey,
}

/// A snapshot that has not been stored.
pub(crate) struct Recorded {
    pub(crate) tree: Cid,
    /// The blocks that the previous snapshot may lack, each after those that it links.
    pub(crate) blocks: Vec<Block>,
    /// What to save as the index.
    pub(crate) nodes: Vec<(Fingerprint, Cid)>,
    /// What is left out and was not before, each with its reason.
    pub(crate) newly_left_out: Vec<String>,
}

impl Found {
    /// One hex digit of the hash of its path.
    fn digit(&self, depth: usize) -> u8 {
        let byte = self.path_hash[depth / 2];
        if depth.is_multiple_of(2) { byte >> 4 } else { byte & 0xf }
    }
}

/// The shape of a node, before any file has been read.
struct Outline<'a> {
    files: &'a [&'a Found],
    /// Each with its hex digit. A leaf has none.
    branches: Vec<(u8, Outline<'a>)>,
    /// `None` if a file was written so recently that another write could leave its times as they are.
    fingerprint: Option<Fingerprint>,
}

impl<'a> Outline<'a> {
    /// `files` are sorted by their hashes, which have their first `depth` digits in common.
    fn of(files: &'a [&'a Found], depth: usize, now: Duration) -> Self {
        if files.len() <= LEAF_ENTRIES_MAX {
            return Self { files, branches: Vec::new(), fingerprint: fingerprint_of_leaf(files, now) };
        }
        let have_same_digit = |left: &&Found, right: &&Found| left.digit(depth) == right.digit(depth);
        let branch = |group: &'a [&'a Found]| (group[0].digit(depth), Self::of(group, depth + 1, now));
        let branches: Vec<_> = match depth {
            0 => files.par_chunk_by(have_same_digit).map(branch).collect(),
            _ => files.chunk_by(have_same_digit).map(branch).collect(),
        };
        let below: Option<Vec<Fingerprint>> = branches.iter().map(|(_, branch)| branch.fingerprint).collect();
        let fingerprint = below.map(|below| blake3::hash(below.as_flattened()).into());
        Self { files, branches, fingerprint }
    }
}

fn fingerprint_of_leaf(files: &[&Found], now: Duration) -> Option<Fingerprint> {
    let mut described = Vec::with_capacity(files.len() * size_of::<Found>());
    for found in files {
        let Stat { size, inode, modified, changed } = found.stat;
        if is_too_recent(changed, now) {
            return None;
        }
        let kind = match found.kind {
            Kind::File => [0, 0],
            Kind::Executable => [1, 0],
            Kind::Link => [2, 0],
            Kind::Folder => [3, 0],
            Kind::LeftOut(why) => [4, why as u8],
        };
        described.extend(found.path_hash);
        described.extend(kind);
        described.extend([size, inode].map(u64::to_le_bytes).as_flattened());
        described.extend([modified.0, modified.1, changed.0, changed.1].map(i64::to_le_bytes).as_flattened());
    }
    Some(blake3::hash(&described).into())
}

fn is_too_recent((seconds, nanoseconds): (i64, i64), now: Duration) -> bool {
    let tick = if nanoseconds == 0 { COARSE_CLOCK_TICK } else { CLOCK_TICK };
    Duration::new(seconds.try_into().unwrap_or(0), nanoseconds.try_into().unwrap_or(0)) + tick > now
}

impl Recorder<'_> {
    pub(crate) fn record(&self) -> Result<Recorded> {
        let unreadable = |cause| Error::io("record the files of", self.folder, cause);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let real_folder = self.folder.canonicalize().map_err(unreadable)?;
        let root = Dir::open_ambient_dir(&real_folder, ambient_authority()).map_err(unreadable)?;
        let relative = |folder: &PathBuf| Some(folder.canonicalize().ok()?.strip_prefix(&real_folder).ok()?.to_owned());
        let skipped: Vec<PathBuf> = self.host_folders.iter().filter_map(relative).collect();

        let outer_rules = if self.is_apart_from_git { None } else { IgnoreRules::around(&real_folder) };
        let found = scan(&root, self.limits, &skipped, outer_rules).map_err(unreadable)?;
        let mut files: Vec<&Found> = found.iter().collect();
        files.par_sort_unstable_by(|left, right| left.path_hash.cmp(&right.path_hash));

        let known =
            self.index.as_ref().zip(self.previous).map(|(index, previous)| index.load(previous)).unwrap_or_default();
        let mut builder =
            Builder { recorder: self, root, known, blocks: Vec::new(), nodes: Vec::new(), newly_left_out: Vec::new() };
        let tree = builder.node(&Outline::of(&files, 0, now), self.previous)?;
        let Builder { blocks, nodes, mut newly_left_out, .. } = builder;
        newly_left_out.sort();
        Ok(Recorded { tree, blocks, nodes, newly_left_out })
    }
}

struct Builder<'a> {
    recorder: &'a Recorder<'a>,
    root: Dir,
    known: HashMap<Fingerprint, Cid>,
    blocks: Vec<Block>,
    nodes: Vec<(Fingerprint, Cid)>,
    newly_left_out: Vec<String>,
}

impl Builder<'_> {
    /// Makes one node. `previous` is the node of the previous snapshot that covered the same hashes.
    fn node(&mut self, outline: &Outline<'_>, previous: Option<Cid>) -> Result<Cid> {
        if let Some(cid) = self.keep_if_known(outline) {
            return Ok(cid);
        }
        let source = self.recorder.source;
        let node = if outline.branches.is_empty() {
            let earlier = entries_under(source, previous)?;
            Node::Entries(outline.files.iter().map(|file| self.entry(file, &earlier)).collect::<Result<_>>()?)
        } else {
            let previous_node = previous.map(|previous| Node::read(source, previous)).transpose()?;
            let mut branches = BTreeMap::new();
            for (digit, branch) in &outline.branches {
                let key = format!("{digit:x}");
                let previous = match &previous_node {
                    Some(Node::Branches(previous_branches)) => previous_branches.get(&key).copied(),
                    _ => previous,
                };
                branches.insert(key, self.node(branch, previous)?);
            }
            Node::Branches(branches)
        };
        let block = Block::encode(&node)?;
        let cid = block.cid();
        if Some(cid) != previous {
            self.blocks.push(block);
        }
        self.nodes.extend(outline.fingerprint.map(|fingerprint| (fingerprint, cid)));
        Ok(cid)
    }

    /// The node, if none of its files has changed. It and those below it then stay in the index.
    fn keep_if_known(&mut self, outline: &Outline<'_>) -> Option<Cid> {
        let (fingerprint, cid) = self.known.get_key_value(&outline.fingerprint?)?;
        let kept = (*fingerprint, *cid);
        self.nodes.push(kept);
        for (_, branch) in &outline.branches {
            self.keep_if_known(branch);
        }
        Some(kept.1)
    }

    fn entry(&mut self, found: &Found, earlier_entries: &[Entry]) -> Result<Entry> {
        let path = self.recorder.model_key.blanked_from(found.path.as_os_str().as_bytes(), Author::Speaker);
        let mut earlier = None;
        for entry in earlier_entries {
            if self.holds(entry.path, &path)? == Some(true) {
                earlier = Some(*entry);
            }
        }
        if earlier.is_none()
            && let Some(entry) = self.with_erased_name(found, &path, earlier_entries)?
        {
            return Ok(entry);
        }
        let earlier_item = earlier.map(|entry| entry.item);
        let item = self.item(found, earlier_item)?;
        if let Item::LeftOut(why) = item
            && Some(item) != earlier_item
        {
            self.newly_left_out.push(format!("{} ({why})", String::from_utf8_lossy(&path)));
        }
        Ok(Entry { path: earlier.map_or_else(|| self.new_payload(&path), |entry| Ok(entry.path))?, item })
    }

    /// The earlier entry that fits a path in all but its name, which was erased and must not come back.
    fn with_erased_name(&mut self, found: &Found, path: &[u8], earlier_entries: &[Entry]) -> Result<Option<Entry>> {
        for entry in earlier_entries {
            let block_count = self.blocks.len();
            if self.holds(entry.path, path)?.is_none() && self.item(found, Some(entry.item))? == entry.item {
                return Ok(Some(*entry));
            }
            self.blocks.truncate(block_count);
        }
        Ok(None)
    }

    fn item(&mut self, found: &Found, earlier: Option<Item>) -> Result<Item> {
        let Recorder { limits, model_key, .. } = self.recorder;
        let read_bytes = || read_file(&self.root, &found.path, limits.file_bytes + 1);
        let read_target = || self.root.read_link_contents(&found.path).map(|it| it.into_os_string().into_vec());
        let (content, item): (_, fn(Payload) -> Item) = match found.kind {
            Kind::Folder => return Ok(Item::Folder),
            Kind::LeftOut(why) => return Ok(Item::LeftOut(why)),
            Kind::File => (read_bytes(), Item::File),
            Kind::Executable => (read_bytes(), Item::Executable),
            Kind::Link => (read_target(), Item::Link),
        };
        let Ok(content) = content else { return Ok(Item::LeftOut(Omission::Unreadable)) };
        // It has grown since it was listed.
        if found.kind != Kind::Link && content.len() as u64 > limits.file_bytes {
            return Ok(Item::LeftOut(Omission::FileBytes));
        }
        // A process that does not know the key cannot tell that a file has lost it.
        let was_secret = earlier == Some(Item::LeftOut(Omission::Secret));
        if model_key.is_in(&content, Author::Speaker) || (was_secret && model_key.is_empty()) {
            return Ok(Item::LeftOut(Omission::Secret));
        }
        match earlier.and_then(Item::content) {
            // An erased file counts as unchanged for as long as its size is, so that it does not come back.
            Some(payload) if self.holds(payload, &content)? != Some(false) => Ok(item(payload)),
            _ => Ok(item(self.new_payload(&content)?)),
        }
    }

    /// Whether a payload has exactly this content. That is unknown if its salt has been erased with it.
    fn holds(&self, payload: Payload, content: &[u8]) -> Result<Option<bool>> {
        if payload.content_bytes() != content.len() as u64 {
            return Ok(Some(false));
        }
        let (cid, _, salt_bytes) = payload.into();
        if salt_bytes == 0 {
            return Ok(Some(cid == Cid::of(cid.codec(), content)));
        }
        self.recorder.source.read_content(payload, |stored| stored == content)
    }

    fn new_payload(&mut self, content: &[u8]) -> Result<Payload> {
        let (payload, block) = Payload::new(content, self.recorder.is_salted.then(crate::random).transpose()?);
        // Storing an erased payload again would bring it back in every step that links it.
        if self.recorder.is_salted || self.recorder.source.erasure(payload.cid())?.is_none() {
            self.blocks.push(block);
        }
        Ok(payload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_the_current_tick_is_read_again_next_time() {
        let now = Duration::from_millis(10_500);
        assert!(is_too_recent((10, 490_000_000), now));
        assert!(!is_too_recent((10, 400_000_000), now));
        assert!(is_too_recent((9, 0), now));
        assert!(is_too_recent((99, 1), now));
    }
}
