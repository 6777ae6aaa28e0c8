//! The SQLite store's log and packs: what they save, and that nothing else can tell.

use std::{num::NonZeroUsize, thread};

use reseal::{
    EraseTarget, Extras, HeadsQuery, Host, Reply, Run, Trust,
    kernel::{Cid, Limit, Payload, Spec, State},
};
use rusqlite::Connection;
use serde_json::json;

use crate::{erasure::ADDRESS, store_files::contains, support::Shop};

const DATABASE: &str = ".reseal/store.sqlite";

fn open(shop: &Shop) -> Host {
    Host::open(shop.path(".reseal")).unwrap()
}

/// A kilobyte that is different for each number.
fn report(number: usize) -> String {
    let line = |line: usize| format!("Order {number}.{line} of rye flour has left the northern mill.\n");
    (0..20).map(line).collect()
}

fn say(run: &mut Run, text: &str) -> Cid {
    run.input(text).unwrap();
    run.reply(&Reply::text("Noted.")).unwrap().root
}

fn talk(run: &mut Run, numbers: std::ops::Range<usize>) -> Vec<Cid> {
    numbers.map(|number| say(run, &report(number))).collect()
}

#[track_caller]
fn verify(host: &Host, name: &str) -> reseal::Verdict {
    host.snapshot(name).unwrap().verify(&Trust::default(), &mut |_, _| {}).unwrap().into_result().unwrap()
}

/// The store must be closed.
fn number(shop: &Shop, query: &str) -> i64 {
    Connection::open(shop.path(DATABASE)).unwrap().query_row(query, [], |row| row.get(0)).unwrap()
}

fn size(shop: &Shop) -> usize {
    shop.path(DATABASE).metadata().unwrap().len() as usize
}

#[test]
fn a_long_run_takes_less_room_than_its_text_and_every_step_is_found() {
    let shop = Shop::empty();
    let (writer, reader) = (open(&shop), open(&shop));
    let mut run = writer.start("r", Spec::default()).unwrap();
    let mut roots = Vec::new();
    // The reader meets the log at many points of its laps, and packs that have grown since it last read them.
    for first in (0..600).step_by(50) {
        roots.extend(talk(&mut run, first..first + 50));
        let snapshot = reader.snapshot("r").unwrap();
        assert_eq!(Some(&snapshot.root()), roots.last());
        for (turn, root) in roots.iter().enumerate().step_by(37) {
            assert_eq!(snapshot.at(2 * turn as u64 + 2).unwrap().root(), *root);
            assert_eq!(reader.find_root(&root.to_string()[..20]).unwrap().unwrap().root(), *root);
        }
    }
    drop((run, writer, reader));
    assert!(size(&shop) < 600 * report(100).len(), "{}", size(&shop));
    assert_eq!(number(&shop, "SELECT count(*) FROM log"), 0);
    assert_eq!(verify(&open(&shop), "r").steps, Some(1200));
}

