//! Runs on real workers. host/temporal/check.sh installs the servers.

mod cluster;
#[path = "../../tests/it/transcript.rs"]
mod transcript;

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use cluster::Cluster;
use reseal::{
    AgentFile, Choices, Host, Trust,
    kernel::{Cid, State},
};

/// The root that the agent reaches on SQLite, with no scheduler and no fault.
fn undisturbed_root(cluster: &Cluster) -> Cid {
    let (host, file) = (
        Host::open(cluster.folder.path().join("local")).unwrap(),
        AgentFile::read(&cluster.folder.path().join("agent.toml")).unwrap(),
    );
    let prepared = file.prepare(&Choices::default(), host.engine()).unwrap();
    let mut run = host.start_with("r", &prepared.stamp, Default::default(), Some("Settle")).unwrap();
    let status = run.drive(&prepared.bindings().unwrap(), &mut ()).unwrap();
    assert_eq!(status.state, State::Finished);
    cluster.write("ledger", "");
    status.root
}

#[test]
#[ignore = "needs PostgreSQL, openssl and temporal"]
fn orders_count_once_and_their_text_stays_out_of_the_history() {
    let cluster = Cluster::start("[limits]\nexternal_calls_per_episode = 1", 3);
    let mut worker = cluster.worker();
    cluster.exits(0, "submit agent.toml Quince --name r");
    let first = cluster.exits(3, "follow r");
    assert_eq!(first["calls"][0]["id"], "2.0");
    cluster.exits(1, "send r Early");
    cluster.exits(1, "approve r --arguments {Quince");
    assert_eq!(cluster.exits(3, "follow r"), first);
    cluster.exits(0, r#"approve r 2.0 --arguments {"to":"Quince"}"#);
    assert_eq!(cluster.exits(3, "follow r")["step"], 5);
    // Enough redeliveries for the workflow to continue as new.
    let again = format!(
        "workflow signal -w reseal/r --name order --input {}",
        serde_json::json!({"step": 5, "root": first["root"], "action": {"approve": "5.0"}})
    );
    for _ in 0..50 {
        // Temporal refuses a signal at the moment when the workflow continues as new.
        (0..100).find_map(|_| cluster.temporal(&again)).expect("the signal was refused every time");
    }
    assert_eq!((&cluster.exits(3, "follow r")["step"], cluster.ledger().len()), (&5.into(), 1));
    cluster.exits(0, "deny r --reason Quince");
    cluster.exits(3, "follow r");
    cluster.exits(0, "approve r");
    assert_eq!(cluster.exits(4, "follow r")["reason"], "external_calls_per_episode");
    cluster.exits(0, "resume r --grant external_calls_per_episode=1");
    assert_eq!(cluster.exits(0, "follow r")["text"], "All settled.");
    // A worker that cannot bind the run must not lose its input.
    let agent = std::fs::read_to_string(cluster.folder.path().join("agent.toml")).unwrap();
    cluster.write("agent.toml", &agent.replace("clerk", "porter"));
    drop(std::mem::replace(&mut worker, cluster.worker()));
    cluster.exits(0, "send r Quince");
    assert!(cluster.run("follow r").2.contains("the kind binding"));
    assert_eq!(cluster.host().store().heads().unwrap().len(), 1, "the input is in no run of its own");
    cluster.write("agent.toml", &agent);
    drop(std::mem::replace(&mut worker, cluster.worker()));
    cluster.exits(0, "resume r");
    assert_eq!((&cluster.exits(0, "follow r")["step"], cluster.ledger().len()), (&13.into(), 2));

    // A workflow is listed a moment after it starts.
    let listed = (0..100)
        .map(|_| cluster.temporal("workflow list -o jsonl").unwrap())
        .find(|it| it.lines().count() == 3)
        .unwrap();
    assert!(listed.contains("CONTINUED_AS_NEW"));
    for workflow in listed.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()) {
        let id = workflow["execution"]["runId"].as_str().unwrap();
        let history = cluster.temporal(&format!("workflow show -w reseal/r -r {id} --detailed")).unwrap();
        assert!(
            history.contains("bafyr4i")
                && ["Quince", "settled", "receipt", "cents"].iter().all(|text| !history.contains(text)),
            "{history}"
        );
    }
    rustix::process::kill_process(rustix::process::Pid::from_child(&worker.0), rustix::process::Signal::TERM).unwrap();
    assert!(worker.0.wait().unwrap().success());
}

