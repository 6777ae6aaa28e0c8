//! Reads the TOML files that people write, and says where one is wrong.

use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Value;

use crate::{
    Error, ErrorKind, Result,
    json::{self, Object, Quoted},
    text_file,
};

/// A file's text and what it says. A fault in it is an error of this `kind`.
pub(crate) fn read<T: DeserializeOwned>(path: &Path, bytes_max: u64, kind: ErrorKind) -> Result<(String, T)> {
    // An editor's line endings must not change a prompt, and with it every root.
    let text = text_file::read(path, bytes_max)?.replace("\r\n", "\n").replace('\r', "\n");
    let written = parse(&text, kind).map_err(|error| error.within(path.display()))?;
    Ok((text, written))
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// The candidate that `wrong` is most likely a slip for.
pub(crate) fn nearest<'a>(wrong: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.map(|candidate| (strsim::jaro_winkler(&wrong.to_lowercase(), candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.75)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, candidate)| candidate)
}

/// Serde's words for a fault, with the nearest right name where one is misspelt.
pub(crate) fn explained(error: &toml::de::Error) -> String {
    let message = error.message().trim();
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted
        .next()
        .filter(|_| message.starts_with("unknown "))
        .and_then(|wrong| Some((wrong, nearest(wrong, quoted)?)))
    {
        Some((wrong, right)) => format!("there is no `{wrong}` here; did you mean `{right}`?"),
        None => message.into(),
    }
}

/// The line itself is not quoted, since it may hold a key that was pasted by mistake.
fn parse<T: DeserializeOwned>(text: &str, kind: ErrorKind) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = line_at(text, offset);
        let key = text
            .lines()
            .nth(line - 1)
            .and_then(|line| line.split_once('='))
            .map(|(key, _)| format!(", at {:.60}", key.trim()));
        Error::new(kind, format!("line {line}{}: {}", key.unwrap_or_default(), explained(&error)))
    })
}

/// A TOML value as JSON text, with its keys in their written order.
pub(crate) fn to_json(value: &Value) -> Result<String> {
    Ok(match value {
        Value::String(text) => Quoted(text).to_string(),
        Value::Datetime(time) => Quoted(&time.to_string()).to_string(),
        Value::Float(number) if !number.is_finite() => {
            return Err(Error::new(ErrorKind::AgentFile, format!("JSON has no {number}")).with_hint("write a number"));
        }
        Value::Float(number) => serde_json::Value::from(*number).to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Boolean(switch) => switch.to_string(),
        Value::Array(items) => json::list(items.iter().map(to_json).collect::<Result<Vec<_>>>()?),
        Value::Table(table) => table
            .iter()
            .try_fold(Object::new(), |object, (key, value)| to_json(value).map(|json| object.with(key, json)))?
            .to_string(),
    })
}
