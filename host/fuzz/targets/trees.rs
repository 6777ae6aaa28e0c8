//! No tree of files may make a checkout panic, or write beside its folder, even if every hash in it is right.
#![no_main]

mod support;

use support::open_with_fresh_hashes;

const FOLDER: &str = "checkout";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((_file, snapshot)) = open_with_fresh_hashes(bytes) else { return };
    // A log and a diff compare the trees of two steps.
    _ = snapshot.log(0).map(|entries| entries.map_while(Result::ok).count());
    _ = snapshot.at(1).map(|first| first.diff(&snapshot));

    let parent = tempfile::tempdir().expect("a temporary folder");
    _ = snapshot.check_out(&parent.path().join(FOLDER));
    for entry in std::fs::read_dir(&parent).expect("a readable folder") {
        assert_eq!(entry.expect("a readable entry").file_name(), FOLDER);
    }
});
