//! The locks on runs, and how they are taken back after a connection has broken.
//!
//! A lock is an advisory one, on the one connection through which its run commits. So a driver can seal nothing, and
//! release no call, while it lacks the lock. A process has a few such connections, its **holders**, and shares its runs
//! among them. Their commits run side by side, and the server lets those share a sync.
//!
//! A restart of the server drops every lock, even that of a driver that is in the middle of a write. A thread therefore
//! checks the connections, and takes each lost lock again as soon as it is free. That is safe whoever held it in
//! between: if they sealed a step, the first driver's next commit fails its compare-and-swap.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, Once, Weak},
    thread,
    time::Duration,
};

use tokio_postgres::types::Type;

use super::{
    connection::Connection,
    pool::{HOLDERS, Pool, guard},
};
use crate::{Lock, Result, store::busy};

/// Each check is one empty query for each holder, so this trades load on the server against the recovery time.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Several checks, with time to connect.
pub(super) const RECOVERY_TIME: Duration = Duration::from_secs(1);

/// The locks that this process has taken in one store.
pub(super) struct Locks {
    pool: Arc<Pool>,
    /// Locks belong to the database, which may hold a store in each schema. This number is the store's own.
    pub(super) base: i64,
    holders: [Mutex<Holder>; HOLDERS],
    /// The runs of each holder. The server would grant a connection the same lock twice, so this must refuse that.
    runs: Mutex<[HashSet<String>; HOLDERS]>,
    checker: Once,
}

/// One connection, and the locks that belong on it. It has no connection while it has no locks.
#[derive(Default)]
pub(super) struct Holder {
    connection: Option<Connection>,
    locks: HashMap<i64, State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Held,
    /// Its connection broke, and it has not been taken again.
    Lost,
}

/// Gives the keys whose locks were free.
fn try_to_lock(connection: &Connection, keys: &[i64]) -> Result<Vec<i64>> {
    let query = "SELECT key FROM unnest($1) AS key WHERE pg_try_advisory_lock(key)";
    connection.rows(query, &[(&keys, Type::INT8_ARRAY)])?.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

impl Holder {
    fn drop_connection(&mut self) {
        self.connection = None;
        self.locks.values_mut().for_each(|state| *state = State::Lost);
    }

    fn check_connection(&mut self) {
        if self.connection.as_ref().is_some_and(|connection| !connection.is_alive()) {
            self.drop_connection();
        }
    }

    /// Notes whether the connection has broken, and says whether this lock is lost.
    pub(super) fn check_is_lost(&mut self, key: i64) -> bool {
        self.check_connection();
        self.locks.get(&key) == Some(&State::Lost)
    }

    /// Tries once to take back every lost lock.
    fn recover(&mut self, pool: &Pool) -> Result<()> {
        let lost: Vec<i64> =
            self.locks.iter().filter(|(_, state)| **state == State::Lost).map(|(key, _)| *key).collect();
        if lost.is_empty() {
            return Ok(());
        }
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => pool.connect()?,
        };
        // After an error nobody knows which of them the connection got, so it is not kept.
        let taken = try_to_lock(&connection, &lost).inspect_err(|_| self.drop_connection())?;
        self.locks.extend(taken.into_iter().map(|key| (key, State::Held)));
        self.connection = Some(connection);
        Ok(())
    }

    /// The connection that holds the lock on `run`. If the lock was lost, this tries once to take it back.
    pub(super) fn connection(&mut self, pool: &Pool, run: &str, key: i64) -> Result<&Connection> {
        self.recover(pool)?;
        let is_held = self.locks.get(&key) == Some(&State::Held);
        self.connection.as_ref().filter(|_| is_held).ok_or_else(|| busy(run))
    }

    /// Says whether the lock was free.
    fn take(&mut self, pool: &Pool, key: i64) -> Result<bool> {
        let on_own_connection = self.connection.as_ref().map(|connection| try_to_lock(connection, &[key]));
        let taken = match on_own_connection {
            Some(Ok(taken)) => taken,
            Some(Err(error)) if self.connection.as_ref().is_some_and(Connection::is_alive) => return Err(error),
            Some(Err(_)) | None => {
                self.drop_connection();
                let (connection, taken) = pool.take(|connection| try_to_lock(connection, &[key]))?;
                self.connection = Some(connection);
                taken
            }
        };
        self.locks.extend(taken.iter().map(|key| (*key, State::Held)));
        // If this fails, the next check tries again.
        _ = self.recover(pool);
        Ok(!taken.is_empty())
    }

    fn release(&mut self, pool: &Pool, key: i64) {
        if self.locks.remove(&key) == Some(State::Held)
            && let Some(connection) = &self.connection
            && connection.execute(&format!("SELECT pg_advisory_unlock({key})")).is_err()
        {
            self.drop_connection();
        }
        if let Some(connection) = self.connection.take_if(|_| self.locks.is_empty()) {
            pool.give_back(connection);
        }
    }
}

