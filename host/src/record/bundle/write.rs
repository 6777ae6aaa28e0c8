//! Writes a bundle, one block at a time. The same run gives the same bytes.
//!
//! The order is fixed: the header, the manifest, the guest if there is one, and then each checkpoint from the oldest,
//! after the blocks that it links. In an audit bundle, the journal's entries follow in the same way.

use std::{
    io::{self, Write},
    path::Path,
};

use reseal_guest_abi::Manifest;
use reseal_kernel::{Block, Payload};

use super::car::{self, Roots};
use crate::{Error, ErrorKind, Heads, Result, Snapshot, Timestamp, atomic_file};

/// Another level would give the same run a different compressed file.
const ZSTD_LEVEL: i32 = 9;

/// What goes into a bundle.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Export {
    /// Whether it is compressed with zstd.
    pub compressed: bool,
    /// Whether it holds only what the head needs to continue: the model's window.
    pub head_only: bool,
    /// A guest to include.
    pub guest: Option<Vec<u8>>,
    /// Signatures of the head, besides those that the source has.
    pub signatures: Vec<String>,
    /// Whether it has the journal too. Its signatures and timestamps are then those that cover both heads.
    pub audit: bool,
    /// Timestamps, besides those that the source has.
    pub timestamps: Vec<Timestamp>,
}

impl Export {
    /// The default options, with compression if the file's name ends in `.zst`.
    pub(crate) fn for_file(file: &Path) -> Self {
        Self { compressed: file.extension().is_some_and(|extension| extension == "zst"), ..Self::default() }
    }
}

fn unwritable(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot write the bundle: {cause}")).with_hint("check the free space")
}

impl Snapshot {
    /// Writes this checkpoint and its chain as a bundle.
    pub fn export(&self, out: &mut dyn Write, options: &Export) -> Result<()> {
        if !options.compressed {
            return self.write_car(out, options);
        }
        let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL).map_err(unwritable)?;
        encoder.include_checksum(true).map_err(unwritable)?;
        self.write_car(&mut encoder, options)?;
        encoder.finish().map_err(unwritable)?;
        Ok(())
    }

    /// Writes a bundle to a file, which is replaced only once the bundle is complete.
    pub fn export_to(&self, path: &Path, options: &Export) -> Result<()> {
        atomic_file::write(path, |out| self.export(out, options))
    }

    fn write_car(&self, out: &mut dyn Write, options: &Export) -> Result<()> {
        let from = if options.head_only { self.checkpoint()?.window } else { 0 };
        let journal = if options.audit { self.journal()? } else { None };
        let heads = Heads { root: self.root, journal: journal.as_ref().map(|journal| journal.head) };
        let contents = if options.audit { self.contents_with_journal(from)? } else { self.contents(from)? };
        let (guest, guest_block) = options.guest.as_ref().map(|guest| Payload::new(guest, None)).unzip();

        let mut signatures = self.source.signatures(heads.key())?;
        signatures.extend_from_slice(&options.signatures);
        signatures.sort();
        signatures.dedup();

        let mut manifest = Manifest::default();
        manifest.first = contents.first;
        manifest.erased = contents.erased;
        manifest.signatures = signatures;
        manifest.guest = guest;
        manifest.journal = heads.journal;
        manifest.timestamps = self.bundle.iter().flat_map(|bundle| bundle.timestamps_of(heads)).cloned().collect();
        manifest.timestamps.extend(options.timestamps.iter().map(Timestamp::to_base64));
        manifest.timestamps.sort();
        manifest.timestamps.dedup();
        let manifest = Block::encode(&manifest)?;

        car::write_header(out, Roots { head: self.root, manifest: manifest.cid() }).map_err(unwritable)?;
        car::write_block(out, &manifest).map_err(unwritable)?;
        if let Some(block) = &guest_block {
            car::write_block(out, block).map_err(unwritable)?;
        }
        // The chain may link a payload that equals the guest, and no block may be written twice.
        let guest_cid = guest.map(|guest| guest.cid());
        for cid in contents.held {
            if Some(cid) != guest_cid {
                car::write_block(out, &self.source().require(cid)?).map_err(unwritable)?;
            }
        }
        if let Some(last_entry) = journal.and_then(|journal| journal.unstored) {
            car::write_block(out, &last_entry).map_err(unwritable)?;
        }
        Ok(())
    }
}
