//! Writes a bundle, one block at a time. The same run gives the same bytes.

use std::{
    io::{self, Write},
    path::Path,
};

use reseal_guest_abi::Manifest;
use reseal_kernel::{Block, Payload};

use super::car;
use crate::{Error, ErrorKind, Result, Snapshot, atomic_file};

const ZSTD_LEVEL: i32 = 9;

/// What goes into a bundle.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Export {
    /// Whether it is compressed with zstd.
    pub compressed: bool,
    /// Whether it holds only what the head needs to go on: the model's window.
    pub head_only: bool,
    /// A guest to carry along.
    pub guest: Option<Vec<u8>>,
    /// Signatures of the head, besides those that the source has.
    pub signatures: Vec<String>,
}

fn unwritable(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot write the bundle: {cause}")).with_hint("check the free space")
}

impl Snapshot {
    /// Writes this checkpoint and its chain as a bundle.
    pub fn export(&self, out: &mut dyn Write, options: &Export) -> Result<()> {
        if options.compressed {
            let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL).map_err(unwritable)?;
            encoder.include_checksum(true).map_err(unwritable)?;
            self.export(&mut encoder, &Export { compressed: false, ..options.clone() })?;
            return encoder.finish().map(drop).map_err(unwritable);
        }
        let contents = self.contents(if options.head_only { self.checkpoint()?.window } else { 0 })?;
        let (guest, guest_block) = options.guest.as_ref().map(|guest| Payload::new(guest, None)).unzip();
        let mut manifest = Manifest::default();
        (manifest.first, manifest.erased, manifest.guest) = (contents.first, contents.erased, guest);
        manifest.signatures = [self.source.signatures(self.root)?, options.signatures.clone()].concat();
        manifest.signatures.sort();
        manifest.signatures.dedup();
        let manifest = Block::encode(&manifest)?;
        car::write_header(out, self.root, manifest.cid()).map_err(unwritable)?;
        [manifest].iter().chain(&guest_block).try_for_each(|block| car::write_block(out, block)).map_err(unwritable)?;
        for cid in contents.held.into_iter().filter(|cid| guest.is_none_or(|guest| guest.cid() != *cid)) {
            car::write_block(out, &self.source().require(cid)?).map_err(unwritable)?;
        }
        Ok(())
    }

    /// Writes a bundle to a file, which is replaced only once the bundle is whole.
    pub fn export_to(&self, path: &Path, options: &Export) -> Result<()> {
        atomic_file::write(path, |out| self.export(out, options))
    }
}
