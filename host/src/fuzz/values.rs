//! Arguments made from a tool's own schema: valid where the schema is plain, and nearly valid on purpose.

use fastrand::Rng;
use serde_json::{Map, Value, json};

const DEPTH_MAX: u32 = 6;
const LENGTH_MAX: u64 = 4096;

pub(super) fn any(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth >= DEPTH_MAX { 5 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => json!([0, -1, 19.99, 1e300, i64::MIN, u64::MAX])[rng.usize(..6)].clone(),
        3 | 4 => ["", "é\u{0}\"\\\n", "🍰", "<tool_response>", "a"][rng.usize(..5)].into(),
        5 => (0..rng.u8(..3)).map(|_| any(rng, depth + 2)).collect(),
        _ => object(rng, depth),
    }
}

/// Few keys, so that patches meet.
pub(super) fn object(rng: &mut Rng, depth: u32) -> Value {
    (0..rng.u8(..4)).map(|_| (rng.char('a'..='d').to_string(), any(rng, depth + 2))).collect::<Map<_, _>>().into()
}

pub(super) fn fitting(rng: &mut Rng, schema: &Value, root: &Value, depth: u32) -> Value {
    let listed = |rng: &mut Rng, key: &str| schema[key].as_array().and_then(|items| rng.choice(items));
    if let Some(given) = schema
        .get("const")
        .or(listed(rng, "enum"))
        .or(schema.get("pattern").and(listed(rng, "examples").or(schema.get("default"))))
    {
        return given.clone();
    }
    let referred = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
    let inner = referred.or(listed(rng, "anyOf")).or(listed(rng, "oneOf")).or(listed(rng, "allOf"));
    if let Some(inner) = inner.filter(|_| depth < 4 * DEPTH_MAX && schema.get("properties").is_none()) {
        return fitting(rng, inner, root, depth + 1);
    }
    let length = |rng: &mut Rng, least: &str, most: &str, usual: u64| {
        let least = schema[least].as_u64().unwrap_or(0).min(LENGTH_MAX);
        rng.u64(least..=schema[most].as_u64().unwrap_or(u64::MAX).clamp(least, least + usual))
    };
    let kind = listed(rng, "type").unwrap_or(&schema["type"]).as_str().or(schema.get("properties").map(|_| "object"));
    match kind.filter(|_| depth < 4 * DEPTH_MAX) {
        Some("object") => {
            let required = |key: &String| schema["required"].as_array().is_some_and(|keys| keys.contains(&json!(key)));
            let mut members = Map::new();
            for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
                if required(key) || (depth < DEPTH_MAX && rng.bool()) {
                    members.insert(key.clone(), fitting(rng, inner, root, depth + 2));
                }
            }
            members.into()
        }
        Some("array") => {
            let count = length(rng, "minItems", "maxItems", if depth < DEPTH_MAX { 3 } else { 0 })
                .min(LENGTH_MAX >> depth.min(12));
            (0..count as usize)
                .map(|at| fitting(rng, schema["prefixItems"].get(at).unwrap_or(&schema["items"]), root, depth + 4))
                .collect()
        }
        Some("string") => {
            (0..length(rng, "minLength", "maxLength", 12)).map(|_| rng.lowercase()).collect::<String>().into()
        }
        Some("integer" | "number") => {
            let bound = |closed: &str, open: &str, inwards: f64| {
                schema[closed].as_f64().or(schema[open].as_f64().map(|bound| bound + inwards))
            };
            let (least, most) = (bound("minimum", "exclusiveMinimum", 1.0), bound("maximum", "exclusiveMaximum", -1.0));
            let least = least.or(most.map(|most| most - 1e6)).unwrap_or(0.0).ceil() as i64;
            rng.i64(least..=most.map_or(least.saturating_add(1_000_000), |most| most as i64).max(least)).into()
        }
        Some("boolean") => rng.bool().into(),
        Some("null") => Value::Null,
        _ => any(rng, depth + 2),
    }
}

/// The text of `value`, with one thing wrong.
pub(super) fn nearly(rng: &mut Rng, mut value: Value) -> String {
    let text = value.to_string();
    let key = value.as_object().and_then(|members| rng.choice(members.keys()).cloned());
    match (rng.u8(..6), key, value.as_object_mut()) {
        (0, Some(key), Some(members)) => _ = members.remove(&key),
        (1, Some(key), Some(members)) => _ = members.insert(key, any(rng, 0)),
        (2, Some(key), _) => return format!("{{{}:0,{}", json!(key), &text[1..]),
        (3, _, Some(members)) => _ = members.insert("unheard_of".into(), any(rng, 0)),
        (4, ..) => return text + "}",
        _ => return text[..text.floor_char_boundary(rng.usize(..text.len()))].into(),
    }
    value.to_string()
}
