//! Reads and writes the CARv1 framing of a bundle.
//!
//! A CAR is a sequence of sections, each preceded by its length as an unsigned LEB128 number. The first section is
//! the header, which names the head and the manifest. Every other section is a CID followed by its block.

use std::io::{self, BufRead, Read, Write};

use reseal_kernel::{Block, Cid, Codec, SALT_BYTES, codec};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// A valid header holds two CIDs and a version, which take about 100 bytes.
const HEADER_BYTES_MAX: u64 = 1024;
/// The largest payload that any limit allows, with its salt.
const BLOCK_BYTES_MAX: u64 = (512 << 20) + SALT_BYTES as u64;
const CID_BYTES: u64 = Cid::BYTES as u64;
/// `{version: 2}` in DAG-CBOR. It is recognised only to give a clearer error.
const CAR_V2_HEADER: &[u8] = b"\xa1\x67version\x02";

/// Each byte of a length carries this many bits, least significant first.
const LENGTH_BITS_PER_BYTE: u32 = 7;
/// The bit that is set in every byte of a length except its last.
const MORE_BYTES: u8 = 0x80;
/// Five bytes carry 35 bits, which is enough for the largest section.
const LENGTH_BYTES_MAX: u32 = 5;

// A section's size is stored as a `u32`.
const _: () = assert!(BLOCK_BYTES_MAX <= u32::MAX as u64);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    roots: (Cid, Cid),
    version: u8,
}

/// The two blocks that a bundle's header names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Roots {
    pub(super) head: Cid,
    pub(super) manifest: Cid,
}

pub(super) fn damaged(offset: u64, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Damaged, format!("the bundle is damaged at offset {offset}: {why}"))
        .with_hint("get a fresh copy")
}

fn write_section(out: &mut dyn Write, parts: &[&[u8]]) -> io::Result<()> {
    let mut length: usize = parts.iter().map(|part| part.len()).sum();
    while length >= usize::from(MORE_BYTES) {
        out.write_all(&[length as u8 | MORE_BYTES])?;
        length >>= LENGTH_BITS_PER_BYTE;
    }
    out.write_all(&[length as u8])?;
    for part in parts {
        out.write_all(part)?;
    }
    Ok(())
}

pub(super) fn write_header(out: &mut dyn Write, roots: Roots) -> io::Result<()> {
    let header = Header { roots: (roots.head, roots.manifest), version: 1 };
    let bytes = codec::encode(&header).map_err(io::Error::other)?;
    write_section(out, &[&bytes])
}

pub(super) fn write_block(out: &mut dyn Write, block: &Block) -> io::Result<()> {
    write_section(out, &[&block.cid().to_bytes(), block.bytes()])
}

/// Where a block's bytes lie in the file. Its CID comes just before `offset`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Section {
    pub(super) cid: Cid,
    pub(super) offset: u64,
    pub(super) size: u32,
}

/// Reads a CAR from start to end, hashing each block without holding it in memory.
///
/// Call [`Self::header`] once, and then [`Self::section`] until it returns `None`.
pub(super) struct Reader<R> {
    input: R,
    offset: u64,
}

