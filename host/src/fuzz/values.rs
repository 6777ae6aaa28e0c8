//! Generates JSON values: arbitrary ones, ones that fit a schema, and ones that nearly do.
//!
//! The generator understands only the common keywords of JSON Schema. For other schemas its values may be invalid,
//! which tests the kernel's corrections instead.
//!
//! `depth` is a cost and not a count of levels. A reference adds 1, an object 2 and a schema's list 4, so the
//! constructs that multiply the size of a value run out first.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// A name that the agent is not expected to have for a tool, a plane or an argument.
pub(super) const UNKNOWN_NAME: &str = "unheard_of";

/// From this depth on, a value holds only what its schema requires.
const OPTIONAL_DEPTH_LIMIT: u32 = 6;
/// From this depth on, the schema is ignored, so that a recursive one comes to an end.
const SCHEMA_DEPTH_LIMIT: u32 = 4 * OPTIONAL_DEPTH_LIMIT;
/// A schema's minimum length is capped at this, so that it cannot demand a huge value.
const LENGTH_MAX: u64 = 4096;
/// How far a list and a string may exceed their minimum length.
const EXTRA_ITEMS_MAX: u64 = 3;
const EXTRA_CHARS_MAX: u64 = 12;
/// The width of a number's range where the schema leaves one end open.
const OPEN_RANGE: i64 = 1_000_000;

/// Strings that are empty, need escapes, lie outside the Basic Multilingual Plane, or look like chat markup.
const STRINGS: [&str; 5] = ["", "é\u{0}\"\\\n", "🍰", "<tool_response>", "a"];

/// A random one of `items`, which must not be empty.
pub(super) fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

pub(super) fn any_value(rng: &mut Rng, depth: u32) -> Value {
    // The first five choices are scalars.
    let choices = if depth >= OPTIONAL_DEPTH_LIMIT { 5 } else { 8 };
    match rng.u8(..choices) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => pick(rng, &[json!(0), json!(-1), json!(19.99), json!(1e300), json!(i64::MIN), json!(u64::MAX)]),
        3 | 4 => pick(rng, &STRINGS).into(),
        5 => {
            let count = rng.u8(..3);
            (0..count).map(|_| any_value(rng, depth + 2)).collect()
        }
        _ => any_object(rng, depth),
    }
}

pub(super) fn any_scalar(rng: &mut Rng) -> Value {
    any_value(rng, OPTIONAL_DEPTH_LIMIT)
}

/// An arbitrary object. There are only four keys, so that successive patches touch the same members.
pub(super) fn any_object(rng: &mut Rng, depth: u32) -> Value {
    let mut members = Map::new();
    for _ in 0..rng.u8(..4) {
        let key = rng.char('a'..='d').to_string();
        members.insert(key, any_value(rng, depth + 2));
    }
    members.into()
}

pub(super) fn value_for_schema(rng: &mut Rng, schema: &Value) -> Value {
    Generator { rng, root: schema }.value(schema, 0)
}

struct Generator<'a> {
    rng: &'a mut Rng,
    /// The whole schema, in which each `$ref` is resolved.
    root: &'a Value,
}

impl<'a> Generator<'a> {
    fn value(&mut self, schema: &'a Value, depth: u32) -> Value {
        if let Some(given) = self.given_value(schema) {
            return given.clone();
        }
        let subschema = self.subschema(schema);
        let has_properties = schema.get("properties").is_some();
        if let Some(subschema) = subschema
            && depth < SCHEMA_DEPTH_LIMIT
            && !has_properties
        {
            return self.value(subschema, depth + 1);
        }
        let declared_type = self.choose(schema, "type").unwrap_or(&schema["type"]).as_str();
        if depth >= SCHEMA_DEPTH_LIMIT {
            return any_scalar(self.rng);
        }
        match declared_type {
            Some("object") => self.object(schema, depth),
            None if has_properties => self.object(schema, depth),
            Some("array") => self.list(schema, depth),
            Some("string") => self.string(schema),
            Some("integer" | "number") => self.integer(schema),
            Some("boolean") => self.rng.bool().into(),
            Some("null") => Value::Null,
            _ => any_value(self.rng, depth + 2),
        }
    }

