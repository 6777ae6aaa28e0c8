//! Whatever a session is sent, one request a line, its answer can be read.
#![no_main]

use reseal::abi::{Format, Session};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut session = Session::default();
    for request in bytes.split(|byte| *byte == b'\n') {
        let format = if request.starts_with(b"{") { Format::Json } else { Format::Postcard };
        assert!(format.decode_response(&session.call(format as u32, request)).is_ok());
    }
});
