//! Reads the TOML files that people write, and says where one is wrong.

use std::path::Path;

use reseal_wire::json::{self, Object, Quoted};
use serde::de::DeserializeOwned;
use toml::Value;

use crate::{Error, ErrorKind, Result, text_file};

/// A name is suggested only above this Jaro-Winkler similarity, where 1 means equal. An unrelated name would mislead.
const SIMILARITY_THRESHOLD: f64 = 0.75;
/// An error quotes the text before a line's `=`. That is usually a key, but inside a long string it can be anything.
const KEY_CHARACTERS_MAX: usize = 60;

/// Returns a file's text and its parsed content. A mistake in the file is an error of this `kind`.
pub(crate) fn read<T: DeserializeOwned>(path: &Path, bytes_max: u64, kind: ErrorKind) -> Result<(String, T)> {
    // An editor's line endings must not change a prompt, and with it every root.
    let text = text_file::read(path, bytes_max)?.replace("\r\n", "\n").replace('\r', "\n");
    let written = parse(&text, kind).map_err(|error| error.within(path.display()))?;
    Ok((text, written))
}

fn parse<T: DeserializeOwned>(text: &str, kind: ErrorKind) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        explain(&error, kind).within(describe_position(text, offset))
    })
}

/// Names the line at `offset`, and the key on it. The value is left out, since it may be a secret pasted by mistake.
fn describe_position(text: &str, offset: usize) -> String {
    let number = line_at(text, offset);
    let line = text.lines().nth(number - 1).unwrap_or_default();
    match line.split_once('=') {
        Some((key, _)) => format!("line {number}, at {:.KEY_CHARACTERS_MAX$}", key.trim()),
        None => format!("line {number}"),
    }
}

/// The number of the line that holds the byte at `offset`, counted from 1.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// Turns serde's error into ours. For a misspelt name, it suggests the nearest valid one.
pub(crate) fn explain(error: &toml::de::Error, kind: ErrorKind) -> Error {
    let message = error.message().trim();
    // Serde writes "unknown field `wrong`, expected one of `a`, `b`", and the same for a variant.
    let mut quoted_names = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown ")
        && let Some(wrong) = quoted_names.next()
        && let Some(right) = nearest(wrong, quoted_names)
    {
        return Error::new(kind, format!("there is no `{wrong}` here")).with_hint(format!("did you mean `{right}`?"));
    }
    Error::new(kind, message)
}

/// The candidate that `wrong` is most likely a misspelling of, if any is similar enough.
pub(crate) fn nearest<'a>(wrong: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    candidates
        .map(|candidate| (strsim::jaro_winkler(&wrong, candidate), candidate))
        .filter(|(similarity, _)| *similarity > SIMILARITY_THRESHOLD)
        .max_by(|(left, _), (right, _)| left.total_cmp(right))
        .map(|(_, candidate)| candidate)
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
        Value::Table(table) => {
            let mut object = Object::new();
            for (key, member) in table {
                object.set(key, to_json(member)?);
            }
            object.to_string()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Settings {
        name: String,
    }

    fn name_in(text: &str) -> Result<String> {
        parse::<Settings>(text, ErrorKind::AgentFile).map(|settings| settings.name)
    }

    #[test]
    fn a_misspelt_key_gets_a_suggestion_and_its_value_is_not_quoted() {
        assert_eq!(name_in("name = 'ann'").unwrap(), "ann");
        let error = name_in("# A comment.\nnmae = 'secret'").unwrap_err();
        assert_eq!(error.to_string(), "line 2, at nmae: there is no `nmae` here; did you mean `name`?");
    }

    #[test]
    fn only_a_similar_name_is_suggested() {
        let suggest = |wrong: &str| nearest(wrong, ["name", "prompt"].into_iter());
        assert_eq!(suggest("PROMT"), Some("prompt"));
        assert_eq!(suggest("xyz"), None);
    }

    #[test]
    fn a_position_names_its_line_and_any_key() {
        let text = "a = 1\n[table]\n";
        assert_eq!(describe_position(text, 5), "line 1, at a");
        assert_eq!(describe_position(text, 6), "line 2");
        assert_eq!(describe_position(text, text.len()), "line 3");
    }

    #[test]
    fn json_keeps_the_order_of_keys_and_the_types_of_numbers() {
        let table = toml::from_str("z = [1, 1.0, true]\na = { text = '\"', day = 1979-05-27 }").unwrap();
        let expected = r#"{"z":[1,1.0,true],"a":{"text":"\"","day":"1979-05-27"}}"#;
        assert_eq!(to_json(&Value::Table(table)).unwrap(), expected);
    }

    #[test]
    fn json_has_no_infinity() {
        assert_eq!(to_json(&Value::Float(f64::INFINITY)).unwrap_err().reason(), "JSON has no inf");
    }
}
