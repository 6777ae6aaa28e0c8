//! A bundle is a chain in one file, which is read in place with no store.
//!
//! Opening a bundle reads the whole file once, to check every block and to index it. After that, blocks are read by
//! offset. A compressed file or a pipe has no such offsets, so it is copied to a temporary file during that first read.

mod car;
mod index;
mod pages;
mod write;

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use car::damaged;
use index::{Index, IndexEntry};
use pages::PagedFile;
use reseal_guest_abi::Manifest;
use reseal_kernel::{Block, Cid, Codec};
pub use write::Export;

use crate::{
    Engine, Erasure, Error, ErrorKind, Heads, Result, Signature, Snapshot, Source, Timestamp, engine::MODULE_BYTES_MAX,
    store::source::CidSet,
};

/// The first bytes of a zstd frame.
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// The first bytes of a CARv1 header and of a CARv2 header: a CBOR map, and the start of its first key.
const CAR_MAGICS: [&[u8]; 2] = [b"\xa2\x65roots", b"\xa1\x67versi"];
/// How much of a file is read to recognise it. This covers a header's length and its magic bytes.
const RECOGNITION_BYTES: u64 = 16;

/// Any compressed bundle may unpack to this size. The limit keeps a small hostile file from filling the disk.
const UNPACKED_BYTES_BASE: u64 = 256 << 20;
/// It may unpack to this many more bytes for each byte of its own, so that large bundles still open.
const UNPACKED_RATIO_MAX: u64 = 200;
/// The scan reads lengths one byte at a time, so it reads through a buffer.
const BUFFER_BYTES: usize = 256 << 10;

/// A bundle whose every block has been checked against its CID.
pub struct Bundle {
    path: PathBuf,
    /// The uncompressed CAR: the file at `path`, or a temporary copy.
    file: PagedFile,
    index: Index,
    manifest: Manifest,
    /// The payloads that the manifest claims were erased.
    erased: HashSet<Cid>,
}

/// A reader that copies what it reads to a file, up to a limit.
struct Spool<'a> {
    input: Box<dyn Read + 'a>,
    file: &'a File,
    bytes_left: u64,
}

