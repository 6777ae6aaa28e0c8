//! Builds a [`Json`] tree from text.
//!
//! The text is scanned first, without recursion, to check its grammar and depth. Only then is it safe to recurse.

use alloc::vec::Vec;

use super::{
    Fault, Json, Span,
    scan::{Scanner, unescape},
};
use crate::limits::JSON_DEPTH_MAX;

impl Json {
    /// Parses `text`, which may nest `depth_max` levels, and never more than 128.
    pub fn parse(text: &str, depth_max: u64) -> Result<Self, Fault> {
        let span = Span::whole(text)?;
        if span.depth > depth_max.min(JSON_DEPTH_MAX) {
            return Err(Fault::TooDeep(span.depth));
        }
        build(&mut Scanner::new(span.text))
    }
}

/// Builds the next value. The grammar has been checked, so a comma only needs to be skipped.
fn build(scanner: &mut Scanner<'_>) -> Result<Json, Fault> {
    if scanner.eat(b'[') {
        let mut items = Vec::new();
        while !scanner.eat(b']') {
            items.push(build(scanner)?);
            scanner.eat(b',');
        }
        items.shrink_to_fit();
        return Ok(Json::Array(items));
    }
    if scanner.eat(b'{') {
        let mut members = Vec::new();
        while !scanner.eat(b'}') {
            let key = unescape(scanner.key()?).into_owned();
            let value = build(scanner)?;
            members.push((key, value));
            scanner.eat(b',');
        }
        members.shrink_to_fit();
        members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Fault::DuplicateKey(pair[0].0.clone()));
        }
        return Ok(Json::Object(members));
    }
    if scanner.peek() == Some(b'"') {
        return Ok(Json::String(unescape(scanner.string()?).into_owned()));
    }
    Ok(match scanner.literal()? {
        "null" => Json::Null,
        "true" => Json::Bool(true),
        "false" => Json::Bool(false),
        number => Json::Number(number.into()),
    })
}

#[cfg(test)]
mod tests {
    use alloc::string::{String, ToString};

    use super::*;

    fn nested_arrays(depth: usize) -> String {
        ["[".repeat(depth), "]".repeat(depth)].concat()
    }

    #[test]
    fn sorts_keys_and_keeps_digits() {
        let value = Json::parse(r#" { "b" : [ 1.50, true, null ], "aa" : "\u0041" } "#, 2).unwrap();
        assert_eq!(value.to_string(), r#"{"aa":"A","b":[1.50,true,null]}"#);
    }

    #[test]
    fn refuses_a_repeated_key_however_it_is_escaped() {
        assert_eq!(Json::parse(r#"[{"a":1,"b":2,"\u0061":3}]"#, 2), Err(Fault::DuplicateKey("a".into())));
    }

    #[test]
    fn limits_depth() {
        assert!(Json::parse("1", 0).is_ok());
        assert!(Json::parse(&nested_arrays(3), 3).is_ok());
        assert_eq!(Json::parse(&nested_arrays(4), 3), Err(Fault::TooDeep(4)));
        assert!(Json::parse(&nested_arrays(128), u64::MAX).is_ok());
        assert_eq!(Json::parse(&nested_arrays(129), u64::MAX), Err(Fault::TooDeep(129)));
    }
}
