//! Which heads a listing wants.

use std::ops::RangeInclusive;

use reseal_kernel::State;

use super::Head;

/// A condition on the notes of heads, and an order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeadsQuery {
    /// The states that may be noted. A head with no noted state always passes, and so does any if this is empty.
    pub states: Vec<State>,
    /// When the run last moved, in seconds since 1970.
    pub updated: RangeInclusive<u64>,
    /// Whether the run that was made last comes first.
    pub newest_first: bool,
}

impl Default for HeadsQuery {
    fn default() -> Self {
        Self { states: Vec::new(), updated: 0..=u64::MAX, newest_first: false }
    }
}

/// How a database names the parts of a run's row.
pub(super) struct Columns {
    pub(super) state: &'static str,
    pub(super) updated: &'static str,
    /// It grows with each run that is made, and serves as the cursor.
    pub(super) place: &'static str,
}

impl HeadsQuery {
    /// Whether a head passes.
    pub fn admits(&self, head: &Head) -> bool {
        let has_state = self.states.is_empty() || head.notes.state.is_none_or(|state| self.states.contains(&state));
        has_state && self.updated.contains(&head.notes.updated)
    }

    /// Whether the run at `place` comes after a page that ended at `cursor`.
    pub(super) fn is_past(&self, cursor: Option<u64>, place: u64) -> bool {
        cursor.is_none_or(|cursor| if self.newest_first { place < cursor } else { place > cursor })
    }

    pub(super) fn has_condition(&self) -> bool {
        !self.states.is_empty() || self.updated != Self::default().updated
    }

    /// The `WHERE`, `ORDER BY` and `LIMIT` for one page. Only numbers and the names of states are written into it.
    pub(super) fn to_sql(&self, columns: &Columns, cursor: Option<u64>, count: usize) -> String {
        let Columns { state, updated, place } = columns;
        let in_range = |number: u64| number.min(i64::MAX as u64);
        let (comparison, direction) = if self.newest_first { ("<", "DESC") } else { (">", "ASC") };
        let mut conditions = vec!["TRUE".to_owned()];
        conditions.extend(cursor.map(|cursor| format!("{place} {comparison} {}", in_range(cursor))));
        if !self.states.is_empty() {
            let names = self.states.iter().map(|state| serde_json::json!(state).to_string().replace('"', "'"));
            conditions.push(format!("{state} IN ('', {})", names.collect::<Vec<_>>().join(", ")));
        }
        if self.updated != Self::default().updated {
            let (earliest, latest) = (in_range(*self.updated.start()), in_range(*self.updated.end()));
            conditions.push(format!("{updated} BETWEEN {earliest} AND {latest}"));
        }
        format!("WHERE {} ORDER BY {place} {direction} LIMIT {}", conditions.join(" AND "), in_range(count as u64))
    }
}
