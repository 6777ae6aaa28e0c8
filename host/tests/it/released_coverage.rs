//! The frozen runs use all that their release could store. Otherwise a later release could misread the rest unnoticed.

use std::collections::BTreeSet;

use reseal::kernel::Codec;

use crate::{
    bundles::Parts,
    released::{FORMAT_1, FORMAT_2, Frozen},
};

// In these lists, `a.b` is the key `b` of a map under `a`, and `a=b` is the string `b` under `a`. A variant is a key if it
// has fields, and otherwise a string. `a` is a field, a variant, or the type of the block.

const EVENTS_OF_FORMAT_1: &str = "
    event=adopt event.amend event.approve event=cancel event.check event.child event.deny event.exhausted event.grant
    event.input event.observed event=overflow event.oversize_reply event.oversize_result event.reply event.resolve
    event.result event=resume event=start";

const OUTSIDE_LOOPS: &str = "
    Definition.outside outside.ask outside.effects phase=program Checkpoint.program_calls
    event=program_request event.program_reply event.program_call event.launch event.program_end
    program_reply.inside program_reply.base program_reply.messages program_reply.fields program_reply.input
    program_reply.message program_reply.original program_reply.usage messages.one messages.copy copy.from copy.count
    program_call.name program_call.arguments program_call.effect program_call.inside program_call.asked_by
    program_call.replaces launch.call program_end.answer
    program_calls.step program_calls.name program_calls.arguments program_calls.effect program_calls.stage
    program_calls.approved";

const ATTACHMENTS: &str = "
    input.attachments result.attachments fill.attachments attachments.data attachments.media_type attachments.name
    Other.data Other.media_type
    media_type=image/png media_type=image/jpeg media_type=image/gif media_type=image/webp media_type=application/pdf";

const SCHEMAS_AND_PRICES: &str = "
    Definition.output_schema code=wrong_answer price.cache_read price.cache_write usage.cache_read usage.cache_write";

const SNAPSHOTS: &str = "
    Checkpoint.workspace input.workspace reply.workspace result.workspace oversize_result.workspace approve.workspace
    deny.workspace resolve.workspace check.workspace child.workspace event.snapshot snapshot.workspace
    Other.entries Other.branches Other=unrecorded entries.path entries.item
    item.file item.executable item.link item=folder item.left_out
    left_out=file_bytes left_out=files left_out=total_bytes left_out=unreadable left_out=special left_out=secret";

const PROVENANCE: &str = "
    observed.exchange exchange.repeat observed.provenance provenance.api provenance.follows provenance.original
    provenance.cutouts provenance.rewritten api=responses api=anthropic api=gemini
    event.aside aside.route aside.status aside.exchange aside.cutouts";

const JOURNALS: &str = "
    Entry.number Entry.previous Entry.time Entry.at Entry.root Entry.steps Entry.run Entry.total Entry.took Entry.by
    Entry.comment Entry.signature Entry.sandbox Entry.child Entry.incident
    incident.failure incident.retry incident.erasure incident=copy event.amend
    Manifest.journal Manifest.timestamps Manifest.signatures Manifest.erased";

/// The field by which a reader knows each type of block. Attachments, trees of files, memory and tasks have none.
const MARKS: [(&str, &str); 4] =
    [(".definition", "Checkpoint"), (".rules", "Definition"), (".first", "Manifest"), (".number", "Entry")];

// CBOR's major types.
const BYTES: u8 = 2;
const TEXT: u8 = 3;
const LIST: u8 = 4;
const MAP: u8 = 5;
const TAG: u8 = 6;

/// Reads a block without its types, so that the names are those on disk and not those of today's structs.
struct Cbor<'a>(&'a [u8]);

