//! Checks JSON's grammar (RFC 8259) without recursion and without building values.
//!
//! A [`Span`] is text that has passed the check. Its methods scan that text again each time they are called.

use alloc::{borrow::Cow, string::String, vec::Vec};

/// The length of an escape such as `\n`.
const SHORT_ESCAPE_BYTES: usize = 2;
/// The length of an escape such as `\u00e9`.
const UNICODE_ESCAPE_BYTES: usize = 6;
const BACKSPACE: u8 = 0x08;
const FORM_FEED: u8 = 0x0c;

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

/// Removes the whitespace between the tokens of a JSON text, and keeps everything else as written.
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
    /// The deepest nesting of arrays and objects in the value. A scalar has 0.
    pub(crate) depth: u64,
}

impl<'a> Span<'a> {
    /// Checks that `text` is one JSON value.
    pub fn whole(text: &'a str) -> Result<Self, Fault> {
        let mut scanner = Scanner::new(text);
        let span = scanner.value()?;
        if scanner.peek().is_some() {
            return Err(scanner.fault());
        }
        Ok(span)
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
            // The text is well formed, so this fails only at the closing bracket.
            scanner.value().ok()
        }))
    }

    /// Its members in written order, if it is an object.
    pub fn members(self) -> Option<impl Iterator<Item = (Cow<'a, str>, Self)>> {
        let mut scanner = Scanner::new(self.text.strip_prefix('{')?);
        Some(core::iter::from_fn(move || {
            scanner.eat(b',');
            // The text is well formed, so this fails only at the closing brace.
            let key = unescape(scanner.key().ok()?);
            let value = scanner.value().ok()?;
            Some((key, value))
        }))
    }

    /// The values of `keys`, if it is an object. Null counts as absent, and a later key wins.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> Option<[Option<Self>; N]> {
        let mut found = [None; N];
        for (key, value) in self.members()? {
            if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
                found[index] = (value.text != "null").then_some(value);
            }
        }
        Some(found)
    }
}

/// A position in JSON text.
pub(super) struct Scanner<'a> {
    text: &'a str,
    offset: usize,
}

// The guest is built for size, and pays fuel for each call, so the smallest methods are always inlined.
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

    /// Skips the bytes that are `wanted`, and returns how many there were.
    #[inline(always)]
    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) -> usize {
        let count = self.rest().iter().take_while(|byte| wanted(**byte)).count();
        self.offset += count;
        count
    }

    /// Skips the next byte if it is one of `wanted`, and returns whether it was.
    fn skip_one_of(&mut self, wanted: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| wanted.contains(byte));
        self.offset += usize::from(found);
        found
    }

    #[inline(always)]
    fn skip_whitespace(&mut self) {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> Option<u8> {
        self.skip_whitespace();
        self.rest().first().copied()
    }

    /// Skips whitespace, consumes `token` if it comes next, and returns whether it did.
    #[inline(always)]
    pub(super) fn eat(&mut self, token: u8) -> bool {
        let found = self.peek() == Some(token);
        self.offset += usize::from(found);
        found
    }

    #[inline(always)]
    fn expect(&mut self, token: u8) -> Result<(), Fault> {
        if self.eat(token) { Ok(()) } else { Err(self.fault()) }
    }

    /// Reads a string, and returns the text between its quotes with its escapes unresolved.
    pub(super) fn string(&mut self) -> Result<&'a str, Fault> {
        self.expect(b'"')?;
        let start = self.offset;
        loop {
            self.offset += plain_prefix_bytes(self.rest());
            match self.rest() {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => {
                    self.offset += SHORT_ESCAPE_BYTES
                }
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => {
                    self.offset += UNICODE_ESCAPE_BYTES;
                }
                _ => return Err(self.fault()),
            }
        }
        let end = self.offset;
        self.offset += 1;
        Ok(&self.text[start..end])
    }

    /// Reads a member's key and the colon after it.
    pub(super) fn key(&mut self) -> Result<&'a str, Fault> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    /// Reads one or more digits.
    fn digits(&mut self) -> Result<(), Fault> {
        let count = self.skip_while(|byte| byte.is_ascii_digit());
        if count > 0 { Ok(()) } else { Err(self.fault()) }
    }

    /// Reads a number, `true`, `false` or `null`.
    pub(super) fn literal(&mut self) -> Result<&'a str, Fault> {
        let start = self.offset;
        if let Some(word) = ["true", "false", "null"].iter().find(|word| self.rest().starts_with(word.as_bytes())) {
            self.offset += word.len();
            return Ok(word);
        }
        self.skip_one_of(b"-");
        // A leading zero is the whole integer part.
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

    /// Reads one value. Open arrays and objects are kept on the heap, so no depth can overflow the stack.
    fn value(&mut self) -> Result<Span<'a>, Fault> {
        self.skip_whitespace();
        let start = self.offset;
        // The closing bracket of each array or object that is still open, innermost last.
        let mut closers = Vec::new();
        let mut depth = 0;
        loop {
            // A value starts here. Read all of it, unless it has items, in which case enter it.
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
                _ => _ = self.literal()?,
            }
            // A value has ended. Close arrays and objects until one of them has another item.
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

    /// Reads what comes before an item's value: a key in an object, and nothing in an array.
    fn enter_item(&mut self, closer: u8) -> Result<(), Fault> {
        if closer == b'}' {
            self.key()?;
        }
        Ok(())
    }
}

