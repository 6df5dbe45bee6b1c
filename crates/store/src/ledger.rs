//! The rows of batches, items and writes, and the claims on keys.

use crate::sql::{Row, Statement, sql};
use crate::{Result, Store};
use retoma_mask::Sealed;

/// A batch and an index in it.
pub type Position = (u64, u64);

pub enum LedgerUpdate {
    Batch {
        number: u64,
        step: String,
        ancestors: Vec<u64>,
        total: Option<u64>,
        report_hash: Option<String>,
        body: Sealed,
    },
    Item {
        row: ItemRow,
        span: u64,
        status: &'static str,
        key_hash: Option<String>,
        cause_hash: Option<String>,
    },
    /// `doubt` holds the hashes of its occurrence and its content.
    Write {
        number: u64,
        id_hash: String,
        status: &'static str,
        doubt: Option<(String, String)>,
        item: Option<Position>,
        body: Sealed,
    },
    /// Changes a claim, if this run and owner have it.
    Claim {
        name: String,
        owner: String,
        state: &'static str,
    },
    /// Releases the claims that the run has made and not used.
    ReleaseActiveClaims,
    /// Deletes the batches from `first_batch` on that have `ancestor` and not `except`, with their items.
    DeleteBatches {
        first_batch: u64,
        ancestor: u64,
        except: Option<u64>,
    },
}

#[derive(Debug, PartialEq)]
pub struct ItemRow {
    pub position: Position,
    pub body: Sealed,
    pub masked: Option<Sealed>,
    /// `None` also if it was not asked for.
    pub checkpoint: Option<Sealed>,
}

/// An item as the indexes describe it.
#[derive(Debug, PartialEq)]
pub struct StoredItem {
    pub row: ItemRow,
    pub span: u64,
    pub status: String,
    pub is_set_aside: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct ItemRange<'a> {
    pub status: Option<&'a str>,
    pub only_set_aside: bool,
    pub first: Position,
    pub last_batch: u64,
    pub limit: u64,
    pub with_checkpoints: bool,
}

#[derive(Debug, PartialEq)]
pub struct BatchLine {
    pub number: u64,
    pub step: String,
    pub total: Option<u64>,
    pub report_hash: Option<String>,
}

macro_rules! select_items {
    ($checkpoint:literal, $(index: $index:literal,)? $condition:literal) => {
        concat!(
            "SELECT batch, position, body, masked, ",
            $checkpoint,
            ", span, status, set_aside FROM items ",
            $($index,)?
            " WHERE run = $1 AND ",
            $condition
        )
    };
}

macro_rules! superseded_batches {
    () => {
        "FROM batches WHERE run = $1 AND number >= $2 AND ancestors LIKE $3 AND ancestors NOT LIKE $4"
    };
}

impl LedgerUpdate {
    pub(crate) fn add_statements(self, run: &str, statements: &mut Vec<Statement>) {
        let statement = match self {
            Self::Batch { number, step, ancestors, total, report_hash, body } => {
                let ancestors: String = ancestors.iter().map(|serial| format!("/{serial}")).chain(["/".into()]).collect();
                sql!(
                    "INSERT INTO batches VALUES ($1, $2, $3, $4, $5, $6, $7)
                     ON CONFLICT (run, number) DO UPDATE SET ancestors = $4, total = $5, body = $7",
                    run, number, step, ancestors, total, report_hash, body
                )
            }
            Self::Item { row: ItemRow { position, body, masked, checkpoint }, span, status, key_hash, cause_hash } => sql!(
                "INSERT INTO items VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (run, batch, position)
                 DO UPDATE SET span = $4, status = $5, set_aside = $6, cause_hash = $8, body = $9, masked = $10, checkpoint = $11",
                run, position.0, position.1, span, status, checkpoint.is_some(), key_hash, cause_hash, body, masked, checkpoint
            ),
            Self::Write { number, id_hash, status, doubt, item, body } => {
                let (occurrence_hash, content_hash) = doubt.unzip();
                sql!(
                    "INSERT INTO writes VALUES ($1, $2, $3, $4, $5, $6, $8, $7) ON CONFLICT (run, number)
                     DO UPDATE SET status = $4, occurrence_hash = $5, content_hash = $6, body = $7",
                    run, number, id_hash, status, occurrence_hash, content_hash, body, item.map(pack_position)
                )
            }
            Self::Claim { name, owner, state } => sql!(
                "UPDATE key_claims SET state = $4 WHERE name = $2 AND run = $1 AND owner = $3 AND state NOT IN ('delivered', 'discarded')",
                run, name, owner, state
            ),
            Self::ReleaseActiveClaims => sql!(
                "UPDATE key_claims SET state = 'released' WHERE run = $1 AND state IN ('active', 'held') AND state = 'active'",
                run
            ),
            Self::DeleteBatches { first_batch, ancestor, except } => {
                let [included, excluded] = [Some(ancestor), except].map(|serial| serial.map_or(String::new(), |serial| format!("%/{serial}/%")));
                let text = concat!("DELETE FROM items WHERE run = $1 AND batch IN (SELECT number ", superseded_batches!(), ")");
                statements.push(sql!(text, run, first_batch, &*included, &*excluded));
                sql!(concat!("DELETE ", superseded_batches!()), run, first_batch, included, excluded)
            }
        };
        statements.push(statement);
    }
}

