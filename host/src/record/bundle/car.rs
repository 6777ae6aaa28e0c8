//! CARv1 framing: a header that names the roots, then each block after its length and CID.

use std::io::{self, Read, Write};

use reseal_kernel::{Block, Cid, codec};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

const HEADER_BYTES_MAX: u64 = 1024;
/// The largest payload that any limit allows, with its salt.
const BLOCK_BYTES_MAX: u64 = (512 << 20) + 16;
const CAR_V2_HEADER: &[u8] = b"\xa1\x67version\x02";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    roots: (Cid, Cid),
    version: u8,
}

pub(super) fn damaged(offset: u64, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Damaged, format!("the bundle is damaged at offset {offset}: {why}"))
        .with_hint("get a fresh copy")
}

fn write_section(out: &mut dyn Write, parts: &[&[u8]]) -> io::Result<()> {
    let mut length: usize = parts.iter().map(|part| part.len()).sum();
    while length >= 0x80 {
        out.write_all(&[length as u8 | 0x80])?;
        length >>= 7;
    }
    out.write_all(&[length as u8])?;
    parts.iter().try_for_each(|part| out.write_all(part))
}

pub(super) fn write_header(out: &mut dyn Write, head: Cid, manifest: Cid) -> io::Result<()> {
    write_section(out, &[&codec::encode(&Header { roots: (head, manifest), version: 1 }).map_err(io::Error::other)?])
}

pub(super) fn write_block(out: &mut dyn Write, block: &Block) -> io::Result<()> {
    write_section(out, &[&block.cid().to_bytes(), block.bytes()])
}

/// Where a block's bytes lie, after its CID.
pub(super) struct Section {
    pub(super) cid: Cid,
    pub(super) offset: u64,
    pub(super) size: u32,
}

/// Reads a CAR from start to end, hashing each block without holding it.
pub(super) struct Reader<R> {
    input: R,
    offset: u64,
}

impl<R: Read> Reader<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, offset: 0 }
    }

    fn copy(&mut self, count: u64, to: &mut impl Write) -> Result<u64> {
        let copied = io::copy(&mut (&mut self.input).take(count), to).map_err(|cause| damaged(self.offset, cause))?;
        self.offset += copied;
        Ok(copied)
    }

    fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.copy(count, &mut bytes)? < count { Err(damaged(self.offset, "it is cut short")) } else { Ok(bytes) }
    }

    /// A section's length, or `None` at the end.
    fn length(&mut self, most: u64) -> Result<Option<u64>> {
        let (start, mut length) = (self.offset, 0);
        for shift in (0..35).step_by(7) {
            let mut byte = [0];
            match self.input.read_exact(&mut byte) {
                Err(cause)
                    if cause.kind() == io::ErrorKind::UnexpectedEof && cause.get_ref().is_none() && shift == 0 =>
                {
                    return Ok(None);
                }
                read => read.map_err(|cause| damaged(self.offset, format!("it is cut short ({cause})")))?,
            }
            self.offset += 1;
            length |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 && byte[0] > 0 && length <= most {
                return Ok(Some(length));
            }
            if byte[0] < 0x80 {
                break;
            }
        }
        Err(damaged(start, "a length is impossible, or this is not a bundle"))
    }

    /// The head and the manifest.
    pub(super) fn header(&mut self) -> Result<(Cid, Cid)> {
        let length = self.length(HEADER_BYTES_MAX)?.ok_or_else(|| damaged(0, "it is empty"))?;
        let bytes = self.bytes(length)?;
        if bytes == CAR_V2_HEADER {
            return Err(damaged(0, "it is CARv2, and a bundle is CARv1"));
        }
        match codec::decode(&bytes) {
            Ok(Header { roots, version: 1 }) => Ok(roots),
            _ => Err(damaged(0, "it does not start with a CARv1 header that names a head and a manifest")),
        }
    }

    pub(super) fn section(&mut self) -> Result<Option<Section>> {
        let start = self.offset;
        let Some(length) = self.length(BLOCK_BYTES_MAX + Cid::BYTES as u64)? else { return Ok(None) };
        let size =
            length.checked_sub(Cid::BYTES as u64).ok_or_else(|| damaged(start, "a section is too short for a CID"))?;
        let cid = Cid::from_bytes(&self.bytes(Cid::BYTES as u64)?).map_err(|why| damaged(start, why))?;
        if cid.codec() == reseal_kernel::Codec::DagCbor && size > codec::BLOCK_BYTES_MAX as u64 {
            return Err(damaged(start, format!("structured block {cid} is larger than 4 MiB")));
        }
        let (offset, mut hasher) = (self.offset, blake3::Hasher::new());
        if self.copy(size, &mut hasher)? < size {
            return Err(damaged(self.offset, format!("it is cut short inside block {cid}")));
        }
        if hasher.finalize() != *cid.digest() {
            return Err(damaged(start, format!("block {cid} does not match its CID")));
        }
        Ok(Some(Section { cid, offset, size: size as u32 }))
    }
}
