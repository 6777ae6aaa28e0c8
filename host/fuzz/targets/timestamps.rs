//! No token may make reading or verifying it panic, and a changed one never proves another time.
#![no_main]

mod support;

use std::{fs, sync::LazyLock};

use reseal::{Authorities, Bundle, Engine, Timestamp, Trust, kernel::LocalTools};
use support::{file_with, fixture};

static BUNDLE: LazyLock<Vec<u8>> =
    LazyLock::new(|| fs::read(fixture("stamped.car")).expect("the bundle of fixtures.sh"));
static TRUST: LazyLock<Trust> = LazyLock::new(|| {
    let mut trust = Trust::default();
    trust.timestamp_authorities = Some(Authorities::read(&fixture("ca.pem")).expect("the CA of fixtures.sh"));
    trust
});
static ISSUED: LazyLock<String> = LazyLock::new(|| {
    let token = Timestamp::read(&fixture("reply.tsr")).expect("the token of fixtures.sh");
    proved_time(&token).expect("the token should verify as it was issued")
});

fn proved_time(token: &Timestamp) -> Option<String> {
    let file = file_with(&BUNDLE);
    Bundle::open(&file).expect("a sound bundle").add_timestamp(token).ok()?;
    let snapshot = Bundle::open(&file).ok()?.snapshot(&Engine::native(LocalTools::new()));
    snapshot.verify(&TRUST, &mut |_, _| {}).ok()?.timestamp
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(token) = Timestamp::from_reply(bytes) else { return };
    if let Some(time) = proved_time(&token) {
        assert_eq!(time, *ISSUED);
    }
});
