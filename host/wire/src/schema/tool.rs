//! The schema of a tool's arguments, in the form that every provider takes: a plain object at its root.

use indexmap::{IndexMap, IndexSet};

use super::{map_subschemas, names_type, references::target};
use crate::json::{self, Object, Quoted, Raw};

/// The keywords that OpenAI or Anthropic refuses at the root of a schema.
const REFUSED_AT_ROOT: [&str; 5] = ["allOf", "anyOf", "oneOf", "not", "enum"];
/// How far alternatives inside alternatives are searched for properties. This also ends a cycle of references.
const BRANCH_DEPTH_MAX: u8 = 4;

/// Whether a schema says that the arguments are something other than an object, which providers cannot send.
pub(crate) fn describes_no_object(schema: Raw<'_>) -> bool {
    let types = schema.get("type").or(target(schema, schema).unwrap_or_default().get("type"));
    schema.json() == Some("false") || (types.exists() && !names_type(types, "object"))
}

/// Adapts a schema. Whatever cannot stay at the root is quoted in its description, so that the model still reads it.
pub(crate) fn portable(written: Raw<'_>) -> Object {
    if describes_no_object(written) {
        return with_quoted_rules(empty_object(), written);
    }
    let document = repaired(written).to_string();
    let document = Raw::parse(&document);
    let mut root = Object::from(document);
    if let Some(referred) = target(document, document) {
        let own = root.without(&["$ref"]);
        // Both the reference and the keywords beside it apply, so neither's properties may replace the other's.
        let has_own_outline = own.get("properties").or(own.get("required")).exists();
        let both = Object::new().with("allOf", json::list([referred.to_string(), own.to_string()])).to_string();
        root = referred.into();
        root.merge(own);
        if has_own_outline {
            root = Outline::of(Raw::parse(&both), document, 1).apply_to(root);
        }
    }

    let mut removed = root.clone();
    removed.retain(|keyword| REFUSED_AT_ROOT.contains(&keyword));
    if !removed.is_empty() {
        let outline = Outline::of(Raw::parse(&root.to_string()), document, BRANCH_DEPTH_MAX);
        root = with_quoted_rules(outline.apply_to(root.without(&REFUSED_AT_ROOT)), removed);
    }
    root.set("type", Quoted("object"));
    if !root.get("properties").is_object() {
        root.set("properties", "{}");
    }
    root
}

fn empty_object() -> Object {
    Object::new().with_text("type", "object").with("properties", "{}")
}

fn with_quoted_rules(schema: Object, rules: impl std::fmt::Display) -> Object {
    let description = format!("{}\nThe arguments must also fit: {rules}", schema.get("description").text());
    schema.with_text("description", description.trim_start())
}

/// Fixes, at every depth, the forms from older drafts and the omissions that providers take for an invalid schema.
fn repaired(written: Raw<'_>) -> Object {
    let mut schema = map_subschemas(written, &mut repaired);
    // Draft 3 has `required: true` on a property, and some servers write null for a keyword that they do not use.
    if !written.get("required").is_list() {
        schema.remove("required");
    }
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        // Draft 4 makes a bound exclusive with a flag beside it.
        if let Some(flag @ ("true" | "false")) = written.get(exclusive).json() {
            schema.remove(exclusive);
            if let Some(limit) = (flag == "true").then(|| schema.remove(bound)).flatten() {
                schema.set(exclusive, limit);
            }
        }
    }
    // Draft 7 writes a tuple as a list of `items`.
    if written.get("items").is_list() {
        let tuple = schema.remove("items").unwrap_or_default();
        let rest = schema.remove("additionalItems").unwrap_or_else(|| "{}".into());
        schema = schema.with("prefixItems", tuple).with("items", rest);
    }
    if names_type(written.get("type"), "array") && !schema.get("items").exists() {
        schema.set("items", "{}");
    }
    schema
}

/// The properties that a schema or any of its branches names, and those that it requires whichever branch applies.
#[derive(Default)]
struct Outline {
    /// Each property's schemas, since branches may disagree.
    properties: IndexMap<String, IndexSet<String>>,
    required: IndexSet<String>,
}

