//! The tables of a PostgreSQL store. Each statement takes one round trip.

use std::cell::RefCell;

use indexmap::IndexMap;
use postgres::{
    GenericClient, Row,
    types::{ToSql, Type},
};
use reseal_kernel::{Block, Cid, Codec, Position};

use crate::{
    Error, ErrorKind, Head, Result,
    store::upkeep::{self, Held},
};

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

/// The server would otherwise copy a sample of the blocks into its statistics, where `erase` must then reach them.
pub(super) const NO_STATISTICS: &str = "ALTER TABLE reseal_blocks ALTER bytes SET STATISTICS 0";

/// A parameter with its type, which saves the round trip that would ask for that.
pub(super) type Typed<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) fn bytes_of(cids: &[Cid]) -> Vec<Vec<u8>> {
    cids.iter().map(|cid| cid.to_bytes().into()).collect()
}

pub(super) fn cid_at(row: &Row, column: usize) -> Result<Cid> {
    Cid::from_bytes(row.try_get(column)?)
        .map_err(|cause| Error::new(ErrorKind::Damaged, format!("a key in the store is {cause}")))
}

/// The tables, as a connection or an open transaction sees them.
pub(super) struct Tables<'a, C> {
    client: RefCell<&'a mut C>,
    /// Blocks that are yet to be sent, each with its skip.
    batch: IndexMap<Cid, (Block, Option<Cid>)>,
    batch_bytes: usize,
}

impl<'a, C: GenericClient> Tables<'a, C> {
    pub(super) fn new(client: &'a mut C) -> Self {
        Self { client: RefCell::new(client), batch: IndexMap::new(), batch_bytes: 0 }
    }

