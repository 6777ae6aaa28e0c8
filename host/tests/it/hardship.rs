//! The real binary under random kills, a full disk, a read-only or damaged store, and a crowd.

use std::{collections::HashSet, fs, os::unix::process::CommandExt, time::Duration};

use serde_json::{Value, json};

use crate::support::{Output, Shop, TOOLS, answer, call, project, wait_until};

const PAYMENTS: usize = 20;

fn spender() -> Shop {
    let replies: Vec<Value> =
        (0..PAYMENTS).map(|at| call("pay", json!({"cents": at}))).chain([answer("Paid.")]).collect();
    Shop::new(&format!("mode = 'auto'\n{TOOLS}"), &replies)
}

/// The command that moves run `name` on, as a person would choose it with the ledger in hand.
fn next_command(shop: &Shop, name: &str) -> Option<String> {
    let output = shop.run(&format!("status {name} --json"));
    if output.code != 0 {
        assert_eq!(output.json()["error"]["kind"], "not_found");
        return Some(format!("run agent.toml Pay --name {name}"));
    }
    let status = output.json();
    match status["state"].as_str().unwrap() {
        "finished" => None,
        "unknown" if shop.read("ledger").contains(status["calls"][0]["key"].as_str().unwrap()) => {
            Some(format!("resolve {name} --result paid"))
        }
        "unknown" => Some(format!("resolve {name} --retry")),
        _ => Some(format!("resume {name}")),
    }
}

fn check_books(shop: &Shop, runs: usize) {
    let ledger = shop.read("ledger");
    let keys: HashSet<&str> = ledger.lines().map(|line| &line[..32]).collect();
    assert_eq!((keys.len(), shop.payments()), (runs * PAYMENTS, runs * PAYMENTS));
    (0..runs).for_each(|run| _ = shop.ok(&format!("verify r{run}")));
}

#[test]
#[ignore = "takes a minute, and needs flock"]
fn five_hundred_random_kills_repeat_no_write() {
    let (shop, mut rng, mut kills, mut runs) = (spender(), fastrand::Rng::with_seed(1), 0, 0);
    // A tool outlives a killed host. It holds the lock from its birth, so the person can wait for it.
    let start = |command: &str| {
        shop.program("sh").args(["-c", &format!("exec 9>lock; flock -s 9; exec $RESEAL {command}")]).spawn().unwrap()
    };
    let mut patience = 50_000;
    while kills < 500 {
        while let Some(command) = next_command(&shop, &format!("r{runs}")) {
            let (before, mut process) = (shop.payments(), start(&command));
            std::thread::sleep(Duration::from_micros(rng.u64(..patience)));
            process.kill().unwrap();
            kills += usize::from(Output::of(process).code == -1);
            shop.shell("flock lock true").exits(0);
            // Kills should land among the steps, however busy the machine is.
            patience = if shop.payments() == before { patience + patience / 10 } else { patience - patience / 10 };
        }
        runs += 1;
    }
    check_books(&shop, runs);
}

#[test]
fn a_full_disk_loses_nothing_and_the_run_resumes() {
    let (shop, mut stops) = (spender(), 0);
    shop.ok("fuzz agent.toml --cases 1");
    // A limit on the size of files makes writes fail as a full disk does, and needs no mount.
    for blocks in (0..).step_by(37) {
        let Some(command) = next_command(&shop, "r0") else { break };
        let output = shop.shell(&format!("trap '' XFSZ; ulimit -f {blocks}; exec $RESEAL {command}"));
        if output.code != 0 {
            output.exits(1).says("space");
            stops += 1;
        }
    }
    assert!(stops > 3, "{stops}");
    check_books(&shop, 1);
}

#[test]
fn a_read_only_store_can_be_read_and_runs_nothing() {
    let shop = Shop::paying("");
    let before = shop.run("run agent.toml Pay --name r --json").exits(3).json();
    shop.shell("cp $RESEAL reseal && chmod -R a+rX . && chmod a+w . && chmod -R a-w .reseal").exits(0);
    let run = |line: &str| {
        let mut command = shop.program("sh");
        if rustix::process::geteuid().is_root() {
            command.uid(65534);
        }
        Output::of(
            command
                .args(["-c", &format!("./reseal {line}")])
                .env("XDG_CACHE_HOME", shop.path("cache"))
                .spawn()
                .unwrap(),
        )
    };
    assert_eq!(run("status r --json").exits(0).json(), before);
    run("export r -o r.car").exits(0);
    run("approve r").exits(1).says("permissions");
    shop.shell("chmod -R u+w .reseal").exits(0);
    assert_eq!((shop.payments(), &shop.ok("approve r")["text"]), (0, &json!("Paid.")));
}

#[test]
fn a_damaged_database_never_verifies_as_something_else() {
    let (shop, mut rng, mut noticed) = (Shop::paid(), fastrand::Rng::with_seed(2), 0);
    let (sound, root) = (fs::read(shop.path(".reseal/store.sqlite")).unwrap(), shop.ok("status r")["root"].clone());
    for _ in 0..60 {
        let (mut damaged, at) = (sound.clone(), rng.usize(..sound.len() - 600));
        if rng.u8(..5) == 0 {
            damaged.truncate(at)
        } else {
            rng.fill(&mut damaged[at..at + 600])
        }
        shop.write("copy/store.sqlite", damaged);
        let output = shop.run("verify r --store copy --json");
        assert!(
            if output.code == 0 {
                output.json()["root"] == root
            } else {
                [1, 5].contains(&output.code) && output.stderr.contains(';')
            },
            "{output:?}"
        );
        noticed += usize::from(output.code != 0);
        fs::remove_dir_all(shop.path("copy")).unwrap();
    }
    assert!(noticed > 10, "{noticed}");
}

#[test]
fn eight_processes_and_a_collector_share_one_new_store() {
    let shop = spender();
    let mut processes: Vec<_> = (0..8).map(|run| shop.spawn(&format!("run agent.toml Pay --name r{run}"))).collect();
    wait_until("all have ended", || {
        shop.ok("gc");
        processes.iter_mut().all(|process| process.try_wait().unwrap().is_some())
    });
    processes.into_iter().for_each(|process| _ = Output::of(process).exits(0));
    check_books(&shop, 8);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a limit on address space")]
fn a_bundle_verifies_in_two_gibibytes_of_address_space() {
    let replies = [call("calculate", json!({"expression": "6 * 7"})), answer("42.")];
    let calculator = json!(project("examples/wasm-tool/calculator.wasm"));
    let shop = Shop::new(&format!("[[tools]]\nname = 'calculate'\nwasm = {calculator}"), &replies);
    shop.ok("run agent.toml Go --name r");
    shop.ok("export r -o r.car");
    let verdict = shop.shell("ulimit -v 2097152; exec $RESEAL verify r.car --json").exits(0).json();
    assert_eq!((&verdict["ok"], &verdict["unchecked"]), (&json!(true), &json!([])));
}
