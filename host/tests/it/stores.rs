//! What every store must do, run against each. The rest of the suite runs on SQLite.

use std::{sync::Arc, time::Duration};

use reseal::{
    Engine, EraseTarget, Extras, Fork, Head, Host, Location, Reply, Run, Store, Transfer, Trust,
    kernel::{CallState, Effect, Spec, State, Tool},
};

use serde_json::json;

use crate::support::{Shop, calls};

fn spec() -> Spec {
    let mut spec = Spec::new("Mind the shop.");
    (spec.tools, spec.context_tokens) = (vec![Tool::new("pay", "", "{}", Effect::Write)], Some(100_000));
    spec
}

fn talk(run: &mut Run, texts: impl IntoIterator<Item = impl ToString>) {
    for text in texts {
        run.input(&text.to_string()).unwrap();
        run.reply(&Reply::text("Yes.")).unwrap();
    }
}

#[track_caller]
fn verifies(host: &Host, name: &str) -> reseal::Verdict {
    host.snapshot(name).unwrap().verify(&Trust::default(), &mut |_, _| {}).unwrap().into_result().unwrap()
}

fn kind<T>(outcome: reseal::Result<T>) -> String {
    outcome.err().map_or("ok".into(), |error| error.kind().into())
}

fn heads_move_only_by_compare_and_swap(host: &Host, other: &Host) {
    talk(&mut host.start("z", spec()).unwrap(), ["one"]);
    let run = host.start("a", spec()).unwrap();
    assert_eq!(
        [kind(other.run("a")), kind(host.run("a")), kind(other.start("z", spec()))],
        ["busy", "busy", "name_taken"]
    );
    assert_eq!(["a", "z"].map(|name| other.store().is_locked(name).unwrap()), [true, false]);
    drop(run);
    drop(other.run("a").unwrap());
    let (store, head) = (other.store(), host.head("a").unwrap());
    let commit = |id: &str, generation: u64, blocks: Vec<_>| {
        kind(store.commit(
            &Head::new("a".into(), id.into(), head.root, generation),
            &mut blocks.into_iter(),
            &Extras::default(),
        ))
    };
    let stray = reseal::kernel::Payload::new(b"stray", None).1;
    let failing = vec![Ok(stray.clone()), Err(reseal::Error::new("io", "cut off"))];
    assert_eq!(
        [commit("other", 1, vec![]), commit(&head.id, 2, vec![]), commit(&head.id, 1, failing)],
        ["conflict", "conflict", "io"]
    );
    assert_eq!(
        (store.block(stray.cid()).unwrap(), store.lacking(&[head.root, stray.cid()]).unwrap()),
        (None, vec![stray.cid()])
    );
    assert_eq!([commit(&head.id, 1, vec![]), commit(&head.id, 1, vec![])], ["ok", "conflict"]);
    assert_eq!(Vec::from_iter(store.heads().unwrap().into_iter().map(|head| head.name)), ["z", "a"]);
}

fn steps_roots_and_signatures_are_found(host: &Host, other: &Host) {
    talk(&mut host.start("long", spec()).unwrap(), 0..40);
    let snapshot = other.snapshot("long").unwrap();
    let roots: Vec<_> = snapshot.log(0).unwrap().map(|entry| entry.unwrap().root).collect();
    assert!((0..=80).all(|step| snapshot.at(step).unwrap().root() == roots[step as usize]));
    assert_eq!([80, 64].map(|step| other.store().skip(roots[step]).unwrap()), [Some(roots[64]), Some(roots[0])]);
    assert_eq!(other.find_root(&roots[7].to_string()[..20]).unwrap().unwrap().root(), roots[7]);
    assert_eq!(kind(other.find_root("bafyr4i")), "ambiguous");
    ["b", "B", "b"].iter().for_each(|signature| host.store().add_signature(roots[80], signature).unwrap());
    assert_eq!(other.store().signatures(roots[80]).unwrap(), ["B", "b"]);
    assert_eq!(snapshot.context().unwrap().messages.len(), 81);
}

fn clean_up_frees_only_what_no_run_needs(host: &Host, other: &Host) {
    let mut run = host.start("kept", spec()).unwrap();
    talk(&mut run, ["first words"]);
    drop(host.fork(&run.snapshot(), "twin", Fork::default()).unwrap());
    talk(&mut host.start("gone", spec()).unwrap(), ["forgotten"]);
    let gone = host.head("gone").unwrap().root;
    other.remove("gone").unwrap();
    assert!(other.store().collect(None).unwrap().blocks >= 3 && host.store().block(gone).unwrap().is_none());
    assert_eq!(other.store().collect(None).unwrap().blocks, 0);
    run.input("more").unwrap();
    run.overflow().unwrap();
    run.reply(&Reply::text("A summary.")).unwrap();
    other.remove("twin").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..5).for_each(|_| _ = other.store().collect(Some(1)).unwrap()));
        run.reply(&Reply::text("Yes.")).unwrap();
        talk(&mut run, 100..110);
    });
    assert_eq!(verifies(other, "kept").first, 5);
}

