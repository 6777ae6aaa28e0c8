//! Seeded properties of the codec, and of merging and schemas against independent crates.

use ciborium::Value as Cbor;
use fastrand::Rng;
use reseal_kernel::{
    codec,
    json::Json,
    schema::{Schema, Work},
};
use serde_json::{Map, Value, json};

fn key(rng: &mut Rng) -> String {
    ["a", "b", "ab", "é", ""][rng.usize(..5)].into()
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => json!([null, true, false])[rng.usize(..3)].clone(),
        1 => rng.i64(-3..6).into(),
        2 => json!([0.5, 1.0, 2.5, u64::MAX, i64::MIN])[rng.usize(..5)].clone(),
        3 => key(rng).into(),
        4 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (key(rng), value(rng, depth - 1))).collect::<Map<_, _>>().into(),
    }
}

fn ours(value: &Value) -> Json {
    Json::parse(&value.to_string(), 64).unwrap()
}

/// The same value each time, with its maps in any order.
fn cbor(value: &Value, order: &mut Rng) -> Cbor {
    match value {
        Value::Array(items) => Cbor::Array(items.iter().map(|item| cbor(item, order)).collect()),
        Value::Object(members) => {
            let mut entries: Vec<_> =
                members.iter().map(|(key, value)| (key.as_str().into(), cbor(value, order))).collect();
            order.shuffle(&mut entries);
            Cbor::Map(entries)
        }
        float if float.is_f64() => Cbor::Bytes(float.to_string().into()),
        plain => Cbor::serialized(plain).unwrap(),
    }
}

#[test]
fn a_value_has_one_encoding_and_comes_back_from_it() {
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        let value = value(&mut rng, 4);
        let mut bytes = codec::encode(&cbor(&value, &mut rng)).unwrap();
        assert_eq!(codec::encode(&cbor(&value, &mut rng)).unwrap(), bytes, "seed {seed}");
        let decoded: Cbor = codec::decode(&bytes).unwrap();
        assert_eq!(codec::encode(&decoded).unwrap(), bytes, "seed {seed}");

        let at = rng.usize(..bytes.len());
        if rng.bool() {
            bytes[at] ^= rng.u8(1..)
        } else {
            bytes.insert(at, rng.u8(..))
        }
        assert_ne!(codec::decode::<Cbor>(&bytes).ok(), Some(decoded), "seed {seed}");
    }
}

#[test]
fn merging_agrees_with_the_json_patch_crate() {
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        let (mut target, patch) = (value(&mut rng, 4), value(&mut rng, 4));
        let merged = ours(&target).merge(&ours(&patch));
        json_patch::merge(&mut target, &patch);
        assert_eq!(merged, ours(&target), "seed {seed}");
    }
}

fn schema(rng: &mut Rng, depth: u8) -> Value {
    if depth == 0 || rng.u8(..10) == 0 {
        return (rng.u8(..4) > 0).into();
    }
    let mut keywords = Map::new();
    for _ in 0..rng.u8(1..4) {
        let inner = |rng: &mut Rng| schema(rng, depth - 1);
        let (names, value): (&[&str], _) = match rng.u8(..12) {
            0 => (
                &["type"],
                json!(["null", "boolean", "integer", "number", "string", "array", "object", ["string", "object"]])
                    [rng.usize(..8)]
                .clone(),
            ),
            1 => (
                &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
                json!([1, 2, 0.5, 2.5])[rng.usize(..4)].clone(),
            ),
            2 => (
                &[
                    "minLength",
                    "maxLength",
                    "minItems",
                    "maxItems",
                    "minProperties",
                    "maxProperties",
                    "minContains",
                    "maxContains",
                ],
                rng.u8(..3).into(),
            ),
            3 => (&["const"], value(rng, 1)),
            4 => (&["enum"], json!([value(rng, 0), value(rng, 1)])),
            5 => (&["required"], json!([key(rng)])),
            6 => (&["pattern"], ["^a", "b$", "^.?$", "[^a-c]", "a|é"][rng.usize(..5)].into()),
            7 => (&["allOf", "anyOf", "oneOf", "prefixItems"], json!([inner(rng), inner(rng)])),
            8 => (
                &["properties", "patternProperties", "dependentSchemas"],
                json!({key(rng): inner(rng), "a": inner(rng)}),
            ),
            9 => (&["uniqueItems"], true.into()),
            _ => (
                &["items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"],
                inner(rng),
            ),
        };
        keywords.insert(names[rng.usize(..names.len())].into(), value);
    }
    keywords.into()
}

#[test]
fn schema_checks_agree_with_the_jsonschema_crate() {
    let mut verdicts = [0, 0];
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let schema = schema(&mut rng, 3);
        let (compiled, theirs) = (Schema::compile(&ours(&schema)), jsonschema::draft202012::new(&schema).unwrap());
        assert_eq!(compiled.unchecked(), [""; 0], "seed {seed}");
        // The crate divides the largest integers as floats, which is not exact.
        let is_fair = |value: &Value| {
            !schema.to_string().contains("multipleOf")
                || !["18446", "92233"].iter().any(|digits| value.to_string().contains(digits))
        };
        for value in (0..20).map(|_| value(&mut rng, 3)).filter(is_fair) {
            let is_valid = compiled.check(&ours(&value), &mut Work(1_000_000)).unwrap().is_none();
            assert_eq!(is_valid, theirs.is_valid(&value), "seed {seed}: {value} under {schema}");
            verdicts[usize::from(is_valid)] += 1;
        }
    }
    assert!(verdicts.iter().all(|count| *count > 10_000), "{verdicts:?}");
}