impl<R: BufRead> Reader<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, offset: 0 }
    }

    pub(super) fn header(&mut self) -> Result<Roots> {
        let length = self.length(HEADER_BYTES_MAX)?.ok_or_else(|| damaged(0, "it is empty"))?;
        let bytes = self.bytes(length)?;
        if bytes == CAR_V2_HEADER {
            return Err(damaged(0, "it is CARv2, and a bundle is CARv1"));
        }
        match codec::decode(&bytes) {
            Ok(Header { roots: (head, manifest), version: 1 }) => Ok(Roots { head, manifest }),
            _ => Err(damaged(0, "it does not start with a CARv1 header that names a head and a manifest")),
        }
    }

    /// Checks the next block against its CID and says where it lies. Returns `None` at the end of the file.
    pub(super) fn section(&mut self) -> Result<Option<Section>> {
        let start = self.offset;
        let Some(length) = self.length(CID_BYTES + BLOCK_BYTES_MAX)? else { return Ok(None) };
        let size = length.checked_sub(CID_BYTES).ok_or_else(|| damaged(start, "a section is too short for a CID"))?;
        let cid = Cid::from_bytes(&self.bytes(CID_BYTES)?).map_err(|why| damaged(start, why))?;
        if cid.codec() == Codec::DagCbor && size > codec::BLOCK_BYTES_MAX as u64 {
            return Err(damaged(start, format!("structured block {cid} is larger than 4 MiB")));
        }

        let offset = self.offset;
        let mut hasher = blake3::Hasher::new();
        if self.copy(size, |piece| _ = hasher.update(piece))? < size {
            return Err(damaged(self.offset, format!("it is cut short inside block {cid}")));
        }
        if hasher.finalize() != *cid.digest() {
            return Err(damaged(start, format!("block {cid} does not match its CID")));
        }
        Ok(Some(Section { cid, offset, size: size as u32 }))
    }

    /// Reads a section's length, which must be from 1 to `length_max`. Returns `None` at the end of the file.
    fn length(&mut self, length_max: u64) -> Result<Option<u64>> {
        let start = self.offset;
        let mut length = 0;
        for index in 0..LENGTH_BYTES_MAX {
            let byte = match self.byte() {
                Ok(byte) => byte,
                Err(cause) if index == 0 && is_end_of_file(&cause) => return Ok(None),
                Err(cause) => return Err(damaged(self.offset, format!("it is cut short ({cause})"))),
            };
            length |= u64::from(byte & !MORE_BYTES) << (index * LENGTH_BITS_PER_BYTE);
            if byte & MORE_BYTES != 0 {
                continue;
            }
            // A last byte of zero means an empty section, or a length that is not in its shortest form.
            if byte == 0 || length > length_max {
                break;
            }
            return Ok(Some(length));
        }
        Err(damaged(start, "a length is impossible, or this is not a bundle"))
    }

    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.input.read_exact(&mut byte)?;
        self.offset += 1;
        Ok(byte[0])
    }

    fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.copy(count, |piece| bytes.extend_from_slice(piece))? < count {
            return Err(damaged(self.offset, "it is cut short"));
        }
        Ok(bytes)
    }

    /// Copies up to `count` bytes, and returns how many there were.
    fn copy(&mut self, count: u64, mut to: impl FnMut(&[u8])) -> Result<u64> {
        let mut rest = (&mut self.input).take(count);
        loop {
            let piece = match rest.fill_buf() {
                Ok([]) => break,
                Ok(piece) => piece,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) => return Err(damaged(self.offset, cause)),
            };
            to(piece);
            let length = piece.len();
            rest.consume(length);
        }
        let copied = count - rest.limit();
        self.offset += copied;
        Ok(copied)
    }
}

