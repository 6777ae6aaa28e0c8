//! Any conversation that `import` takes becomes a run that verifies, and that can be read and exported.
#![no_main]

mod support;

use std::sync::{Arc, LazyLock};

use reseal::{Conversation, Engine, Host, SqliteStore, Trust, kernel::LocalTools};
use support::{assert_json, file_with};
use tempfile::TempDir;

const RUN: &str = "imported";

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a temporary folder"));
static HOST: LazyLock<Host> = LazyLock::new(|| {
    let store = SqliteStore::open(FOLDER.path()).expect("a new store");
    Host::new(Arc::new(store), Engine::native(LocalTools::new()))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let conversations = Conversation::read_all(file_with(bytes).path()).unwrap_or_default();
    for conversation in conversations.into_iter().filter_map(|(_, conversation)| conversation.ok()) {
        let Ok(snapshot) = HOST.import_conversation(&conversation, RUN).map(|run| run.snapshot()) else { continue };
        let verdict = snapshot.verify(&Trust::default(), &mut |_, _| {}).expect("a verdict");
        assert!(verdict.ok, "{verdict:?}");
        assert!(snapshot.log(0).expect("a log").all(|entry| entry.is_ok()));
        assert_json(&snapshot.to_openai().expect("an export"));
        assert_json(&snapshot.to_atif().expect("an export"));
        HOST.store().remove(RUN).expect("a run to remove");
    }
});
