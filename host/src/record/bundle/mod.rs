//! A run in one file: read in place, with no store.

mod car;
mod write;

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use car::damaged;
use reseal_guest_abi::Manifest;
use reseal_kernel::{Block, Cid, Codec};
pub use write::Export;

use crate::{
    Engine, Erasure, Error, ErrorKind, Result, Signature, Snapshot, Source,
    store::source::{CidSet, ShortKey, short_key},
};

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// A compressed bundle may unpack to this much, and to 200 times its own size beyond that.
const UNPACKED_BYTES_FREE: u64 = 256 << 20;
const UNPACKED_RATIO_MAX: u64 = 200;
const BUFFER_BYTES: usize = 256 << 10;

/// Where a block lies. It is small because a bundle may hold millions.
#[derive(Clone, Copy)]
struct Located {
    key: ShortKey,
    size: u32,
    offset: u64,
}

/// A bundle whose every block has been checked against its CID.
pub struct Bundle {
    path: PathBuf,
    file: File,
    /// Sorted by key.
    index: Vec<Located>,
    head: Cid,
    manifest: Manifest,
    manifest_cid: Cid,
    erased: HashSet<Cid>,
}

/// Copies what is read to a file, up to a limit.
struct Spool<'a> {
    input: Box<dyn Read + 'a>,
    file: &'a File,
    room: u64,
}

impl Read for Spool<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer).map_err(io::Error::other)?;
        let too_large = || {
            io::Error::other(
                "it unpacks to over 256 MiB and 200 times its size; if you trust it, unpack it with `zstd -d`",
            )
        };
        self.room = self.room.checked_sub(count as u64).ok_or_else(too_large)?;
        self.file.write_all(&buffer[..count]).map(|()| count)
    }
}

impl Bundle {
    /// Opens a `.car` or `.car.zst` file, whatever it is called.
    pub fn open(path: impl AsRef<Path>) -> Result<Arc<Self>> {
        let path = path.as_ref();
        let unreadable = |cause: io::Error| Error::io("read", path, cause);
        let file = File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        let mut input = BufReader::with_capacity(BUFFER_BYTES, &file);
        let compressed = input.fill_buf().map_err(unreadable)?.starts_with(ZSTD_MAGIC);
        if metadata.is_file() && !compressed {
            let scanned = scan(input)?;
            return Self::assemble(path, file, scanned);
        }
        // Blocks are read by offset, so a stream is unpacked to a file that has no name.
        let spool = tempfile::tempfile().map_err(|cause| Error::io("make a file in", &std::env::temp_dir(), cause))?;
        let (input, room): (Box<dyn Read>, _) = match compressed {
            true => (
                Box::new(zstd::Decoder::with_buffer(input).map_err(unreadable)?),
                UNPACKED_BYTES_FREE + metadata.len() * UNPACKED_RATIO_MAX,
            ),
            false => (Box::new(input), u64::MAX),
        };
        let scanned = scan(BufReader::with_capacity(BUFFER_BYTES, Spool { input, file: &spool, room }))?;
        Self::assemble(path, spool, scanned)
    }

    fn assemble(
        path: &Path,
        file: File,
        ((head, manifest_cid), index): ((Cid, Cid), Vec<Located>),
    ) -> Result<Arc<Self>> {
        let mut bundle = Self {
            path: path.into(),
            file,
            index,
            head,
            manifest: Manifest::default(),
            manifest_cid,
            erased: HashSet::new(),
        };
        let source: &dyn Source = &bundle;
        let manifest = Manifest::read(&source.require(manifest_cid)?)?;
        // A head of a later release is refused where it is read, since even so it may not be the expected one.
        if let Some(error) = source.checkpoint(head).err().filter(|error| !error.has_kind(ErrorKind::Newer)) {
            return Err(error);
        }
        bundle.erased = manifest.erased.iter().copied().filter(|cid| cid.codec() == Codec::Raw).collect();
        bundle.manifest = manifest;
        Ok(Arc::new(bundle))
    }

    /// Whether a file starts as a bundle does, and not as text.
    pub(crate) fn is_in(path: &Path) -> bool {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
        read.is_ok()
            && (start.starts_with(ZSTD_MAGIC)
                || start.windows(7).any(|bytes| bytes == b"\xa2\x65roots" || bytes == b"\xa1\x67versi"))
    }

    /// The bundle's head, read with `engine`.
    pub fn snapshot(self: &Arc<Self>, engine: &Engine) -> Snapshot {
        Snapshot { bundle: Some(self.clone()), ..Snapshot::new(self.clone(), engine.clone(), self.head) }
    }