impl Locks {
    pub(super) fn new(pool: Arc<Pool>, base: i64) -> Arc<Self> {
        Arc::new(Self { pool, base, holders: Default::default(), runs: Mutex::default(), checker: Once::new() })
    }

    pub(super) fn key_of(&self, run: &str) -> i64 {
        let hash = blake3::hash(run.as_bytes());
        let (hash_words, _) = hash.as_bytes().as_chunks();
        self.base ^ i64::from_le_bytes(hash_words[0])
    }

    /// The holder of the lock on a run, if this process has taken it.
    pub(super) fn holder(&self, run: &str) -> Option<&Mutex<Holder>> {
        let index = guard(&self.runs).iter().position(|runs| runs.contains(run))?;
        // Another thread may only be trying to take it.
        let holder = &self.holders[index];
        guard(holder).locks.contains_key(&self.key_of(run)).then_some(holder)
    }

    pub(super) fn take(self: &Arc<Self>, run: &str) -> Result<Lock> {
        let holder = self.assign_holder(run)?;
        // From here on, dropping this undoes whatever was done.
        let lock = ReleaseOnDrop { locks: self.clone(), holder, run: run.into() };
        let is_free = guard(&self.holders[holder]).take(&self.pool, self.key_of(run))?;
        if !is_free {
            return Err(busy(run));
        }
        let locks = Arc::downgrade(self);
        self.checker.call_once(|| _ = thread::spawn(move || keep_checking(&locks)));
        Ok(Box::new(lock))
    }

    /// Gives a run to the holder that has the fewest, unless this process has it already.
    fn assign_holder(&self, run: &str) -> Result<usize> {
        let mut runs = guard(&self.runs);
        if runs.iter().any(|runs| runs.contains(run)) {
            return Err(busy(run));
        }
        let holder = (0..HOLDERS).min_by_key(|holder| runs[*holder].len()).unwrap_or_default();
        runs[holder].insert(run.into());
        Ok(holder)
    }
}

/// Takes back lost locks until the store is dropped.
fn keep_checking(locks: &Weak<Locks>) {
    loop {
        thread::sleep(CHECK_INTERVAL);
        let Some(locks) = locks.upgrade() else { return };
        thread::scope(|scope| {
            for holder in &locks.holders {
                // A holder that is in use looks after itself.
                let has_lost_locks = holder.try_lock().is_ok_and(|mut holder| {
                    holder.check_connection();
                    holder.locks.values().any(|state| *state == State::Lost)
                });
                if has_lost_locks {
                    // Each gets a thread, since all of them must be back within the recovery time.
                    scope.spawn(|| _ = guard(holder).recover(&locks.pool));
                }
            }
        });
    }
}

/// Releases a lock when it is dropped.
struct ReleaseOnDrop {
    locks: Arc<Locks>,
    holder: usize,
    run: String,
}

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        let Self { locks, holder, run } = self;
        guard(&locks.holders[*holder]).release(&locks.pool, locks.key_of(run));
        guard(&locks.runs)[*holder].remove(run);
    }
}