/// Whether the input simply ran out. An error with an inner cause was raised by the input itself.
fn is_end_of_file(cause: &io::Error) -> bool {
    cause.kind() == io::ErrorKind::UnexpectedEof && cause.get_ref().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    const IMPOSSIBLE_LENGTH: &str = "a length is impossible, or this is not a bundle";

    fn payload(size: usize) -> Block {
        Block::new(Codec::Raw, vec![b'x'; size])
    }

    fn section_bytes(block: &Block) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_block(&mut bytes, block).unwrap();
        bytes
    }

    fn read_length(bytes: &[u8], length_max: u64) -> Result<Option<u64>> {
        Reader::new(bytes).length(length_max)
    }

    fn read_header(bytes: &[u8]) -> Result<Roots> {
        Reader::new(bytes).header()
    }

    fn read_section(bytes: &[u8]) -> Result<Option<Section>> {
        Reader::new(bytes).section()
    }

    #[test]
    fn what_is_written_is_read_back() {
        let roots = Roots { head: Cid::of(Codec::DagCbor, b"head"), manifest: Cid::of(Codec::DagCbor, b"manifest") };
        let mut file = Vec::new();
        write_header(&mut file, roots).unwrap();
        let mut expected = Vec::new();
        // With its CID, a block of 91 bytes is the largest whose length takes one byte.
        for size in [0, 91, 92] {
            let block = payload(size);
            write_block(&mut file, &block).unwrap();
            expected.push(Section { cid: block.cid(), offset: (file.len() - size) as u64, size: size as u32 });
        }

        let mut reader = Reader::new(file.as_slice());
        assert_eq!(reader.header(), Ok(roots));
        for section in expected {
            assert_eq!(reader.section(), Ok(Some(section)));
        }
        assert_eq!(reader.section(), Ok(None));
    }

    #[test]
    fn a_length_may_reach_its_maximum_but_not_pass_it() {
        assert_eq!(read_length(&[0x7f], 128), Ok(Some(127)));
        assert_eq!(read_length(&[0x80, 0x01], 128), Ok(Some(128)));
        assert_eq!(read_length(&[0x81, 0x01], 128), Err(damaged(0, IMPOSSIBLE_LENGTH)));
    }

    #[test]
    fn a_length_that_is_zero_padded_or_overlong_is_refused() {
        assert_eq!(read_length(&[0x00], u64::MAX), Err(damaged(0, IMPOSSIBLE_LENGTH)));
        assert_eq!(read_length(&[0x81, 0x00], u64::MAX), Err(damaged(0, IMPOSSIBLE_LENGTH)));
        assert_eq!(read_length(&[0x80, 0x80, 0x80, 0x80, 0x01], u64::MAX), Ok(Some(1 << 28)));
        assert_eq!(read_length(&[0x80, 0x80, 0x80, 0x80, 0x80, 0x01], u64::MAX), Err(damaged(0, IMPOSSIBLE_LENGTH)));
    }

    #[test]
    fn a_file_may_end_only_between_sections() {
        let bytes = section_bytes(&payload(100));
        assert_eq!(read_section(&[]), Ok(None));
        for end in 1..bytes.len() {
            let error = read_section(&bytes[..end]).unwrap_err();
            assert!(error.reason().contains(&format!("at offset {end}: it is cut short")), "{error}");
        }
    }

    #[test]
    fn a_bad_header_is_explained() {
        assert_eq!(read_header(b""), Err(damaged(0, "it is empty")));
        assert_eq!(read_header(b"\x0a\xa1\x67version\x02"), Err(damaged(0, "it is CARv2, and a bundle is CARv1")));
        let no_roots = "it does not start with a CARv1 header that names a head and a manifest";
        assert_eq!(read_header(b"\x0a\xa1\x67version\x01"), Err(damaged(0, no_roots)));
    }

    #[test]
    fn a_section_must_start_with_a_cid() {
        assert_eq!(read_section(&[35]), Err(damaged(0, "a section is too short for a CID")));
        assert_eq!(read_section(&[36; 37]), Err(damaged(0, reseal_kernel::InvalidCid)));
    }

    #[test]
    fn a_changed_byte_is_noticed() {
        let block = payload(3);
        let mut bytes = section_bytes(&block);
        *bytes.last_mut().unwrap() ^= 1;
        assert_eq!(read_section(&bytes), Err(damaged(0, format!("block {} does not match its CID", block.cid()))));
    }

    #[test]
    fn only_a_payload_may_be_larger_than_a_structured_block() {
        let is_read = |kind, size| read_section(&section_bytes(&Block::new(kind, vec![0; size]))).is_ok();
        assert!(is_read(Codec::DagCbor, codec::BLOCK_BYTES_MAX));
        assert!(!is_read(Codec::DagCbor, codec::BLOCK_BYTES_MAX + 1));
        assert!(is_read(Codec::Raw, codec::BLOCK_BYTES_MAX + 1));
    }
}
