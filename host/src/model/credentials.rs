//! The key and the other headers with which a client introduces itself to a model's server.

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::endpoint::{Endpoint, is_azure_host};
use crate::{
    Error, ErrorKind, Result,
    secret::{REDACTED, SECRET_BYTES_MIN},
    variables,
};

/// No one gives a variable a longer name, but many keys are longer.
const VARIABLE_NAME_BYTES_MAX: usize = 64;
const AZURE_KEY_HEADER: &str = "api-key";
const AZURE_KEY_VARIABLE: &str = "AZURE_OPENAI_API_KEY";
/// How a token from Microsoft Entra starts, as every JSON Web Token does. Azure takes one only as a bearer token.
const TOKEN_START: &str = "eyJ";
/// A header holds a secret if one of these is in its name, or in the name of a variable in it.
const SECRET_MARKS: [&str; 8] = ["auth", "key", "token", "secret", "cookie", "pass", "credential", "signature"];
/// The client computes these from the request, and another value would corrupt that.
const COMPUTED_HEADERS: [&str; 2] = ["content-length", "transfer-encoding"];

fn is_secret_header(name: &str, written: &str) -> bool {
    let has_mark = |name: &str| SECRET_MARKS.iter().any(|mark| name.to_ascii_lowercase().contains(mark));
    has_mark(name) || variables::names_in(written).any(has_mark)
}

impl Endpoint {
    /// The variable that holds the key. A provider's key goes to no other server unless it is named.
    fn key_variable(&self) -> Option<&str> {
        if self.api_key_env.is_some() {
            return self.api_key_env.as_deref();
        }
        let server = self.wire.format().server();
        let key_headers = [server.key_header, AUTHORIZATION.as_str(), AZURE_KEY_HEADER];
        if self.headers.keys().any(|name| key_headers.iter().any(|header| name.eq_ignore_ascii_case(header))) {
            return None;
        }
        let base = self.base().ok()?;
        if self.is_azure(&base) && is_azure_host(&base) && base.scheme() == "https" {
            return Some(AZURE_KEY_VARIABLE);
        }
        let is_own_server = base.as_str().trim_end_matches('/') == server.base_url;
        let known = if is_own_server { server.key_variables } else { &[] };
        known.iter().find(|name| std::env::var_os(name).is_some()).or(known.first()).copied()
    }

    /// The variables that hold secrets, with that of the key first.
    pub(crate) fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let secret_headers = self.headers.iter().filter(|(name, written)| is_secret_header(name, written));
        self.key_variable().into_iter().chain(secret_headers.flat_map(|(_, value)| variables::names_in(value)))
    }
}

pub(super) struct Credentials {
    pub(super) headers: HeaderMap,
    /// The key, and then the secret of each header that has one.
    secrets: Vec<String>,
}

impl Credentials {
    /// Reads the key, and the variables in the headers, from the environment.
    pub(super) fn of(endpoint: &Endpoint) -> Result<Self> {
        let server = endpoint.wire.format().server();
        let mut credentials = Self { headers: HeaderMap::new(), secrets: Vec::new() };
        credentials.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for &(name, value) in server.headers {
            credentials.headers.insert(name, HeaderValue::from_static(value));
        }
        if let Some(key) = endpoint.key_variable().map(read_key).transpose()? {
            credentials.set(server.key_header, &format!("{}{key}", server.key_prefix))?;
            if endpoint.is_azure(&endpoint.base()?) && !key.starts_with(TOKEN_START) {
                credentials.set(AZURE_KEY_HEADER, &key)?;
            }
            credentials.secrets.push(key);
        }
        for (name, written) in &endpoint.headers {
            let value = variables::expand(written).map_err(|error| error.within(format!("header {name:?}")))?;
            credentials.set(name, value.trim())?;
            if is_secret_header(name, written) {
                // A value such as "Bearer TOKEN" has its secret last.
                credentials.secrets.extend(value.split_whitespace().next_back().map(String::from));
                credentials.secrets.extend(variables::names_in(written).filter_map(|name| std::env::var(name).ok()));
            }
        }
        Ok(credentials)
    }

    /// The error never quotes the value, which may be a secret.
    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let refusal =
            |hint: &str| Error::new(ErrorKind::Binding, format!("header {name:?} cannot be sent")).with_hint(hint);
        let name = HeaderName::try_from(name).map_err(|_| refusal("write its name with no spaces or colon"))?;
        if COMPUTED_HEADERS.contains(&name.as_str()) {
            return Err(refusal("leave it out, since it is computed for each request"));
        }
        let mut value = HeaderValue::try_from(value).map_err(|_| refusal("its value must be one line of text"))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }

    /// The secret that identifies the client, if it sends one.
    pub(super) fn key(&self) -> Option<&str> {
        self.secrets.first().map(String::as_str)
    }

    /// Every secret that is more than a placeholder.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|secret| secret.trim()).filter(|secret| secret.len() >= SECRET_BYTES_MIN)
    }

    /// Servers quote a secret that they refuse.
    pub(super) fn redacted(&self, text: &str) -> String {
        self.secrets().fold(text.into(), |text, secret| text.replace(secret, REDACTED))
    }
}

fn read_key(variable: &str) -> Result<String> {
    // People paste the key itself here, and it must not be echoed.
    let is_name = variable.len() <= VARIABLE_NAME_BYTES_MAX
        && variable.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if !is_name {
        return Err(Error::new(ErrorKind::Binding, "api_key_env must name an environment variable, not hold the key")
            .with_hint("put the key in one"));
    }
    let key = std::env::var(variable).unwrap_or_default().trim().to_owned();
    if key.is_empty() {
        return Err(Error::new(ErrorKind::Binding, format!("{variable} is not set"))
            .with_hint("put the provider's key in it, or change api_key_env"));
    }
    if key.contains(char::is_control) {
        return Err(Error::new(ErrorKind::Binding, format!("{variable} holds a line break"))
            .with_hint("set it to the key alone"));
    }
    Ok(key)
}
