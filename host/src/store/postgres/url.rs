//! Reads a `postgres://` URL. No error here quotes the URL, which may hold a password.

use std::{net::IpAddr, time::Duration};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, ErrorKind, Result, net};

/// The system's own timeout is about two minutes, which looks like a hang.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The default of two hours would leave a call waiting that long for a server that has vanished.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(10);

/// Gives the settings for a connection, and for its TLS.
pub(super) fn parse(url: &str) -> Result<(Config, MakeRustlsConnect)> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    // The client library knows neither `sslrootcert` nor every `sslmode`, so those two are read here.
    let is_tls_option = |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
    let other_options: Vec<&str> = query.split('&').filter(|pair| !is_tls_option(pair)).collect();
    let parsed = format!("{base}?{}", other_options.join("&")).parse();
    let mut config: Config = parsed.map_err(|_| bad_url("cannot be read, or has an unknown option"))?;

    let authority_file = option(query, "sslrootcert");
    let ssl_mode = match option(query, "sslmode").as_deref() {
        None if authority_file.is_none() && config.get_hosts().iter().all(is_local) => SslMode::Disable,
        Some("disable") => SslMode::Disable,
        Some("allow" | "prefer") => SslMode::Prefer,
        None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => return Err(bad_url("has an unknown sslmode")),
    };
    config.ssl_mode(ssl_mode);
    if config.get_password().is_none()
        && let Ok(password) = std::env::var("PGPASSWORD")
    {
        config.password(password);
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    config.keepalives_idle(KEEPALIVE_IDLE);
    Ok((config, tls(authority_file.as_deref(), ssl_mode)?))
}

fn bad_url(fault: &str) -> Error {
    Error::new(ErrorKind::Store, format!("the store's URL {fault}"))
        .with_hint("write postgres://USER:***@HOST:PORT/DATABASE, with %40 for an at sign in the password")
}

/// The decoded value of one option in a query string.
fn option(query: &str, name: &str) -> Option<String> {
    let url = reqwest::Url::parse(&format!("x:?{query}")).ok()?;
    let (_, value) = url.query_pairs().find(|(key, _)| key == name)?;
    Some(value.into_owned())
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        Host::Unix(_) => true,
    }
}

fn tls(authority_file: Option<&str>, mode: SslMode) -> Result<MakeRustlsConnect> {
    let certificates = match authority_file.filter(|file| *file != "system") {
        Some(file) => {
            let cannot_read = |cause| Error::io("read", file.as_ref(), std::io::Error::other(cause));
            CertificateDer::pem_file_iter(file).map_err(cannot_read)?.flatten().collect()
        }
        None if mode == SslMode::Disable => Vec::new(),
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);

    net::install_crypto();
    let provider = CryptoProvider::get_default().cloned();
    let builder = provider
        .and_then(|provider| ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().ok());
    let builder = builder.ok_or_else(|| {
        Error::new(ErrorKind::Store, "this program's rustls provider has no TLS 1.2 or 1.3")
            .with_hint("install another")
    })?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_unless_the_server_is_local_or_the_url_says_otherwise() {
        for (url, expected) in [
            ("postgres://ann@localhost/runs", SslMode::Disable),
            ("postgres://ann@[::1]/runs", SslMode::Disable),
            ("postgres://ann@db.example/runs", SslMode::Require),
            ("postgres://ann@localhost/runs?sslrootcert=system", SslMode::Require),
            ("postgres://ann@db.example/runs?application_name=a&sslmode=disable", SslMode::Disable),
            ("postgres://ann@db.example/runs?sslmode=verify-full", SslMode::Require),
        ] {
            assert_eq!(parse(url).unwrap().0.get_ssl_mode(), expected, "{url}");
        }
    }

    #[test]
    fn an_error_does_not_quote_the_password() {
        for url in ["postgres://ann:hunter2@localhost/runs?sslmode=maybe", "postgres://ann:hunter2@localhost?hunter2=1"]
        {
            let error = parse(url).err().unwrap().to_string();
            assert!(error.starts_with("the store's URL") && !error.contains("hunter2"), "{error}");
            assert_eq!(crate::secret::without_passwords(&error), error, "the hint must survive being printed");
        }
    }
}
