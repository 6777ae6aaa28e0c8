//! No file may make opening, verifying or reading a bundle panic.
#![no_main]

use reseal::{Bundle, Engine, Trust, kernel::LocalTools};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("room for it");
    let Ok(bundle) = Bundle::open(&file) else { return };
    let snapshot = bundle.snapshot(&Engine::native(LocalTools::new()));
    _ = snapshot.verify(&Trust::default(), &mut |_, _| {});
    _ = (snapshot.to_openai(), snapshot.to_atif(), snapshot.status());
});
