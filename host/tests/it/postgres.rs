//! The PostgreSQL store, against a real server.

use reseal::{
    Host, Location, Reply,
    kernel::{CallState, Effect, Mode, Spec, Tool},
};

use crate::{
    docs,
    postgres_server::{PASSWORD, Postgres},
    released::FORMATS,
    support::{Shop, wait_until},
    transcript,
};

fn host(server: &Postgres) -> Host {
    Host::new(Location::new(server.url()).open().unwrap(), reseal::Engine::wasm())
}

fn spec(tools: usize) -> Spec {
    let mut spec = Spec::default();
    (spec.mode, spec.tools) =
        (Mode::Auto, (0..tools).map(|at| Tool::new(&format!("pay{at}"), "", "{}", Effect::Write)).collect());
    spec
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn postgres_conforms() {
    let server = Postgres::start();
    let holds =
        |text: &str| !server.shell(&format!("psql -qc CHECKPOINT && (grep -rl '{text}' data/base || true)")).is_empty();
    crate::stores::conforms(server.url().as_ref(), &holds);
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn of_two_drivers_around_a_lost_lock_only_one_releases_a_write() {
    let server = Postgres::start();
    let mut first = host(&server).start("r", spec(1)).unwrap();
    first.input("Pay.").unwrap();
    let (other, reply) = (host(&server), Reply::call("pay0", "{}"));
    // The first driver takes its lock back in a moment, so the second may need several tries to get in between.
    let drop_locks = "psql -c \"SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'\"";
    let mut tries = (0..100).inspect(|_| _ = server.shell(drop_locks));
    let mut second = tries.find_map(|_| other.run("r").ok()).unwrap();
    assert_eq!(second.reply(&reply).unwrap().calls[0].state, CallState::Ready);

    assert_eq!(first.reply(&reply).unwrap_err().kind(), "conflict");
    assert!(first.status().calls.iter().all(|call| call.state != CallState::Ready));
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_driver_takes_back_a_lock_that_nobody_else_took() {
    let server = Postgres::start();
    let mut run = host(&server).start("r", spec(1)).unwrap();
    run.input("Pay.").unwrap();
    server.shell("psql -c \"SELECT pg_terminate_backend(pid, 9000) FROM pg_locks WHERE locktype = 'advisory'\"");
    assert_eq!(run.reply(&Reply::call("pay0", "{}")).unwrap().calls[0].state, CallState::Ready);
    assert_eq!(host(&server).run("r").err().unwrap().kind(), "busy");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_restore_takes_a_few_round_trips_whatever_the_tools_and_the_window() {
    let server = Postgres::start();
    server.shell("psql -c \"ALTER SYSTEM SET log_statement = 'all'\" && pg_ctl -D data -l log -w restart");
    let (host, statements) =
        (host(&server), || server.shell("grep -cE 'LOG:  (execute|statement)' log").parse::<u32>().unwrap());
    let mut run = host.start("r", spec(50)).unwrap();
    for at in 0..50 {
        run.input(&at.to_string()).unwrap();
        run.reply(&Reply::text(&format!("Yes, {at}."))).unwrap();
    }
    drop(run);
    let before = statements();
    let mut run = host.watch("r").unwrap();
    let restored = statements();
    assert_eq!(run.context().unwrap().messages.len(), 100);
    let trips = [restored - before, statements() - restored];
    println!("{trips:?} round trips to restore, and to build the context");
    assert!(trips[0] <= 4 && trips[1] <= 2, "{trips:?}");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn the_command_line_uses_tls_and_never_shows_the_password() {
    let (server, shop) = (Postgres::start(), Shop::paying(""));
    shop.edit("agent.toml", "printf paid", "printf paid$RESEAL_STORE");
    let (url, plain) = (server.url(), server.url().split('?').next().unwrap().to_owned());
    let run = |line: &str, url: &str| {
        let output = shop.run_with(line, &[("RESEAL_STORE", url)]);
        assert!(!format!("{output:?}").contains(PASSWORD), "{output:?}");
        output
    };
    run("run agent.toml Pay --name r", &url).exits(3);
    run("approve r", &plain).exits(0);
    run("log r", &url).exits(0).says("paid");
    assert_eq!(shop.ok(&format!("pull r {url}"))["root"], run("status r --json", &url).json()["root"]);
    run("runs", &format!("{plain}?sslmode=require")).exits(1).says("sslrootcert");
    run("runs", &url.replace("reseal:", "nobody:")).exits(1).says("authentication failed");
    run("runs", &format!("{url}&colour=red")).exits(1).says("unknown option");
    run("status missing", &url).exits(1).says("no run");
    server.shell("printf 'hostssl all all all scram-sha-256' > data/pg_hba.conf && pg_ctl -D data -l log -w restart");
    run("runs", &plain).exits(1).says("no encryption");
    run("verify r", &url).exits(0);
    server.shell("psql -c 'UPDATE reseal_schema SET version = 3'");
    run("runs", &url).exits(1).says("newer");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_false_index_cannot_pass_one_chain_off_as_another() {
    let (server, shop) = (Postgres::start(), Shop::empty());
    let (far, near) = (host(&server), Host::open(shop.path("store")).unwrap());
    let grow = |host: &Host, name: &str, text: &str, turns: usize| {
        let mut run = host.start(name, spec(0)).unwrap();
        for _ in 0..turns {
            run.input(text).unwrap();
            run.reply(&Reply::text("Yes.")).unwrap();
        }
    };
    grow(&far, "theirs", "other", 13);
    grow(&far, "ours", "own", 8);
    grow(&near, "r", "own", 8);
    server.shell("psql -c \"UPDATE reseal_blocks SET skip = (SELECT root FROM reseal_runs WHERE name = 'ours') WHERE step = 24\"");
    let refused = near.receive(&far.snapshot("theirs").unwrap(), "r", &Default::default()).err().unwrap();
    assert_eq!(refused.kind(), "conflict");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn each_released_database_opens_verifies_and_continues() {
    for format in FORMATS {
        let server = Postgres::start();
        std::fs::write(server.folder.path().join("dump.sql"), format.read("postgres.sql")).unwrap();
        server.shell("psql -q -v ON_ERROR_STOP=1 -f dump.sql");
        format.check_commands(&format.shop_with_store(), "postgres", &[("RESEAL_STORE", &server.url())]);
    }
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn the_page_copies_a_run_through_a_database() {
    let (server, shop) = (Postgres::start(), Shop::empty());
    let page = docs::page("docs/many-machines.md");
    transcript::run(&page, "postgres", docs::shell_in(&shop).env("RESEAL_STORE", server.url()));
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn postgres_keeps_journals_and_filters_runs() {
    let (server, shop) = (Postgres::start(), Shop::paying(""));
    crate::operating::runs_are_filtered_and_paged(&shop, &server.url());
    let ok = |line: &str| shop.ok(&format!("{line} --store {}", server.url()));
    ok("approve b --by Ann --comment Zebedee");
    ok("erase b --matching Zebedee --yes --comment Asked");
    ok("gc");
    let log = ok("log b");
    assert_eq!([&log[4]["by"], &log[4]["comment"], &log[6]["incidents"][0]["comment"]], ["Ann", "[erased]", "Asked"]);
    shop.ok(&format!("pull b {}", server.url()));
    assert_eq!(shop.ok("log b")[4], log[4]);
    assert_eq!(ok("search Ann")[0]["run"], "b");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn more_runs_than_the_server_has_connections_are_driven_at_once_and_keep_their_locks() {
    let server = Postgres::start();
    let (here, elsewhere) = (host(&server), host(&server));
    let mut runs: Vec<_> = (0..150).map(|number| here.start(&format!("r{number}"), spec(0)).unwrap()).collect();
    std::thread::scope(|scope| runs.iter_mut().for_each(|run| _ = scope.spawn(|| _ = run.input("Hello.").unwrap())));
    let count =
        |rows: &str| server.shell(&format!("psql -Atc \"SELECT count(*) FROM {rows}\"")).parse::<u32>().unwrap();
    // This process's sixteen, one that `elsewhere` keeps, and that of psql.
    assert!(count("pg_stat_activity WHERE backend_type = 'client backend'") <= 18);

    server.shell("pg_ctl -D data -l log -m fast -w restart");
    wait_until("every lock is taken back", || count("pg_locks WHERE locktype = 'advisory'") == 150);
    let mut last = runs.pop().unwrap();
    drop(runs);
    assert_eq!(elsewhere.run("r0").unwrap().status().step, 1);
    assert_eq!(elsewhere.run("r149").err().unwrap().kind(), "busy");
    assert_eq!(last.reply(&Reply::text("Hi.")).unwrap().step, 2);
}