fn pack_position((batch, index): Position) -> u64 {
    batch << 32 | index
}

fn to_item(mut row: Row) -> Option<StoredItem> {
    let item = ItemRow {
        position: (row.number(), row.number()),
        body: row.sealed()?,
        masked: row.sealed(),
        checkpoint: row.sealed(),
    };
    Some(StoredItem { row: item, span: row.number(), status: row.text(), is_set_aside: row.number() != 0 })
}

impl Store {
    async fn read_items(&self, statements: Vec<Statement>) -> Result<Vec<StoredItem>> {
        Ok(self.read_all(statements).await?.into_iter().filter_map(to_item).collect())
    }

    /// In the order of their positions.
    pub async fn get_items(&self, run: &str, range: ItemRange<'_>) -> Result<Vec<StoredItem>> {
        let ItemRange { first: (batch, index), last_batch, limit, with_checkpoints, .. } = range;
        let statement = match range.status {
            None => sql!(
                select_items!(
                    "CASE WHEN CAST($6 AS BIGINT) = 1 THEN checkpoint END",
                    "(batch, position) >= ($2, $3) AND batch <= $4 ORDER BY batch, position LIMIT $5"
                ),
                run,
                batch,
                index,
                last_batch,
                limit,
                with_checkpoints
            ),
            Some(status) => sql!(
                select_items!(
                    "CASE WHEN CAST($6 AS BIGINT) = 1 THEN checkpoint END",
                    index: "/*+ INDEXED BY items_by_status +*/",
                    "status = $7 AND (batch, position) >= ($2, $3) AND batch <= $4 AND set_aside >= $8 ORDER BY batch, position LIMIT $5"
                ),
                run,
                batch,
                index,
                last_batch,
                limit,
                with_checkpoints,
                status,
                range.only_set_aside
            ),
        };
        self.read_items(vec![statement]).await
    }

    /// The row that starts last before a position in its batch. It may be a range that covers the position.
    pub async fn get_item_before(&self, run: &str, (batch, index): Position) -> Result<Option<StoredItem>> {
        let text = select_items!("NULL", "batch = $2 AND position < $3 ORDER BY position DESC LIMIT 1");
        Ok(self.read_items(vec![sql!(text, run, batch, index)]).await?.pop())
    }

    /// With their checkpoints.
    pub async fn get_items_at(&self, run: &str, positions: impl Iterator<Item = Position>) -> Result<Vec<StoredItem>> {
        let text = select_items!("checkpoint", "batch = $2 AND position = $3");
        self.read_items(positions.map(|(batch, index)| sql!(text, run, batch, index)).collect()).await
    }

    /// The first `limit` items for each key, in the batches from `first_batch` to `last_batch`.
    pub async fn get_items_by_key(
        &self,
        run: &str,
        key_hashes: Vec<String>,
        batches: (u64, u64),
        limit: u64,
    ) -> Result<Vec<StoredItem>> {
        // `+ 0` keeps the database on the index of keys.
        let text = select_items!(
            "NULL",
            "key_hash = $2 AND batch + 0 BETWEEN $3 AND $4 ORDER BY batch + 0, position LIMIT $5"
        );
        self.read_items(key_hashes.into_iter().map(|hash| sql!(text, run, hash, batches.0, batches.1, limit)).collect())
            .await
    }

