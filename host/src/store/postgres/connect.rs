//! Reads a `postgres://` URL, and keeps the connections that are made from it.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use postgres::{
    Client, Config,
    config::{Host, SslMode},
    error::SqlState,
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, ErrorKind, Result, net};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const IDLE_MAX: usize = 8;
/// How long a server that was there may be away, as for a restart or a fail-over. Giving up can lose a tool's result.
pub(super) const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);
pub(super) const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A commit must be on disk, and must outwait a `gc`, whatever timeouts the role has. A lock must outlast a slow tool,
/// and end soon after its machine has vanished.
const SESSION: &str = "
    SET statement_timeout = 0;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN
        ('lock_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout');
    SET default_transaction_isolation = 'read committed';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

// Hidden, or that crate's version would be part of the API.
#[doc(hidden)]
impl From<postgres::Error> for Error {
    fn from(cause: postgres::Error) -> Self {
        // The server's detail can quote a row.
        let why = cause.as_db_error().map_or_else(|| net::with_causes(&cause), |refusal| refusal.message().into());
        let next = match why.contains("certificate") {
            true => "name its authority's file with ?sslrootcert=FILE",
            false => "check the server and the store's URL, then resume",
        };
        Self::new("store", format!("PostgreSQL failed: {why}; {next}"))
    }
}

pub(super) fn guard<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Client>>,
}

pub(super) fn is_alive(client: &mut Client) -> bool {
    client.is_valid(CONNECT_TIMEOUT).is_ok()
}

/// Whether a server may take a connection later that it did not take now. A refused password is final.
fn may_pass(cause: &postgres::Error) -> bool {
    let away = [SqlState::CANNOT_CONNECT_NOW, SqlState::ADMIN_SHUTDOWN, SqlState::CRASH_SHUTDOWN];
    cause.code().is_none_or(|code| away.contains(code))
}

fn tls(authority: Option<&str>, mode: SslMode) -> Result<MakeRustlsConnect> {
    let mut roots = RootCertStore::empty();
    match authority.filter(|file| *file != "system") {
        Some(file) => {
            let certificates = CertificateDer::pem_file_iter(file)
                .map_err(|cause| Error::io("read", file.as_ref(), std::io::Error::other(cause)))?;
            roots.add_parsable_certificates(certificates.flatten());
        }
        None if mode == SslMode::Disable => {}
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    net::install_crypto();
    let provider = rustls::crypto::CryptoProvider::get_default().cloned();
    let builder =
        provider.and_then(|it| ClientConfig::builder_with_provider(it).with_safe_default_protocol_versions().ok());
    let builder = builder.ok_or_else(|| {
        Error::new(ErrorKind::Store, "this program's rustls provider has no TLS 1.2 or 1.3")
            .with_hint("install another")
    })?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

impl Pool {
    /// No error here quotes the URL, which may hold a password.
    pub(super) fn new(url: &str) -> Result<Self> {
        let unfit = |why: &str| {
            let form = "postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ in the password";
            Error::new(ErrorKind::Store, format!("the store's URL {why}")).with_hint(format!("write {form}"))
        };
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let option = |key: &str| {
            let mut decoded = reqwest::Url::parse(&format!("x:?{query}"))
                .into_iter()
                .flat_map(|it| it.query_pairs().into_owned().collect::<Vec<_>>());
            decoded.find(|(name, _)| name == key).map(|(_, value)| value)
        };
        let others = query.split('&').filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="));
        let parsed = format!("{base}?{}", Vec::from_iter(others).join("&")).parse();
        let mut config: Config = parsed.map_err(|_| unfit("cannot be read, or has an unknown option"))?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback()),
            Host::Unix(_) => true,
        };
        let authority = option("sslrootcert");
        config.ssl_mode(match option("sslmode").as_deref() {
            None if authority.is_none() && config.get_hosts().iter().all(is_local) => SslMode::Disable,
            Some("disable") => SslMode::Disable,
            Some("allow" | "prefer") => SslMode::Prefer,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => return Err(unfit("has an unknown sslmode")),
        });
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        config.connect_timeout(timeout).keepalives_idle(Duration::from_secs(10));
        Ok(Self { tls: tls(authority.as_deref(), config.get_ssl_mode())?, config, idle: Mutex::default() })
    }

    /// Makes a connection, in one attempt.
    pub(super) fn connect(&self) -> Result<Client, postgres::Error> {
        let mut client = self.config.connect(self.tls.clone())?;
        client.batch_execute(SESSION)?;
        Ok(client)
    }

    /// Does `work` on a connection, and hands that over. If the connection dies, the work is repeated on a new one.
    pub(super) fn take<T>(&self, mut work: impl FnMut(&mut Client) -> Result<T>) -> Result<(Client, T)> {
        let mut first_failure = None;
        loop {
            let idle = guard(&self.idle).pop();
            let error = match idle.map_or_else(|| self.connect(), Ok) {
                Ok(mut client) => match work(&mut client) {
                    Ok(done) => return Ok((client, done)),
                    Err(error) if is_alive(&mut client) => return Err(error),
                    Err(error) => error,
                },
                Err(cause) if may_pass(&cause) => cause.into(),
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

    pub(super) fn give_back(&self, client: Client) {
        let mut idle = guard(&self.idle);
        if idle.len() < IDLE_MAX {
            idle.push(client);
        }
    }

    /// For work that is safe to repeat.
    pub(super) fn with<T>(&self, work: impl FnMut(&mut Client) -> Result<T>) -> Result<T> {
        let (client, done) = self.take(work)?;
        self.give_back(client);
        Ok(done)
    }
}