fn erasure_leaves_the_root(host: &Host, other: &Host, holds: &dyn Fn(&str) -> bool) {
    talk(&mut host.start("private", spec()).unwrap(), ["I live at 12 Quince Lane", "Thanks."]);
    assert!(holds("Quince"));
    let root = host.head("private").unwrap().root;
    other.erase("private", &EraseTarget::Text("Quince".into())).unwrap();
    let verdict = verifies(host, "private");
    assert_eq!((verdict.root, verdict.erased.len(), holds("Quince")), (Some(root), 1, false));
}

fn runs_are_copied_in_and_out(host: &Host, near: &Host) {
    let copy = |from: &Host, to: &Host, force: bool| {
        let mut transfer = Transfer::default();
        transfer.force = force;
        to.receive(&from.snapshot("r").unwrap(), "r", &transfer).map(|(run, sent)| (run.status().clone(), sent.blocks))
    };
    let mut run = near.start("r", spec()).unwrap();
    talk(&mut run, ["far away"]);
    assert_eq!(
        [copy(near, host, false).unwrap().0.root, copy(near, host, false).unwrap().0.root],
        [run.status().root; 2]
    );
    assert_ne!(host.head("r").unwrap().id, near.head("r").unwrap().id);
    talk(&mut run, ["further"]);
    assert_eq!((copy(near, host, false).unwrap().1, copy(near, host, false).unwrap().1), (3, 0));
    run.input("Pay.").unwrap();
    let call = run.reply(&Reply::call("pay", "{}")).unwrap().calls[0].id;
    run.approve(call, None).unwrap();
    let (status, _) = copy(near, host, false).unwrap();
    assert_eq!((status.step, status.calls[0].state), (run.status().step + 1, CallState::Unknown));
    run.result(call, "paid", false).unwrap();
    run.reply(&Reply::text("Paid.")).unwrap();
    assert_eq!(copy(near, host, false).unwrap().0.state, State::Finished);
    talk(&mut host.run("r").unwrap(), ["only there"]);
    assert_eq!([kind(copy(near, host, false)), kind(copy(host, near, false))], ["conflict", "busy"]);
    drop(run);
    assert_eq!(copy(host, near, false).unwrap().0.root, host.head("r").unwrap().root);
    [(host, "left"), (near, "right")].iter().for_each(|(side, text)| talk(&mut side.run("r").unwrap(), [text]));
    assert_eq!(kind(copy(near, host, false)), "conflict");
    assert_eq!(copy(near, host, true).unwrap().0.root, near.head("r").unwrap().root);
    assert_eq!(verifies(host, "r").root, verifies(near, "r").root);
}

fn heads_are_paged_in_order_through_removals_and_clean_ups(host: &Host, other: &Host) {
    for number in 0..7 {
        talk(&mut host.start(&format!("paged-{number}"), spec()).unwrap(), [format!("page {number}")]);
    }
    let all: Vec<String> = host.store().heads().unwrap().into_iter().map(|head| head.name).collect();
    let mut listed = Vec::new();
    let mut cursor = None;
    loop {
        let page = other.store().heads_matching(&Default::default(), cursor, 3.try_into().unwrap()).unwrap();
        assert!((1..=3).contains(&page.heads.len()));
        // A cursor must stay good when earlier runs go, and when the file is rewritten.
        for head in page.heads {
            if head.name.starts_with("paged-") {
                host.remove(&head.name).unwrap();
                assert!(host.store().collect(None).unwrap().blocks > 0);
            }
            listed.push(head.name);
        }
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    assert_eq!(listed, all);
}

fn a_reader_does_not_wait_for_a_commit_or_see_part_of_it(host: &Host) {
    drop(host.start("read", spec()).unwrap());
    let store = host.store();
    let before = host.head("read").unwrap();
    let mut next = before.clone();
    next.generation += 1;
    let block = reseal::kernel::Payload::new(b"in the middle of a commit", None).1;
    // After a block this large, SQLite takes the rest inside the transaction, which cannot end before this read has.
    let large = reseal::kernel::Payload::new(&[0; 1 << 20], None).1;
    let read_during_the_commit = || {
        let (sender, receiver) = std::sync::mpsc::channel();
        let store = store.clone();
        std::thread::spawn(move || _ = sender.send(store.head("read")));
        assert_eq!(receiver.recv_timeout(Duration::from_secs(120)).unwrap().unwrap().as_ref(), Some(&before));
        Ok(block.clone())
    };
    let mut blocks = [Ok(large)].into_iter().chain(std::iter::once_with(read_during_the_commit));
    store.commit(&next, &mut blocks, &Extras::default()).unwrap();
    assert_eq!(host.head("read").unwrap(), next);
}

fn a_run_is_moved_from_inside_tokio(open: impl Fn() -> Arc<dyn Store>, engine: &Engine) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let host = Host::new(open(), engine.clone());
        talk(&mut host.start("async", spec()).unwrap(), ["Hello"]);
        assert_eq!(verifies(&host, "async").steps, Some(2));
    });
}

