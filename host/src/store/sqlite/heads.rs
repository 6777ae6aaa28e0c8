//! Reads and writes the heads of a SQLite store.
//!
//! Every run has a row in `runs`. A step does not touch that row, so a later head of the run may be in the log.

use reseal_guest_abi::Bytes;
use reseal_kernel::Cid;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{schema::COLUMNS, tables::Tables};
use crate::{Error, ErrorKind, Head, HeadsQuery, Result};

/// The columns of `runs`. The log holds this in postcard, so its fields must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct HeadRow {
    pub(super) name: String,
    id: String,
    root: Bytes,
    generation: i64,
    /// JSON.
    notes: String,
}

impl HeadRow {
    pub(super) fn of(head: &Head) -> Result<Self> {
        Ok(Self {
            name: head.name.clone(),
            id: head.id.clone(),
            root: Bytes(head.root.to_bytes().into()),
            generation: head.generation as i64,
            notes: head.notes.to_json()?,
        })
    }

    /// Reads a row that starts with the columns of `runs`.
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let root = Bytes(row.get(2)?);
        Ok(Self { name: row.get(0)?, id: row.get(1)?, root, generation: row.get(3)?, notes: row.get(4)? })
    }

    fn to_head(&self) -> Result<Head> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Store, format!("the store failed: the head of run {} is damaged: {cause}", self.name))
                .with_hint("restore the store from a backup, or remove the run")
        };
        Ok(Head {
            name: self.name.clone(),
            id: self.id.clone(),
            root: Cid::from_bytes(&self.root.0).map_err(|cause| damaged(&cause))?,
            generation: self.generation as u64,
            notes: serde_json::from_str(&self.notes).map_err(|cause| damaged(&cause))?,
        })
    }
}

impl Tables<'_> {
    /// The latest head of the run that has this row.
    fn latest<'a>(&'a self, row: &'a HeadRow) -> &'a HeadRow {
        let logged = self.log.heads().get(&row.name);
        logged.filter(|logged| logged.id == row.id && logged.generation > row.generation).unwrap_or(row)
    }

    /// A run's row, with its row id.
    fn row_of(&self, name: &str) -> Result<Option<(u64, HeadRow)>> {
        let query = "SELECT name, id, root, generation, notes, rowid FROM runs WHERE name = ?";
        Ok(self.rows(query, [name], read_with_row_id)?.pop())
    }

    pub(super) fn head(&self, name: &str) -> Result<Option<Head>> {
        self.row_of(name)?.map(|(_, row)| self.latest(&row).to_head()).transpose()
    }

    /// Whether the stored head has the same name and id as `head`, and is one generation older.
    pub(super) fn is_next_head(&self, head: &HeadRow) -> Result<bool> {
        let query = "SELECT generation FROM runs WHERE name = ? AND id = ?";
        let Some(in_row) = self.rows(query, [&head.name, &head.id], |row| row.get::<_, i64>(0))?.pop() else {
            return Ok(false);
        };
        let logged = self.log.heads().get(&head.name).filter(|logged| logged.id == head.id);
        let latest = logged.map_or(in_row, |logged| logged.generation.max(in_row));
        Ok(latest.checked_add(1) == Some(head.generation))
    }

    pub(super) fn heads(&self) -> Result<Vec<Head>> {
        let rows = self.rows("SELECT name, id, root, generation, notes FROM runs ORDER BY rowid", [], HeadRow::read)?;
        rows.into_iter().map(|row| self.latest(&row).to_head()).collect()
    }

    /// At most `count` heads, each with its row id as a cursor. `VACUUM` keeps the row ids of a table with an index.
    pub(super) fn heads_matching(
        &self,
        query: &HeadsQuery,
        cursor: Option<u64>,
        count: usize,
    ) -> Result<Vec<(u64, Head)>> {
        // The rows of runs in the log are out of date. So those are left out of the query's answer, and judged here.
        let logged = self.log.heads();
        let mut heads = Vec::new();
        for (row_id, row) in self.rows_matching(query, cursor, count.saturating_add(logged.len()))? {
            if !logged.contains_key(&row.name) {
                heads.push((row_id, row.to_head()?));
            }
        }
        for name in logged.keys() {
            if let Some((row_id, row)) = self.row_of(name)?
                && query.is_past(cursor, row_id)
            {
                let head = self.latest(&row).to_head()?;
                heads.extend(query.admits(&head).then_some((row_id, head)));
            }
        }
        heads.sort_by_key(|(row_id, _)| *row_id);
        if query.newest_first {
            heads.reverse();
        }
        heads.truncate(count);
        Ok(heads)
    }

    fn rows_matching(&self, query: &HeadsQuery, cursor: Option<u64>, count: usize) -> Result<Vec<(u64, HeadRow)>> {
        // Left to itself, SQLite reads the notes of every run in order, to save a sort.
        let index = if self.is_migrated && query.has_condition() { "INDEXED BY runs_by_state" } else { "" };
        let page = format!("SELECT rowid FROM runs {index} {}", query.to_sql(&COLUMNS, cursor, count));
        let statement = format!("SELECT name, id, root, generation, notes, rowid FROM runs WHERE rowid IN ({page})");
        self.rows(&statement, [], read_with_row_id)
    }

    /// Runs a statement over the five columns of a head, and says whether it changed a row.
    pub(super) fn write_head(&self, statement: &str, head: &HeadRow) -> Result<bool> {
        let columns = params![head.name, head.id, head.root.0, head.generation, head.notes];
        Ok(self.execute(statement, columns)? > 0)
    }

    /// Brings the rows of `runs` up to date with the log.
    pub(super) fn store_logged_heads(&self) -> Result<()> {
        let statement = "UPDATE runs SET root = ?3, generation = ?4, notes = ?5, fence = ?4
            WHERE name = ?1 AND id = ?2 AND generation < ?4";
        for head in self.log.heads().values() {
            self.write_head(statement, head)?;
        }
        Ok(())
    }
}

fn read_with_row_id(row: &Row<'_>) -> rusqlite::Result<(u64, HeadRow)> {
    Ok((row.get::<_, i64>(5)? as u64, HeadRow::read(row)?))
}
