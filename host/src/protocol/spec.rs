//! Reads an agent that is given by value.
//!
//! It is the kernel's [`Spec`] as JSON. That holds several things as JSON text inside a string, so that their key order
//! and their numbers are kept. A caller may also write them as plain objects.

use std::collections::HashSet;

use reseal_kernel::Spec;
use reseal_wire::json::{Quoted, Raw, list};
use serde::de::Error as _;
use serde_json::value::RawValue;

use crate::{Error, ErrorKind, Result};

pub(super) fn parse(json: &str) -> Result<Spec> {
    let spec = with_objects_as_text(json).and_then(|text| serde_json::from_str(&text));
    spec.map_err(|cause| {
        // The position is in the rewritten text, so it would mislead.
        let cause = cause.to_string();
        let fault = cause.rsplit_once(" at line ").map_or(&*cause, |(fault, _)| fault);
        Error::new(ErrorKind::Request, format!("the spec cannot be read: {fault}"))
            .with_hint(r#"write one such as {"prompt": "…", "tools": [{"name": "…", "parameters": {…}}]}"#)
    })
}

fn with_objects_as_text(spec: &str) -> serde_json::Result<String> {
    rewrite_members(spec, |key, value| match key {
        "model" | "output_schema" => Ok(object_as_text(value)),
        "tools" => quote_in_each(value, "parameters"),
        "planes" => quote_in_each(value, "initial"),
        // Limits are read into a map, which would not notice a repeated key.
        "limits" => rewrite_members(value, |_, amount| Ok(amount.into())),
        _ => Ok(value.into()),
    })
}

fn quote_in_each(items: &str, quoted_key: &str) -> serde_json::Result<String> {
    let quote = |key: &str, value: &str| Ok(if key == quoted_key { object_as_text(value) } else { value.into() });
    let items: Vec<&RawValue> = serde_json::from_str(items)?;
    let rewritten: Vec<String> =
        items.iter().map(|item| rewrite_members(item.get(), quote)).collect::<Result<_, _>>()?;
    Ok(list(rewritten))
}

fn rewrite_members(
    object: &str,
    rewrite: impl Fn(&str, &str) -> serde_json::Result<String>,
) -> serde_json::Result<String> {
    let object = Raw::parse(object);
    if !object.is_object() {
        return Err(serde_json::Error::custom("expected an object"));
    }
    let mut members = Vec::new();
    let mut keys = HashSet::new();
    for (key, value) in object.members() {
        // Letting the last one win could turn a write into a read, or lift a limit.
        if !keys.insert(key.clone()) {
            return Err(serde_json::Error::custom(format!("the key {key:?} is given twice")));
        }
        members.push(format!("{}:{}", Quoted(&key), rewrite(&key, &value.to_string())?));
    }
    Ok(format!("{{{}}}", members.join(",")))
}

fn object_as_text(value: &str) -> String {
    match reseal_wire::json::minify(value) {
        Ok(minified) if Raw::parse(value).is_object() => Quoted(&minified).to_string(),
        _ => value.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_and_its_text_give_the_same_spec() {
        let objects = r#"{"model": {"name": "m"}, "planes": [{"name": "p", "initial": {"b": 1, "a": 2}}],
            "tools": [{"name": "t", "parameters": {"type": "object", "maximum": 1.50}}]}"#;
        let texts = r#"{"model": "{\"name\":\"m\"}", "planes": [{"name": "p", "initial": "{\"b\":1,\"a\":2}"}],
            "tools": [{"name": "t", "parameters": "{\"type\":\"object\",\"maximum\":1.50}"}]}"#;
        assert_eq!(parse(objects).unwrap(), parse(texts).unwrap());
        assert_eq!(parse(objects).unwrap().tools[0].parameters, r#"{"type":"object","maximum":1.50}"#);
    }

    #[test]
    fn an_optional_key_may_be_null() {
        assert_eq!(parse(r#"{"persona": null, "price": null}"#).unwrap(), Spec::default());
    }

    #[test]
    fn a_key_or_a_type_that_a_spec_does_not_have_is_refused() {
        for (spec, named) in [
            (r#"{"promt": "Hi"}"#, "promt"),
            (r#"{"tools": [{"name": "t", "efect": "read"}]}"#, "efect"),
            (r#"{"tools": {"name": "t"}}"#, "expected a sequence"),
            (r#""agent.toml""#, "expected an object"),
            (r#"{"tools": [{"name": "t", "effect": "write", "effect": "read"}]}"#, r#""effect" is given twice"#),
            (r#"{"limits": {"corrections": 1, "corrections": 9}}"#, r#""corrections" is given twice"#),
        ] {
            let error = parse(spec).unwrap_err();
            assert!(error.reason().contains(named) && !error.reason().contains("at line"), "{error}");
        }
    }
}