    /// A random item of the list under `keyword`, if there is such a list.
    fn choose(&mut self, schema: &'a Value, keyword: &str) -> Option<&'a Value> {
        self.rng.choice(schema[keyword].as_array()?)
    }

    /// A value that the schema itself supplies.
    fn given_value(&mut self, schema: &'a Value) -> Option<&'a Value> {
        // Both are drawn even if they are not used, so that seeds keep their meaning.
        let listed = self.choose(schema, "enum");
        let example = self.choose(schema, "examples");
        // A random string would hardly ever match a pattern, but an example or the default should.
        let for_pattern = if schema.get("pattern").is_some() { example.or(schema.get("default")) } else { None };
        schema.get("const").or(listed).or(for_pattern)
    }

    /// The target of a reference, or one branch of a combination.
    fn subschema(&mut self, schema: &'a Value) -> Option<&'a Value> {
        let root = self.root;
        let referenced = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        // All three are drawn even if they are not used, so that seeds keep their meaning.
        let any_of = self.choose(schema, "anyOf");
        let one_of = self.choose(schema, "oneOf");
        let all_of = self.choose(schema, "allOf");
        referenced.or(any_of).or(one_of).or(all_of)
    }

    fn object(&mut self, schema: &'a Value, depth: u32) -> Value {
        let mut members = Map::new();
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = schema["required"].as_array().is_some_and(|keys| keys.contains(&json!(key)));
            if is_required || (depth < OPTIONAL_DEPTH_LIMIT && self.rng.bool()) {
                members.insert(key.clone(), self.value(property, depth + 2));
            }
        }
        members.into()
    }

    fn list(&mut self, schema: &'a Value, depth: u32) -> Value {
        let extra_max = if depth < OPTIONAL_DEPTH_LIMIT { EXTRA_ITEMS_MAX } else { 0 };
        // The cap shrinks with depth, since the lengths of nested lists multiply.
        let count_max = (LENGTH_MAX >> depth).max(1);
        let count = self.length(&schema["minItems"], &schema["maxItems"], extra_max).min(count_max);
        let mut items = Vec::new();
        for index in 0..count as usize {
            let item_schema = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
            items.push(self.value(item_schema, depth + 4));
        }
        items.into()
    }

    fn string(&mut self, schema: &Value) -> Value {
        let length = self.length(&schema["minLength"], &schema["maxLength"], EXTRA_CHARS_MAX);
        let text: String = (0..length).map(|_| self.rng.lowercase()).collect();
        text.into()
    }

    /// A length within a schema's bounds, and at most `extra_max` above the lower one.
    fn length(&mut self, minimum: &Value, maximum: &Value, extra_max: u64) -> u64 {
        let shortest = minimum.as_u64().unwrap_or(0).min(LENGTH_MAX);
        let longest = maximum.as_u64().unwrap_or(u64::MAX).clamp(shortest, shortest + extra_max);
        self.rng.u64(shortest..=longest)
    }

    fn integer(&mut self, schema: &Value) -> Value {
        let minimum = schema["minimum"].as_f64().or(schema["exclusiveMinimum"].as_f64().map(|bound| bound + 1.0));
        let maximum = schema["maximum"].as_f64().or(schema["exclusiveMaximum"].as_f64().map(|bound| bound - 1.0));
        let lowest = match (minimum, maximum) {
            (Some(minimum), _) => minimum.ceil() as i64,
            (None, Some(maximum)) => (maximum - OPEN_RANGE as f64).ceil() as i64,
            (None, None) => 0,
        };
        let highest = match maximum {
            Some(maximum) => (maximum as i64).max(lowest),
            None => lowest.saturating_add(OPEN_RANGE),
        };
        self.rng.i64(lowest..=highest).into()
    }
}

/// The text of `value` with one fault: a missing, replaced, repeated or unknown member, a stray brace, or a cut.
pub(super) fn corrupt(rng: &mut Rng, mut value: Value) -> String {
    let text = value.to_string();
    let key = value.as_object().and_then(|members| rng.choice(members.keys()).cloned());
    match (rng.u8(..6), key, value.as_object_mut()) {
        (0, Some(key), Some(members)) => {
            members.remove(&key);
        }
        (1, Some(key), Some(members)) => {
            members.insert(key, any_value(rng, 0));
        }
        // A `Value` cannot hold a key twice, so the repeat goes into the text, after the opening brace.
        (2, Some(key), _) => return format!("{{{}:0,{}", json!(key), &text[1..]),
        (3, _, Some(members)) => {
            members.insert(UNKNOWN_NAME.into(), any_value(rng, 0));
        }
        (4, ..) => return text + "}",
        _ => {
            let end = text.floor_char_boundary(rng.usize(..text.len()));
            return text[..end].into();
        }
    }
    value.to_string()
}
