//! A write's result is kept, and the write is not repeated, when PostgreSQL goes away or makes it wait.

use std::process::Child;

use serde_json::json;

use crate::{
    postgres_server::Postgres,
    support::{Output, Shop, answer, call, wait_until},
};

/// Starts run `r`, and returns while its payment waits for the file `hold` to go.
fn paying(server: &Postgres) -> (Shop, Child) {
    let pay = "echo paid >> ledger; while [ -e hold ]; do sleep 0.02; done; printf receipt";
    let agent = format!("mode = 'auto'\n[[tools]]\nname = 'pay'\ncommand = ['sh', '-c', '{pay}']");
    let shop = Shop::new(&agent, &[call("pay", json!({})), answer("Paid.")]);
    shop.write("hold", "");
    let driver = shop.spawn(&format!("run agent.toml Pay --name r --store {}", server.url()));
    wait_until("the payment begins", || shop.payments() == 1);
    (shop, driver)
}

fn release(shop: &Shop) {
    std::fs::remove_file(shop.path("hold")).unwrap();
}

#[track_caller]
fn assert_paid_once(server: &Postgres, shop: &Shop, driver: Child) {
    Output::of(driver).exits(0).says("Paid.");
    assert_eq!(shop.ok(&format!("log r --store {}", server.url()))[3]["text"], "receipt");
    assert_eq!(shop.payments(), 1);
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_restart_during_a_write_lets_no_retry_in() {
    let server = Postgres::start();
    let (shop, driver) = paying(&server);
    server.shell("pg_ctl -D data -l log -m fast -w restart");
    let retry = shop.spawn(&format!("resolve r --retry --json --store {}", server.url()));
    let kind = Output::of_bounded(retry).exits(1).json()["error"]["kind"].clone();
    assert!(kind == "busy" || kind == "still_running", "{kind}");
    release(&shop);
    assert_paid_once(&server, &shop, driver);
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_result_that_arrives_while_the_server_is_down_is_stored_later() {
    let server = Postgres::start();
    let (shop, driver) = paying(&server);
    server.shell("pg_ctl -D data -m immediate -w stop");
    release(&shop);
    server.shell("sleep 1; pg_ctl -D data -l log -w start");
    assert_paid_once(&server, &shop, driver);
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_roles_timeouts_do_not_lose_a_result_that_waits_for_a_lock() {
    let server = Postgres::start();
    server.shell(
        "psql -c 'ALTER ROLE reseal SET statement_timeout = 1000' -c 'ALTER ROLE reseal SET lock_timeout = 500'",
    );
    let (shop, driver) = paying(&server);
    // This holds up every commit, as a long `gc` does.
    let block = "psql -c 'SET statement_timeout = 0' -c 'BEGIN; LOCK reseal_runs; SELECT pg_sleep(3); COMMIT'";
    std::thread::scope(|scope| {
        scope.spawn(|| server.shell(block));
        let sleepers = "psql -Atc \"SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'\"";
        wait_until("the table is locked", || server.shell(sleepers) == "1");
        release(&shop);
    });
    assert_paid_once(&server, &shop, driver);
}
