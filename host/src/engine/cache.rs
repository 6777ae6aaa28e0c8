//! Compiled modules, kept between processes.
//!
//! A cached module is native code, so whoever can write one runs as the user. Each carries a
//! checksum keyed with a secret that only this user can read, in a folder that only they can write.

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use wasmtime::{Engine, Module};

const CHECKSUM_BYTES: usize = 32;

pub(super) fn load_or_compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Module> {
    let entry = Entry::find(engine, wasm);
    if let Some(module) = entry.as_ref().and_then(|entry| entry.load(engine)) {
        return Ok(module);
    }
    let module = Module::from_binary(engine, wasm)?;
    if let (Some(entry), Ok(compiled)) = (entry, module.serialize()) {
        // Without the cache, the next start is only slower.
        replace(&entry.path, &[entry.checksum(&compiled).as_bytes(), &compiled[..]].concat());
    }
    Ok(module)
}

struct Entry {
    path: PathBuf,
    /// Bound to the module too, so that one entry cannot be renamed to another.
    key: [u8; 32],
}

impl Entry {
    fn find(engine: &Engine, wasm: &[u8]) -> Option<Self> {
        let folder = folder()?;
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{}-{:016x}.cwasm", blake3::hash(wasm), settings.finish());
        let key = *blake3::keyed_hash(&secret(&folder)?, name.as_bytes()).as_bytes();
        Some(Self { path: folder.join(name), key })
    }

    fn checksum(&self, compiled: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.key, compiled)
    }

    #[allow(unsafe_code)]
    fn load(&self, engine: &Engine) -> Option<Module> {
        let bytes = read_private(&self.path)?;
        let (checksum, compiled) = bytes.split_first_chunk::<CHECKSUM_BYTES>()?;
        // SAFETY: the keyed checksum shows that this user's wasmtime serialised these very bytes.
        (self.checksum(compiled) == *checksum).then(|| unsafe { Module::deserialize(engine, compiled) }.ok())?
    }
}

/// A relative path would name a place inside whatever repository the user stands in.
fn folder() -> Option<PathBuf> {
    let absolute = |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?.join("reseal/modules");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    is_private(&fs::metadata(&folder).ok()?).then_some(folder)
}

fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0
}

fn read_private(path: &Path) -> Option<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    is_private(&file.metadata().ok()?).then(|| file.read_to_end(&mut bytes).ok())??;
    Some(bytes)
}

fn secret(folder: &Path) -> Option<[u8; 32]> {
    let path = folder.join("key");
    read_private(&path).and_then(|bytes| bytes.try_into().ok()).or_else(|| {
        let secret = crate::random().ok()?;
        replace(&path, &secret).map(|()| secret)
    })
}

fn replace(path: &Path, bytes: &[u8]) -> Option<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
    file.write_all(bytes).ok()?;
    file.persist(path).ok().map(drop)
}
