//! One connection to PostgreSQL, behind blocking calls that work on any thread.

use std::{ops::Deref, time::Duration};

use tokio_postgres::{
    Client, Config, Row,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, ErrorKind, Result, net, runtime};

/// A server that takes longer than this to answer an empty query is taken to be gone.
const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// A parameter with its type, which saves the round trip that would ask for that.
pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

// Hidden, or that crate's version would be part of the API.
#[doc(hidden)]
impl From<tokio_postgres::Error> for Error {
    fn from(cause: tokio_postgres::Error) -> Self {
        // Only the server's message is used, because its detail can quote a row.
        let reason = cause.as_db_error().map_or_else(|| net::with_causes(&cause), |refusal| refusal.message().into());
        let hint = match reason.contains("certificate") {
            true => "name its authority's file with ?sslrootcert=FILE",
            false => "check the server and the store's URL, then resume",
        };
        Self::new(ErrorKind::Store, format!("PostgreSQL failed: {reason}")).with_hint(hint)
    }
}

/// Dropping it ends the session, and so releases the session's locks.
pub(super) struct Connection {
    client: Client,
}

impl Connection {
    /// Connects, and runs the statements in `session_settings`.
    pub(super) fn open(
        config: &Config,
        tls: MakeRustlsConnect,
        session_settings: &str,
    ) -> Result<Self, tokio_postgres::Error> {
        runtime::block_on(async {
            let (client, socket_task) = config.connect(tls).await?;
            // If the socket fails, every later call on the client says so.
            tokio::spawn(socket_task);
            client.batch_execute(session_settings).await?;
            Ok(Self { client })
        })
    }

    /// Runs one statement, in one round trip.
    pub(super) fn rows(&self, statement: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        Ok(runtime::block_on(self.client.query_typed(statement, parameters))?)
    }

    /// Runs a query that gives exactly one row.
    pub(super) fn row(&self, query: &str) -> Result<Row> {
        self.rows(query, &[])?.pop().ok_or_else(|| {
            Error::new(ErrorKind::Store, "a row that the store needs is missing from PostgreSQL")
                .with_hint("restore the store from a backup")
        })
    }

    /// Whether a query gives any row.
    pub(super) fn exists(&self, query: &str, parameters: &[Parameter<'_>]) -> Result<bool> {
        Ok(!self.rows(query, parameters)?.is_empty())
    }

    /// Runs any number of statements that take no parameters.
    pub(super) fn execute(&self, statements: &str) -> Result<()> {
        Ok(runtime::block_on(self.client.batch_execute(statements))?)
    }

    pub(super) fn is_alive(&self) -> bool {
        let answer =
            runtime::block_on(async { tokio::time::timeout(PING_TIMEOUT, self.client.batch_execute("")).await });
        matches!(answer, Ok(Ok(())))
    }

    /// Begins a transaction, and runs `first_statement` in the same round trip.
    pub(super) fn begin(&self, first_statement: &str) -> Result<OpenTransaction<'_>> {
        let transaction = OpenTransaction { connection: self, is_committed: false };
        transaction.execute(&format!("BEGIN; {first_statement}"))?;
        Ok(transaction)
    }
}

/// A transaction, which is rolled back if it is dropped before its commit.
pub(super) struct OpenTransaction<'a> {
    connection: &'a Connection,
    is_committed: bool,
}

impl OpenTransaction<'_> {
    pub(super) fn commit(mut self) -> Result<()> {
        self.is_committed = true;
        self.connection.execute("COMMIT")
    }
}

impl Deref for OpenTransaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}

impl Drop for OpenTransaction<'_> {
    fn drop(&mut self) {
        if !self.is_committed {
            // This fails only if the connection is gone, and then the server rolls back by itself.
            _ = self.connection.execute("ROLLBACK");
        }
    }
}
