//! A store that many machines share.

mod connect;
mod locks;
mod reclaim;
mod tables;

use std::{
    collections::HashSet,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use connect::{OUTAGE_PATIENCE, Pool, RECONNECT_PAUSE, guard};
use locks::{Holder, Locks};
use postgres::{Client, Row, Transaction, types::Type};
use reseal_kernel::{Block, Cid};
use tables::{NO_STATISTICS, SCHEMA, Tables, cid_at};

use super::{
    Extras, Freed, Head, Lock, Store,
    upkeep::{self, Held},
};
use crate::{Erasure, ErrorKind, Result, Source};

const SCHEMA_VERSION: i64 = 1;
/// The lock under which the tables are made: "reseal" in ASCII.
const SETUP_LOCK: i64 = 0x7265_7365_616c;

/// A store in a PostgreSQL database. It blocks, so keep it off an async runtime's own threads.
pub struct PostgresStore {
    pool: Arc<Pool>,
    locks: Arc<Locks>,
}

/// Makes the tables if there are none, and gives the schema's version and the store's own number.
fn set_up(client: &mut Client) -> Result<(i64, i64)> {
    let mut transaction = client.transaction()?;
    transaction.batch_execute(&format!("SELECT pg_advisory_xact_lock({SETUP_LOCK})"))?;
    let query = "SELECT FROM pg_tables WHERE tablename = 'reseal_schema' AND schemaname = current_schema()";
    if transaction.query_typed(query, &[])?.is_empty() {
        transaction
            .batch_execute(&format!("{SCHEMA} {NO_STATISTICS}; INSERT INTO reseal_schema VALUES ({SCHEMA_VERSION})"))?;
    }
    let row = transaction.query_one("SELECT version, tableoid::bigint FROM reseal_schema", &[])?;
    transaction.commit()?;
    Ok((row.try_get(0)?, row.try_get(1)?))
}

/// Blocks that are damaged are left for a plain read to report.
fn sound_blocks(rows: &[Row]) -> Vec<Block> {
    rows.iter().filter_map(|row| Block::checked(cid_at(row, 0).ok()?, row.try_get(1).ok()?).ok()).collect()
}

impl PostgresStore {
    /// Connects to a `postgres://` URL, and makes the tables if there are none.
    pub fn open(url: &str) -> Result<Self> {
        let pool = Arc::new(Pool::new(url)?);
        // A server that was never there is not waited for.
        pool.give_back(pool.connect()?);
        match pool.with(set_up)? {
            (SCHEMA_VERSION, lock_base) => Ok(Self { locks: Locks::new(pool.clone(), lock_base), pool }),
            (other, _) => Err(super::newer("in PostgreSQL", other)),
        }
    }

    fn read<T>(&self, read: impl Fn(&Tables<'_, Client>) -> Result<T>) -> Result<T> {
        self.pool.with(|client| read(&Tables::new(client)))
    }

    /// Commits share a lock that a clean-up takes alone, so none can slip between its mark and its sweep.
    fn write<T>(
        &self,
        client: &mut Client,
        is_alone: bool,
        write: impl FnOnce(&mut Tables<'_, Transaction<'_>>) -> Result<T>,
    ) -> Result<T> {
        let (mut transaction, kind) = (client.transaction()?, if is_alone { "" } else { "_shared" });
        transaction.batch_execute(&format!("SELECT pg_advisory_xact_lock{kind}({})", self.locks.base))?;
        let written = write(&mut Tables::new(&mut transaction))?;
        transaction.commit()?;
        Ok(written)
    }

    fn commit_on(
        &self,
        client: &mut Client,
        head: &Head,
        blocks: &mut dyn Iterator<Item = Result<Block>>,
        extras: &Extras,
    ) -> Result<()> {
        self.write(client, false, |tables| {
            tables.move_head(head, extras.replaces.as_ref())?;
            for block in blocks {
                let block = block?;
                upkeep::expect_parent(tables, head, &block, extras)?;
                tables.insert(block)?;
            }
            if head.generation == 0 {
                upkeep::require(tables, head.root)?;
            }
            tables.flush()?;
            let claim = "INSERT INTO reseal_erased SELECT gone, true FROM unnest($1) gone
                WHERE NOT EXISTS (SELECT FROM reseal_blocks WHERE cid = gone) ON CONFLICT DO NOTHING";
            tables.rows_of_all(claim, &extras.erased)?;
            tables.add_starts(extras.start.as_slice())?;
            extras.signatures.iter().try_for_each(|signature| tables.add_signature(head.root, signature))
        })
    }

    /// Commits a step of a locked run, and waits out a broken connection: the step may hold the result of a write.
    ///
    /// If a commit went through and only its answer was lost, the next attempt fails its compare-and-swap.
    fn commit_step(&self, holder: &mut Holder, head: &Head, blocks: &[Block], extras: &Extras) -> Result<()> {
        let mut first_failure = None;
        loop {
            let attempt = holder
                .connection(&self.pool)
                .and_then(|client| self.commit_on(client, head, &mut blocks.iter().cloned().map(Ok), extras));
            let Err(error) = attempt else { return Ok(()) };
            if !holder.is_lost() || first_failure.get_or_insert_with(Instant::now).elapsed() > OUTAGE_PATIENCE {
                return Err(error);
            }
            // Whoever has the lock now may keep it for long. Once they have sealed a step, waiting is of no use.
            let is_unmoved = |stored: Head| stored.id == head.id && stored.generation + 1 == head.generation;
            if error.has_kind(ErrorKind::Busy) && !self.head(&head.name)?.is_some_and(is_unmoved) {
                return Err(head.not_moved());
            }
            thread::sleep(RECONNECT_PAUSE);
        }
    }
}

impl Source for PostgresStore {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        self.read(|tables| tables.block(cid))
    }

    fn read_ahead(&self, cids: &[Cid]) -> Result<Vec<Block>> {
        let query = "SELECT cid, bytes FROM reseal_blocks WHERE cid = ANY ($1) AND length(bytes) <= 262144";
        self.read(|tables| Ok(sound_blocks(&tables.rows_of_all(query, cids)?)))
    }

    fn read_chain_ahead(&self, root: Cid, count: u64) -> Result<Vec<Block>> {
        let query = "WITH RECURSIVE chain AS (SELECT cid, bytes, parent, 1 AS count FROM reseal_blocks WHERE cid = $1
            UNION ALL SELECT up.cid, up.bytes, up.parent, count + 1 FROM chain JOIN reseal_blocks up ON up.cid = chain.parent
            WHERE count < $2) SELECT cid, bytes FROM chain";
        let (root, count) = (root.to_bytes(), count as i64);
        self.read(|tables| Ok(sound_blocks(&tables.rows(query, &[(&&root[..], Type::BYTEA), (&count, Type::INT8)])?)))
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        let rows = self.read(|tables| tables.rows_of("SELECT claimed FROM reseal_erased WHERE cid = $1", cid))?;
        rows.first().map(|row| Ok(if row.try_get(0)? { Erasure::Claimed } else { Erasure::Local })).transpose()
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        self.read(|tables| tables.skip(root))
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        let query = r#"SELECT signature FROM reseal_signatures WHERE root = $1 ORDER BY signature COLLATE "C""#;
        self.read(|tables| tables.rows_of(query, root))?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    fn starts_at(&self, root: Cid, _step: u64) -> Result<bool> {
        self.read(|tables| tables.starts_at(root))
    }
}

impl Store for PostgresStore {
    fn head(&self, name: &str) -> Result<Option<Head>> {
        Ok(self.read(|tables| tables.heads(Some(name)))?.pop())
    }

    fn heads(&self) -> Result<Vec<Head>> {
        self.read(|tables| tables.heads(None))
    }

    fn lacking(&self, cids: &[Cid]) -> Result<Vec<Cid>> {
        let rows =
            self.read(|tables| tables.rows_of_all("SELECT cid FROM reseal_blocks WHERE cid = ANY ($1)", cids))?;
        let held = rows.iter().map(|row| cid_at(row, 0)).collect::<Result<HashSet<_>>>()?;
        Ok(cids.iter().copied().filter(|cid| !held.contains(cid)).collect())
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, extras: &Extras) -> Result<()> {
        let Some(holder) = self.locks.holder(&head.name) else {
            let (mut client, ()) = self.pool.take(|client| Ok(client.batch_execute("")?))?;
            return self.commit_on(&mut client, head, blocks, extras).map(|()| self.pool.give_back(client));
        };
        let mut holder = guard(&holder);
        match head.generation {
            // A new run may be a copy of any size, so its blocks are not kept for a second attempt.
            0 => self.commit_on(holder.connection(&self.pool)?, head, blocks, extras),
            _ => self.commit_step(&mut holder, head, &blocks.collect::<Result<Vec<_>>>()?, extras),
        }
    }

    fn lock(&self, name: &str) -> Result<Lock> {
        self.locks.take(name)
    }

    fn lock_recovery_time(&self) -> Option<Duration> {
        Some(locks::RECOVERY_TIME)
    }

    fn is_locked(&self, name: &str) -> Result<bool> {
        let query =
            "SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1";
        self.read(|tables| Ok(!tables.rows(query, &[(&self.locks.key_of(name), Type::INT8)])?.is_empty()))
    }

    fn roots_starting_with(&self, prefix: &str) -> Result<Vec<Cid>> {
        let Some((low, high)) = upkeep::prefix_bounds(prefix) else { return Ok(Vec::new()) };
        let query = "SELECT cid FROM reseal_blocks WHERE cid BETWEEN $1[1] AND $1[2] AND step IS NOT NULL LIMIT 2";
        self.read(|tables| tables.rows_of_all(query, &[low, high]))?.iter().map(|row| cid_at(row, 0)).collect()
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        self.read(|tables| tables.add_signature(root, signature))
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.read(|tables| tables.rows("DELETE FROM reseal_runs WHERE name = $1", &[(&name, Type::TEXT)])).map(drop)
    }

    fn collect(&self, keep: Option<u64>) -> Result<Freed> {
        let collected = self.pool.with(|client| self.write(client, true, |tables| reclaim::sweep(tables, keep)));
        // A damaged run stops the sweep, and must not keep erased text in the files.
        upkeep::unless_damaged(&collected)?;
        self.pool.with(reclaim::finish_erasures).map_err(upkeep::still_pending)?;
        collected
    }

    fn erase(&self, payloads: &[Cid]) -> Result<()> {
        self.erase_from(&[], payloads)
    }

    fn erase_from(&self, heads: &[Head], payloads: &[Cid]) -> Result<()> {
        self.pool.with(|client| self.write(client, true, |tables| reclaim::begin_erasure(tables, heads, payloads)))?;
        self.pool.with(reclaim::finish_erasures).map_err(upkeep::still_pending)
    }

    fn has_pending_erasure(&self) -> Result<bool> {
        Ok(!self.read(|tables| tables.pending_erasures())?.is_empty())
    }
}
