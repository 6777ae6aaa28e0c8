//! A schema on one line and a value on the next: checking ends, and canonical text reads back the same.
#![no_main]

use reseal::kernel::{
    json::Json,
    schema::{Schema, Work},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let values: Vec<Json> = text.lines().filter_map(|line| Json::parse(line, 128).ok()).collect();
    let Some(schema) = values.first().map(Schema::compile) else { return };
    for value in &values {
        _ = schema.check(value, &mut Work(100_000));
        assert_eq!(Json::parse(&value.to_string(), 128).as_ref(), Ok(value));
    }
});
