//! The locks on runs, and how one is taken back after its connection has broken.
//!
//! A lock is an advisory one, on the one connection through which its run commits. So a driver can seal nothing, and
//! release no call, while it lacks the lock.
//!
//! A restart of the server drops every lock, even that of a driver that is in the middle of a write. A thread therefore
//! checks the connections, and takes each lost lock again as soon as it is free. That is safe whoever held it in
//! between: if they sealed a step, the first driver's next commit fails its compare-and-swap.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, Once, Weak},
    thread,
    time::Duration,
};

use super::{
    connection::Connection,
    pool::{Pool, guard},
};
use crate::{Lock, Result, store::busy};

/// Each check is one empty query for each lock, so this trades load on the server against the recovery time.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Several checks, with time to connect.
pub(super) const RECOVERY_TIME: Duration = Duration::from_secs(1);

/// The locks that this process has taken in one store.
pub(super) struct Locks {
    pool: Arc<Pool>,
    /// Locks belong to the database, which may hold a store in each schema. This number is the store's own.
    pub(super) base: i64,
    taken: Mutex<HashMap<String, Arc<Mutex<Holder>>>>,
    checker: Once,
}

/// One run's lock.
pub(super) struct Holder {
    run: String,
    key: i64,
    state: State,
}

enum State {
    Held(Connection),
    /// Its connection broke. This one, if there is one, was made since and has not got the lock.
    Lost(Option<Connection>),
    Released,
}

fn try_lock(connection: &Connection, key: i64) -> Result<bool> {
    Ok(connection.row(&format!("SELECT pg_try_advisory_lock({key})"))?.try_get(0)?)
}

impl Holder {
    /// Notes whether the connection has broken, and says whether the lock is lost.
    pub(super) fn check_is_lost(&mut self) -> bool {
        if let State::Held(connection) = &self.state
            && !connection.is_alive()
        {
            self.state = State::Lost(None);
        }
        matches!(self.state, State::Lost(_))
    }

    /// The connection that holds the lock. If the lock was lost, this tries once to take it back.
    pub(super) fn connection(&mut self, pool: &Pool) -> Result<&Connection> {
        if let State::Lost(spare) = &mut self.state {
            let connection = spare.take().map_or_else(|| pool.connect(), Ok)?;
            let is_taken = try_lock(&connection, self.key)?;
            self.state = if is_taken { State::Held(connection) } else { State::Lost(Some(connection)) };
        }
        match &self.state {
            State::Held(connection) => Ok(connection),
            State::Lost(_) | State::Released => Err(busy(&self.run)),
        }
    }
}

impl Locks {
    pub(super) fn new(pool: Arc<Pool>, base: i64) -> Arc<Self> {
        Arc::new(Self { pool, base, taken: Mutex::default(), checker: Once::new() })
    }

    pub(super) fn key_of(&self, run: &str) -> i64 {
        let hash = blake3::hash(run.as_bytes());
        let (hash_words, _) = hash.as_bytes().as_chunks();
        self.base ^ i64::from_le_bytes(hash_words[0])
    }

    /// The lock on a run, if this process has taken it.
    pub(super) fn holder(&self, run: &str) -> Option<Arc<Mutex<Holder>>> {
        guard(&self.taken).get(run).cloned()
    }

    pub(super) fn take(self: &Arc<Self>, run: &str) -> Result<Lock> {
        let key = self.key_of(run);
        let (connection, is_free) = self.pool.take(|connection| try_lock(connection, key))?;
        match guard(&self.taken).entry(run.into()) {
            // The server's lock is also free while a holder in this process has lost it.
            Entry::Vacant(slot) if is_free => {
                let holder = Holder { run: run.into(), key, state: State::Held(connection) };
                slot.insert(Arc::new(Mutex::new(holder)));
            }
            _ => return Err(busy(run)),
        }
        let locks = Arc::downgrade(self);
        self.checker.call_once(|| _ = thread::spawn(move || keep_checking(&locks)));
        Ok(Box::new(ReleaseOnDrop { locks: self.clone(), run: run.into() }))
    }
}

/// Takes back lost locks until the store is dropped.
fn keep_checking(locks: &Weak<Locks>) {
    loop {
        thread::sleep(CHECK_INTERVAL);
        let Some(locks) = locks.upgrade() else { return };
        let holders: Vec<_> = guard(&locks.taken).values().cloned().collect();
        thread::scope(|scope| {
            for holder in &holders {
                // A holder that is in use is committing, and looks after itself.
                let is_lost = holder.try_lock().is_ok_and(|mut holder| holder.check_is_lost());
                if is_lost {
                    // Each gets a thread, since all of them must be back within the recovery time.
                    scope.spawn(|| _ = guard(holder).connection(&locks.pool));
                }
            }
        });
    }
}

/// Releases a lock when it is dropped.
struct ReleaseOnDrop {
    locks: Arc<Locks>,
    run: String,
}

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        let Self { locks, run } = self;
        let Some(holder) = guard(&locks.taken).remove(run) else { return };
        let state = std::mem::replace(&mut guard(&holder).state, State::Released);
        if let State::Held(connection) = state
            && connection.execute("SELECT pg_advisory_unlock_all()").is_ok()
        {
            locks.pool.give_back(connection);
        }
    }
}
