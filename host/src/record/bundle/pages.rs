//! Reads small parts of a file through a cache of its pages.
//!
//! Most blocks have a few hundred bytes, and are read in about the order of the file. A system call for each would take a
//! quarter of the time of a replay.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{Mutex, PoisonError},
};

const PAGE_BYTES: u64 = 16 << 10;
/// A page has one slot, which its number gives. Threads that work on different parts of the file seldom share one.
const SLOTS: u64 = 64;

#[derive(Default)]
struct Page {
    number: Option<u64>,
    bytes: Vec<u8>,
}

pub(super) struct PagedFile {
    file: File,
    length: u64,
    slots: Vec<Mutex<Page>>,
}

impl PagedFile {
    pub(super) fn new(file: File) -> io::Result<Self> {
        Ok(Self { length: file.metadata()?.len(), file, slots: (0..SLOTS).map(|_| Mutex::default()).collect() })
    }

    pub(super) fn read_at(&self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let number = offset / PAGE_BYTES;
        let page_start = number * PAGE_BYTES;
        let page_end = self.length.min(page_start + PAGE_BYTES);
        if offset + size as u64 > page_end {
            let mut bytes = vec![0; size];
            self.file.read_exact_at(&mut bytes, offset)?;
            return Ok(bytes);
        }
        let mut page = self.slots[(number % SLOTS) as usize].lock().unwrap_or_else(PoisonError::into_inner);
        if page.number != Some(number) {
            page.number = None;
            page.bytes.resize((page_end - page_start) as usize, 0);
            self.file.read_exact_at(&mut page.bytes, page_start)?;
            page.number = Some(number);
        }
        Ok(page.bytes[(offset - page_start) as usize..][..size].into())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn every_range_reads_as_it_was_written() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut content = vec![0; (2 * SLOTS * PAGE_BYTES + 100) as usize];
        rng.fill(&mut content);
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&content).unwrap();
        let paged = PagedFile::new(file).unwrap();

        let end = content.len();
        let edges = [0..0, end..end, end - 1..end, 0..PAGE_BYTES as usize, 1..PAGE_BYTES as usize + 1];
        let random = (0..2000).map(|_| rng.usize(..end - 3000)).map(|start| start..start + start % 3000);
        for range in edges.into_iter().chain(random) {
            assert!(paged.read_at(range.start as u64, range.len()).unwrap() == content[range.clone()], "{range:?}");
        }
        assert!(paged.read_at(end as u64 - 1, 2).is_err());
    }
}
