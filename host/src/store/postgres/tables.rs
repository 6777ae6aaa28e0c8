//! The tables of a PostgreSQL store. Each statement takes one round trip.

use indexmap::IndexMap;
use reseal_kernel::{Block, Cid};
use tokio_postgres::{Row, types::Type};

use super::connection::{Connection, Parameter};
use crate::{
    Error, ErrorKind, Head, HeadsQuery, Result,
    store::{
        FENCE_CONSTRAINT,
        commit::Transaction,
        maintenance::{self, BlockReader},
        query::Columns,
    },
};

/// Blocks are sent in batches of about this size, so that an import takes few round trips and bounded memory.
const BATCH_BYTES: usize = 8 << 20;

pub(super) const SCHEMA: &str = "
    CREATE TABLE reseal_schema (version bigint NOT NULL);
    CREATE TABLE reseal_blocks (cid bytea PRIMARY KEY, step bigint, parent bytea, skip bytea, bytes bytea NOT NULL);
    CREATE TABLE reseal_runs (
        place bigint GENERATED ALWAYS AS IDENTITY, name text PRIMARY KEY,
        id text NOT NULL, root bytea NOT NULL, generation bigint NOT NULL, notes text NOT NULL
    );
    CREATE TABLE reseal_erased (cid bytea PRIMARY KEY, claimed boolean NOT NULL);
    CREATE TABLE reseal_starts (root bytea PRIMARY KEY);
    CREATE TABLE reseal_signatures (root bytea NOT NULL, signature text NOT NULL);
    CREATE UNIQUE INDEX ON reseal_signatures (root, md5(signature));
";

const COLUMNS: Columns = Columns {
    state: "coalesce(notes::jsonb ->> 'state', '')",
    updated: "coalesce((notes::jsonb ->> 'updated')::bigint, 0)",
    place: "place",
};

/// What schema 2 adds.
///
/// Release 1 checks the schema only when it starts. If it moved a head after the migration, it would drop the run's
/// journal. It does not set `fence`, so the check on that column refuses its commits.
pub(super) fn schema_2() -> String {
    let Columns { state, updated, place } = COLUMNS;
    format!(
        "ALTER TABLE reseal_runs ADD COLUMN fence bigint;
        UPDATE reseal_runs SET fence = generation;
        ALTER TABLE reseal_runs ADD CONSTRAINT {FENCE_CONSTRAINT} CHECK (fence IS NOT DISTINCT FROM generation);
        CREATE INDEX reseal_runs_by_place ON reseal_runs ({place});
        CREATE INDEX reseal_runs_by_state ON reseal_runs (({state}), {place});
        CREATE INDEX reseal_runs_by_time ON reseal_runs (({updated}));
        UPDATE reseal_schema SET version = 2"
    )
}

/// The server would otherwise copy a sample of the blocks into its statistics, where `erase` must then reach them.
pub(super) const NO_STATISTICS: &str = "ALTER TABLE reseal_blocks ALTER bytes SET STATISTICS 0";

pub(super) fn cid_at(row: &Row, column: usize) -> Result<Cid> {
    Cid::from_bytes(row.try_get(column)?)
        .map_err(|cause| Error::new(ErrorKind::Damaged, format!("a key in the store is {cause}")))
}

fn bytes_of(cid: Cid) -> Vec<u8> {
    cid.to_bytes().to_vec()
}

/// Reads a row that starts with a run's name, id, root, generation and notes.
fn head_in(row: &Row) -> Result<Head> {
    let generation: i64 = row.try_get(3)?;
    let notes = serde_json::from_str(row.try_get(4)?).map_err(|cause| {
        Error::new(ErrorKind::Store, format!("a run's notes are damaged: {cause}"))
            .with_hint("restore the store from a backup")
    })?;
    Ok(Head { name: row.try_get(0)?, id: row.try_get(1)?, root: cid_at(row, 2)?, generation: generation as u64, notes })
}

/// A block that is yet to be sent.
struct BufferedBlock {
    block: Block,
    skip: Option<Cid>,
}

