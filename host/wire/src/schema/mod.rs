//! Adapts JSON Schemas to what providers take.
//!
//! One schema that a provider dislikes makes it refuse the whole request. What is sent only guides the model, since
//! the kernel checks every call and every answer against the schema as it was written.

mod output;
mod references;
mod tool;

pub(crate) use output::{Closed, is_object_schema};
pub(crate) use references::inlined;
pub(crate) use tool::{describes_no_object, portable};

use crate::json::{self, Object, Raw};

/// The keywords whose value is a schema, or a list of schemas.
const SUBSCHEMA_KEYWORDS: [&str; 13] = [
    "items",
    "prefixItems",
    "contains",
    "additionalProperties",
    "additionalItems",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
/// The keywords whose value maps names to schemas.
const SCHEMA_MAP_KEYWORDS: [&str; 5] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

/// Copies a schema with each of its direct subschemas rewritten. A subschema that is `true` or `false` is left alone.
fn map_subschemas(schema: Raw<'_>, rewrite: &mut dyn FnMut(Raw<'_>) -> Object) -> Object {
    let mut rewrite_one =
        |value: Raw<'_>| if value.is_object() { rewrite(value).to_string() } else { value.to_string() };
    let mut copy = Object::new();
    for (keyword, value) in schema.members() {
        let holds_subschemas = SUBSCHEMA_KEYWORDS.contains(&keyword.as_str());
        if holds_subschemas && value.is_list() {
            copy.set(&keyword, json::list(value.items().map(&mut rewrite_one)));
        } else if holds_subschemas {
            copy.set(&keyword, rewrite_one(value));
        } else if SCHEMA_MAP_KEYWORDS.contains(&keyword.as_str()) && value.is_object() {
            let mut named = Object::new();
            for (name, subschema) in value.members() {
                named.set(&name, rewrite_one(subschema));
            }
            copy.set(&keyword, named);
        } else {
            copy.set(&keyword, value);
        }
    }
    copy
}

/// Whether the value of a `type` keyword, which is a name or a list of names, includes `name`.
fn names_type(types: Raw<'_>, name: &str) -> bool {
    types.items().chain([types]).any(|listed| listed.text() == name)
}