    pub(super) fn rows(&self, statement: &str, with: &[Typed<'_>]) -> Result<Vec<Row>> {
        Ok(self.client.borrow_mut().query_typed(statement, with)?)
    }

    pub(super) fn rows_of(&self, statement: &str, cid: Cid) -> Result<Vec<Row>> {
        self.rows(statement, &[(&&cid.to_bytes()[..], Type::BYTEA)])
    }

    pub(super) fn rows_of_all(&self, statement: &str, cids: &[Cid]) -> Result<Vec<Row>> {
        if cids.is_empty() { Ok(Vec::new()) } else { self.rows(statement, &[(&bytes_of(cids), Type::BYTEA_ARRAY)]) }
    }

    pub(super) fn heads(&self, name: Option<&str>) -> Result<Vec<Head>> {
        let query =
            "SELECT name, id, root, generation, notes FROM reseal_runs WHERE $1 IS NULL OR name = $1 ORDER BY place";
        let head = |row: &Row| {
            let notes = serde_json::from_str(row.try_get(4)?).map_err(|cause| {
                Error::new(ErrorKind::Store, format!("a run's notes are damaged: {cause}"))
                    .with_hint("restore the store from a backup")
            })?;
            Ok(Head {
                name: row.try_get(0)?,
                id: row.try_get(1)?,
                root: cid_at(row, 2)?,
                generation: row.try_get::<_, i64>(3)? as u64,
                notes,
            })
        };
        self.rows(query, &[(&name, Type::TEXT)])?.iter().map(head).collect()
    }

    pub(super) fn move_head(&self, head: &Head, replaces: Option<&Head>) -> Result<()> {
        let change = |statement: &str, head: &Head| {
            let (root, generation, notes) = (head.root.to_bytes(), head.generation as i64, head.notes.to_json()?);
            let with: [Typed<'_>; 5] = [
                (&head.name, Type::TEXT),
                (&head.id, Type::TEXT),
                (&&root[..], Type::BYTEA),
                (&generation, Type::INT8),
                (&notes, Type::TEXT),
            ];
            Ok::<_, Error>(!self.rows(&format!("{statement} RETURNING 1"), &with)?.is_empty())
        };
        replaces
            .map(|old| change("DELETE FROM reseal_runs WHERE name = $1 AND id = $2 AND generation = $4", old))
            .transpose()?;
        let statement = match head.generation {
            0 => {
                "INSERT INTO reseal_runs (name, id, root, generation, notes) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING"
            }
            _ => {
                "UPDATE reseal_runs SET root = $3, generation = $4, notes = $5 WHERE name = $1 AND id = $2 AND generation = $4 - 1"
            }
        };
        if change(statement, head)? { Ok(()) } else { Err(head.not_moved()) }
    }

    pub(super) fn insert(&mut self, block: Block) -> Result<()> {
        let skip = upkeep::skip_for(self, &block);
        self.batch_bytes += block.bytes().len();
        self.batch.insert(block.cid(), (block, skip));
        if self.batch_bytes > BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let (mut cids, mut steps, mut parents, mut skips, mut bodies) = (vec![], vec![], vec![], vec![], vec![]);
        for (cid, (block, skip)) in &self.batch {
            let position = (cid.codec() == Codec::DagCbor).then(|| block.peek::<Position>().ok()).flatten();
            cids.push(cid.to_bytes().to_vec());
            steps.push(position.map(|it| it.step as i64));
            parents.push(position.and_then(|it| Some(it.parent?.to_bytes().to_vec())));
            skips.push(skip.map(|root| root.to_bytes().to_vec()));
            bodies.push(block.bytes());
        }
        // In one order, or two commits that share blocks could deadlock. The update heals a damaged copy.
        let statement =
            "INSERT INTO reseal_blocks SELECT * FROM unnest($1, $2, $3, $4, $5) AS new (cid, step, parent, skip, bytes)
            WHERE NOT EXISTS (SELECT FROM reseal_blocks held WHERE held.cid = new.cid AND held.bytes = new.bytes)
            ORDER BY cid ON CONFLICT (cid) DO UPDATE SET bytes = excluded.bytes";
        let list = Type::BYTEA_ARRAY;
        self.rows(
            statement,
            &[
                (&cids, list.clone()),
                (&steps, Type::INT8_ARRAY),
                (&parents, list.clone()),
                (&skips, list.clone()),
                (&bodies, list),
            ],
        )?;
        self.batch.clear();
        self.batch_bytes = 0;
        Ok(())
    }

    /// The keys of the erasures that have begun and not finished.
    pub(super) fn pending_erasures(&self) -> Result<Vec<Vec<u8>>> {
        let rows =
            self.rows("SELECT cid FROM reseal_erased WHERE cid > $1", &[(&upkeep::PENDING_PREFIX, Type::BYTEA)])?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    pub(super) fn note_pending(&self, key: &[u8]) -> Result<()> {
        self.rows("INSERT INTO reseal_erased VALUES ($1, false) ON CONFLICT DO NOTHING", &[(&key, Type::BYTEA)])
            .map(drop)
    }

    pub(super) fn add_starts(&self, roots: &[Cid]) -> Result<()> {
        self.rows_of_all("INSERT INTO reseal_starts SELECT unnest($1) ON CONFLICT DO NOTHING", roots).map(drop)
    }

    pub(super) fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        let statement = "INSERT INTO reseal_signatures VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.rows(statement, &[(&&root.to_bytes()[..], Type::BYTEA), (&signature, Type::TEXT)]).map(drop)
    }
}

impl<C: GenericClient> Held for Tables<'_, C> {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        if let Some((block, _)) = self.batch.get(&cid) {
            return Ok(Some(block.clone()));
        }
        let rows = self.rows_of("SELECT bytes FROM reseal_blocks WHERE cid = $1", cid)?;
        rows.first().map(|row| Ok(Block::checked(cid, row.try_get(0)?)?)).transpose()
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        if let Some((_, skip)) = self.batch.get(&root) {
            return Ok(*skip);
        }
        Ok(self
            .rows_of("SELECT skip FROM reseal_blocks WHERE cid = $1", root)?
            .first()
            .and_then(|row| cid_at(row, 0).ok()))
    }

    fn starts_at(&self, root: Cid) -> Result<bool> {
        Ok(!self.rows_of("SELECT 1 FROM reseal_starts WHERE root = $1", root)?.is_empty())
    }
}
