//! Whatever a file tool skips, cuts or replaces, it says so.

use serde_json::{Value, json};

use crate::support::{Shop, answer, call};

/// What a tool says in a folder `files` that holds these files.
fn result_of(tool: &str, arguments: Value, files: &[(&str, &[u8])]) -> String {
    let shop = Shop::new(
        &format!("mode = 'auto'\nbuiltins = ['{tool}']\nfolders = ['files']"),
        &[call(tool, arguments), answer("Done.")],
    );
    for (name, bytes) in files {
        shop.write(&format!("files/{name}"), bytes);
    }
    shop.ok("run agent.toml Go --name r");
    shop.results("r").remove(0)
}

fn grep(pattern: &str, files: &[(&str, &[u8])]) -> String {
    result_of("grep", json!({"pattern": pattern}), files)
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn grep_finds_a_line_in_a_huge_file_beside_a_nul_and_in_any_case() {
    let huge = ["padding\n".repeat(9_000_000), "needle\n".into()].concat();
    assert_eq!(grep("needle", &[("huge", huge.as_bytes())]), "huge:9000001:needle");
    assert_eq!(grep("join", &[("a.js", b"gap = '\0'\njoin()\n")]), "a.js:2:join()");
    assert_eq!(
        grep("(?i)école$", &[("a", "ÉCOLE\r\n".as_bytes()), ("b", &utf16("\u{feff}l'école"))]),
        "a:1:ÉCOLE\nb:1:l'école"
    );
}

#[test]
fn grep_says_what_it_could_not_read_or_show() {
    assert!(grep("gap", &[("a", b"gap = '\0'")]).contains("a:1:[This line has binary data."));
    assert!(grep("café", &[("old", b"caf\xe9\n")]).ends_with("a match may have been missed in them: old.]"));
    assert!(grep("cafe", &[("wide", &utf16("cafe"))]).ends_with("a match may have been missed in them: wide.]"));
    assert!(grep("key", &[(".env", b"key")]).ends_with("only if you give their path: .env.]"));
    assert!(grep(r"a\nb", &[("a", b"a\nb")]).contains("no regular expression for one line"));
    assert_eq!(grep("café", &[("a", "thé".repeat(100_000).as_bytes())]), "No line matches.");

    let minified = format!("{}needle{}", "x".repeat(5000), "x".repeat(5000));
    let found = grep("needle", &[("a", minified.as_bytes())]);
    assert!(found.contains("xneedlex") && found.ends_with("[The line is cut to characters 4901 to 5400 of 10006.]"));
}

#[test]
fn grep_names_a_link_that_it_does_not_follow() {
    let shop = Shop::new(
        "builtins = ['grep']\nfolders = ['files']",
        &[call("grep", json!({"pattern": "a"})), answer("Done.")],
    );
    shop.write("outside/a", "a");
    shop.shell("mkdir files && ln -s ../outside files/link").exits(0);
    shop.ok("run agent.toml Go --name r");
    assert!(shop.results("r")[0].starts_with("No line matches.\n[These could not be searched: link ("));
}

#[test]
fn read_file_warns_of_bytes_that_it_replaces_and_counts_lines_in_utf16() {
    assert!(result_of("read_file", json!({"path": "a"}), &[("a", b"caf\xe9")]).starts_with("[This file is not UTF-8."));
    let lines = utf16("\u{feff}one\ntwo\nthree\n");
    assert_eq!(result_of("read_file", json!({"path": "a", "offset": 2, "limit": 1}), &[("a", &lines)]), "two\n");
    assert_eq!(
        result_of("read_file", json!({"path": "a", "offset": 4}), &[("a", &lines)]),
        "Error: a: it has only 3 lines"
    );
}

#[test]
fn edit_file_leaves_a_file_that_it_would_damage() {
    let result =
        result_of("edit_file", json!({"path": "a", "old_text": "caf", "new_text": "th"}), &[("a", b"caf\xe9")]);
    assert!(result.contains("it is not UTF-8, so an edit would damage it"), "{result}");
}

#[test]
fn grep_warns_where_a_wildcard_or_wide_characters_may_hide_a_match() {
    let utf32: Vec<u8> = "\u{feff}needle".chars().flat_map(|character| u32::from(character).to_le_bytes()).collect();
    for (pattern, content) in [("caf.*noir", &b"caf\xe9 noir"[..]), ("needle", &utf32)] {
        assert!(grep(pattern, &[("a", content)]).ends_with("may have been missed in them: a.]"), "{pattern}");
    }
}

#[test]
fn a_path_that_would_be_misread_is_refused() {
    for (path, expected) in [("~/notes", "home folder"), ("new/", "names a folder")] {
        assert!(result_of("write_file", json!({"path": path, "content": "a"}), &[("b", b"")]).contains(expected));
    }
}

#[test]
fn a_text_that_starts_like_an_image_is_read_as_text() {
    assert_eq!(result_of("read_file", json!({"path": "a"}), &[("a", b"GIF89a is old")]), "GIF89a is old");
}

#[test]
fn a_write_says_that_it_left_a_hard_link_behind() {
    let writing = call("write_file", json!({"path": "a", "content": "new"}));
    let shop = Shop::new("mode = 'auto'\nbuiltins = ['write_file']", &[writing, answer("Done.")]);
    shop.shell("echo old > a && ln a b").exits(0);
    shop.ok("run agent.toml Go --name r");
    assert!(shop.results("r")[0].contains("other hard links"));
}
