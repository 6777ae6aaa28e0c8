//! Takes bytes out of a PostgreSQL store: those that no run needs, and those that must be forgotten.
//!
//! Deleting a row leaves its bytes in the table's file, and the planner's statistics may hold a copy. So an erasure has
//! two parts. One transaction deletes the blocks and notes that an erasure is pending. Then both places are rewritten,
//! and only after that is the note removed.

use std::{
    thread,
    time::{Duration, Instant},
};

use postgres::{Client, Transaction, types::Type};
use reseal_kernel::Cid;

use super::tables::{NO_STATISTICS, Tables};
use crate::{Error, ErrorKind, Freed, Head, Result, store::upkeep};

/// Long enough for ordinary transactions. A backup can take hours, and the erasure stays pending until it ends.
const OLDER_TRANSACTION_PATIENCE: Duration = Duration::from_secs(10);
/// The note that dropped statistics may remain in the file of `pg_statistic`.
const PENDING_STATISTICS: &[u8] = b"pending statistics";

pub(super) fn sweep(tables: &Tables<'_, Transaction<'_>>, keep: Option<u64>) -> Result<Freed> {
    let mut live = Vec::new();
    tables.add_starts(&upkeep::mark(tables, &tables.heads(None)?, keep, &mut |cid| live.push(cid))?)?;
    tables.rows("CREATE TEMPORARY TABLE reseal_live (cid bytea PRIMARY KEY) ON COMMIT DROP", &[])?;
    live.chunks(100_000)
        .try_for_each(|cids| tables.rows_of_all("INSERT INTO reseal_live SELECT unnest($1)", cids).map(drop))?;
    let dead =
        |column: &str| format!("held WHERE NOT EXISTS (SELECT FROM reseal_live live WHERE live.cid = held.{column})");
    for table in ["reseal_starts", "reseal_signatures"] {
        tables.rows(&format!("DELETE FROM {table} {}", dead("root")), &[])?;
    }
    let gone = format!("DELETE FROM reseal_blocks {} RETURNING length(bytes) AS size", dead("cid"));
    let row =
        &tables.rows(&format!("WITH gone AS ({gone}) SELECT count(*), coalesce(sum(size), 0) FROM gone"), &[])?[0];
    Ok(Freed { blocks: row.try_get::<_, i64>(0)? as u64, bytes: row.try_get::<_, i64>(1)? as u64 })
}

/// The first part of an erasure.
pub(super) fn begin_erasure(tables: &Tables<'_, Transaction<'_>>, heads: &[Head], payloads: &[Cid]) -> Result<()> {
    for head in heads {
        tables.move_head(&head.next_generation(), None)?;
    }
    // A removed run may have left a copy of the text behind.
    upkeep::unless_damaged(&sweep(tables, None))?;
    tables.rows_of_all("DELETE FROM reseal_blocks WHERE cid = ANY ($1)", payloads)?;
    let remember =
        "INSERT INTO reseal_erased SELECT DISTINCT unnest($1), false ON CONFLICT (cid) DO UPDATE SET claimed = false";
    tables.rows_of_all(remember, payloads)?;
    tables.note_pending(&upkeep::pending_erasure_key()?)
}

/// The second part, of every erasure that is pending.
pub(super) fn finish_erasures(client: &mut Client) -> Result<()> {
    if Tables::new(client).pending_erasures()?.is_empty() {
        return Ok(());
    }
    drop_statistics(client)?;
    // An erasure that begins after this keeps its own note.
    let pending = Tables::new(client).pending_erasures()?;
    outwait_older_transactions(client)?;
    rewrite(client, "reseal_blocks", "the table's owner")?;
    if pending.iter().any(|key| key == PENDING_STATISTICS) {
        rewrite(client, "pg_catalog.pg_statistic", "the database's owner")?;
    }
    client.query_typed("DELETE FROM reseal_erased WHERE cid = ANY ($1)", &[(&pending, Type::BYTEA_ARRAY)])?;
    Ok(())
}

/// Release 1 made the table with statistics on, so the server may have sampled its blocks.
fn drop_statistics(client: &mut Client) -> Result<()> {
    let is_sampled = "SELECT FROM pg_attribute WHERE attrelid = 'reseal_blocks'::regclass AND attname = 'bytes'
        AND attstattarget IS DISTINCT FROM 0";
    let has_samples = "SELECT FROM pg_stats WHERE schemaname = current_schema() AND tablename = 'reseal_blocks'
        AND attname = 'bytes'";
    let mut transaction = client.transaction()?;
    let tables = Tables::new(&mut transaction);
    if tables.rows(&format!("{is_sampled} UNION ALL {has_samples}"), &[])?.is_empty() {
        return Ok(());
    }
    let is_owner = "SELECT FROM pg_class WHERE oid = 'reseal_blocks'::regclass AND pg_has_role(relowner, 'USAGE')";
    if tables.rows(is_owner, &[])?.is_empty() {
        return Err(not_allowed("reseal_blocks", "the table's owner"));
    }
    // This waits for any ANALYZE that is under way, so no sample can arrive after the next look.
    tables.rows(NO_STATISTICS, &[])?;
    if !tables.rows(has_samples, &[])?.is_empty() {
        // Giving a column its own type again drops its statistics, and changes nothing else.
        tables.rows("ALTER TABLE reseal_blocks ALTER bytes TYPE bytea", &[])?;
        tables.note_pending(PENDING_STATISTICS)?;
    }
    Ok(transaction.commit()?)
}

/// A rewrite keeps every row that an open transaction, here or on a replica, may still see.
fn outwait_older_transactions(client: &mut Client) -> Result<()> {
    let now: i64 = client.query_typed("SELECT txid_current()", &[])?[0].try_get(0)?;
    let older = "
        SELECT WHERE txid_snapshot_xmin(txid_current_snapshot()) <= $1
        UNION ALL SELECT FROM (
            SELECT backend_xmin FROM pg_stat_activity WHERE pid <> pg_backend_pid()
                AND (datname IS NULL OR datname = current_database()) AND backend_type IS DISTINCT FROM 'autovacuum worker'
            UNION ALL SELECT xmin FROM pg_replication_slots
        ) AS horizons (horizon) WHERE age(horizon) >= age(($1 % 4294967296)::text::xid)";
    let start = Instant::now();
    while !client.query_typed(older, &[(&now, Type::INT8)])?.is_empty() {
        if start.elapsed() > OLDER_TRANSACTION_PATIENCE {
            let why = "an older transaction, such as a backup's or a replica's, may still see them; wait for it to end";
            return Err(Error::new(ErrorKind::Busy, why));
        }
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// For a role that may not rewrite a table, the server only warns. So this checks that the table has a new file.
fn rewrite(client: &mut Client, table: &str, who_may: &str) -> Result<()> {
    let file = |client: &mut Client| -> Result<u32> {
        Ok(client.query_typed(&format!("SELECT pg_relation_filenode('{table}')"), &[])?[0].try_get(0)?)
    };
    let before = file(client)?;
    client.batch_execute(&format!("VACUUM FULL {table}"))?;
    if file(client)? == before { Err(not_allowed(table, who_may)) } else { Ok(()) }
}

fn not_allowed(table: &str, who_may: &str) -> Error {
    Error::new(ErrorKind::Store, format!("this role may not rewrite the table {table}"))
        .with_hint(format!("connect as {who_may}, or a superuser"))
}
