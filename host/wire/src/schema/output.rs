//! The output schema, in the form that OpenAI and Anthropic can enforce while the model writes.
//!
//! Both need every object to be *closed*: it lists its properties, and allows no others.

use super::{map_subschemas, names_type};
use crate::json::{Object, Raw};

/// The keywords that both providers enforce. The system prompt has the whole schema, so the model still sees the rest.
const ENFORCED_KEYWORDS: [&str; 13] = [
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "anyOf",
    "$ref",
    "$defs",
    "definitions",
    "description",
    "title",
];
/// A schema needs one of these to say what its value is.
const DEFINING_KEYWORDS: [&str; 6] = ["type", "enum", "const", "anyOf", "oneOf", "$ref"];
/// These let an object have properties that it does not list.
const OPENING_KEYWORDS: [&str; 5] = ["patternProperties", "minProperties", "allOf", "if", "dependentSchemas"];

/// Whether the answer is an object. OpenAI takes no other schema.
pub(crate) fn is_object_schema(schema: Raw<'_>) -> bool {
    schema.get("type").text() == "object"
}

/// A schema in which every object is closed.
pub(crate) struct Closed {
    pub(crate) schema: Object,
    /// Whether every property is required too, as OpenAI's strict mode demands.
    pub(crate) requires_all: bool,
}

impl Closed {
    /// `None` if closing would rule out something that the schema asks for.
    pub(crate) fn of(written: Raw<'_>) -> Option<Self> {
        let mut closer = Closer { is_possible: true, requires_all: true };
        let schema = closer.close(written);
        closer.is_possible.then_some(Self { schema, requires_all: closer.requires_all })
    }
}

struct Closer {
    is_possible: bool,
    requires_all: bool,
}

impl Closer {
    fn close(&mut self, written: Raw<'_>) -> Object {
        let has = |keyword: &&str| written.get(keyword).exists();
        self.is_possible &= DEFINING_KEYWORDS.iter().any(has) && !OPENING_KEYWORDS.iter().any(has);
        self.is_possible &= !names_type(written.get("type"), "array") || written.get("items").is_object();

        let mut schema = map_subschemas(written, &mut |subschema| self.close(subschema));
        if let Some(alternatives) = schema.remove("oneOf") {
            schema.set("anyOf", alternatives);
        }
        schema.retain(|keyword| ENFORCED_KEYWORDS.contains(&keyword));
        if names_type(written.get("type"), "object") {
            self.judge_object(written);
            schema.set("additionalProperties", false);
        }
        schema
    }

    fn judge_object(&mut self, object: Raw<'_>) {
        let listed: Vec<String> = object.get("properties").members().map(|(name, _)| name).collect();
        let required: Vec<String> = object.get("required").items().map(Raw::text).collect();
        let wants_no_others = match object.get("additionalProperties").json() {
            Some(allowed) => allowed == "false",
            None => !listed.is_empty(),
        };
        self.is_possible &= wants_no_others && required.iter().all(|name| listed.contains(name));
        self.requires_all &= listed.iter().all(|name| required.contains(name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_lists_its_properties_is_closed() {
        let written = r#"{"type":"object","properties":{"total":{"type":"number","minimum":0}},"required":["total"]}"#;
        let closed = Closed::of(Raw::parse(written)).unwrap();
        let expected = r#"{"type":"object","properties":{"total":{"type":"number"}},"required":["total"],"additionalProperties":false}"#;
        assert_eq!((closed.schema.to_string().as_str(), closed.requires_all), (expected, true));
        assert!(!Closed::of(Raw::parse(&written.replace(r#"["total"]"#, "[]"))).unwrap().requires_all);
    }

    #[test]
    fn a_schema_that_needs_unlisted_properties_is_not_closed() {
        for written in [
            r#"{"type":"object","required":["total"]}"#,
            r#"{"type":"object","properties":{"a":{"type":"object"}}}"#,
            r#"{"type":"object","properties":{"a":{}}}"#,
            r#"{"type":"object","properties":{"a":{"type":"string"}},"additionalProperties":{"type":"string"}}"#,
        ] {
            assert!(Closed::of(Raw::parse(written)).is_none(), "{written}");
        }
    }
}