#[test]
fn versions_of_a_memory_plane_share_their_bytes_even_across_processes() {
    let shop = Shop::empty();
    let patch = |notes| Reply::call("memory_patch", &json!({"tactics": notes}).to_string());
    let mut rng = fastrand::Rng::with_seed(1);
    let noise: String = (0..50_000).map(|_| rng.alphanumeric()).collect();
    let mut spec = Spec::default();
    spec.limits.set(Limit::ModelCallsPerEpisode, 1000);
    let mut run = open(&shop).start("r", spec).unwrap();
    run.input("Go.").unwrap();
    run.reply(&patch(json!({"noise": noise}))).unwrap();
    drop(run);
    for count in 0..40 {
        open(&shop).run("r").unwrap().reply(&patch(json!({"count": count}))).unwrap();
    }
    assert!(size(&shop) < 4 * noise.len(), "{}", size(&shop));
    assert!(open(&shop).snapshot("r").unwrap().at(20).unwrap().memory().unwrap().contains(r#""count":17"#));
}

#[test]
fn a_listing_judges_a_run_by_its_head_in_the_log() {
    let shop = Shop::empty();
    let (writer, reader) = (open(&shop), open(&shop));
    let mut runs: Vec<Run> =
        (0..6).map(|number| writer.start(&format!("r{number}"), Spec::default()).unwrap()).collect();
    for number in [1, 2, 4] {
        runs[number].input("Hello.").unwrap();
    }
    drop(runs);
    writer.store().remove("r2").unwrap();
    let list = |state: State, newest_first: bool| {
        let mut query = HeadsQuery::default();
        (query.states, query.newest_first) = (vec![state], newest_first);
        let (mut names, mut cursor) = (Vec::new(), None);
        loop {
            let page = reader.store().heads_matching(&query, cursor, NonZeroUsize::MIN).unwrap();
            names.extend(page.heads.into_iter().map(|head| head.name));
            cursor = page.next;
            if cursor.is_none() {
                return names;
            }
        }
    };
    assert_eq!(list(State::Model, false), ["r1", "r4"]);
    assert_eq!(list(State::Idle, true), ["r5", "r3", "r0"]);

    // A new run with the name of a removed one does not get that one's head.
    assert_eq!(writer.start("r2", Spec::default()).unwrap().status().step, 0);
    assert_eq!(reader.snapshot("r2").unwrap().checkpoint().unwrap().step, 0);
}

#[test]
fn threads_commit_side_by_side_and_one_conflict_fails_no_other() {
    let shop = Shop::empty();
    let host = &open(&shop);
    drop(host.start("contested", Spec::default()).unwrap());
    let mut stale = host.head("contested").unwrap();
    stale.generation += 2;
    let stray = Payload::new(b"never stored", None).1;
    thread::scope(|scope| {
        for number in 0..16 {
            let mut run = host.start(&format!("r{number}"), Spec::default()).unwrap();
            scope.spawn(move || talk(&mut run, 100 * number..100 * number + 20));
        }
        for _ in 0..100 {
            let refused = host.store().commit(&stale, &mut [Ok(stray.clone())].into_iter(), &Extras::default());
            assert_eq!(refused.unwrap_err().kind(), "conflict");
        }
    });
    assert!((0..16).all(|number| verify(host, &format!("r{number}")).steps == Some(40)));
    assert_eq!(host.store().block(stray.cid()).unwrap(), None);
}

#[test]
fn an_erasure_reaches_every_pack_and_the_slots_of_earlier_laps() {
    let shop = Shop::empty();
    let host = open(&shop);
    let mut run = host.start("r", Spec::default()).unwrap();
    // A text this small is not looked for in the packs, so each gets a copy.
    for first in [0, 150, 300] {
        say(&mut run, ADDRESS);
        talk(&mut run, first..first + 150);
    }
    drop(run);
    let packs = shop.packs();
    let telling: Vec<_> = packs.iter().filter(|pack| pack.holds(ADDRESS)).collect();
    assert!(telling.len() > 1, "{} of {}", telling.len(), packs.len());

    let reader = open(&shop);
    let address = Payload::new(ADDRESS.as_bytes(), None).0.cid();
    assert!(reader.store().block(address).unwrap().is_some());
    host.erase("r", &EraseTarget::Text(ADDRESS.into())).unwrap();
    assert!(!shop.stores(ADDRESS));
    assert_eq!(reader.store().block(address).unwrap(), None);
    // Nor is an old pack left in a free page, where no search for the text would see it.
    let rewritten = shop.packs();
    for pack in telling {
        let is_changed = |piece: &&[u8]| !rewritten.iter().any(|new| contains(&new.packed, piece));
        let changed: Vec<_> = pack.packed.chunks_exact(32).filter(is_changed).take(3).collect();
        assert!(!changed.is_empty() && !changed.iter().any(|piece| shop.has_bytes(piece)));
    }
    assert_eq!(verify(&reader, "r").erased, [address]);
}

#[test]
fn gc_takes_a_removed_run_out_of_packs_that_it_shares() {
    let shop = Shop::empty();
    let host = open(&shop);
    let (mut kept, mut gone) =
        (host.start("kept", Spec::default()).unwrap(), host.start("gone", Spec::default()).unwrap());
    for number in 0..150 {
        say(&mut kept, &report(number));
        say(&mut gone, &format!("{ADDRESS}: {}", report(number)));
    }
    drop((kept, gone, host));
    let packed_blocks = || number(&shop, "SELECT sum(blocks) FROM packs");
    assert!(shop.packs().iter().any(|pack| pack.holds(ADDRESS)));

    shop.ok("rm gone");
    // Each turn has an input, two checkpoints and two entries of the journal.
    assert!(shop.ok("gc")["blocks"].as_u64().unwrap() > 150 * 5);
    assert!(!shop.stores(ADDRESS));
    // The definition, its prompt, step 0 with its entry, and one copy of the reply.
    assert!(packed_blocks() <= 150 * 5 + 5, "{}", packed_blocks());
    assert_eq!(shop.ok("verify kept")["steps"], 300);
}

#[test]
fn a_damaged_pack_is_reported_and_an_import_repairs_its_run() {
    let shop = Shop::empty();
    talk(&mut open(&shop).start("r", Spec::default()).unwrap(), 0..300);
    shop.ok("export r --audit -o r.car");
    let database = Connection::open(shop.path(DATABASE)).unwrap();
    assert_eq!(database.execute("UPDATE packs SET bytes = substr(bytes, 1, 500) WHERE id = 2", []), Ok(1));
    drop(database);

    shop.run("verify r").exits(5).says("do not match its CID");
    shop.run("gc").says("nothing was freed");
    shop.ok("import r.car --name copy");
    assert_eq!(shop.ok("verify r")["steps"], 600);
    shop.ok("gc");
    shop.ok("erase r --matching 'Order 299.0 ' --yes");
    assert_eq!(shop.ok("verify copy")["erased"].as_array().unwrap().len(), 1);
}

#[test]
fn gc_leaves_the_packs_alone_when_their_index_is_damaged() {
    let shop = Shop::empty();
    talk(&mut open(&shop).start("r", Spec::default()).unwrap(), 0..300);
    let packed = || shop.packs().into_iter().map(|pack| pack.packed).collect::<Vec<_>>();
    let before = packed();
    let lose_a_chunk = "DELETE FROM pack_index WHERE id = (SELECT min(id) FROM pack_index)";
    assert_eq!(Connection::open(shop.path(DATABASE)).unwrap().execute(lose_a_chunk, []), Ok(1));
    shop.run("gc").says("nothing was freed");
    assert!(packed() == before);
}

#[test]
fn no_pack_is_overwritten_when_the_count_of_packs_is_lost() {
    let shop = Shop::empty();
    talk(&mut open(&shop).start("r", Spec::default()).unwrap(), 0..300);
    assert_eq!(Connection::open(shop.path(DATABASE)).unwrap().execute("DELETE FROM sqlite_sequence", []), Ok(1));
    talk(&mut open(&shop).run("r").unwrap(), 300..600);
    assert_eq!(verify(&open(&shop), "r").steps, Some(1200));
}

#[test]
fn damage_to_the_log_never_passes_for_its_end() {
    let shop = Shop::empty();
    let mut run = open(&shop).start("r", Spec::default()).unwrap();
    talk(&mut run, 0..3);
    let database = Connection::open(shop.path(DATABASE)).unwrap();
    let replace = |slot: i64, bytes: &[u8]| database.execute("UPDATE log SET bytes = ? WHERE slot = ?", (bytes, slot));
    for slot in [0, 5] {
        let sound: Vec<u8> =
            database.query_row("SELECT bytes FROM log WHERE slot = ?", [slot], |row| row.get(0)).unwrap();
        // The checksum, the lap, the mark of a record's end, and the run's name.
        for offset in [0, 6, 12, 14] {
            let mut damaged = sound.clone();
            damaged[offset] ^= 1;
            replace(slot, &damaged).unwrap();
            shop.run("status r").exits(1).says("log of recent steps is damaged");
        }
        replace(slot, &sound).unwrap();
    }
    assert_eq!(shop.ok("status r")["step"], 6);
}
