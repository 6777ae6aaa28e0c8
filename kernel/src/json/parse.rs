//! Builds values from text whose grammar and depth have been checked.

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
            members.push((unescape(scanner.key()?).into_owned(), build(scanner)?));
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
    Ok(match scanner.word()? {
        "null" => Json::Null,
        "true" => Json::Bool(true),
        "false" => Json::Bool(false),
        number => Json::Number(number.into()),
    })
}