/// Whether a byte must be escaped inside a string: a quote, a backslash, or a control character below the space.
#[inline(always)]
pub(super) fn needs_escape(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\' | ..b' ')
}

/// How many bytes at the start need no escape. Most of a JSON text is such bytes, so this tests eight at a time.
#[inline(always)]
fn plain_prefix_bytes(bytes: &[u8]) -> usize {
    const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);
    // A subtraction sets the top bit of the first byte that is too low. It may set those of later bytes too.
    let below = |word: u64, limit: u8| word.wrapping_sub(EACH_BYTE * u64::from(limit)) & !word & (EACH_BYTE << 7);
    let equal_to = |word: u64, byte: u8| below(word ^ (EACH_BYTE * u64::from(byte)), 1);

    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = below(word, b' ') | equal_to(word, b'"') | equal_to(word, b'\\');
        if found != 0 {
            return index * 8 + (found.trailing_zeros() / u8::BITS) as usize;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| !needs_escape(**byte)).count()
}

/// Resolves the escapes in a string that has been scanned. An unpaired surrogate becomes U+FFFD.
pub(super) fn unescape(escaped: &str) -> Cow<'_, str> {
    if !escaped.contains('\\') {
        return escaped.into();
    }
    let mut text = String::with_capacity(escaped.len());
    let mut rest = escaped;
    while let Some(backslash) = rest.find('\\') {
        text.push_str(&rest[..backslash]);
        rest = &rest[backslash..];
        let plain = match rest.as_bytes()[1] {
            b'u' => {
                rest = push_unicode_escapes(&mut text, rest);
                continue;
            }
            b'b' => BACKSPACE,
            b'f' => FORM_FEED,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            itself => itself,
        };
        text.push(plain.into());
        rest = &rest[SHORT_ESCAPE_BYTES..];
    }
    text.push_str(rest);
    text.into()
}

