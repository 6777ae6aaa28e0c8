//! Keeps idle connections, and repeats work on a new one when a connection dies.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use tokio_postgres::{Config, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{connection::Connection, url};
use crate::Result;

/// A server allows 100 connections by default, and many processes share it.
const IDLE_MAX: usize = 8;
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
}

/// Whether a server may take a connection later that it did not take now. A refused password is final.
fn is_temporary(cause: &tokio_postgres::Error) -> bool {
    let away = [SqlState::CANNOT_CONNECT_NOW, SqlState::ADMIN_SHUTDOWN, SqlState::CRASH_SHUTDOWN];
    cause.code().is_none_or(|code| away.contains(code))
}

impl Pool {
    pub(super) fn new(url: &str) -> Result<Self> {
        let (config, tls) = url::parse(url)?;
        Ok(Self { config, tls, idle: Mutex::default() })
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

    /// For work that is safe to repeat.
    pub(super) fn with<T>(&self, work: impl FnMut(&Connection) -> Result<T>) -> Result<T> {
        let (connection, done) = self.take(work)?;
        self.give_back(connection);
        Ok(done)
    }
}
