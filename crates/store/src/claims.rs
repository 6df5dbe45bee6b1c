//! Who drives which run.

use crate::outbox::create_message_insert;
use crate::sql::{Row, Statement, sql};
use crate::sqlite::Presence;
use crate::{AuditEntry, Location, Result, Store, StoredRecord, postgres};
use retoma_mask::{Masked, Sealed};
use retoma_model::Millis;

/// A run as it was last committed, apart from its records.
#[derive(Debug)]
pub struct SavedRun {
    pub id: String,
    pub flow: String,
    pub status: String,
    pub version: String,
    pub served: bool,
    pub owner: Option<String>,
    pub epoch: u64,
    revision: u64,
    pub crashes: u64,
    pub updated_at: Millis,
    pub wake_at: Option<Millis>,
    pub state_format: u64,
    pub state: Option<Sealed>,
    pub inline_writes: Option<Sealed>,
    pub restored_at: Option<Millis>,
    /// The size of its records, which loading it takes in.
    pub record_bytes: u64,
}

macro_rules! with_saved_columns {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " id, flow, status, version, served, owner, epoch, revision, crashes, updated_at, wake_at, state_format, state, inline_writes, restored_at,
              (SELECT CAST(coalesce(sum(length(body)), 0) AS BIGINT) FROM records WHERE records.run = runs.id) ",
            $after
        )
    };
}

pub(crate) use with_saved_columns;

pub(crate) fn to_saved_run(mut row: Row) -> SavedRun {
    SavedRun {
        id: row.text(),
        flow: row.text(),
        status: row.text(),
        version: row.text(),
        served: row.number() != 0,
        owner: row.maybe_text(),
        epoch: row.number(),
        revision: row.number(),
        crashes: row.number(),
        updated_at: row.number(),
        wake_at: row.maybe_number(),
        state_format: row.number(),
        state: row.sealed(),
        inline_writes: row.sealed(),
        restored_at: row.maybe_number(),
        record_bytes: row.number(),
    }
}

pub(crate) fn withdraw_cancel(run: &str) -> Statement {
    sql!("DELETE FROM inbox WHERE run = $1 AND kind IN ('cancel', 'forced_cancel')", run)
}

impl Store {
    pub async fn get_saved_run(&self, run: &str) -> Result<Option<SavedRun>> {
        Ok(self.read_one(sql!(with_saved_columns!("SELECT", "FROM runs WHERE id = $1"), run)).await?.map(to_saved_run))
    }

    pub async fn get_records(&self, run: &str) -> Result<Vec<StoredRecord>> {
        let rows =
            self.read(sql!("SELECT name, part, body FROM records WHERE run = $1 ORDER BY name, part", run)).await?;
        Ok(rows
            .into_iter()
            .filter_map(|mut row| Some(StoredRecord { name: row.text(), part: row.number(), body: row.sealed()? }))
            .collect())
    }

    pub async fn is_alive(&self, node: &str) -> Result<bool> {
        match &self.shared.location {
            Location::Directory(directory) => Ok(Presence::is_alive(directory, node)),
            Location::Postgres(..) => Ok(self.read_one(postgres::node_is_alive(node)).await?.is_some()),
        }
    }

    pub async fn has_other_processes(&self) -> Result<bool> {
        let nodes = match &self.shared.location {
            Location::Directory(directory) => Presence::list_nodes(directory),
            Location::Postgres(..) => {
                self.read(sql!("SELECT id FROM nodes")).await?.into_iter().map(|mut row| row.text()).collect()
            }
        };
        for node in nodes.iter().filter(|node| **node != self.shared.node) {
            if self.is_alive(node).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes a run, if nothing has touched it since it was read. Gives the epoch to commit under.
    pub async fn claim_run(&self, run: &SavedRun) -> Result<Option<u64>> {
        let text = "UPDATE runs SET owner = $2, epoch = epoch + 1, wake_at = NULL WHERE id = $1 AND epoch = $3 AND revision = $4";
        let reply = self.write([sql!(text, &*run.id, &*self.shared.node, run.epoch, run.revision)]).await?;
        Ok((reply.count > 0).then_some(run.epoch + 1))
    }

    /// For each flow that has released runs, when the first is due. It reads two index entries for each.
    pub async fn get_wake_times(&self) -> Result<Vec<(String, Millis)>> {
        let text = "WITH RECURSIVE flows (name) AS (
                SELECT (SELECT flow FROM runs /*+ INDEXED BY runs_due +*/ WHERE wake_at IS NOT NULL ORDER BY flow, wake_at LIMIT 1)
                UNION ALL SELECT (SELECT flow FROM runs /*+ INDEXED BY runs_due +*/ WHERE wake_at IS NOT NULL AND flow > name
                    ORDER BY flow, wake_at LIMIT 1) FROM flows WHERE name IS NOT NULL)
            SELECT name, (SELECT wake_at FROM runs /*+ INDEXED BY runs_due +*/ WHERE wake_at IS NOT NULL AND flow = name ORDER BY wake_at LIMIT 1)
            FROM flows WHERE name IS NOT NULL";
        Ok(self.read(sql!(text)).await?.into_iter().map(|mut row| (row.text(), row.number())).collect())
    }

    /// Returns when a node has announced a due run.
    pub async fn wait_for_due_runs(&self) {
        self.shared.notifier.due_runs.notified().await;
    }

    /// Takes the runs of a flow that have been due longest.
    pub async fn claim_due_runs(&self, flow: &str, limit: u64) -> Result<Vec<SavedRun>> {
        let text = with_saved_columns!(
            "UPDATE runs SET owner = $1, epoch = epoch + 1, wake_at = NULL WHERE id IN (SELECT id FROM runs /*+ INDEXED BY runs_due +*/
               WHERE flow = $3 AND wake_at <= $2 ORDER BY wake_at LIMIT $4 {skip_locked}) RETURNING",
            ""
        );
        let reply = self.write([sql!(text, &*self.shared.node, self.now(), flow, limit)]).await?;
        Ok(reply.rows.into_iter().map(to_saved_run).collect())
    }

