//! Replaces the references in a schema by what they point to.

use super::map_subschemas;
use crate::json::{Object, Raw};

/// References to references can make a small schema exponentially large, so at most this much is copied in.
const COPIED_BYTES_MAX: usize = 256 << 10;
/// How many references are followed inside one another. This bounds the recursion.
const NESTED_REFERENCES_MAX: usize = 16;

/// What the `$ref` of `schema` points to, if that is an object in the same document.
pub(super) fn target<'a>(schema: Raw<'_>, document: Raw<'a>) -> Option<Raw<'a>> {
    let reference = schema.get("$ref").string()?;
    let pointer = reference.strip_prefix('#').filter(|pointer| pointer.is_empty() || pointer.starts_with('/'))?;
    Some(document.pointer(pointer)).filter(|found| found.is_object())
}

/// A schema with no references.
pub(crate) struct Inlined {
    pub(crate) schema: Object,
    /// False if a reference was dropped, because it leads back to itself or out of the document, or is one too many.
    pub(crate) is_complete: bool,
}

/// Rewrites a schema for a server that reads only `type`, `properties`, `items`, `enum` and `anyOf` in a property.
pub(crate) fn inlined(document: Raw<'_>) -> Inlined {
    let mut inliner = Inliner { document, following: Vec::new(), copied_bytes: 0, is_complete: true };
    let without_definitions = Object::from(document).without(&["$defs", "definitions"]).to_string();
    let schema = inliner.inline(Raw::parse(&without_definitions));
    Inlined { schema, is_complete: inliner.is_complete }
}

struct Inliner<'a> {
    document: Raw<'a>,
    /// The references that are being followed, the outermost first.
    following: Vec<String>,
    copied_bytes: usize,
    is_complete: bool,
}

impl Inliner<'_> {
    fn inline(&mut self, schema: Raw<'_>) -> Object {
        let mut own = map_subschemas(schema, &mut |subschema| self.inline(subschema));
        let mut merged = if own.remove("$ref").is_some() { self.follow(schema) } else { Object::new() };
        // Older generators wrap a reference in `allOf`, so that they can put a description beside it.
        if own.get("allOf").items().count() == 1 {
            merged.extend(own.get("allOf").pointer("/0"));
            own.remove("allOf");
        }
        if !own.get("anyOf").exists()
            && let Some(alternatives) = own.remove("oneOf")
        {
            own.set("anyOf", alternatives);
        }
        merged.merge(own);
        merged
    }

    fn follow(&mut self, referring: Raw<'_>) -> Object {
        let reference = referring.get("$ref").text();
        let found = target(referring, self.document).unwrap_or_default();
        self.copied_bytes += found.json().map_or(0, str::len);
        let is_too_much = self.copied_bytes > COPIED_BYTES_MAX || self.following.len() == NESTED_REFERENCES_MAX;
        if !found.exists() || is_too_much || self.following.contains(&reference) {
            self.is_complete = false;
            let mut outline = Object::from(found);
            outline.retain(|keyword| ["type", "description"].contains(&keyword));
            return outline;
        }
        self.following.push(reference);
        let copy = self.inline(found).without(&["$defs", "definitions"]);
        self.following.pop();
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_replaced_and_keeps_what_stood_beside_it() {
        let schema = r##"{"properties":{"to":{"$ref":"#/$defs/Place","description":"Where."},
            "by":{"oneOf":[{"allOf":[{"$ref":"#/$defs/Place"}]}]}},"$defs":{"Place":{"enum":["mill"]}}}"##;
        let result = inlined(Raw::parse(schema));
        let expected =
            r#"{"properties":{"to":{"enum":["mill"],"description":"Where."},"by":{"anyOf":[{"enum":["mill"]}]}}}"#;
        assert_eq!((result.schema.to_string().as_str(), result.is_complete), (expected, true));
    }

    #[test]
    fn a_cycle_is_cut_and_reported() {
        let schema = r##"{"$ref":"#/$defs/Node","$defs":{"Node":{"type":"object","properties":{"next":{"$ref":"#/$defs/Node"}}}}}"##;
        let result = inlined(Raw::parse(schema));
        let expected = r#"{"type":"object","properties":{"next":{"type":"object"}}}"#;
        assert_eq!((result.schema.to_string().as_str(), result.is_complete), (expected, false));
    }

    #[test]
    fn references_that_multiply_do_not_explode() {
        let level = |at: usize| {
            format!(r##""{at}":{{"anyOf":[{}]}}"##, vec![format!(r##"{{"$ref":"#/$defs/{}"}}"##, at + 1); 9].join(","))
        };
        let levels: Vec<String> = (0..15).map(level).collect();
        let result = inlined(Raw::parse(&format!(r##"{{"$ref":"#/$defs/0","$defs":{{{}}}}}"##, levels.join(","))));
        assert!(!result.is_complete);
        assert!(result.schema.to_string().len() < COPIED_BYTES_MAX);
    }
}
