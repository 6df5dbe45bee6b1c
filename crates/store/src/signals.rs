//! Signals and questions.
//!
//! A signal and the commit that parks its run both change the run's row, so one of them sees the other: either the
//! signal finds the run parked and makes it due, or the commit finds more signals than the run has seen.

use crate::claims::{to_saved_run, with_saved_columns};
use crate::sql::{Statement, sql};
use crate::{AuditEntry, Result, SavedRun, Store, postgres};
use retoma_mask::{Masked, Sealed};

pub struct NewSignal<'a> {
    pub run: &'a str,
    /// A second signal with this name is not stored.
    pub name: &'a str,
    pub body: Sealed,
    /// The question that it answers, which must be open.
    pub question: Option<u64>,
    /// The most that the run's unconsumed signals may take.
    pub max_bytes: u64,
    /// If true, this process takes the run if it is parked.
    pub claims: bool,
    pub audit_entry: Option<AuditEntry>,
}

pub enum SignalReceipt {
    /// With the run, if it was claimed.
    Stored(Option<Box<SavedRun>>),
    Repeated,
    Refused,
}

/// What checking a signal needs to know of its run.
pub struct Recipient {
    pub flow: String,
    pub version: String,
    pub status: String,
    /// False once it can never go on.
    pub has_state: bool,
}

pub struct StoredQuestion {
    pub number: u64,
    pub body: Masked<String>,
    pub screenshot: Option<Sealed>,
}

impl StoredQuestion {
    pub(crate) fn create_insert(self, run: &str) -> Statement {
        sql!(
            "INSERT INTO questions VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            run,
            self.number,
            self.body,
            self.screenshot
        )
    }
}

pub(crate) fn close_question(run: &str, number: u64) -> Statement {
    sql!("DELETE FROM questions WHERE run = $1 AND number = $2", run, number)
}

pub(crate) fn consume_signal(run: &str, name: &str) -> [Statement; 2] {
    let size = "UPDATE runs SET signal_bytes = signal_bytes - coalesce((SELECT length(body) FROM signals WHERE run = $1 AND name = $2), 0)
                WHERE id = $1 AND state IS NOT NULL";
    [sql!(size, run, name), sql!("UPDATE signals SET body = NULL WHERE run = $1 AND name = $2", run, name)]
}

impl Store {
    pub async fn get_recipient(&self, run: &str) -> Result<Option<Recipient>> {
        let text = "SELECT flow, version, status, CAST(CASE WHEN state IS NULL THEN 0 ELSE 1 END AS BIGINT) FROM runs WHERE id = $1";
        let row = self.read_one(sql!(text, run)).await?;
        Ok(row.map(|mut row| Recipient {
            flow: row.text(),
            version: row.text(),
            status: row.text(),
            has_state: row.number() != 0,
        }))
    }

    pub async fn add_signal(&self, signal: NewSignal<'_>) -> Result<SignalReceipt> {
        let NewSignal { run, name, body, question, max_bytes, claims, audit_entry } = signal;
        let (size, node) = (body.get_size() as u64, self.node());
        let guard = "INSERT INTO signals SELECT id, $2, signal_count + 1, $3 FROM runs
                     WHERE id = $1 AND state IS NOT NULL AND signal_bytes + $4 <= $5
                       AND (CAST($6 AS BIGINT) IS NULL OR EXISTS (SELECT 1 FROM questions WHERE run = $1 AND number = $6))
                     {for_update} ON CONFLICT DO NOTHING";
        let count = "UPDATE runs SET signal_count = signal_count + 1, signal_bytes = signal_bytes + $2,
                       wake_at = CASE WHEN owner IS NULL AND served = 1 AND status = 'WAITING' THEN $3 ELSE wake_at END
                     WHERE id = $1";
        let claim = with_saved_columns!(
            "UPDATE runs SET owner = $2, epoch = epoch + 1, wake_at = NULL
             WHERE id = $1 AND owner IS NULL AND served = 1 AND status = 'WAITING' RETURNING",
            ""
        );
        let mut all = vec![sql!(guard, run, name, body, size, max_bytes, question)];
        all.extend(claims.then(|| sql!(claim, run, node)));
        all.push(sql!(count, run, size, self.now()));
        all.extend(question.map(|number| close_question(run, number)));
        all.extend(audit_entry.map(AuditEntry::create_insert));
        all.extend(self.has_leases().then(|| postgres::notify_owner(run, node)));
        all.extend((self.has_leases() && !claims).then(|| postgres::announce_if_due(run, u64::MAX)));
        let mut reply = self.write(all).await?;
        if reply.count > 0 {
            return Ok(SignalReceipt::Stored(reply.rows.pop().map(|row| Box::new(to_saved_run(row)))));
        }
        let earlier = self.read_one(sql!("SELECT number FROM signals WHERE run = $1 AND name = $2", run, name)).await?;
        Ok(if earlier.is_some() { SignalReceipt::Repeated } else { SignalReceipt::Refused })
    }

    /// How many signals a run has been sent, and the names and bodies of the unconsumed ones after the first `seen_count`.
    pub async fn get_signals(&self, run: &str, seen_count: u64) -> Result<(u64, Vec<(String, Sealed)>)> {
        let text = "SELECT signal_count, name, body FROM runs LEFT JOIN signals /*+ INDEXED BY signals_pending +*/
                    ON run = id AND number > $2 AND body IS NOT NULL WHERE id = $1 ORDER BY number";
        let (mut count, mut signals) = (seen_count, Vec::new());
        for mut row in self.read(sql!(text, run, seen_count)).await? {
            count = row.number();
            signals.extend(row.maybe_text().zip(row.sealed()));
        }
        Ok((count, signals))
    }

    /// For each run of this process that has been sent signals, their number.
    pub async fn get_own_signal_counts(&self) -> Result<Vec<(String, u64)>> {
        let rows = self
            .read(sql!("SELECT id, signal_count FROM runs WHERE owner = $1 AND signal_count > 0", self.node()))
            .await?;
        Ok(rows.into_iter().map(|mut row| (row.text(), row.number())).collect())
    }

    /// The next run of this process that another node has sent a signal or a cancel to.
    pub async fn wait_for_notification(&self) -> String {
        self.notifications.lock().await.recv().await.unwrap_or_default()
    }

    /// The open questions of live runs, oldest run first, each with its run. `after` is a run and a question's number.
    pub async fn list_questions(
        &self,
        run: Option<&str>,
        after: (&str, u64),
        limit: u64,
    ) -> Result<Vec<(String, Masked<String>)>> {
        let text = "SELECT run, body FROM questions WHERE (run, number) > ($1, $2) AND run <= $3
                    AND (SELECT status FROM runs WHERE id = run) IN ('QUEUED', 'RUNNING', 'WAITING') ORDER BY run, number LIMIT $4";
        // Every id sorts before `~`.
        let rows = self.read(sql!(text, run.unwrap_or(after.0), after.1, run.unwrap_or("~"), limit)).await?;
        Ok(rows.into_iter().map(|mut row| (row.text(), row.masked())).collect())
    }

    pub async fn get_question_screenshot(&self, run: &str, number: u64) -> Result<Option<Sealed>> {
        let row =
            self.read_one(sql!("SELECT screenshot FROM questions WHERE run = $1 AND number = $2", run, number)).await?;
        Ok(row.and_then(|mut row| row.sealed()))
    }
}
