//! No journal may make verifying or reading an audit bundle panic, even if every hash in it is right.
#![no_main]

mod support;

use std::sync::LazyLock;

use reseal::{Signers, Trust};
use support::{fixture, open_with_fresh_hashes};

static TRUST: LazyLock<Trust> = LazyLock::new(|| {
    let mut trust = Trust::default();
    trust.approvers = Some(Signers::read(&fixture("signers")).expect("the signers that fixtures.sh wrote"));
    trust
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((_file, snapshot)) = open_with_fresh_hashes(bytes) else { return };
    _ = snapshot.verify(&TRUST, &mut |_, _| {});
    _ = snapshot.usage();
    _ = snapshot.timeline(0).map(|entries| entries.map_while(Result::ok).count());
});
