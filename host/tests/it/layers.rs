//! The order in which the host's modules may import each other.

use std::fs;

use regex_lite::Regex;

use crate::{docs::page, support::project};

#[test]
fn each_module_of_the_host_imports_only_those_above_it() {
    let library = page("host/src/lib.rs");
    let names = |pattern: &str, text: &str| -> Vec<String> {
        Regex::new(pattern).unwrap().captures_iter(text).map(|it| it[1].to_owned()).collect()
    };
    let modules = names(r"(?m)^(?:pub )?mod (\w+);", &library);
    let exports = names(r"pub use (\w+::[^;]*);", &library);
    let home = |name: &str| {
        let export = exports.iter().find(|export| names(r"(\w+)", export).iter().any(|it| it == name));
        modules.iter().position(|module| module == export.map_or(name, |it| it.split("::").next().unwrap()))
    };
    let (mut pending, mut imports) = (vec![project("host/src")], 0);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let top = path.strip_prefix(project("host/src")).unwrap().iter().next().unwrap().to_str().unwrap();
        let Some(own) = modules.iter().position(|module| module == top.trim_end_matches(".rs")) else { continue };
        // At the first level of a `use`, rustfmt indents by four.
        let source = fs::read_to_string(&path).unwrap();
        // A link in a comment is no import.
        let text = Regex::new(r"(?m)^ *//.*$").unwrap().replace_all(&source, "");
        for list in names(r"\bcrate::(\w+|\{\n[^;]*|\{[^;]*)", &text) {
            let first_level: String = list.lines().filter(|line| !line.starts_with("     ")).collect();
            let outer = Regex::new(r"::(\{[^}]*\}|\w+)").unwrap().replace_all(&first_level, "");
            for name in names(r"(\w+)", &outer) {
                assert!(
                    name == "random" || home(&name).is_some_and(|at| at <= own),
                    "{} imports {name}",
                    path.display()
                );
                imports += 1;
            }
        }
    }
    assert!(imports > 500);
}