    /// Gives a claim up without a commit. A server takes the run again at `wake_at`.
    pub async fn release_run(&self, run: &str, epoch: u64, wake_at: Millis) -> Result<()> {
        let text = "UPDATE runs SET owner = NULL, epoch = epoch + 1, wake_at = CASE WHEN served = 1 THEN CAST($3 AS BIGINT) END
                    WHERE id = $1 AND epoch = $2 AND owner IS NOT NULL";
        self.write([sql!(text, run, epoch, wake_at)]).await.map(drop)
    }

    /// Ends a claimed run without changing its state. Returns false if the claim has passed to another process.
    pub async fn end_run(
        &self,
        run: &str,
        epoch: u64,
        status: &str,
        [note, result]: [Masked<String>; 2],
        alerts: Vec<(u64, Masked<String>)>,
    ) -> Result<bool> {
        let text = "UPDATE runs SET status = $3, note = $4, result = $5, updated_at = $6, owner = NULL, wake_at = NULL,
                    revision = revision + 1 WHERE id = $1 AND epoch = $2";
        let mut all = vec![sql!(text, run, epoch, status, note, result, self.now())];
        all.extend(alerts.into_iter().map(|alert| create_message_insert(run, alert, self.now())));
        Ok(self.write(all).await?.count > 0)
    }

    /// The runs that the store holds to be this process's, each with its epoch.
    pub async fn get_own_runs(&self) -> Result<Vec<(String, u64)>> {
        let rows = self.read(sql!("SELECT id, epoch FROM runs WHERE owner = $1", &*self.shared.node)).await?;
        Ok(rows.into_iter().map(|mut row| (row.text(), row.number())).collect())
    }

    /// Makes the served runs of dead processes due. Gives how many.
    ///
    /// A run that has had `prompt_crashes` in a row is due at a random time, in a span that doubles with each crash.
    pub async fn release_runs_of_dead_nodes(&self, prompt_crashes: u64) -> Result<u64> {
        let owners = if self.has_leases() {
            self.write([postgres::drop_lapsed_nodes()]).await?;
            sql!(
                "SELECT DISTINCT owner FROM runs WHERE owner IS NOT NULL AND served = 1 AND owner NOT IN (SELECT id FROM nodes)"
            )
        } else {
            sql!("SELECT DISTINCT owner FROM runs WHERE owner IS NOT NULL AND served = 1")
        };
        let mut released = 0;
        for owner in self.read(owners).await?.into_iter().map(|mut row| row.text()) {
            if !self.is_alive(&owner).await? {
                let text = "UPDATE runs SET owner = NULL, epoch = epoch + 1, crashes = crashes + 1, wake_at = CASE WHEN crashes < $2
                              THEN updated_at ELSE $3 + {random} % (1000 << CAST(crashes AS INTEGER)) END
                            WHERE id IN (SELECT id FROM runs WHERE owner = $1 AND served = 1 {skip_locked})
                            AND $1 NOT IN (SELECT id FROM nodes)";
                released += self.write([sql!(text, &*owner, prompt_crashes, self.now())]).await?.count;
            }
        }
        Ok(released)
    }

    /// Asks whoever drives a run to cancel it.
    pub async fn request_cancel(&self, run: &str, is_forced: bool, entry: Option<AuditEntry>) -> Result<()> {
        let kind = if is_forced { "forced_cancel" } else { "cancel" };
        let mut all =
            vec![sql!("INSERT INTO inbox VALUES ($1, $2) ON CONFLICT (run, kind) DO UPDATE SET kind = $2", run, kind)];
        all.extend(entry.map(AuditEntry::create_insert));
        all.extend(self.has_leases().then(|| postgres::notify_owner(run, self.node())));
        self.write(all).await.map(drop)
    }

    pub async fn withdraw_cancel(&self, run: &str) -> Result<()> {
        self.write([withdraw_cancel(run)]).await.map(drop)
    }

    /// The runs to cancel, each with whether that is forced.
    pub async fn get_cancel_requests(&self) -> Result<Vec<(String, bool)>> {
        let rows = self.read(sql!("SELECT run, kind FROM inbox WHERE kind IN ('cancel', 'forced_cancel')")).await?;
        Ok(rows.into_iter().map(|mut row| (row.text(), row.text() == "forced_cancel")).collect())
    }
}
