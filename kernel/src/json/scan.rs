//! JSON's grammar, read without recursion and without building values.

use alloc::{borrow::Cow, string::String, vec::Vec};

/// Why text is not acceptable JSON.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The grammar is broken at this byte.
    #[error("not valid JSON at byte {0}")]
    Syntax(usize),
    /// An object holds this key twice.
    #[error("the key {0:?} appears twice")]
    DuplicateKey(String),
    /// Nesting reaches this depth, which is past the limit.
    #[error("nested {0} levels deep")]
    TooDeep(u64),
}

/// Drops the spaces between the tokens of a JSON text, and keeps all else as written.
pub fn minify(text: &str) -> Result<String, Fault> {
    Span::whole(text)?;
    let mut scanner = Scanner::new(text);
    let mut minified = String::with_capacity(text.len());
    while let Some(byte) = scanner.peek() {
        let start = scanner.offset;
        match byte {
            b'"' => _ = scanner.string()?,
            _ => scanner.offset += 1,
        }
        minified.push_str(&text[start..scanner.offset]);
    }
    Ok(minified)
}

/// The text of one well-formed value, as written. Reading it loses no digit and has no depth limit.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    pub(crate) text: &'a str,
    pub(crate) depth: u64,
}

impl<'a> Span<'a> {
    /// Checks that `text` is one JSON value.
    pub fn whole(text: &'a str) -> Result<Self, Fault> {
        let mut scanner = Scanner::new(text);
        let span = scanner.value()?;
        if scanner.peek().is_some() { Err(scanner.fault()) } else { Ok(span) }
    }

    /// The value that `text` starts with, whatever follows it.
    pub fn leading(text: &'a str) -> Result<Self, Fault> {
        Scanner::new(text).value()
    }

    /// The value as written.
    pub fn text(self) -> &'a str {
        self.text
    }

    /// Its content, if it is a string.
    pub fn string(self) -> Option<Cow<'a, str>> {
        Some(unescape(self.text.strip_prefix('"')?.strip_suffix('"')?))
    }

    /// Its items, if it is an array.
    pub fn items(self) -> Option<impl Iterator<Item = Self>> {
        let mut scanner = Scanner::new(self.text.strip_prefix('[')?);
        Some(core::iter::from_fn(move || {
            scanner.eat(b',');
            scanner.value().ok()
        }))
    }

    /// Its members in written order, if it is an object.
    pub fn members(self) -> Option<impl Iterator<Item = (Cow<'a, str>, Self)>> {
        let mut scanner = Scanner::new(self.text.strip_prefix('{')?);
        Some(core::iter::from_fn(move || {
            scanner.eat(b',');
            Some((unescape(scanner.key().ok()?), scanner.value().ok()?))
        }))
    }

    /// The values of `keys`, if it is an object. Null counts as absent, and a later key wins.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> Option<[Option<Self>; N]> {
        let mut found = [None; N];
        for (key, value) in self.members()? {
            if let Some(at) = keys.iter().position(|wanted| *wanted == key) {
                found[at] = Some(value).filter(|value| value.text != "null");
            }
        }
        Some(found)
    }
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    offset: usize,
}

// The guest is built for size, and pays fuel for each call, so the smallest steps are inlined by force.
impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, offset: 0 }
    }

    fn fault(&self) -> Fault {
        Fault::Syntax(self.offset)
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    #[inline(always)]
    fn skip(&mut self, wanted: impl Fn(u8) -> bool) -> usize {
        let count = self.rest().iter().take_while(|byte| wanted(**byte)).count();
        self.offset += count;
        count
    }

    fn skip_one_of(&mut self, wanted: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| wanted.contains(byte));
        self.offset += usize::from(found);
        found
    }

    fn demand(&self, holds: bool) -> Result<(), Fault> {
        if holds { Ok(()) } else { Err(self.fault()) }
    }

    #[inline(always)]
    pub(super) fn peek(&mut self) -> Option<u8> {
        self.skip(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.rest().first().copied()
    }

    #[inline(always)]
    pub(super) fn eat(&mut self, token: u8) -> bool {
        let found = self.peek() == Some(token);
        self.offset += usize::from(found);
        found
    }

    fn expect(&mut self, token: u8) -> Result<(), Fault> {
        let found = self.eat(token);
        self.demand(found)
    }

    /// A string's text between its quotes, still escaped.
    pub(super) fn string(&mut self) -> Result<&'a str, Fault> {
        self.expect(b'"')?;
        let start = self.offset;
        loop {
            self.skip(|byte| !matches!(byte, b'"' | b'\\' | ..0x20));
            match self.rest() {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => self.offset += 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => {
                    self.offset += 6
                }
                _ => return Err(self.fault()),
            }
        }
        self.offset += 1;
        Ok(&self.text[start..self.offset - 1])
    }

    pub(super) fn key(&mut self) -> Result<&'a str, Fault> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    fn digits(&mut self) -> Result<(), Fault> {
        let count = self.skip(|byte| byte.is_ascii_digit());
        self.demand(count > 0)
    }

    /// A number, `true`, `false` or `null`.
    pub(super) fn word(&mut self) -> Result<&'a str, Fault> {
        let start = self.offset;
        if let Some(word) = ["true", "false", "null"].iter().find(|word| self.rest().starts_with(word.as_bytes())) {
            self.offset += word.len();
            return Ok(word);
        }
        self.skip_one_of(b"-");
        if !self.skip_one_of(b"0") {
            self.digits()?;
        }
        if self.skip_one_of(b".") {
            self.digits()?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.digits()?;
        }
        Ok(&self.text[start..self.offset])
    }

    fn value(&mut self) -> Result<Span<'a>, Fault> {
        self.peek();
        let (start, mut closers, mut depth) = (self.offset, Vec::new(), 0);
        loop {
            match self.peek() {
                Some(opener @ (b'[' | b'{')) => {
                    let closer = if opener == b'[' { b']' } else { b'}' };
                    self.offset += 1;
                    depth = depth.max(closers.len() as u64 + 1);
                    if !self.eat(closer) {
                        closers.push(closer);
                        self.enter_item(closer)?;
                        continue;
                    }
                }
                Some(b'"') => _ = self.string()?,
                _ => _ = self.word()?,
            }
            loop {
                let Some(&closer) = closers.last() else {
                    return Ok(Span { text: &self.text[start..self.offset], depth });
                };
                if self.eat(b',') {
                    self.enter_item(closer)?;
                    break;
                }
                self.expect(closer)?;
                closers.pop();
            }
        }
    }

    fn enter_item(&mut self, closer: u8) -> Result<(), Fault> {
        if closer == b'}' { self.key().map(drop) } else { Ok(()) }
    }
}

/// Resolves the escapes of a scanned string. Half a surrogate pair becomes U+FFFD.
pub(super) fn unescape(escaped: &str) -> Cow<'_, str> {
    if !escaped.contains('\\') {
        return escaped.into();
    }
    let (mut text, mut rest) = (String::with_capacity(escaped.len()), escaped);
    while let Some(at) = rest.find('\\') {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        let plain = match rest.as_bytes()[1] {
            b'u' => {
                let units = core::iter::from_fn(|| {
                    let unit = u16::from_str_radix(rest.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
                    rest = &rest[6..];
                    Some(unit)
                });
                text.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
                continue;
            }
            b'b' => 8,
            b'f' => 12,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            itself => itself,
        };
        text.push(plain.into());
        rest = &rest[2..];
    }
    (text + rest).into()
}
