//! Keeps idle connections, and repeats work on a new one when a connection dies.

use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use tokio_postgres::{Config, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{connection::Connection, url};
use crate::Result;

/// How many connections hold locks, and make the commits of their runs. A server allows 100 connections by default, and
/// many processes share it.
pub(super) const HOLDERS: usize = 8;
/// How many are used at once for all other work. Further threads wait.
const BORROWED_MAX: usize = 8;
const IDLE_MAX: usize = HOLDERS + BORROWED_MAX;
/// How long a server that was there may be away, as for a restart or a fail-over. Giving up can lose a tool's result.
pub(super) const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);
/// Short enough that a lost lock is taken back well within its recovery time.
pub(super) const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A commit must be on disk, and must outwait a `gc`, whatever timeouts the role has. A lock must outlast a slow tool,
/// and end soon after its machine has vanished.
const SESSION_SETTINGS: &str = "
    SET statement_timeout = 0;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN
        ('lock_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout');
    SET default_transaction_isolation = 'read committed';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

pub(super) fn guard<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Connection>>,
    borrowed: Mutex<usize>,
    has_returned: Condvar,
}

/// The right to use one connection, until it is dropped.
struct Loan<'a>(&'a Pool);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        *guard(&self.0.borrowed) -= 1;
        self.0.has_returned.notify_one();
    }
}

/// Whether a server may take a connection later that it did not take now. A refused password is final.
fn is_temporary(cause: &tokio_postgres::Error) -> bool {
    let away = [SqlState::CANNOT_CONNECT_NOW, SqlState::ADMIN_SHUTDOWN, SqlState::CRASH_SHUTDOWN];
    cause.code().is_none_or(|code| away.contains(code))
}

impl Pool {
    pub(super) fn new(url: &str) -> Result<Self> {
        let (config, tls) = url::parse(url)?;
        Ok(Self { config, tls, idle: Mutex::default(), borrowed: Mutex::new(0), has_returned: Condvar::new() })
    }

    /// Makes a connection, in one attempt.
    pub(super) fn connect(&self) -> Result<Connection, tokio_postgres::Error> {
        Connection::open(&self.config, self.tls.clone(), SESSION_SETTINGS)
    }

    /// Does `work` on a connection, and hands that over. If the connection dies, the work is repeated on a new one.
    pub(super) fn take<T>(&self, mut work: impl FnMut(&Connection) -> Result<T>) -> Result<(Connection, T)> {
        let mut first_failure = None;
        loop {
            let idle = guard(&self.idle).pop();
            let error = match idle.map_or_else(|| self.connect(), Ok) {
                Ok(connection) => match work(&connection) {
                    Ok(done) => return Ok((connection, done)),
                    Err(error) if connection.is_alive() => return Err(error),
                    Err(error) => error,
                },
                Err(cause) if is_temporary(&cause) => cause.into(),
                Err(cause) => return Err(cause.into()),
            };
            // What ended one connection has most likely ended the others.
            guard(&self.idle).clear();
            if first_failure.get_or_insert_with(Instant::now).elapsed() > OUTAGE_PATIENCE {
                return Err(error);
            }
            thread::sleep(RECONNECT_PAUSE);
        }
    }

    pub(super) fn give_back(&self, connection: Connection) {
        let mut idle = guard(&self.idle);
        if idle.len() < IDLE_MAX {
            idle.push(connection);
        }
    }

    fn wait_for_loan(&self) -> Loan<'_> {
        let borrowed = self.has_returned.wait_while(guard(&self.borrowed), |borrowed| *borrowed >= BORROWED_MAX);
        *borrowed.unwrap_or_else(PoisonError::into_inner) += 1;
        Loan(self)
    }

    /// For work that is safe to repeat, and that does not use the pool itself.
    pub(super) fn with<T>(&self, work: impl FnMut(&Connection) -> Result<T>) -> Result<T> {
        let _loan = self.wait_for_loan();
        let (connection, done) = self.take(work)?;
        self.give_back(connection);
        Ok(done)
    }
}