    pub async fn get_items_by_index(&self, run: &str, index: u64) -> Result<Vec<StoredItem>> {
        let text = select_items!(
            "NULL",
            "batch IN (SELECT number FROM batches WHERE run = $1) AND position = $2 ORDER BY batch"
        );
        self.read_items(vec![sql!(text, run, index)]).await
    }

    /// The number of items set aside with this status, in the batches from `batches.0` to `batches.1`.
    pub async fn count_set_aside(&self, run: &str, status: &str, batches: (u64, u64)) -> Result<u64> {
        let text = "SELECT count(*) FROM items /*+ INDEXED BY items_by_status +*/ WHERE run = $1 AND status = $2 AND batch BETWEEN $3 AND $4 AND set_aside = 1";
        Ok(self.read_one(sql!(text, run, status, batches.0, batches.1)).await?.map_or(0, |mut row| row.number()))
    }

    /// The number of items with each status. An empty status stands for the pending items that have no row.
    pub async fn count_items(&self, run: &str) -> Result<Vec<(String, u64)>> {
        let text = "WITH counts AS MATERIALIZED
                (SELECT status, batch, sum(span) AS item_count FROM items /*+ INDEXED BY items_by_status +*/ WHERE run = $1 GROUP BY status, batch)
            SELECT status, CAST(sum(item_count) AS BIGINT) FROM counts GROUP BY status
            UNION ALL SELECT '', CAST((SELECT coalesce(sum(total), 0) FROM batches WHERE run = $1) - coalesce(sum(item_count), 0) AS BIGINT)
            FROM counts WHERE batch IN (SELECT number FROM batches WHERE run = $1 AND total IS NOT NULL)";
        Ok(self.read(sql!(text, run)).await?.into_iter().map(|mut row| (row.text(), row.number())).collect())
    }

