//! As much of RFC 3986 as `$id` and `$ref` need. Nothing is ever fetched.

use alloc::{format, string::String, vec::Vec};

/// Resolves `reference` against `base`, and splits off the decoded fragment.
pub(super) fn resolve(base: &str, reference: &str) -> (String, String) {
    let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    (join(base, address), percent_decode(fragment))
}

fn join(base: &str, address: &str) -> String {
    if address.is_empty() {
        return base.into();
    }
    if address.split('/').next().is_some_and(|first| first.contains(':')) {
        return address.into();
    }
    let path_start = base.find("://").map_or(0, |at| base[at + 3..].find('/').map_or(base.len(), |path| at + 3 + path));
    let (origin, path) = base.split_at(path_start);
    let mut segments: Vec<&str> = path.split('/').collect();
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

fn percent_decode(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            None => bytes.extend(b"%".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}
