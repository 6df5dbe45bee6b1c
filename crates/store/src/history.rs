//! Reading runs, their events and their evidence, and removing old ones.

use crate::sql::{Row, sql};
use crate::{Result, Store, StoredEvidence};
use futures_util::future::try_join_all;
use retoma_mask::{Masked, Sealed};
use retoma_model::Millis;

const COMMON_LABEL_COUNT: u64 = 2000;

#[derive(Debug)]
pub struct RunLine {
    pub id: String,
    pub flow: String,
    pub status: String,
    pub served: bool,
    pub owner: Option<String>,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub note: Masked<String>,
    /// A JSON map, or empty.
    pub labels: Masked<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RunFilter<'a> {
    pub flow: Option<&'a str>,
    /// If it has any, only runs of these flows. The store leaves this to its caller.
    pub allowed_flows: &'a [String],
    pub status: Option<&'a str>,
    /// Only runs older than the one with this id.
    pub before: Option<&'a str>,
    /// Only runs whose id is at least this.
    pub from: Option<&'a str>,
    /// A label's value, or `name=value`.
    pub label: Option<&'a str>,
    /// Of the key of one of its items.
    pub key_hash: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub struct EvidenceLine {
    pub step: String,
    pub attempt: u64,
    pub image: bool,
}

macro_rules! newest_runs {
    ($condition:literal) => {
        concat!(
            "SELECT id, flow, status, served, owner, created_at, updated_at, note, labels FROM runs WHERE id < $1 AND id >= $2 ",
            $condition,
            " ORDER BY id DESC LIMIT $3"
        )
    };
}

/// It follows the index of terms, and so stops after a page, however many runs have the label.
const RUNS_WITH_LABEL: &str = "SELECT id, flow, status, served, owner, created_at, updated_at, note, labels
    FROM label_terms CROSS JOIN runs WHERE term = $4 AND run < $1 AND run >= $2 AND id = run
    AND flow = coalesce($5, flow) AND status = coalesce($6, status)
    AND (CAST($7 AS TEXT) IS NULL OR EXISTS (SELECT 1 FROM items WHERE key_hash = $7 AND items.run = id))
    ORDER BY label_terms.run DESC LIMIT $3";

fn run_line(mut row: Row) -> RunLine {
    RunLine {
        id: row.text(),
        flow: row.text(),
        status: row.text(),
        served: row.number() != 0,
        owner: row.maybe_text(),
        created_at: row.number(),
        updated_at: row.number(),
        note: row.masked(),
        labels: row.masked(),
    }
}

impl Store {
    /// Newest first, which is the order of ids.
    pub async fn list_runs(&self, filter: RunFilter<'_>, limit: u64) -> Result<Vec<RunLine>> {
        let (before, from) = (filter.before.unwrap_or("~"), filter.from.unwrap_or(""));
        let narrow_status = filter.status.filter(|status| *status != "SUCCEEDED" && filter.key_hash.is_none());
        if let Some((label, status)) = filter.label.zip(narrow_status)
            && self.is_common_label(label).await?
        {
            let text = newest_runs!(
                "AND status = $4 AND flow || '' = coalesce($5, flow) AND EXISTS (SELECT 1 FROM label_terms WHERE term = $6 AND run = id)"
            );
            let rows = self.read(sql!(text, before, from, limit, status, filter.flow, label.to_lowercase())).await?;
            return Ok(rows.into_iter().map(run_line).collect());
        }
        // With both filters, `|| ''` keeps the database off the index that would pass over the most runs.
        let statement = match (filter.flow, filter.status) {
            (flow, status) if let Some(label) = filter.label => {
                sql!(RUNS_WITH_LABEL, before, from, limit, label.to_lowercase(), flow, status, filter.key_hash)
            }
            (flow, status) if let Some(key_hash) = filter.key_hash => {
                let text = newest_runs!(
                    "AND id IN (SELECT run FROM items WHERE key_hash = $4) AND flow = coalesce($5, flow) AND status = coalesce($6, status)"
                );
                sql!(text, before, from, limit, key_hash, flow, status)
            }
            (None, None) => sql!(newest_runs!(""), before, from, limit),
            (Some(flow), None) => sql!(newest_runs!("AND flow = $4"), before, from, limit, flow),
            (None, Some(status)) => sql!(newest_runs!("AND status = $4"), before, from, limit, status),
            (Some(flow), Some(status @ "SUCCEEDED")) => {
                sql!(newest_runs!("AND flow = $4 AND status || '' = $5"), before, from, limit, flow, status)
            }
            (Some(flow), Some(status)) => {
                sql!(newest_runs!("AND flow || '' = $4 AND status = $5"), before, from, limit, flow, status)
            }
        };
        Ok(self.read(statement).await?.into_iter().map(run_line).collect())
    }

    /// If so, the index of statuses passes over fewer runs than that of terms.
    async fn is_common_label(&self, label: &str) -> Result<bool> {
        let text = "SELECT run FROM label_terms WHERE term = $1 LIMIT 1 OFFSET $2";
        Ok(self.read_one(sql!(text, label.to_lowercase(), COMMON_LABEL_COUNT)).await?.is_some())
    }