    /// The most frequent causes of failure, each with its hash, its number of items and the position of the first.
    pub async fn get_failure_causes(&self, run: &str, limit: u64) -> Result<Vec<(String, u64, Position)>> {
        let text =
            "SELECT item_count, (SELECT batch * 4294967296 + position FROM items /*+ INDEXED BY items_by_cause +*/
                WHERE run = $1 AND cause_hash = causes.cause_hash ORDER BY batch, position LIMIT 1), cause_hash
            FROM (SELECT cause_hash, count(*) AS item_count FROM items /*+ INDEXED BY items_by_cause +*/
                WHERE run = $1 AND cause_hash IS NOT NULL GROUP BY cause_hash) AS causes ORDER BY 1 DESC, 2 LIMIT $2";
        let to_cause = |mut row: Row| {
            let (count, first) = (row.number(), row.number());
            (row.text(), count, (first >> 32, first & 0xffff_ffff))
        };
        Ok(self.read(sql!(text, run, limit)).await?.into_iter().map(to_cause).collect())
    }

    pub async fn get_cause_positions(
        &self,
        run: &str,
        cause_hash: &str,
        first: Position,
        limit: u64,
    ) -> Result<Vec<Position>> {
        let text = "SELECT batch, position FROM items /*+ INDEXED BY items_by_cause +*/
            WHERE run = $1 AND cause_hash = $2 AND (batch, position) >= ($3, $4) ORDER BY batch, position LIMIT $5";
        let rows = self.read(sql!(text, run, cause_hash, first.0, first.1, limit)).await?;
        Ok(rows.into_iter().map(|mut row| (row.number(), row.number())).collect())
    }

    pub async fn get_item_writes(&self, run: &str, item: Position, limit: u64) -> Result<Vec<Sealed>> {
        let text = "SELECT body FROM writes /*+ INDEXED BY writes_by_item +*/ WHERE run = $1 AND item = $2 ORDER BY number LIMIT $3";
        let rows = self.read(sql!(text, run, pack_position(item), limit)).await?;
        Ok(rows.into_iter().filter_map(|mut row| row.sealed()).collect())
    }

    pub async fn get_batch(&self, run: &str, number: u64) -> Result<Option<Sealed>> {
        let row = self.read_one(sql!("SELECT body FROM batches WHERE run = $1 AND number = $2", run, number)).await?;
        Ok(row.and_then(|mut row| row.sealed()))
    }

    pub async fn get_batches(&self, run: &str, first: u64, limit: u64) -> Result<Vec<BatchLine>> {
        let text =
            "SELECT number, step, total, report FROM batches WHERE run = $1 AND number >= $2 ORDER BY number LIMIT $3";
        let to_line = |mut row: Row| BatchLine {
            number: row.number(),
            step: row.text(),
            total: row.maybe_number(),
            report_hash: row.maybe_text(),
        };
        Ok(self.read(sql!(text, run, first, limit)).await?.into_iter().map(to_line).collect())
    }

    pub async fn get_batches_of_report(&self, run: &str, report_hash: &str) -> Result<Vec<u64>> {
        let rows = self.read(sql!(
            "SELECT number FROM batches WHERE run = $1 AND report = $2 ORDER BY number",
            run,
            report_hash
        ));
        Ok(rows.await?.into_iter().map(|mut row| row.number()).collect())
    }

    pub async fn get_inline_writes(&self, run: &str) -> Result<Option<Sealed>> {
        let row = self.read_one(sql!("SELECT inline_writes FROM runs WHERE id = $1", run)).await?;
        Ok(row.and_then(|mut row| row.sealed()))
    }

    /// From the write with the number `first` on.
    pub async fn get_writes(&self, run: &str, status: Option<&str>, first: u64, limit: u64) -> Result<Vec<Sealed>> {
        let text = "SELECT body FROM writes WHERE run = $1 AND number >= $2 AND status = coalesce($4, status) ORDER BY number LIMIT $3";
        Ok(self
            .read(sql!(text, run, first, limit, status))
            .await?
            .into_iter()
            .filter_map(|mut row| row.sealed())
            .collect())
    }

    /// The write with this id, and the latest one in doubt with each of the other hashes.
    pub async fn find_writes(&self, run: &str, [id, occurrence, content]: [String; 3]) -> Result<Vec<Sealed>> {
        let text = "SELECT body FROM writes /*+ INDEXED BY writes_by_id +*/ WHERE run = $1 AND id_hash = $2
            UNION ALL SELECT * FROM (SELECT body FROM writes /*+ INDEXED BY writes_by_occurrence +*/
                WHERE run = $1 AND occurrence_hash = $3 ORDER BY number DESC LIMIT 1) AS a
            UNION ALL SELECT * FROM (SELECT body FROM writes /*+ INDEXED BY writes_by_content +*/
                WHERE run = $1 AND content_hash = $4 ORDER BY number DESC LIMIT 1) AS b";
        Ok(self
            .read(sql!(text, run, id, occurrence, content))
            .await?
            .into_iter()
            .filter_map(|mut row| row.sealed())
            .collect())
    }

    /// The name and the run of each claim among `names` that is not released.
    pub async fn find_key_claims(&self, names: &[String]) -> Result<Vec<(String, String)>> {
        let text = "SELECT name, run FROM key_claims WHERE name = $1 AND state <> 'released'";
        let rows = self.read_all(names.iter().map(|name| sql!(text, name.as_str())).collect()).await?;
        Ok(rows.into_iter().map(|mut row| (row.text(), row.text())).collect())
    }

    /// Claims a key, durably. If it is taken, returns the run that has it and the state of that claim.
    pub async fn claim_key(&self, name: &str, run: &str, owner: &str) -> Result<Option<(String, String)>> {
        let claim = "INSERT INTO key_claims VALUES ($1, $2, $3, 'active') ON CONFLICT (name) DO UPDATE SET run = $2, owner = $3,
              state = CASE WHEN key_claims.state = 'released' THEN 'active' ELSE key_claims.state END
            WHERE key_claims.state = 'released' OR key_claims.run = $2 AND key_claims.owner = $3 AND key_claims.state IN ('active', 'held')";
        while self.write([sql!(claim, name, run, owner)]).await?.count == 0 {
            let holder =
                self.read_one(sql!("SELECT run, state FROM key_claims WHERE name = $1 AND state <> 'released'", name));
            if let Some(mut row) = holder.await? {
                return Ok(Some((row.text(), row.text())));
            }
        }
        Ok(None)
    }
}