impl Read for Spool<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The error is wrapped so that a truncated zstd stream cannot pass for the end of the file.
        let count = self.input.read(buffer).map_err(io::Error::other)?;
        if count as u64 > self.bytes_left {
            let why = "it unpacks to over 256 MiB and 200 times its size; if you trust it, unpack it with `zstd -d`";
            return Err(io::Error::other(why));
        }
        self.bytes_left -= count as u64;
        self.file.write_all(&buffer[..count])?;
        Ok(count)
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
        let is_compressed = input.fill_buf().map_err(unreadable)?.starts_with(ZSTD_MAGIC);
        if metadata.is_file() && !is_compressed {
            let index = Index::scan(input)?;
            return Self::from_index(path, file, index);
        }

        let copy = tempfile::tempfile().map_err(|cause| Error::io("make a file in", &std::env::temp_dir(), cause))?;
        let spool = if is_compressed {
            let decoder = zstd::Decoder::with_buffer(input).map_err(unreadable)?;
            let bytes_left = UNPACKED_BYTES_BASE + metadata.len() * UNPACKED_RATIO_MAX;
            Spool { input: Box::new(decoder), file: &copy, bytes_left }
        } else {
            Spool { input: Box::new(input), file: &copy, bytes_left: u64::MAX }
        };
        let index = Index::scan(BufReader::with_capacity(BUFFER_BYTES, spool))?;
        Self::from_index(path, copy, index)
    }

    /// Reads the manifest, and checks that the head is a checkpoint.
    fn from_index(path: &Path, file: File, index: Index) -> Result<Arc<Self>> {
        let roots = index.roots;
        let file = PagedFile::new(file).map_err(|cause| Error::io("read", path, cause))?;
        let mut bundle = Self { path: path.into(), file, index, manifest: Manifest::default(), erased: HashSet::new() };
        let source: &dyn Source = &bundle;
        let manifest = Manifest::read(&source.require(roots.manifest)?)?;
        // A head from a later release is refused only when it is read, so that `verify` can still report that it is
        // not the expected root.
        if let Err(error) = source.checkpoint(roots.head)
            && !error.has_kind(ErrorKind::Newer)
        {
            return Err(error);
        }
        bundle.erased = manifest.erased.iter().copied().filter(|cid| cid.codec() == Codec::Raw).collect();
        bundle.manifest = manifest;
        Ok(Arc::new(bundle))
    }

    /// Whether a file starts as a bundle does, and not as text.
    pub(crate) fn is_in(path: &Path) -> bool {
        let mut start = Vec::new();
        if File::open(path).and_then(|file| file.take(RECOGNITION_BYTES).read_to_end(&mut start)).is_err() {
            return false;
        }
        let contains = |magic: &[u8]| start.windows(magic.len()).any(|bytes| bytes == magic);
        start.starts_with(ZSTD_MAGIC) || CAR_MAGICS.into_iter().any(contains)
    }

    fn head(&self) -> Cid {
        self.index.roots.head
    }

    /// The bundle's head, read with `engine`.
    pub fn snapshot(self: &Arc<Self>, engine: &Engine) -> Snapshot {
        Snapshot {
            bundle: Some(self.clone()),
            journal_head: self.manifest.journal,
            ..Snapshot::new(self.clone(), engine.clone(), self.head())
        }
    }

    /// The guest that the bundle carries. It proves nothing about the bundle, because the bundle's author chose it.
    pub fn guest(&self) -> Result<Option<Vec<u8>>> {
        let Some(guest) = self.manifest.guest else { return Ok(None) };
        if guest.content_bytes() > MODULE_BYTES_MAX {
            let why = format!("the bundle's guest, block {}, is larger than 32 MiB", guest.cid());
            return Err(Error::new(ErrorKind::Damaged, why));
        }
        let block = self.block(guest.cid())?.ok_or_else(|| Error::missing(guest.cid()))?;
        Ok(Some(guest.content(&block)?.into()))
    }

    /// What its signatures and timestamps cover.
    pub fn heads(&self) -> Heads {
        Heads { root: self.head(), journal: self.manifest.journal }
    }

    /// Its RFC 3161 tokens, in base64, if they are of these heads.
    pub(crate) fn timestamps_of(&self, heads: Heads) -> &[String] {
        if heads == self.heads() { &self.manifest.timestamps } else { &[] }
    }

    /// Rewrites the file with one more signature.
    pub fn add_signature(self: &Arc<Self>, signature: &Signature) -> Result<()> {
        if signature.heads() != self.heads() {
            return Err(Error::new(
                ErrorKind::Usage,
                "only a bundle's head, with its journal if it has one, can be signed in place",
            )
            .with_hint("export this step first"));
        }
        self.rewrite(Export { signatures: vec![signature.armoured().into()], ..Export::default() })
    }

    /// Rewrites the file with one more timestamp.
    pub fn add_timestamp(self: &Arc<Self>, timestamp: &Timestamp) -> Result<()> {
        timestamp.expect_to_cover(self.heads())?;
        self.rewrite(Export { timestamps: vec![timestamp.clone()], ..Export::default() })
    }

    fn rewrite(self: &Arc<Self>, additions: Export) -> Result<()> {
        let audit = self.manifest.journal.is_some();
        let options = Export { compressed: is_zstd_file(&self.path), guest: self.guest()?, audit, ..additions };
        self.snapshot(&Engine::wasm()).export_to(&self.path, &options)
    }

    /// Checks that the bundle holds the chain at `root` and nothing else. An earlier step than the head always passes.
    ///
    /// `first` is the chain's oldest step, and `linked` has the blocks that the chain links.
    pub(super) fn check_holds_only_chain(&self, root: Cid, first: u64, linked: &mut CidSet) -> Result<()> {
        if root != self.head() {
            return Ok(());
        }
        // Reading the guest checks that it is there, with its declared size.
        self.guest()?;
        let manifest_cid = self.index.roots.manifest;
        linked.insert(manifest_cid);
        if let Some(guest) = self.manifest.guest {
            linked.insert(guest.cid());
        }

        let declared = self.manifest.first;
        if first != declared {
            let why = format!(
                "manifest {manifest_cid} says that it starts at step {declared}, and it starts at step {first}"
            );
            return Err(Error::new(ErrorKind::Damaged, why));
        }
        match self.index.entries().iter().find(|entry| !linked.has_key(&entry.key)) {
            Some(stray) => Err(damaged(stray.offset, format!("nothing links block {}", self.cid_of(stray)?))),
            None => Ok(()),
        }
    }

    fn read_at(&self, offset: u64, size: usize) -> Result<Vec<u8>> {
        self.file.read_at(offset, size).map_err(|cause| Error::io("read", &self.path, cause))
    }

    /// Reads a block's whole CID from the file, since the index has only part of it.
    fn cid_of(&self, entry: &IndexEntry) -> Result<Cid> {
        let bytes = self.read_at(entry.offset - Cid::BYTES as u64, Cid::BYTES)?;
        Cid::from_bytes(&bytes).map_err(|why| damaged(entry.offset, why))
    }
}

fn is_zstd_file(path: &Path) -> bool {
    let mut magic = [0; ZSTD_MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == ZSTD_MAGIC
}

impl Source for Bundle {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        let Some(entry) = self.index.find(cid) else { return Ok(None) };
        let bytes = self.read_at(entry.offset, entry.size as usize)?;
        Ok(Some(Block::checked(cid, bytes)?))
    }

    fn intact_size(&self, cid: Cid) -> Result<Option<u64>> {
        // The scan has hashed the block, so only its CID is read.
        let Some(entry) = self.index.find(cid) else { return Ok(None) };
        Ok((self.cid_of(entry)? == cid).then_some(entry.size.into()))
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        Ok(self.erased.contains(&cid).then_some(Erasure::Claimed))
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        Ok(if root == self.heads().key() { self.manifest.signatures.clone() } else { Vec::new() })
    }

    fn starts_at(&self, _root: Cid, step: u64) -> Result<bool> {
        Ok(step == self.manifest.first)
    }
}
