//! `erase` on PostgreSQL, where the server keeps copies of its own.

use crate::{
    erasure::{ADDRESS, share_a_message},
    postgres_server::{PASSWORD, Postgres},
    support::{Output, Shop},
};

fn erase(shop: &Shop, url: &str) -> Output {
    shop.run_with(&format!("erase chat-1 --matching '{ADDRESS}' --yes --json"), &[("RESEAL_STORE", url)])
}

fn files_hold_the_text(server: &Postgres) -> bool {
    !server.shell(&format!("psql -qc CHECKPOINT && (grep -rl '{ADDRESS}' data/base || true)")).is_empty()
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn erased_text_leaves_the_planners_statistics() {
    let (server, shop) = (Postgres::start(), Shop::empty());
    share_a_message(&shop, 3, &[("RESEAL_STORE", &server.url())]);
    // This is how release 1 made the table.
    server.shell("psql -c 'ALTER TABLE reseal_blocks ALTER bytes SET STATISTICS -1' -c ANALYZE");
    let is_sampled = || {
        let samples =
            server.shell("psql -Atc \"SELECT pg_stats::text FROM pg_stats WHERE tablename = 'reseal_blocks'\"");
        samples.contains(&data_encoding::HEXLOWER.encode(ADDRESS.as_bytes()))
    };
    assert!(is_sampled());

    erase(&shop, &server.url()).exits(0);
    assert!(!is_sampled() && !files_hold_the_text(&server));
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_role_that_cannot_rewrite_the_table_leaves_the_erasure_pending() {
    let (server, shop) = (Postgres::start(), Shop::empty());
    share_a_message(&shop, 1, &[("RESEAL_STORE", &server.url())]);
    server.shell(&format!(
        "psql -c \"CREATE ROLE clerk LOGIN PASSWORD '{PASSWORD}'; GRANT ALL ON ALL TABLES IN SCHEMA public TO clerk\""
    ));
    erase(&shop, &server.url().replace("reseal:", "clerk:")).exits(1).says("pending").says("the table's owner");
    assert!(files_hold_the_text(&server));

    shop.run_with("gc", &[("RESEAL_STORE", &server.url())]).exits(0).says("is now finished");
    assert!(!files_hold_the_text(&server));
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_payload_that_more_runs_share_than_the_server_has_connections_is_erased() {
    let (server, shop) = (Postgres::start(), Shop::empty());
    share_a_message(&shop, 120, &[("RESEAL_STORE", &server.url())]);
    assert_eq!(erase(&shop, &server.url()).exits(0).json()["runs"].as_array().unwrap().len(), 120);
    assert!(!files_hold_the_text(&server));
}
