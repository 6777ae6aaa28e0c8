//! The same place in the JSON of several runs.

use super::template::shown;
use crate::json::Raw;

const COLUMNS_MAX: usize = 2000;
const DEPTH_MAX: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Column {
    pub(super) pointer: String,
    /// The nearest key.
    pub(super) key: String,
    /// What each run has there, as text.
    pub(super) values: Vec<String>,
    /// Whether each is a string or a number, and so may turn up inside a text.
    pub(super) is_word: bool,
    pub(super) is_switch: bool,
    /// For each list on the way that is as long in every run, a pointer to just past its end.
    pub(super) list_ends: Vec<String>,
    /// Whether a list on the way is not.
    pub(super) is_in_uneven_list: bool,
    /// The start of every pointer into the same item of the nearest list.
    pub(super) item: String,
}

pub(super) fn are_equal(values: &[String]) -> bool {
    values.windows(2).all(|pair| pair[0] == pair[1])
}

/// The keys of every object in a document.
pub(super) fn keys_within(document: Raw<'_>) -> indexmap::IndexSet<String> {
    let (mut keys, mut level) = (indexmap::IndexSet::new(), vec![document]);
    for _ in 0..DEPTH_MAX {
        let mut below: Vec<Raw<'_>> = level.iter().flat_map(|value| value.items()).collect();
        for (key, value) in level.into_iter().flat_map(Raw::members) {
            keys.insert(key);
            below.push(value);
        }
        level = below;
    }
    keys
}

/// Every place that all of `documents` have, outer ones first.
pub(super) fn columns(documents: &[String]) -> Vec<Column> {
    let mut pending =
        std::collections::VecDeque::from([(Column::default(), documents.iter().map(|it| Raw::parse(it)).collect())]);
    let mut found = Vec::new();
    while let Some((mut column, cells)) = pending.pop_front() {
        let cells: Vec<Raw<'_>> = cells;
        let all_start = |marks: &str| cells.iter().all(|cell| cell.to_string().starts_with(|it| marks.contains(it)));
        (column.is_word, column.is_switch) = (all_start("\"-0123456789"), all_start("tfn"));
        let room = COLUMNS_MAX.saturating_sub(found.len() + pending.len());
        let room = if column.pointer.matches('/').count() < DEPTH_MAX { room } else { 0 };
        let inside = |token: &str| Column { pointer: format!("{}/{token}", column.pointer), ..column.clone() };
        if all_start("{") {
            for (key, _) in cells[0].members().take(room) {
                let inner = cells.iter().map(|cell| cell.get(&key)).collect();
                pending.push_back((
                    Column { key: key.clone(), ..inside(&key.replace('~', "~0").replace('/', "~1")) },
                    inner,
                ));
            }
        } else if all_start("[") {
            let lists: Vec<Vec<Raw<'_>>> = cells.iter().map(|cell| cell.items().collect()).collect();
            let shortest = lists.iter().map(Vec::len).min().unwrap_or(0);
            let end = lists.iter().all(|list| list.len() == shortest).then(|| inside(&shortest.to_string()).pointer);
            for at in 0..shortest.min(room) {
                let mut item = Column { item: format!("{}/{at}/", column.pointer), ..inside(&at.to_string()) };
                item.is_in_uneven_list |= end.is_none();
                item.list_ends.extend(end.clone());
                pending.push_back((item, lists.iter().map(|list| list[at]).collect()));
            }
        }
        found.push(Column { values: cells.into_iter().map(shown).collect(), ..column });
    }
    found
}