/// The tables, as a connection or an open transaction sees them.
pub(super) struct Tables<'a> {
    pub(super) connection: &'a Connection,
    batch: IndexMap<Cid, BufferedBlock>,
    batch_bytes: usize,
}

impl<'a> Tables<'a> {
    pub(super) fn new(connection: &'a Connection) -> Self {
        Self { connection, batch: IndexMap::new(), batch_bytes: 0 }
    }

    /// Runs a statement whose only parameter is a CID.
    pub(super) fn rows_for(&self, statement: &str, cid: Cid) -> Result<Vec<Row>> {
        self.connection.rows(statement, &[(&bytes_of(cid), Type::BYTEA)])
    }

    /// Runs a statement whose only parameter is an array of CIDs. With none, it saves the round trip.
    pub(super) fn rows_for_all(&self, statement: &str, cids: &[Cid]) -> Result<Vec<Row>> {
        if cids.is_empty() {
            return Ok(Vec::new());
        }
        let cids: Vec<Vec<u8>> = cids.iter().copied().map(bytes_of).collect();
        self.connection.rows(statement, &[(&cids, Type::BYTEA_ARRAY)])
    }

    pub(super) fn head(&self, name: &str) -> Result<Option<Head>> {
        let query = "SELECT name, id, root, generation, notes FROM reseal_runs WHERE name = $1";
        self.connection.rows(query, &[(&name, Type::TEXT)])?.first().map(head_in).transpose()
    }

    pub(super) fn heads(&self) -> Result<Vec<Head>> {
        let query = "SELECT name, id, root, generation, notes FROM reseal_runs ORDER BY place";
        self.connection.rows(query, &[])?.iter().map(head_in).collect()
    }

    /// At most `count` heads, each with its place as a cursor.
    pub(super) fn heads_matching(
        &self,
        query: &HeadsQuery,
        cursor: Option<u64>,
        count: usize,
    ) -> Result<Vec<(u64, Head)>> {
        let page = query.to_sql(&COLUMNS, cursor, count);
        let rows = self
            .connection
            .rows(&format!("SELECT name, id, root, generation, notes, place FROM reseal_runs {page}"), &[])?;
        rows.iter().map(|row| Ok((row.try_get::<_, i64>(5)? as u64, head_in(row)?))).collect()
    }

    /// The keys of the erasures that have begun and not finished.
    pub(super) fn pending_erasures(&self) -> Result<Vec<Vec<u8>>> {
        let query = "SELECT cid FROM reseal_erased WHERE cid > $1";
        let rows = self.connection.rows(query, &[(&maintenance::PENDING_PREFIX, Type::BYTEA)])?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    pub(super) fn add_pending_erasure(&self, key: &[u8]) -> Result<()> {
        let statement = "INSERT INTO reseal_erased VALUES ($1, false) ON CONFLICT DO NOTHING";
        self.connection.rows(statement, &[(&key, Type::BYTEA)])?;
        Ok(())
    }

    /// Runs a statement over the five columns of a head, and says whether it changed a row.
    fn write_head(&self, statement: &str, head: &Head) -> Result<bool> {
        let root = bytes_of(head.root);
        let generation = head.generation as i64;
        let notes = head.notes.to_json()?;
        let columns: [Parameter<'_>; 5] = [
            (&head.name, Type::TEXT),
            (&head.id, Type::TEXT),
            (&root, Type::BYTEA),
            (&generation, Type::INT8),
            (&notes, Type::TEXT),
        ];
        self.connection.exists(&format!("{statement} RETURNING 1"), &columns)
    }
}

impl BlockReader for Tables<'_> {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        if let Some(buffered) = self.batch.get(&cid) {
            return Ok(Some(buffered.block.clone()));
        }
        let rows = self.rows_for("SELECT bytes FROM reseal_blocks WHERE cid = $1", cid)?;
        let Some(row) = rows.first() else { return Ok(None) };
        Ok(Some(Block::checked(cid, row.try_get(0)?)?))
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        if let Some(buffered) = self.batch.get(&root) {
            return Ok(buffered.skip);
        }
        let rows = self.rows_for("SELECT skip FROM reseal_blocks WHERE cid = $1", root)?;
        Ok(rows.first().and_then(|row| cid_at(row, 0).ok()))
    }

    fn starts_at(&self, root: Cid) -> Result<bool> {
        Ok(!self.rows_for("SELECT 1 FROM reseal_starts WHERE root = $1", root)?.is_empty())
    }
}