impl<'a> Cbor<'a> {
    fn take(&mut self, length: u64) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(usize::try_from(length).unwrap());
        self.0 = rest;
        taken
    }

    fn text(&mut self, length: u64) -> &'a str {
        std::str::from_utf8(self.take(length)).unwrap()
    }

    /// The next item's major type, and its length or value.
    fn header(&mut self) -> (u8, u64) {
        let first = self.take(1)[0];
        // From 24 on, the low five bits say that 1, 2, 4 or 8 bytes follow.
        let argument = match first & 0b1_1111 {
            small @ 0..24 => u64::from(small),
            size => self.take(1_u64 << (size - 24)).iter().fold(0, |sum, byte| (sum << 8) | u64::from(*byte)),
        };
        (first >> 5, argument)
    }

    fn collect_names(&mut self, under: &str, names: &mut BTreeSet<String>) {
        match self.header() {
            (BYTES, length) => _ = self.take(length),
            (TEXT, length) => _ = names.insert(format!("{under}={}", self.text(length))),
            (LIST, length) => (0..length).for_each(|_| self.collect_names(under, names)),
            (MAP, length) => {
                for _ in 0..length {
                    let (_, key_length) = self.header();
                    let key = self.text(key_length);
                    names.insert(format!("{under}.{key}"));
                    self.collect_names(key, names);
                }
            }
            (TAG, _) => self.collect_names(under, names),
            _ => {}
        }
    }
}

/// The names in the bundles. Since the store exports the same bytes, it has them too.
fn names_in(format: &Frozen) -> BTreeSet<String> {
    let (shop, mut all) = (format.shop(), BTreeSet::new());
    let blocks = format.bundles().into_iter().flat_map(|file| Parts::read(&shop, &file).blocks);
    for block in blocks.filter(|block| block.cid().codec() == Codec::DagCbor) {
        let mut names = BTreeSet::new();
        Cbor(block.bytes()).collect_names("", &mut names);
        let kind = MARKS.iter().find(|(mark, _)| names.contains(*mark)).map_or("Other", |(_, kind)| *kind);
        all.extend(
            names.into_iter().map(|name| if name.starts_with(['.', '=']) { format!("{kind}{name}") } else { name }),
        );
    }
    all
}

#[track_caller]
fn assert_has(found: &BTreeSet<String>, wanted: &str) {
    let missing: Vec<&str> = wanted.split_whitespace().filter(|name| !found.contains(*name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn format_1_has_every_event_of_release_1() {
    assert_has(&names_in(&FORMAT_1), EVENTS_OF_FORMAT_1);
}

#[test]
fn format_2_has_every_field_and_variant_that_release_2_added() {
    let names = names_in(&FORMAT_2);
    for wanted in [OUTSIDE_LOOPS, ATTACHMENTS, SCHEMAS_AND_PRICES, SNAPSHOTS, PROVENANCE, JOURNALS] {
        assert_has(&names, wanted);
    }
}

#[test]
fn format_2_has_a_run_in_every_state() {
    let runs = FORMAT_2.shop_with_store().ok("runs");
    let states: BTreeSet<String> =
        runs.as_array().unwrap().iter().map(|run| run["state"].as_str().unwrap().to_owned()).collect();
    assert_has(&states, "idle finished model tools approval unknown children check halted program observed");
}

#[test]
fn format_2_uses_every_table_and_note_in_sqlite() {
    let shop = FORMAT_2.shop_with_store();
    let database = rusqlite::Connection::open(shop.path(".reseal/store.sqlite")).unwrap();
    let texts = |query: &str| -> BTreeSet<String> {
        let mut statement = database.prepare(query).unwrap();
        let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
        rows.map(Result::unwrap).collect()
    };
    let tables = texts("SELECT name FROM sqlite_schema WHERE type = 'table'");
    assert_has(&tables, "blocks log packs pack_index runs erased starts signatures");
    for table in &tables {
        assert!(!texts(&format!("SELECT 'a row' FROM {table}")).is_empty(), "{table} is empty");
    }
    assert_has(&texts("SELECT iif(claimed, 'claimed', 'erased') FROM erased"), "claimed erased");
    let notes = texts(
        "SELECT note.key FROM runs, json_tree(runs.notes) AS note
        WHERE typeof(note.key) = 'text' AND note.type NOT IN ('null', 'false')",
    );
    assert_has(&notes, "unclaimed key_variable folder is_own snapshots journal state served");
}

#[test]
fn format_2_uses_every_table_in_postgres() {
    let dump = FORMAT_2.read("postgres.sql");
    let mut tables = BTreeSet::new();
    for (line, first_row) in dump.lines().zip(dump.lines().skip(1)) {
        let Some(copy) = line.strip_prefix("COPY public.") else { continue };
        assert_ne!(first_row, "\\.", "{line} has no rows");
        tables.insert(copy.split(' ').next().unwrap().to_owned());
    }
    assert_has(&tables, "reseal_schema reseal_blocks reseal_runs reseal_erased reseal_starts reseal_signatures");
}
