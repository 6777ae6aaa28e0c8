//! As much of RFC 3986 as `$id` and `$ref` need. Nothing is ever fetched.

use alloc::{format, string::String, vec::Vec};

/// Resolves `reference` against `base`. Returns the address, and the fragment with its escapes decoded.
pub(super) fn resolve(base: &str, reference: &str) -> (String, String) {
    let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    (join(base, address), percent_decode(fragment))
}

fn join(base: &str, address: &str) -> String {
    if address.is_empty() {
        return base.into();
    }
    if has_scheme(address) {
        return address.into();
    }
    let (origin, base_path) = base.split_at(path_start(base));
    let mut segments: Vec<&str> = base_path.split('/').collect();
    // A relative address replaces the last segment of the base, and an absolute path replaces them all.
    segments.pop();
    if address.starts_with('/') {
        segments.clear();
    }
    for segment in address.split('/') {
        match segment {
            "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    format!("{origin}/{}", segments.join("/").trim_start_matches('/'))
}

/// Whether a colon comes before the first slash, as in `https://…` or `urn:…`.
fn has_scheme(address: &str) -> bool {
    address.split('/').next().is_some_and(|first| first.contains(':'))
}

/// Where `scheme://authority` ends. A URI without that part is all path.
fn path_start(uri: &str) -> usize {
    let Some((_, after_scheme)) = uri.split_once("://") else { return 0 };
    let path_length = after_scheme.find('/').map_or(0, |slash| after_scheme.len() - slash);
    uri.len() - path_length
}

/// Decodes `%XX` escapes. A percent sign that starts no escape is kept.
fn percent_decode(text: &str) -> String {
    const HEX_DIGITS: usize = 2;
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..HEX_DIGITS).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => {
                bytes.push(byte);
                bytes.extend_from_slice(&piece.as_bytes()[HEX_DIGITS..]);
            }
            None => {
                bytes.push(b'%');
                bytes.extend_from_slice(piece.as_bytes());
            }
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "https://example.com/a/b/c.json";

    #[test]
    fn joins_an_address_to_its_base() {
        let cases = [
            (BASE, "", BASE),
            (BASE, "d.json", "https://example.com/a/b/d.json"),
            (BASE, "./d/", "https://example.com/a/b/d/"),
            (BASE, "../d.json", "https://example.com/a/d.json"),
            (BASE, "../../../../d.json", "https://example.com/d.json"),
            (BASE, "/d.json", "https://example.com/d.json"),
            (BASE, "d/e:f", "https://example.com/a/b/d/e:f"),
            (BASE, "urn:example:d", "urn:example:d"),
            ("https://example.com", "d.json", "https://example.com/d.json"),
            ("", "d.json", "/d.json"),
        ];
        for (base, address, expected) in cases {
            assert_eq!(join(base, address), expected, "{address}");
        }
    }

    #[test]
    fn decodes_only_the_fragment() {
        let (address, fragment) = resolve("", "a%20b#/c%20d#e");
        assert_eq!(address, "/a%20b");
        assert_eq!(fragment, "/c d#e");
    }

    #[test]
    fn decodes_escapes_once_and_keeps_broken_ones() {
        assert_eq!(percent_decode("%C3%a9"), "é");
        assert_eq!(percent_decode("%2525"), "%25");
        assert_eq!(percent_decode("%zz%4%"), "%zz%4%");
        assert_eq!(percent_decode("%aé"), "%aé");
        assert_eq!(percent_decode("%FF"), "\u{fffd}");
    }
}
