//! Keeps compiled modules between processes.
//!
//! A cached module is native code, so whoever can write one can run code as the user. An entry is therefore the
//! compiled module followed by a checksum, which is keyed with a secret that only this user can read. The secret and
//! the entries are in a folder that only this user can write.
//!
//! No failure here is an error. An entry that is missing, damaged or open to others is ignored, and the module is
//! compiled again.

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{Read, Write},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use reseal_kernel::Cid;
use wasmtime::{Engine, Module};

const CHECKSUM_BYTES: usize = blake3::OUT_LEN;
const OWNER_ONLY_MODE: u32 = 0o700;
const GROUP_AND_OTHERS_BITS: u32 = 0o077;

type Key = [u8; blake3::KEY_LEN];

pub(super) fn load_or_compile(engine: &Engine, wasm: &[u8], cid: Cid) -> wasmtime::Result<Module> {
    let entry = Entry::find(engine, cid);
    if let Some(module) = entry.as_ref().and_then(|entry| entry.load(engine)) {
        return Ok(module);
    }
    let module = Module::from_binary(engine, wasm)?;
    if let Some(entry) = entry {
        entry.store(&module);
    }
    Ok(module)
}

/// Whether there is an entry for a module. It may yet prove to be damaged.
pub(super) fn has(engine: &Engine, cid: Cid) -> bool {
    Entry::find(engine, cid).is_some_and(|entry| entry.path.exists())
}

/// The place of one module in the cache. The file need not exist.
struct Entry {
    path: PathBuf,
    /// The key of the checksum. It depends on the file's name, so that one entry cannot be renamed to another.
    key: Key,
}

impl Entry {
    fn find(engine: &Engine, module: Cid) -> Option<Self> {
        let folder = private_cache_folder()?;
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{module}-{:016x}.cwasm", settings.finish());
        let key = *blake3::keyed_hash(&read_or_create_secret(&folder)?, name.as_bytes()).as_bytes();
        Some(Self { path: folder.join(name), key })
    }

    /// Loads the module if its checksum is right.
    ///
    /// The file is mapped, since copying it would take a third of a short command's time.
    #[allow(unsafe_code)]
    fn load(&self, engine: &Engine) -> Option<Module> {
        let mut file = open_private(&self.path)?;
        let module_bytes = file.metadata().ok()?.len().checked_sub(CHECKSUM_BYTES as u64)?;
        let mut hasher = blake3::Hasher::new_keyed(&self.key);
        hasher.update_reader((&file).take(module_bytes)).ok()?;
        let mut checksum = [0; CHECKSUM_BYTES];
        file.read_exact(&mut checksum).ok()?;
        if hasher.finalize() != checksum {
            return None;
        }

        // SAFETY: the keyed checksum shows that this user's wasmtime serialised exactly these bytes,
        // and an entry is only ever replaced, never written in place.
        let mapped = unsafe { Module::deserialize_open_file(engine, file.try_clone().ok()?) };
        if let Ok(module) = mapped {
            return Some(module);
        }

        // Some file systems do not allow a file to be mapped as code.
        let mut compiled = vec![0; module_bytes as usize];
        file.read_exact_at(&mut compiled, 0).ok()?;
        // SAFETY: these are the bytes that were checked above.
        unsafe { Module::deserialize(engine, compiled) }.ok()
    }

    /// Tries to save the module. A failure only makes the next start slower.
    fn store(&self, module: &Module) {
        let Ok(mut bytes) = module.serialize() else { return };
        let checksum = blake3::keyed_hash(&self.key, &bytes);
        bytes.extend_from_slice(checksum.as_bytes());
        replace(&self.path, &bytes);
    }
}

/// Where the cache is.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    let user_cache = match absolute_path_in("XDG_CACHE_HOME") {
        Some(folder) => folder,
        None => absolute_path_in("HOME")?.join(".cache"),
    };
    Some(user_cache.join("reseal/modules"))
}

/// A relative path is ignored, since it would point into whatever repository the user is working in.
fn absolute_path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Creates the cache's folder if it is missing. Returns `None` if other users have access to it.
fn private_cache_folder() -> Option<PathBuf> {
    let folder = cache_folder()?;
    DirBuilder::new().recursive(true).mode(OWNER_ONLY_MODE).create(&folder).ok()?;
    is_private(&fs::metadata(&folder).ok()?).then_some(folder)
}

fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & GROUP_AND_OTHERS_BITS == 0
}

fn open_private(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    is_private(&file.metadata().ok()?).then_some(file)
}

/// A secret that is unreadable or open to others is replaced, which invalidates every entry.
fn read_or_create_secret(folder: &Path) -> Option<Key> {
    let path = folder.join("key");
    let mut stored = Key::default();
    if let Some(mut file) = open_private(&path)
        && file.read_exact(&mut stored).is_ok()
    {
        return Some(stored);
    }
    let secret: Key = crate::random().ok()?;
    replace(&path, &secret)?;
    Some(secret)
}

/// Replaces a file by renaming a new one over it, because another process may have the old one mapped.
fn replace(path: &Path, bytes: &[u8]) -> Option<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
    file.write_all(bytes).ok()?;
    file.persist(path).ok()?;
    Some(())
}
