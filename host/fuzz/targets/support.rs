//! What several targets need.
#![allow(dead_code, reason = "each target uses only a part")]

use std::{
    collections::HashMap,
    ops::Range,
    path::{Path, PathBuf},
};

use reseal::{
    Bundle, Engine, Snapshot,
    kernel::{Cid, Codec, LocalTools},
};
use tempfile::NamedTempFile;

const CID_BYTES: usize = 36;
/// The second byte of a CID.
const DAG_CBOR: u8 = 0x71;

#[track_caller]
pub fn assert_json(text: &str) {
    assert!(reseal_wire::json::minify(text).is_ok(), "this is not JSON: {text}");
}

pub fn file_with(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("room for it");
    file
}

/// A file that fixtures.sh wrote.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("RESEAL_FUZZ_FIXTURES").expect("run.sh should set this")).join(name)
}

/// Opens a bundle after giving each block the CID of its bytes, in its own section and in every link to it.
///
/// Otherwise nearly every change would fail its hash, and never reach the code that reads the block.
pub fn open_with_fresh_hashes(bundle: &[u8]) -> Option<(NamedTempFile, Snapshot)> {
    let mut bundle = bundle.to_vec();
    let sections = sections(&bundle)?;
    // A writer puts each block after those that it links. Only the header and the manifest come first.
    let (leading, rest) = sections.split_at_checked(2)?;
    let mut fresh_cids: HashMap<Vec<u8>, Vec<u8>> = HashMap::new();
    for section in rest.iter().chain([&leading[1]]) {
        let (cid, block) = bundle[section.clone()].split_at_mut_checked(CID_BYTES)?;
        let codec = if cid[1] == DAG_CBOR { Codec::DagCbor } else { Codec::Raw };
        if codec == Codec::DagCbor {
            replace_links(block, &fresh_cids);
        }
        let fresh_cid = Cid::of(codec, block).to_bytes();
        fresh_cids.insert(cid.to_vec(), fresh_cid.to_vec());
        cid.copy_from_slice(&fresh_cid);
    }
    replace_links(&mut bundle[leading[0].clone()], &fresh_cids);

    let file = file_with(&bundle);
    let snapshot = Bundle::open(&file).ok()?.snapshot(&Engine::native(LocalTools::new()));
    Some((file, snapshot))
}

/// Where each section of a CAR file is, without the LEB128 length before it.
fn sections(bundle: &[u8]) -> Option<Vec<Range<usize>>> {
    let mut sections = Vec::new();
    let mut rest = bundle;
    while !rest.is_empty() {
        let length = usize::try_from(leb128::read::unsigned(&mut rest).ok()?).ok()?;
        let start = bundle.len() - rest.len();
        rest = rest.get(length..)?;
        sections.push(start..start + length);
    }
    Some(sections)
}

fn replace_links(block: &mut [u8], fresh_cids: &HashMap<Vec<u8>, Vec<u8>>) {
    for end in CID_BYTES..=block.len() {
        let window = &mut block[end - CID_BYTES..end];
        // Every CID starts with its version, so most places need no look-up.
        if window[0] == 1
            && let Some(fresh_cid) = fresh_cids.get(&*window)
        {
            window.copy_from_slice(fresh_cid);
        }
    }
}
