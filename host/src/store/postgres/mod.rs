//! A store that many machines share.
//!
//! One connection holds a run's lock, and a locked run commits only on that connection.
//! So a driver that has lost its lock can seal nothing, and release no call.

mod connect;
mod tables;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use connect::{Pool, guard};
use postgres::{Client, Row, Transaction, types::Type};
use reseal_kernel::{Block, Cid};
use tables::{SCHEMA, Tables, cid_at};

use super::{
    Extras, Freed, Head, Lock, Store,
    upkeep::{self, Held},
};
use crate::{Erasure, Result, Source};

const SCHEMA_VERSION: i64 = 1;
/// The lock under which the tables are made: "reseal" in ASCII.
const SETUP_LOCK: i64 = 0x7265_7365_616c;

/// A store in a PostgreSQL database. It blocks, so keep it off an async runtime's own threads.
pub struct PostgresStore(Arc<Shared>);

struct Shared {
    pool: Pool,
    /// Locks belong to the database, which may hold a store in each schema.
    lock_base: i64,
    locked: Mutex<HashMap<String, Arc<Mutex<Client>>>>,
}

impl Shared {
    fn lock_of(&self, run: &str) -> i64 {
        self.lock_base ^ i64::from_le_bytes(blake3::hash(run.as_bytes()).as_bytes().as_chunks().0[0])
    }
}

struct Session(Arc<Shared>, String);

impl Drop for Session {
    fn drop(&mut self) {
        let client =
            guard(&self.0.locked).remove(&self.1).and_then(Arc::into_inner).and_then(|it| it.into_inner().ok());
        if let Some(mut client) = client
            && client.batch_execute("SELECT pg_advisory_unlock_all()").is_ok()
        {
            self.0.pool.give_back(client);
        }
    }
}

/// Makes the tables if there are none, and gives the schema's version and the store's own number.
fn set_up(client: &mut Client) -> Result<(i64, i64)> {
    let mut transaction = client.transaction()?;
    transaction.batch_execute(&format!("SELECT pg_advisory_xact_lock({SETUP_LOCK})"))?;
    let query = "SELECT FROM pg_tables WHERE tablename = 'reseal_schema' AND schemaname = current_schema()";
    if transaction.query_typed(query, &[])?.is_empty() {
        transaction.batch_execute(&format!("{SCHEMA} INSERT INTO reseal_schema VALUES ({SCHEMA_VERSION})"))?;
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
        let pool = Pool::new(url)?;
        match pool.with(set_up)? {
            (SCHEMA_VERSION, lock_base) => Ok(Self(Arc::new(Shared { pool, lock_base, locked: Mutex::default() }))),
            (other, _) => Err(super::newer("in PostgreSQL", other)),
        }
    }

    fn read<T>(&self, read: impl Fn(&Tables<'_, Client>) -> Result<T>) -> Result<T> {
        self.0.pool.with(|client| read(&Tables::new(client)))
    }

    /// Commits share a lock that a clean-up takes alone, so none can slip between its mark and its sweep.
    fn write<T>(
        &self,
        client: &mut Client,
        is_alone: bool,
        write: impl FnOnce(&mut Tables<'_, Transaction<'_>>) -> Result<T>,
    ) -> Result<T> {
        let (mut transaction, kind) = (client.transaction()?, if is_alone { "" } else { "_shared" });
        transaction.batch_execute(&format!("SELECT pg_advisory_xact_lock{kind}({})", self.0.lock_base))?;
        let written = write(&mut Tables::new(&mut transaction))?;
        transaction.commit()?;
        Ok(written)
    }
}

fn sweep(tables: &Tables<'_, Transaction<'_>>, keep: Option<u64>) -> Result<Freed> {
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
        let commit = |tables: &mut Tables<'_, Transaction<'_>>| {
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
        };
        let locked = guard(&self.0.locked).get(&head.name).cloned();
        if let Some(client) = locked {
            return self.write(&mut guard(&client), false, commit);
        }
        let (mut client, ()) = self.0.pool.take(|client| Ok(client.batch_execute("")?))?;
        self.write(&mut client, false, commit).map(|()| self.0.pool.give_back(client))
    }

    fn lock(&self, name: &str) -> Result<Lock> {
        let query = format!("SELECT pg_try_advisory_lock({})", self.0.lock_of(name));
        let (client, is_free) = self.0.pool.take(|client| Ok(client.query_typed(&query, &[])?[0].try_get(0)?))?;
        // A lock here that has lost its connection must not get to commit on this one.
        match guard(&self.0.locked).entry(name.into()) {
            std::collections::hash_map::Entry::Vacant(slot) if is_free => _ = slot.insert(Arc::new(Mutex::new(client))),
            _ => return Err(super::busy(name)),
        }
        Ok(Box::new(Session(self.0.clone(), name.into())))
    }

    fn is_locked(&self, name: &str) -> Result<bool> {
        let query =
            "SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1";
        self.read(|tables| Ok(!tables.rows(query, &[(&self.0.lock_of(name), Type::INT8)])?.is_empty()))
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
        self.0.pool.with(|client| self.write(client, true, |tables| sweep(tables, keep)))
    }

    fn erase(&self, payloads: &[Cid]) -> Result<()> {
        let erase = |tables: &mut Tables<'_, Transaction<'_>>| {
            sweep(tables, None)?;
            tables.rows_of_all("DELETE FROM reseal_blocks WHERE cid = ANY ($1)", payloads)?;
            let remember = "INSERT INTO reseal_erased SELECT DISTINCT unnest($1), false ON CONFLICT (cid) DO UPDATE SET claimed = false";
            tables.rows_of_all(remember, payloads).map(drop)
        };
        // A deleted row stays in the table's file until that is written anew.
        self.0.pool.with(|client| {
            self.write(client, true, erase).and_then(|()| Ok(client.batch_execute("VACUUM FULL reseal_blocks")?))
        })
    }
}