impl Transaction for Tables<'_> {
    fn insert_head(&self, head: &Head) -> Result<bool> {
        let statement = "INSERT INTO reseal_runs (name, id, root, generation, notes, fence)
            VALUES ($1, $2, $3, $4, $5, $4) ON CONFLICT DO NOTHING";
        self.write_head(statement, head)
    }

    fn update_head(&self, head: &Head) -> Result<bool> {
        let statement = "UPDATE reseal_runs SET root = $3, generation = $4, notes = $5, fence = $4
            WHERE name = $1 AND id = $2 AND generation = $4 - 1";
        self.write_head(statement, head)
    }

    fn delete_head(&self, head: &Head) -> Result<()> {
        self.write_head("DELETE FROM reseal_runs WHERE name = $1 AND id = $2 AND generation = $4", head)?;
        Ok(())
    }

    fn insert_block(&mut self, block: Block) -> Result<()> {
        let skip = maintenance::skip_for(self, &block);
        self.batch_bytes += block.bytes().len();
        self.batch.insert(block.cid(), BufferedBlock { block, skip });
        if self.batch_bytes > BATCH_BYTES {
            self.flush_blocks()?;
        }
        Ok(())
    }

    fn flush_blocks(&mut self) -> Result<()> {
        // The batch goes as one array for each column.
        let mut cids = Vec::new();
        let mut steps = Vec::new();
        let mut parents = Vec::new();
        let mut skips = Vec::new();
        let mut contents = Vec::new();
        for BufferedBlock { block, skip } in self.batch.values() {
            let position = maintenance::position_of(block);
            cids.push(bytes_of(block.cid()));
            // Only a checkpoint has a step, which is how a root is told from other blocks.
            steps.push(position.filter(|_| maintenance::is_checkpoint(block)).map(|position| position.step as i64));
            parents.push(position.and_then(|position| position.parent).map(bytes_of));
            skips.push(skip.map(bytes_of));
            contents.push(block.bytes());
        }
        // Rows go in one order, or two commits that share blocks could deadlock. The update repairs a damaged copy.
        let statement =
            "INSERT INTO reseal_blocks SELECT * FROM unnest($1, $2, $3, $4, $5) AS new (cid, step, parent, skip, bytes)
            WHERE NOT EXISTS (SELECT FROM reseal_blocks held WHERE held.cid = new.cid AND held.bytes = new.bytes)
            ORDER BY cid ON CONFLICT (cid) DO UPDATE SET bytes = excluded.bytes";
        let columns: [Parameter<'_>; 5] = [
            (&cids, Type::BYTEA_ARRAY),
            (&steps, Type::INT8_ARRAY),
            (&parents, Type::BYTEA_ARRAY),
            (&skips, Type::BYTEA_ARRAY),
            (&contents, Type::BYTEA_ARRAY),
        ];
        self.connection.rows(statement, &columns)?;
        self.batch.clear();
        self.batch_bytes = 0;
        Ok(())
    }

    fn add_claimed_erasures(&self, cids: &[Cid]) -> Result<()> {
        let statement = "INSERT INTO reseal_erased SELECT gone, true FROM unnest($1) gone
            WHERE NOT EXISTS (SELECT FROM reseal_blocks WHERE cid = gone) ON CONFLICT DO NOTHING";
        self.rows_for_all(statement, cids)?;
        Ok(())
    }

    fn add_starts(&self, roots: &[Cid]) -> Result<()> {
        self.rows_for_all("INSERT INTO reseal_starts SELECT unnest($1) ON CONFLICT DO NOTHING", roots)?;
        Ok(())
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        let statement = "INSERT INTO reseal_signatures VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.connection.rows(statement, &[(&bytes_of(root), Type::BYTEA), (&signature, Type::TEXT)])?;
        Ok(())
    }
}