    /// The guest that the bundle carries. It proves nothing about the bundle: its author chose it.
    pub fn guest(&self) -> Result<Option<Vec<u8>>> {
        let Some(guest) = self.manifest.guest else { return Ok(None) };
        if guest.content_bytes() > crate::engine::MODULE_BYTES_MAX {
            return Err(Error::new(
                ErrorKind::Damaged,
                format!("the bundle's guest, block {}, is larger than 32 MiB", guest.cid()),
            ));
        }
        let block = self.block(guest.cid())?.ok_or_else(|| Error::missing(guest.cid()))?;
        Ok(Some(guest.content(&block)?.into()))
    }

    /// Rewrites the file with one more signature.
    pub fn add_signature(self: &Arc<Self>, signature: &Signature) -> Result<()> {
        if signature.root() != self.head {
            return Err(Error::new(ErrorKind::Usage, "only a bundle's head can be signed in place")
                .with_hint("export this step first"));
        }
        let mut magic = [0; 4];
        let compressed =
            File::open(&self.path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == ZSTD_MAGIC;
        let options = Export {
            compressed,
            guest: self.guest()?,
            signatures: vec![signature.armoured().into()],
            ..Export::default()
        };
        self.snapshot(&Engine::wasm()).export_to(&self.path, &options)
    }

    /// Refuses what the chain does not account for, given the blocks that it `linked`.
    pub(crate) fn check_accounts(&self, root: Cid, first: u64, linked: &mut CidSet) -> Result<()> {
        if root != self.head {
            return Ok(());
        }
        self.guest()?;
        for cid in [self.manifest_cid].into_iter().chain(self.manifest.guest.map(|guest| guest.cid())) {
            linked.insert(cid);
        }
        if first != self.manifest.first {
            let why = format!(
                "manifest {} says that it starts at step {}, and it starts at step {first}",
                self.manifest_cid, self.manifest.first
            );
            return Err(Error::new(ErrorKind::Damaged, why));
        }
        let Some(stray) = self.index.iter().find(|located| !linked.has_key(&located.key)) else { return Ok(()) };
        Err(damaged(stray.offset, format!("nothing links block {}", self.cid_at(stray)?)))
    }

    fn read(&self, offset: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.file.read_exact_at(&mut bytes, offset).map_err(|cause| Error::io("read", &self.path, cause))?;
        Ok(bytes)
    }

    fn cid_at(&self, located: &Located) -> Result<Cid> {
        Cid::from_bytes(&self.read(located.offset - Cid::BYTES as u64, Cid::BYTES)?)
            .map_err(|why| damaged(located.offset, why))
    }

    fn locate(&self, cid: Cid) -> Option<&Located> {
        self.index.binary_search_by_key(&short_key(cid), |located| located.key).ok().map(|at| &self.index[at])
    }
}

fn scan(input: impl Read) -> Result<((Cid, Cid), Vec<Located>)> {
    let mut reader = car::Reader::new(input);
    let (roots, mut index) = (reader.header()?, Vec::new());
    let repeated = |index: &mut Vec<Located>| {
        index.sort_unstable_by_key(|located| (located.key, located.offset));
        index
            .windows(2)
            .find(|pair| pair[0].key == pair[1].key)
            .map_or(Ok(()), |pair| Err(damaged(pair[1].offset, "a block is repeated")))
    };
    while let Some(section) = reader.section()? {
        index.push(Located { key: short_key(section.cid), size: section.size, offset: section.offset });
        // Checked along the way, so that a flood of one small block is refused early.
        if index.len().is_power_of_two() {
            repeated(&mut index)?;
        }
    }
    repeated(&mut index)?;
    index.shrink_to_fit();
    Ok((roots, index))
}

impl Source for Bundle {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        self.locate(cid)
            .map(|located| Ok(Block::checked(cid, self.read(located.offset, located.size as usize)?)?))
            .transpose()
    }

    fn intact_size(&self, cid: Cid) -> Result<Option<u64>> {
        let Some(located) = self.locate(cid) else { return Ok(None) };
        Ok((self.cid_at(located)? == cid).then_some(located.size.into()))
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        Ok(self.erased.contains(&cid).then_some(Erasure::Claimed))
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        Ok(if root == self.head { self.manifest.signatures.clone() } else { Vec::new() })
    }

    fn starts_at(&self, _root: Cid, step: u64) -> Result<bool> {
        Ok(step == self.manifest.first)
    }
}