#[test]
#[ignore = "needs PostgreSQL, openssl and temporal"]
fn an_order_from_release_1_is_carried_out_and_its_letter_is_removed() {
    let cluster = Cluster::start("", 1);
    let _worker = cluster.worker();
    cluster.exits(0, "submit agent.toml Pay --name r");
    let waiting = cluster.exits(3, "follow r");
    let letter = reseal::Conversation::parse(r#"[{"role": "user", "content": "Paid already."}]"#).unwrap();
    cluster.host().import_conversation(&letter, "letter-r-1").unwrap();
    let order =
        serde_json::json!({"step": 2, "root": waiting["root"], "action": {"deny": "2.0"}, "letter": "letter-r-1"});
    cluster.temporal(&format!("workflow signal -w reseal/r --name order --input {order}")).unwrap();
    assert_eq!(cluster.exits(0, "follow r")["state"], "finished");
    let denial = cluster.host().snapshot("r").unwrap().at(3).unwrap().entry().unwrap();
    assert_eq!((denial.kind, denial.text.as_deref()), ("deny", Some("Paid already.")));
    assert_eq!(cluster.host().store().heads().unwrap().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL, openssl and temporal"]
fn two_hundred_runs_outlive_their_workers_and_a_restart_of_the_store() {
    let (cluster, mut rng) = (Cluster::start("mode = 'auto'", 10), fastrand::Rng::with_seed(1));
    let (expected, names) = (undisturbed_root(&cluster), (0..200).map(|at| format!("r{at}")).collect::<Vec<_>>());
    names.iter().for_each(|name| _ = cluster.exits(0, &format!("submit agent.toml Settle --name {name}")));
    let (mut workers, mut kills, mut has_restarted, start) =
        ([(); 3].map(|()| cluster.worker()), 0, false, Instant::now());
    // Faults follow the work done, so that they land among it on any machine.
    while kills < 12 {
        let mark = cluster.ledger().len() + rng.usize(20..80);
        while cluster.ledger().len() < mark {
            assert!(start.elapsed() < Duration::from_secs(900), "the workers are stuck");
            std::thread::sleep(Duration::from_millis(5));
        }
        if kills == 6 && !std::mem::replace(&mut has_restarted, true) {
            cluster.postgres.shell("pg_ctl -D data -l log -m immediate -w restart");
        } else {
            workers[rng.usize(..3)] = cluster.worker();
            kills += 1;
        }
    }
    let (mut pending, mut prepared) = (std::collections::VecDeque::from_iter(&names), HashSet::new());
    while let Some(name) = pending.pop_front() {
        let (code, status, complaint) = cluster.run(&format!("follow {name}"));
        if code == 3 {
            assert_eq!(status["state"], "unknown");
            let is_paid = cluster.ledger().iter().any(|key| status["calls"][0]["key"] == **key);
            cluster.exits(0, &format!("resolve {name} {}", if is_paid { "--result receipt" } else { "--retry" }));
            prepared.insert(name);
            pending.push_back(name);
        }
        assert!([0, 3].contains(&code), "{name}: {complaint}");
    }
    let (host, ledger) = (cluster.host(), cluster.ledger());
    assert_eq!((ledger.len(), HashSet::<&String>::from_iter(&ledger).len()), (2000, 2000));
    for name in &names {
        let snapshot = host.snapshot(name).unwrap();
        assert!(
            snapshot.verify(&Trust::default(), &mut |_, _| {}).unwrap().ok
                && snapshot.status().unwrap().state == State::Finished
        );
        assert_eq!(snapshot.root() == expected, !prepared.contains(name), "{name}");
    }
    println!("{} runs had an unknown call", prepared.len());
    assert!(!prepared.is_empty(), "no fault landed in a write");
}

#[test]
#[ignore = "needs PostgreSQL, openssl and temporal"]
fn a_run_that_is_submitted_in_chat_mode_runs_no_write() {
    let cluster = Cluster::start("mode = 'auto'", 1);
    let _worker = cluster.worker();
    let mut submit = cluster.command(env!("CARGO_BIN_EXE_reseal-temporal"), "submit agent.toml Pay --name by-variable");
    assert!(submit.env("RESEAL_MODE", "chat").output().unwrap().status.success());
    cluster.exits(0, "submit agent.toml Pay --name by-flag --mode chat");
    for name in ["by-variable", "by-flag"] {
        assert_eq!(cluster.exits(0, &format!("follow {name}"))["text"], "All settled.");
    }
    assert_eq!(cluster.ledger().len(), 0);
}

#[test]
#[ignore = "needs PostgreSQL, openssl and temporal"]
fn the_page_submits_approves_and_follows() {
    let (cluster, program) = (Cluster::start("", 1), std::path::Path::new(env!("CARGO_BIN_EXE_reseal-temporal")));
    let path = format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let page = include_str!("../../../docs/many-machines.md");
    transcript::run(page, "temporal", cluster.command("bash", "").env("PATH", path));
    assert_eq!(cluster.ledger().len(), 1);
}
