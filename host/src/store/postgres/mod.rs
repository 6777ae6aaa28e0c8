//! A store that many machines share.

mod connection;
mod locks;
mod pool;
mod reclaim;
mod tables;
mod url;

use std::{
    collections::HashSet,
    num::NonZeroUsize,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use connection::Connection;
use locks::{Holder, Locks};
use pool::{OUTAGE_PATIENCE, Pool, RECONNECT_PAUSE, guard};
use reseal_kernel::{Block, Cid};
use tables::{NO_STATISTICS, SCHEMA, Tables, cid_at, schema_2};
use tokio_postgres::{Row, types::Type};

use super::{
    Extras, Freed, Head, HeadsPage, HeadsQuery, Lock, SCHEMA_VERSION, Store,
    commit::{self, Gathered, Transaction},
    maintenance::{self, BlockReader},
};
use crate::{Erasure, ErrorKind, Result, Source};

/// The lock under which the tables are made: "reseal" in ASCII.
const SETUP_LOCK: i64 = 0x7265_7365_616c;
/// A larger block is read when it is needed, so that reading ahead takes bounded memory.
const READ_AHEAD_BLOCK_BYTES_MAX: usize = 256 << 10;

/// A store in a PostgreSQL database. Its calls block, and work on any thread, inside an async runtime too.
pub struct PostgresStore {
    pool: Arc<Pool>,
    locks: Arc<Locks>,
    /// Whether the database is known to have the current schema.
    is_migrated: AtomicBool,
}

/// Makes the tables if there are none, and gives the schema's version and the store's own number.
fn set_up(connection: &Connection) -> Result<(i64, i64)> {
    let transaction = connection.begin(&format!("SELECT pg_advisory_xact_lock({SETUP_LOCK})"))?;
    let has_tables = "SELECT FROM pg_tables WHERE tablename = 'reseal_schema' AND schemaname = current_schema()";
    if !transaction.exists(has_tables, &[])? {
        transaction
            .execute(&format!("{SCHEMA} {NO_STATISTICS}; INSERT INTO reseal_schema VALUES (1); {}", schema_2()))?;
    }
    let row = transaction.row("SELECT version, tableoid::bigint FROM reseal_schema")?;
    transaction.commit()?;
    Ok((row.try_get(0)?, row.try_get(1)?))
}

fn migrate(connection: &Connection) -> Result<()> {
    let transaction = connection.begin(&format!("SELECT pg_advisory_xact_lock({SETUP_LOCK})"))?;
    if transaction.exists("SELECT FROM reseal_schema WHERE version = 1", &[])? {
        transaction.execute(&schema_2()).map_err(|error| {
            error.within("the store cannot be migrated to schema 2").with_hint("write to it once as its tables' owner")
        })?;
    }
    transaction.commit()
}

/// Reads rows of a CID and its bytes. A damaged block is left out, for a plain read to report.
fn intact_blocks(rows: &[Row]) -> Vec<Block> {
    let intact_block = |row: &Row| Block::checked(cid_at(row, 0).ok()?, row.try_get(1).ok()?).ok();
    rows.iter().filter_map(intact_block).collect()
}

impl PostgresStore {
    /// Connects to a `postgres://` URL, and makes the tables if there are none.
    pub fn open(url: &str) -> Result<Self> {
        let pool = Arc::new(Pool::new(url)?);
        // A server that was never there is not waited for.
        pool.give_back(pool.connect()?);
        match pool.with(set_up)? {
            (version @ 1..=SCHEMA_VERSION, lock_base) => {
                let is_migrated = AtomicBool::new(version == SCHEMA_VERSION);
                Ok(Self { locks: Locks::new(pool.clone(), lock_base), pool, is_migrated })
            }
            (other, _) => Err(super::newer_schema("in PostgreSQL", other)),
        }
    }

    fn ensure_migrated(&self) -> Result<()> {
        if !self.is_migrated.load(Ordering::Relaxed) {
            self.pool.with(migrate)?;
            self.is_migrated.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Runs statements that are safe to repeat, each in a transaction of its own.
    fn with_tables<T>(&self, work: impl Fn(&Tables<'_>) -> Result<T>) -> Result<T> {
        self.pool.with(|connection| work(&Tables::new(connection)))
    }

    /// Runs a clean-up. It takes alone the lock that commits share, so none can slip between its mark and its sweep.
    fn without_commits<T>(&self, work: impl Fn(&mut Tables<'_>) -> Result<T>) -> Result<T> {
        self.pool.with(|connection| {
            let transaction = connection.begin(&format!("SELECT pg_advisory_xact_lock({})", self.locks.base))?;
            let outcome = work(&mut Tables::new(&transaction))?;
            transaction.commit()?;
            Ok(outcome)
        })
    }

    fn commit_on(
        &self,
        connection: &Connection,
        head: &Head,
        blocks: &mut dyn Iterator<Item = Result<Block>>,
        extras: &Extras,
    ) -> Result<()> {
        let transaction = connection.begin(&format!("SELECT pg_advisory_xact_lock_shared({})", self.locks.base))?;
        commit::write(&mut Tables::new(&transaction), head, blocks, extras)?;
        transaction.commit()
    }

    /// Commits on a connection that holds no lock. The blocks can be read only once, so the connection is tested first.
    fn commit_apart(
        &self,
        head: &Head,
        blocks: &mut dyn Iterator<Item = Result<Block>>,
        extras: &Extras,
    ) -> Result<()> {
        let (connection, ()) = self.pool.take(|connection| connection.execute(""))?;
        self.commit_on(&connection, head, blocks, extras)?;
        self.pool.give_back(connection);
        Ok(())
    }

    /// Commits a step of a locked run, and waits out a broken connection: the step may hold the result of a write.
    ///
    /// If a commit went through and only its answer was lost, the next attempt fails its compare-and-swap.
    fn commit_step(&self, holder: &Mutex<Holder>, head: &Head, blocks: &[Block], extras: &Extras) -> Result<()> {
        let key = self.locks.key_of(&head.name);
        let mut first_failure = None;
        loop {
            let mut holder = guard(holder);
            let attempt = holder
                .connection(&self.pool, &head.name, key)
                .and_then(|connection| self.commit_on(connection, head, &mut blocks.iter().cloned().map(Ok), extras));
            let Err(error) = attempt else { return Ok(()) };
            if !holder.check_is_lost(key) || first_failure.get_or_insert_with(Instant::now).elapsed() > OUTAGE_PATIENCE
            {
                return Err(error);
            }
            // Its other runs need not wait for this one.
            drop(holder);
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
        self.with_tables(|tables| tables.block(cid))
    }

    fn read_ahead(&self, cids: &[Cid]) -> Result<Vec<Block>> {
        let query = format!(
            "SELECT cid, bytes FROM reseal_blocks WHERE cid = ANY ($1) AND length(bytes) <= {READ_AHEAD_BLOCK_BYTES_MAX}"
        );
        let rows = self.with_tables(|tables| tables.rows_for_all(&query, cids))?;
        Ok(intact_blocks(&rows))
    }

    fn read_chain_ahead(&self, root: Cid, count: u64) -> Result<Vec<Block>> {
        let query = "WITH RECURSIVE chain AS (SELECT cid, bytes, parent, 1 AS count FROM reseal_blocks WHERE cid = $1
            UNION ALL SELECT up.cid, up.bytes, up.parent, count + 1 FROM chain JOIN reseal_blocks up ON up.cid = chain.parent
            WHERE count < $2) SELECT cid, bytes FROM chain";
        let root = root.to_bytes().to_vec();
        let count = count as i64;
        let rows =
            self.pool.with(|connection| connection.rows(query, &[(&root, Type::BYTEA), (&count, Type::INT8)]))?;
        Ok(intact_blocks(&rows))
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        let rows =
            self.with_tables(|tables| tables.rows_for("SELECT claimed FROM reseal_erased WHERE cid = $1", cid))?;
        rows.first().map(|row| Ok(if row.try_get(0)? { Erasure::Claimed } else { Erasure::Local })).transpose()
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        self.with_tables(|tables| tables.skip(root))
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        let query = r#"SELECT signature FROM reseal_signatures WHERE root = $1 ORDER BY signature COLLATE "C""#;
        self.with_tables(|tables| tables.rows_for(query, root))?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    fn starts_at(&self, root: Cid, _step: u64) -> Result<bool> {
        self.with_tables(|tables| tables.starts_at(root))
    }
}

impl Store for PostgresStore {
    fn head(&self, name: &str) -> Result<Option<Head>> {
        self.with_tables(|tables| tables.head(name))
    }

    fn heads(&self) -> Result<Vec<Head>> {
        self.with_tables(|tables| tables.heads())
    }

    fn heads_matching(&self, query: &HeadsQuery, after: Option<u64>, count: NonZeroUsize) -> Result<HeadsPage> {
        let rows = self.with_tables(|tables| tables.heads_matching(query, after, count.get().saturating_add(1)))?;
        Ok(HeadsPage::new(rows, count))
    }

    fn keeps_journals(&self) -> bool {
        true
    }

    fn lacking(&self, cids: &[Cid]) -> Result<Vec<Cid>> {
        let rows =
            self.with_tables(|tables| tables.rows_for_all("SELECT cid FROM reseal_blocks WHERE cid = ANY ($1)", cids))?;
        let held = rows.iter().map(|row| cid_at(row, 0)).collect::<Result<HashSet<_>>>()?;
        Ok(cids.iter().copied().filter(|cid| !held.contains(cid)).collect())
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, extras: &Extras) -> Result<()> {
        self.ensure_migrated()?;
        let Some(holder) = self.locks.holder(&head.name) else { return self.commit_apart(head, blocks, extras) };
        if head.generation > 0 {
            return self.commit_step(holder, head, &blocks.collect::<Result<Vec<_>>>()?, extras);
        }
        // A new run may be a copy of any size, so its blocks are not kept for a second attempt.
        let key = self.locks.key_of(&head.name);
        match commit::gather(blocks)? {
            Gathered::All(blocks) => {
                let mut blocks = blocks.into_iter().map(Ok);
                self.commit_on(guard(holder).connection(&self.pool, &head.name, key)?, head, &mut blocks, extras)
            }
            Gathered::First(first_blocks) => {
                // On its holder's connection, it would hold up that holder's other runs.
                guard(holder).connection(&self.pool, &head.name, key)?;
                self.commit_apart(head, &mut first_blocks.into_iter().map(Ok).chain(blocks), extras)
            }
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
        let key = self.locks.key_of(name);
        self.pool.with(|connection| connection.exists(query, &[(&key, Type::INT8)]))
    }

    fn roots_starting_with(&self, prefix: &str) -> Result<Vec<Cid>> {
        let Some(range) = maintenance::roots_with_prefix(prefix) else { return Ok(Vec::new()) };
        let query = "SELECT cid FROM reseal_blocks WHERE cid BETWEEN $1[1] AND $1[2] AND step IS NOT NULL LIMIT 2";
        let rows = self.with_tables(|tables| tables.rows_for_all(query, &[*range.start(), *range.end()]))?;
        rows.iter().map(|row| cid_at(row, 0)).collect()
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        self.with_tables(|tables| tables.add_signature(root, signature))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let statement = "DELETE FROM reseal_runs WHERE name = $1";
        self.pool.with(|connection| connection.rows(statement, &[(&name, Type::TEXT)]))?;
        Ok(())
    }

    fn collect(&self, keep: Option<u64>) -> Result<Freed> {
        let collected = self.without_commits(|tables| reclaim::sweep(tables, keep));
        // A damaged run stops the sweep, and must not keep erased text in the files.
        maintenance::unless_damaged(&collected)?;
        self.pool.with(reclaim::finish_erasures).map_err(maintenance::still_pending)?;
        collected
    }

    fn erase(&self, payloads: &[Cid]) -> Result<()> {
        self.erase_and_record(&[], &[], payloads)
    }

    fn erase_and_record(&self, heads: &[Head], blocks: &[Block], payloads: &[Cid]) -> Result<()> {
        self.ensure_migrated()?;
        self.without_commits(|tables| reclaim::begin_erasure(tables, heads, blocks, payloads))?;
        self.pool.with(reclaim::finish_erasures).map_err(maintenance::still_pending)
    }

    fn has_pending_erasure(&self) -> Result<bool> {
        Ok(!self.with_tables(|tables| tables.pending_erasures())?.is_empty())
    }
}
