//! Compiled modules, kept between processes.
//!
//! A cached module is native code, so whoever can write one runs as the user. Each carries a
//! checksum keyed with a secret that only this user can read, in a folder that only they can write.

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{Read, Write},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use reseal_kernel::Cid;
use wasmtime::{Engine, Module};

const CHECKSUM_BYTES: usize = 32;

pub(super) fn load_or_compile(engine: &Engine, wasm: &[u8], cid: Cid) -> wasmtime::Result<Module> {
    let entry = Entry::find(engine, cid);
    if let Some(module) = entry.as_ref().and_then(|entry| entry.load(engine)) {
        return Ok(module);
    }
    let module = Module::from_binary(engine, wasm)?;
    if let (Some(entry), Ok(compiled)) = (entry, module.serialize()) {
        // Without the cache, the next start is only slower.
        replace(&entry.path, &[&compiled[..], blake3::keyed_hash(&entry.key, &compiled).as_bytes()].concat());
    }
    Ok(module)
}

struct Entry {
    path: PathBuf,
    /// Bound to the module too, so that one entry cannot be renamed to another.
    key: [u8; 32],
}

impl Entry {
    fn find(engine: &Engine, module: Cid) -> Option<Self> {
        let folder = folder()?;
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{module}-{:016x}.cwasm", settings.finish());
        let key = *blake3::keyed_hash(&secret(&folder)?, name.as_bytes()).as_bytes();
        Some(Self { path: folder.join(name), key })
    }

    /// Maps the file, since copying it would take a third of a short command's time.
    #[allow(unsafe_code)]
    fn load(&self, engine: &Engine) -> Option<Module> {
        let (mut file, mut checksum) = (open_private(&self.path)?, [0; CHECKSUM_BYTES]);
        let size = file.metadata().ok()?.len().checked_sub(CHECKSUM_BYTES as u64)?;
        let found = blake3::Hasher::new_keyed(&self.key).update_reader((&file).take(size)).ok()?.finalize();
        file.read_exact(&mut checksum).ok().filter(|()| found == checksum)?;
        // SAFETY: the keyed checksum shows that this user's wasmtime serialised these very bytes,
        // and an entry is only ever replaced, never written in place.
        let mapped = unsafe { Module::deserialize_open_file(engine, file.try_clone().ok()?) };
        mapped.ok().or_else(|| {
            let mut compiled = vec![0; size as usize];
            file.read_exact_at(&mut compiled, 0).ok()?;
            // SAFETY: the same bytes, for a file system that maps nothing as code.
            unsafe { Module::deserialize(engine, compiled) }.ok()
        })
    }
}

/// Where the cache is. A relative path would name a place inside whatever repository the user stands in.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    let absolute = |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?.join("reseal/modules"))
}

/// The same folder, made if need be, unless others can reach it.
fn folder() -> Option<PathBuf> {
    let folder = cache_folder()?;
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    is_private(&fs::metadata(&folder).ok()?).then_some(folder)
}

fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0
}

fn open_private(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.metadata().is_ok_and(|metadata| is_private(&metadata)))
}

fn secret(folder: &Path) -> Option<[u8; 32]> {
    let path = folder.join("key");
    let mut kept = [0; 32];
    open_private(&path).and_then(|mut file| file.read_exact(&mut kept).ok()).map(|()| kept).or_else(|| {
        let secret = crate::random().ok()?;
        replace(&path, &secret).map(|()| secret)
    })
}

fn replace(path: &Path, bytes: &[u8]) -> Option<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
    file.write_all(bytes).ok()?;
    file.persist(path).ok().map(drop)
}
