//! Compares JSON documents place by place.
//!
//! Think of a table with a row for each run. A column is one JSON Pointer, and holds the value that each run's
//! document has there.

use std::collections::VecDeque;

use indexmap::IndexSet;
use reseal_wire::json::Raw;

use super::values::{JsonType, as_text};

/// The learner compares each column with every known value, so this bounds its work on a large result.
const COLUMNS_MAX: usize = 2000;
/// Each level scans its part of the document again, so this bounds the work on a deeply nested one.
const DEPTH_MAX: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Column {
    pub(super) pointer: String,
    /// The last object key in the pointer, or an empty string if there is none.
    pub(super) key: String,
    /// What each run has there, as text.
    pub(super) values: Vec<String>,
    /// Whether each value is a string or a number, and so may appear inside a text.
    pub(super) is_word: bool,
    /// Whether each value is a boolean, null or absent.
    pub(super) is_flag: bool,
    /// For each enclosing list that has the same length in every run, a pointer to just past its end.
    pub(super) list_ends: Vec<String>,
    /// Whether the length of an enclosing list differs between the runs.
    pub(super) is_in_uneven_list: bool,
    /// The prefix of every pointer into the same item of the nearest enclosing list.
    pub(super) item_prefix: String,
}

/// A column whose values are not yet described, with the value in each document.
type Pending<'a> = (Column, Vec<Raw<'a>>);

impl Column {
    fn depth(&self) -> usize {
        self.pointer.matches('/').count()
    }

    /// The columns of the first object's members, up to `count_max` of them.
    fn members<'a>(&self, objects: &[Raw<'a>], count_max: usize) -> Vec<Pending<'a>> {
        let mut members = Vec::new();
        for (key, _) in objects[0].members().take(count_max) {
            let cells: Vec<Raw<'a>> = objects.iter().map(|object| object.get(&key)).collect();
            let escaped_key = key.replace('~', "~0").replace('/', "~1");
            let pointer = format!("{}/{escaped_key}", self.pointer);
            members.push((Self { pointer, key, ..self.clone() }, cells));
        }
        members
    }

    /// The columns of the items that every list has, up to `count_max` of them.
    fn items<'a>(&self, lists: &[Raw<'a>], count_max: usize) -> Vec<Pending<'a>> {
        let lists: Vec<Vec<Raw<'a>>> = lists.iter().map(|list| list.items().collect()).collect();
        let shortest = lists.iter().map(Vec::len).min().unwrap_or(0);
        let have_same_length = lists.iter().all(|list| list.len() == shortest);
        let mut items = Vec::new();
        for index in 0..shortest.min(count_max) {
            let pointer = format!("{}/{index}", self.pointer);
            let item_prefix = format!("{pointer}/");
            let mut item = Self { pointer, item_prefix, ..self.clone() };
            if have_same_length {
                item.list_ends.push(format!("{}/{shortest}", self.pointer));
            } else {
                item.is_in_uneven_list = true;
            }
            let cells: Vec<Raw<'a>> = lists.iter().map(|list| list[index]).collect();
            items.push((item, cells));
        }
        items
    }
}

/// The columns of `documents` in breadth-first order, starting with the documents themselves.
pub(super) fn columns(documents: &[String]) -> Vec<Column> {
    let roots: Vec<Raw<'_>> = documents.iter().map(|document| Raw::parse(document)).collect();
    let mut pending = VecDeque::from([(Column::default(), roots)]);
    let mut found = Vec::new();
    while let Some((mut column, cells)) = pending.pop_front() {
        let room = if column.depth() < DEPTH_MAX { COLUMNS_MAX.saturating_sub(found.len() + pending.len()) } else { 0 };
        let shared_type = JsonType::shared_by(&cells);
        match shared_type {
            Some(JsonType::Object) => pending.extend(column.members(&cells, room)),
            Some(JsonType::List) => pending.extend(column.items(&cells, room)),
            _ => {}
        }
        column.is_word = cells.iter().all(|cell| matches!(JsonType::of(*cell), JsonType::String | JsonType::Number));
        column.is_flag = shared_type == Some(JsonType::Flag);
        column.values = cells.into_iter().map(as_text).collect();
        found.push(column);
    }
    found
}

/// The keys of every object in a document, in breadth-first order.
pub(super) fn keys_within(document: Raw<'_>) -> IndexSet<String> {
    let mut keys = IndexSet::new();
    let mut level = vec![document];
    for _ in 0..DEPTH_MAX {
        let mut next_level: Vec<Raw<'_>> = level.iter().flat_map(|value| value.items()).collect();
        for (key, value) in level.into_iter().flat_map(Raw::members) {
            keys.insert(key);
            next_level.push(value);
        }
        level = next_level;
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns_of(documents: &[&str]) -> Vec<Column> {
        let documents: Vec<String> = documents.iter().map(|document| document.to_string()).collect();
        columns(&documents)
    }

    fn pointers(columns: &[Column]) -> Vec<&str> {
        columns.iter().map(|column| column.pointer.as_str()).collect()
    }

    #[test]
    fn the_first_document_decides_which_members_are_compared() {
        let found = columns_of(&[r#"{"a/~": {"id": 1}, "ok": true}"#, r#"{"a/~": {"id": "x"}, "extra": 0}"#]);
        assert_eq!(pointers(&found), ["", "/a~1~0", "/ok", "/a~1~0/id"]);
        assert_eq!(found[1].key, "a/~");
        assert_eq!(found[2].values, ["true", "null"]);
        assert!(found[2].is_flag);
        assert_eq!(found[3].values, ["1", "x"]);
        assert!(found[3].is_word);
    }

    #[test]
    fn values_of_different_types_are_not_entered() {
        assert_eq!(pointers(&columns_of(&[r#"{"0": 1}"#, "[1]"])), [""]);
    }

    #[test]
    fn a_column_records_the_lists_that_enclose_it() {
        let found = columns_of(&[r#"{"rows": [[1, 2]]}"#, r#"{"rows": [[3]]}"#]);
        assert_eq!(pointers(&found), ["", "/rows", "/rows/0", "/rows/0/0"]);
        assert!(!found[2].is_in_uneven_list);
        assert!(found[3].is_in_uneven_list);
        assert_eq!(found[3].list_ends, ["/rows/1"]);
        assert_eq!(found[3].item_prefix, "/rows/0/0/");
        assert_eq!(found[3].key, "rows");
    }

    #[test]
    fn the_depth_and_the_number_of_columns_are_limited() {
        let deep = format!("{}0{}", "[".repeat(DEPTH_MAX + 4), "]".repeat(DEPTH_MAX + 4));
        assert_eq!(columns(&[deep]).last().unwrap().depth(), DEPTH_MAX);
        let wide = reseal_wire::json::list(0..COLUMNS_MAX + 10);
        // The column that is being entered does not count towards the limit.
        assert_eq!(columns(&[wide]).len(), COLUMNS_MAX + 1);
    }

    #[test]
    fn keys_are_found_inside_lists_and_listed_once() {
        let keys = keys_within(Raw::parse(r#"{"rows": [{"id": 1}, {"id": 2, "note": null}], "total": 2}"#));
        assert_eq!(Vec::from_iter(keys), ["rows", "total", "id", "note"]);
    }
}