/// `holds` says whether the store's files have a text.
pub(crate) fn conforms(location: &std::ffi::OsStr, holds: &dyn Fn(&str) -> bool) {
    let open = || -> Arc<dyn Store> { Location::or_default(Some(location)).open().unwrap() };
    let (engine, near) = (Engine::wasm(), Shop::empty());
    let (host, other) = (Host::new(open(), engine.clone()), Host::new(open(), engine));
    heads_move_only_by_compare_and_swap(&host, &other);
    steps_roots_and_signatures_are_found(&host, &other);
    clean_up_frees_only_what_no_run_needs(&host, &other);
    erasure_leaves_the_root(&host, &other, holds);
    runs_are_copied_in_and_out(&host, &Host::open(near.path("store")).unwrap());
    heads_are_paged_in_order_through_removals_and_clean_ups(&host, &other);
    a_reader_does_not_wait_for_a_commit_or_see_part_of_it(&host);
    a_run_is_moved_from_inside_tokio(open, host.engine());
}

#[test]
fn sqlite_conforms() {
    let shop = Shop::empty();
    conforms(shop.path(".reseal").as_os_str(), &|text| shop.stores(text));
}

#[test]
fn push_and_pull_refuse_a_forged_chain_and_show_no_password() {
    let shop = Shop::paid();
    assert!(shop.ok("push r far")["copied"]["blocks"].as_u64().unwrap() > 6);
    assert_eq!(shop.ok("pull r far --store third")["root"], shop.ok("status r")["root"]);
    shop.run("send r More --store third").exits(1).says("--agent");
    let store = Location::or_default(Some(shop.path(".reseal").as_os_str())).open().unwrap();
    let mut head = store.head("r").unwrap().unwrap();
    let mut forged: reseal::kernel::Checkpoint = store.block(head.root).unwrap().unwrap().decode().unwrap();
    (forged.step, forged.parent) = (7, Some(head.root));
    let block = reseal::kernel::Block::encode(&forged).unwrap();
    (head.root, head.generation) = (block.cid(), head.generation + 1);
    store.commit(&head, &mut [Ok(block)].into_iter(), &Extras::default()).unwrap();
    for other in ["far", "empty"] {
        shop.run(&format!("push r {other}")).exits(5).says("step 7");
    }
    assert_eq!((&shop.ok("status r --store far")["step"], shop.ok("runs --store empty")), (&6.into(), json!([])));
    let urls =
        ["mysql://me:hunter2@db/x?password=hunter2", "'postgres:/me@db:a hunter2@db/x'", "'host=db password=hunter2'"];
    for (line, url) in
        ["push URL r", "push r far URL", "status URL", "push r URL"].iter().flat_map(|line| urls.map(|url| (line, url)))
    {
        let output = shop.run(&line.replace("URL", url));
        assert!(output.code != 0 && !output.stderr.contains("hunter2"), "{output:?}");
    }
}

#[test]
fn a_copy_cuts_off_no_live_child_and_says_what_it_leaves_out() {
    let shop = Shop::new("builtins = ['spawn']", &[]);
    let mut driver = shop.drive();
    driver.ok(json!({"op": "start", "run": "r", "agent": "agent.toml"}));
    driver.ok(json!({"op": "input", "run": "r", "text": "Quince"}));
    let message = calls(&[("spawn", json!({"task": "Pay."})), ("wait", json!({}))]);
    let before = driver.ok(json!({"op": "reply", "run": "r", "message": message}));
    shop.ok("push r far");
    assert_eq!(shop.ok("pull r far")["children"], before["children"]);
    shop.shell("$RESEAL drive --store far <<'END'\n{\"op\":\"resolve\",\"run\":\"r\",\"result\":\"Done\"}\nEND")
        .exits(0);
    shop.run("pull r far").exits(1).says("children at work");
    shop.ok("erase r --matching Quince --yes --store far");
    shop.run("pull r far --name other").exits(0).says("the copy lacks 1 erased payload");
}