impl Outline {
    fn of(schema: Raw<'_>, document: Raw<'_>, depth_left: u8) -> Self {
        let schema = target(schema, document).unwrap_or(schema);
        let mut outline = Self { required: schema.get("required").items().map(Raw::text).collect(), ..Self::default() };
        for (name, property) in schema.get("properties").members() {
            outline.properties.entry(name).or_default().insert(property.to_string());
        }
        if depth_left == 0 {
            return outline;
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let branches: Vec<Self> =
                schema.get(keyword).items().map(|branch| Self::of(branch, document, depth_left - 1)).collect();
            for branch in &branches {
                let is_always_required =
                    |name: &&String| keyword == "allOf" || branches.iter().all(|other| other.required.contains(*name));
                outline.required.extend(branch.required.iter().filter(is_always_required).cloned());
                for (name, schemas) in &branch.properties {
                    outline.properties.entry(name.clone()).or_default().extend(schemas.iter().cloned());
                }
            }
        }
        outline
    }

    fn apply_to(self, mut root: Object) -> Object {
        let mut properties = Object::new();
        for (name, schemas) in &self.properties {
            match schemas.first() {
                Some(only) if schemas.len() == 1 => properties.set(name, only),
                _ => properties.set(name, Object::new().with("anyOf", json::list(schemas))),
            }
        }
        root.set("properties", properties);
        if !self.required.is_empty() {
            root.set("required", json::list(self.required.iter().map(|name| Quoted(name))));
        }
        root
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(schema: &str) -> String {
        portable(Raw::parse(schema)).to_string()
    }

    #[test]
    fn a_plain_schema_is_sent_exactly_as_written() {
        let schema =
            r#"{"properties":{"type":{"maximum":1.50},"required":{"default":null}},"type":"object","required":[]}"#;
        assert_eq!(adapted(schema), schema);
    }

    #[test]
    fn a_root_always_has_a_type_and_properties() {
        for schema in ["true", "{}", r#"{"type":["object","null"]}"#] {
            assert_eq!(adapted(schema), empty_object().to_string(), "{schema}");
        }
        let referring = r##"{"$ref":"#/$defs/A","$defs":{"A":{"type":"object","properties":{"a":{}}}}}"##;
        assert!(adapted(referring).starts_with(r#"{"type":"object","properties":{"a":{}},"$defs""#));
    }

    #[test]
    fn a_reference_at_the_root_keeps_its_properties_beside_the_roots_own() {
        let schema = r##"{"$ref":"#/$defs/A","properties":{"b":{}},"required":["b"],"$defs":{"A":{"properties":{"a":{}},"required":["a"]}}}"##;
        assert!(adapted(schema).starts_with(r#"{"properties":{"a":{},"b":{}},"required":["a","b"]"#));
    }

    #[test]
    fn alternatives_at_the_root_are_merged_and_quoted() {
        let alternatives = r#"[{"properties":{"by":{"const":"card"},"pin":{}},"required":["by","pin"]},{"properties":{"by":{"const":"cash"}},"required":["by"]}]"#;
        let schema = portable(Raw::parse(&format!(r#"{{"oneOf":{alternatives}}}"#)));
        assert_eq!(
            schema.get("properties").to_string(),
            r#"{"by":{"anyOf":[{"const":"card"},{"const":"cash"}]},"pin":{}}"#
        );
        assert_eq!(schema.get("required").to_string(), r#"["by"]"#);
        assert_eq!(
            schema.get("description").text(),
            format!(r#"The arguments must also fit: {{"oneOf":{alternatives}}}"#)
        );
        assert!(!schema.get("oneOf").exists());
    }

    #[test]
    fn forms_of_older_drafts_are_brought_up_to_date() {
        for (written, expected) in [
            (r#"{"type":"array"}"#, r#"{"type":"array","items":{}}"#),
            (r#"{"type":"string","required":true}"#, r#"{"type":"string"}"#),
            (r#"{"minimum":0,"exclusiveMinimum":true}"#, r#"{"exclusiveMinimum":0}"#),
            (r#"{"items":[{}],"additionalItems":false}"#, r#"{"prefixItems":[{}],"items":false}"#),
        ] {
            let schema = portable(Raw::parse(&format!(r#"{{"properties":{{"a":{written}}}}}"#)));
            assert_eq!(schema.get("properties").get("a").to_string(), expected);
        }
    }

    #[test]
    fn a_root_that_is_no_object_is_quoted() {
        assert!(describes_no_object(Raw::parse(r#"{"type":"array"}"#)));
        assert!(adapted(r#"{"type":"array"}"#).contains(r#"must also fit: {\"type\":\"array\"}"#));
    }
}