/// Decodes the run of `\uXXXX` escapes at the start of `escaped` into `text`, and returns what follows the run.
///
/// They are decoded together because a surrogate pair takes two escapes.
fn push_unicode_escapes<'a>(text: &mut String, escaped: &'a str) -> &'a str {
    let mut rest = escaped;
    let next_unit = || {
        let hex = rest.get(..UNICODE_ESCAPE_BYTES)?.strip_prefix("\\u")?;
        let unit = u16::from_str_radix(hex, 16).ok()?;
        rest = &rest[UNICODE_ESCAPE_BYTES..];
        Some(unit)
    };
    for decoded in char::decode_utf16(core::iter::from_fn(next_unit)) {
        text.push(decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_each_kind_of_value() {
        for text in ["null", "true", "-0", "0.5e-10", "1E+2", r#""\u00e9\/""#, "[]", "{ }", r#"[1, {"a": [ ]}]"#] {
            assert_eq!(Span::whole(text).map(Span::text), Ok(text));
        }
        assert_eq!(Span::whole(" \t\r\n1 ").map(Span::text), Ok("1"));
    }

    #[test]
    fn reports_where_the_grammar_is_broken() {
        let cases = [
            ("", 0),
            ("nul", 0),
            ("+1", 0),
            ("-", 1),
            ("01", 1),
            ("1.", 2),
            ("1e+", 3),
            ("1 2", 2),
            ("[1,]", 3),
            ("[1}", 2),
            ("{1:2}", 1),
            (r#"{"a" 1}"#, 5),
            (r#"{"a":1,}"#, 7),
            ("\"a", 2),
            ("\"a\nb\"", 2),
            (r#""\x""#, 1),
            (r#""\u12g4""#, 1),
        ];
        for (text, offset) in cases {
            assert_eq!(Span::whole(text).map(Span::text), Err(Fault::Syntax(offset)), "{text}");
        }
    }

    #[test]
    fn testing_eight_bytes_at_a_time_agrees_with_testing_each() {
        for (position, filler) in
            (0..19).flat_map(|position| [b' ', b'!', b']', 0x80, 0xff].map(|filler| (position, filler)))
        {
            for byte in 0..=u8::MAX {
                let mut bytes = [filler; 19];
                bytes[position] = byte;
                assert_eq!(plain_prefix_bytes(&bytes), if needs_escape(byte) { position } else { bytes.len() });
            }
        }
    }

    #[test]
    fn measures_any_depth() {
        let depth = |text: &str| Span::whole(text).unwrap().depth;
        assert_eq!(depth("1"), 0);
        assert_eq!(depth("[]"), 1);
        assert_eq!(depth(r#"[{"a":[]},[]]"#), 3);
        assert_eq!(depth(&["[".repeat(100_000), "]".repeat(100_000)].concat()), 100_000);
    }

    #[test]
    fn a_leading_value_may_be_followed_by_anything() {
        assert_eq!(Span::leading(" [1] and more").map(Span::text), Ok("[1]"));
    }

    #[test]
    fn lists_items_as_written() {
        let items: Vec<&str> = Span::whole("[ 1.0 , [2, 3] ]").unwrap().items().unwrap().map(Span::text).collect();
        assert_eq!(items, ["1.0", "[2, 3]"]);
        assert!(Span::whole("{}").unwrap().items().is_none());
    }

    #[test]
    fn a_later_field_wins_and_null_is_absent() {
        let object = Span::whole(r#"{"a": 1, "b": 2, "\u0061": 3, "b": null}"#).unwrap();
        let fields = object.fields(["a", "b", "c"]).unwrap();
        assert_eq!(fields.map(|field| field.map(Span::text)), [Some("3"), None, None]);
    }

    #[test]
    fn minifying_keeps_strings_digits_and_key_order() {
        assert_eq!(minify(r#" { "b" : "x \" y" , "a" : [ 1.0 ] } "#).unwrap(), r#"{"b":"x \" y","a":[1.0]}"#);
    }

    #[test]
    fn resolves_escapes() {
        assert_eq!(unescape(r#"a\"\\\/\b\f\n\r\tz"#), "a\"\\/\u{8}\u{c}\n\r\tz");
        assert_eq!(unescape(r"\ud83d\ude00!"), "\u{1f600}!");
        assert_eq!(unescape(r"\ud83d\u0041\ude00"), "\u{fffd}A\u{fffd}");
        assert_eq!(unescape(r"\\u0041"), r"\u0041");
        assert!(matches!(unescape("plain"), Cow::Borrowed("plain")));
    }
}
