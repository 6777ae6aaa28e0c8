//! No file may make opening, verifying or reading a bundle panic.
#![no_main]

mod support;

use reseal::{Bundle, Engine, Trust, kernel::LocalTools};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = support::file_with(bytes);
    let Ok(bundle) = Bundle::open(&file) else { return };
    let snapshot = bundle.snapshot(&Engine::native(LocalTools::new()));
    _ = snapshot.verify(&Trust::default(), &mut |_, _| {});
    _ = (snapshot.to_openai(), snapshot.to_atif(), snapshot.status());
});