    /// Counts no further than `limit`.
    pub async fn count_runs(&self, status: &str, limit: u64) -> Result<u64> {
        let statement =
            sql!("SELECT count(*) FROM (SELECT id FROM runs WHERE status = $1 LIMIT $2) AS some_runs", status, limit);
        Ok(self.read_one(statement).await?.map_or(0, |mut row| row.number()))
    }

    pub async fn get_status(&self, run: &str) -> Result<Option<String>> {
        Ok(self.read_one(sql!("SELECT status FROM runs WHERE id = $1", run)).await?.map(|mut row| row.text()))
    }

    pub async fn get_flow(&self, run: &str) -> Result<Option<String>> {
        Ok(self.read_one(sql!("SELECT flow FROM runs WHERE id = $1", run)).await?.map(|mut row| row.text()))
    }

    pub async fn get_result(&self, run: &str) -> Result<Option<Masked<String>>> {
        Ok(self.read_one(sql!("SELECT result FROM runs WHERE id = $1", run)).await?.map(|mut row| row.masked()))
    }

    /// Up to `limit` lists of events, starting with the one that holds event `from`. Each comes with its first number.
    pub async fn get_events(&self, run: &str, from: u64, limit: u64) -> Result<Vec<(u64, Masked<String>)>> {
        let text = "SELECT first, events FROM journal WHERE run = $1
                    AND first >= (SELECT max(first) FROM journal WHERE run = $1 AND first <= $2) ORDER BY first LIMIT $3";
        Ok(self
            .read(sql!(text, run, from, limit))
            .await?
            .into_iter()
            .map(|mut row| (row.number(), row.masked()))
            .collect())
    }

    /// The records whose numbers are above `after`.
    pub async fn list_evidence(&self, run: &str, after: u64, limit: u64) -> Result<Vec<EvidenceLine>> {
        let text = "SELECT step, attempt, image FROM evidence WHERE run = $1 AND number > $2 ORDER BY number LIMIT $3";
        let rows = self.read(sql!(text, run, after, limit)).await?;
        Ok(rows
            .into_iter()
            .map(|mut row| EvidenceLine { step: row.text(), attempt: row.number(), image: row.number() != 0 })
            .collect())
    }

    /// The numbers of the latest records of the items that have this index in their batches.
    pub async fn find_item_evidence(&self, run: &str, index: u64, limit: u64) -> Result<Vec<u64>> {
        let text = "SELECT number FROM evidence /*+ INDEXED BY evidence_by_item +*/ WHERE run = $1 AND item = $2 ORDER BY number DESC LIMIT $3";
        Ok(self.read(sql!(text, run, index, limit)).await?.into_iter().map(|mut row| row.number()).collect())
    }

    pub async fn get_record_parts(&self, run: &str, name: &str) -> Result<Vec<Sealed>> {
        let rows =
            self.read(sql!("SELECT body FROM records WHERE run = $1 AND name = $2 ORDER BY part", run, name)).await?;
        Ok(rows.into_iter().filter_map(|mut row| row.sealed()).collect())
    }

    pub async fn get_evidence(&self, run: &str, number: u64) -> Result<Option<StoredEvidence>> {
        let row = self
            .read_one(sql!(
                "SELECT step, attempt, report, picture, item FROM evidence WHERE run = $1 AND number = $2",
                run,
                number
            ))
            .await?;
        Ok(row.map(|mut row| StoredEvidence {
            number,
            step: row.text(),
            attempt: row.number(),
            report: row.masked(),
            screenshot: row.maybe_bytes(),
            item: row.maybe_number(),
        }))
    }

    /// Removes up to `limit` runs that had a status before a time and hold no alert or key. Returns their ids.
    pub async fn remove_runs(&self, status: &str, before: Millis, id_before: &str, limit: u64) -> Result<Vec<String>> {
        let text = "SELECT id FROM runs WHERE status = $1 AND id < $2 AND updated_at < $3 AND owner IS NULL
                    AND id NOT IN (SELECT run FROM outbox)
                    AND id NOT IN (SELECT run FROM key_claims WHERE state IN ('active', 'held')) ORDER BY id LIMIT $4";
        let remove = async |run: String| {
            let of_run = [
                "DELETE FROM journal WHERE run = $1",
                "DELETE FROM records WHERE run = $1",
                "DELETE FROM evidence WHERE run = $1",
                "DELETE FROM starts WHERE run = $1",
                "DELETE FROM label_terms WHERE run = $1",
                "DELETE FROM inbox WHERE run = $1",
                "DELETE FROM batches WHERE run = $1",
                "DELETE FROM items WHERE run = $1",
                "DELETE FROM writes WHERE run = $1",
                "DELETE FROM signals WHERE run = $1",
                "DELETE FROM questions WHERE run = $1",
                "DELETE FROM file_changes WHERE run = $1",
            ];
            let guard = sql!(
                "DELETE FROM runs WHERE id = $1 AND status = $2 AND updated_at < $3 AND owner IS NULL",
                &*run,
                status,
                before
            );
            let reply =
                self.write([guard].into_iter().chain(of_run.map(|text| sql!(text, &*run))).collect::<Vec<_>>()).await?;
            Ok((reply.count > 0).then_some(run))
        };
        let old = self.read(sql!(text, status, id_before, before, limit)).await?;
        Ok(try_join_all(old.into_iter().map(|mut row| remove(row.text()))).await?.into_iter().flatten().collect())
    }
}
