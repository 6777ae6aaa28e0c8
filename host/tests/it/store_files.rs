//! Searches the files of a SQLite store, and the packs inside them.

use std::fs;

use crate::support::Shop;

pub(crate) struct Pack {
    pub(crate) packed: Vec<u8>,
    unpacked: Vec<u8>,
}

pub(crate) fn contains(bytes: &[u8], wanted: &[u8]) -> bool {
    bytes.windows(wanted.len()).any(|window| window == wanted)
}

impl Pack {
    pub(crate) fn holds(&self, text: &str) -> bool {
        contains(&self.unpacked, text.as_bytes())
    }
}

impl Shop {
    /// Another process makes the copy, since closing a store's file here would drop SQLite's locks on it.
    fn copy_of_store(&self) -> Self {
        let copy = Self::empty();
        self.shell(&format!("cp -r .reseal {:?}", copy.path("store"))).exits(0);
        copy
    }

    pub(crate) fn packs(&self) -> Vec<Pack> {
        let copy = self.copy_of_store();
        let database = rusqlite::Connection::open(copy.path("store/store.sqlite")).unwrap();
        if !database.table_exists(None, "packs").unwrap() {
            return Vec::new();
        }
        let mut query = database.prepare("SELECT bytes FROM packs").unwrap();
        let unpack = |packed: Vec<u8>| Pack { unpacked: zstd::decode_all(&packed[..]).unwrap(), packed };
        query.query_map([], |row| row.get(0)).unwrap().map(|packed| unpack(packed.unwrap())).collect()
    }

    /// Whether any file of the store has these bytes, as they are.
    pub(crate) fn has_bytes(&self, wanted: &[u8]) -> bool {
        let copy = self.copy_of_store();
        let mut paths = vec![copy.path("store")];
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if contains(&fs::read(path).unwrap(), wanted) {
                return true;
            }
        }
        false
    }

    /// Whether the store holds `text`, in any file or inside any pack.
    pub(crate) fn stores(&self, text: &str) -> bool {
        self.has_bytes(text.as_bytes()) || self.packs().iter().any(|pack| pack.holds(text))
    }
}
