//! One run's progress, as one durable change.

use crate::claims::withdraw_cancel;
use crate::outbox::create_message_insert;
use crate::signals::{close_question, consume_signal};
use crate::sql::{Cell, Statement, sql};
use crate::values::create_upsert;
use crate::{AuditEntry, FileUpdate, LedgerUpdate, Result, Store, StoredQuestion, StoredValue, postgres};
use retoma_mask::{Masked, Sealed};
use retoma_model::{Millis, json_text};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Commit {
    pub run: String,
    /// The claim under which it is made.
    pub epoch: u64,
    /// Only in a run's first commit.
    pub new: Option<NewRun>,
    pub status: &'static str,
    /// Of the flow.
    pub version: String,
    /// Servers take it up when it is due or its owner dies.
    pub served: bool,
    /// True if the last commit under this claim was of a running run, as this one is.
    pub stays_running: bool,
    /// Gives the claim up.
    pub releases: bool,
    /// When a server should take the run up, once it is released.
    pub wake_at: Option<Millis>,
    /// Set if it is released to wait. It is due at once if it has been sent more signals than this.
    pub seen_signal_count: Option<u64>,
    pub consumed_signals: Vec<String>,
    pub questions: Vec<StoredQuestion>,
    /// The numbers of the questions that no longer wait.
    pub closed_questions: Vec<u64>,
    pub withdraws_cancel: bool,
    /// If true, resets `runs.crashes` to 0.
    pub resets_crashes: bool,
    /// A line for lists.
    pub note: Masked<String>,
    pub result: Masked<String>,
    /// Set if they have changed.
    pub labels: Option<Masked<BTreeMap<String, String>>>,
    /// `None` once the run can never go on.
    pub state: Option<Sealed>,
    pub state_format: u64,
    /// JSON lists of events, each with the number of its first.
    pub events: Vec<(u64, Masked<String>)>,
    /// Drops every record but those of these names.
    pub keeps_only: Option<[&'static str; 3]>,
    pub deleted_records: Vec<String>,
    pub records: Vec<StoredRecord>,
    pub evidence: Vec<StoredEvidence>,
    /// Alerts for the outbox, each with its number in the run.
    pub alerts: Vec<(u64, Masked<String>)>,
    /// Values that outlive the run.
    pub values: Vec<StoredValue>,
    /// All its writes, if they have no rows of their own.
    pub inline_writes: Option<Sealed>,
    pub ledger: Vec<LedgerUpdate>,
    pub files: Option<FileUpdate>,
    /// The start or the resume that this commit makes durable.
    pub audit_entry: Option<AuditEntry>,
}

pub struct NewRun {
    pub flow: String,
    pub created_at: Millis,
    /// No second run starts under the same name.
    pub start_name: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct StoredRecord {
    pub name: String,
    pub part: u64,
    pub body: Sealed,
}

#[derive(Debug, PartialEq)]
pub struct StoredEvidence {
    /// From 1.
    pub number: u64,
    pub step: String,
    pub attempt: u64,
    pub report: Masked<String>,
    pub screenshot: Option<Vec<u8>>,
    /// The index of its item.
    pub item: Option<u64>,
}

/// A commit that can be sent again when its answer was lost. Applying it twice changes nothing more.
#[derive(Clone)]
pub struct Prepared(Arc<[Statement]>);

impl Store {
    pub fn prepare(&self, commit: Commit) -> Prepared {
        let Commit { run, epoch, status, version, served, wake_at, note, result, state, state_format, .. } = commit;
        let (run, version, now) = (run.as_str(), version.as_str(), self.now());
        let owner = (!commit.releases).then_some(self.shared.node.as_str());
        let mut all = Vec::new();
        match commit.new {
            Some(NewRun { flow, created_at, start_name }) => {
                all.extend(start_name.map(|name| {
                    sql!("INSERT INTO starts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET run = $2 WHERE starts.run = $2", &*name, run)
                }));
                all.push(sql!(
                    "INSERT INTO runs VALUES ($1, $2, $3, $4, $5, $6, $7, 0, 0, $8, $9, $10, $11, $12, $13, $14, $15, NULL, 0, 0, NULL)
                     ON CONFLICT (id) DO UPDATE SET revision = runs.revision + 1 WHERE runs.epoch = $7",
                    run, &*flow, status, version, served, owner, epoch, wake_at, created_at, now, note, result, state, state_format,
                    commit.inline_writes
                ));
            }
            // Naming an indexed column would rewrite its index even with the same value.
            None if commit.stays_running => all.push(sql!(
                "UPDATE runs SET version = $3, updated_at = $4, note = $5, result = $6, state = $7, revision = revision + 1,
                   crashes = crashes * $8, inline_writes = $9 WHERE id = $1 AND epoch = $2",
                run, epoch, version, now, note, result, state, !commit.resets_crashes, commit.inline_writes
            )),
            None => all.push(sql!(
                "UPDATE runs SET status = $3, version = $4, owner = $5, updated_at = $7, note = $8, result = $9,
                   wake_at = CASE WHEN signal_count > $15 THEN CAST($7 AS BIGINT) ELSE CAST($6 AS BIGINT) END,
                   state = $10, revision = revision + 1, crashes = crashes * $11, served = $12, state_format = $13, inline_writes = $14
                 WHERE id = $1 AND epoch = $2",
                run, epoch, status, version, owner, wake_at, now, note, result, state, !commit.resets_crashes, served, state_format,
                commit.inline_writes, commit.seen_signal_count
            )),
        }
        if let Some(labels) = commit.labels {
            all.push(sql!("UPDATE runs SET labels = $2 WHERE id = $1", run, labels.derive(json_text)));
            all.push(sql!("DELETE FROM label_terms WHERE run = $1", run));
            let terms = labels
                .iter()
                .flat_map(|(name, value)| [value.to_lowercase(), format!("{name}={value}").to_lowercase()]);
            all.extend(
                terms.map(|term| sql!("INSERT INTO label_terms VALUES ($1, $2) ON CONFLICT DO NOTHING", term, run)),
            );
        }
        all.extend(commit.events.into_iter().map(|(first, events)| {
            sql!("INSERT INTO journal VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", run, first, events)
        }));
        all.extend(commit.keeps_only.map(|[first, second, third]| {
            sql!("DELETE FROM records WHERE run = $1 AND name NOT IN ($2, $3, $4)", run, first, second, third)
        }));
        all.extend(commit.consumed_signals.iter().flat_map(|name| consume_signal(run, name)));
        all.extend(commit.questions.into_iter().map(|question| question.create_insert(run)));
        all.extend(commit.closed_questions.into_iter().map(|number| close_question(run, number)));
        all.extend(commit.withdraws_cancel.then(|| withdraw_cancel(run)));
        all.extend(
            commit
                .deleted_records
                .iter()
                .map(|name| sql!("DELETE FROM records WHERE run = $1 AND name = $2", run, &**name)),
        );
        all.extend(commit.records.into_iter().map(|StoredRecord { name, part, body }| {
            sql!(
                "INSERT INTO records VALUES ($1, $2, $3, $4) ON CONFLICT (run, name, part) DO UPDATE SET body = $4",
                run,
                &*name,
                part,
                body
            )
        }));
        all.extend(commit.evidence.into_iter().map(
            |StoredEvidence { number, step, attempt, report, screenshot, item }| {
                let text = "INSERT INTO evidence VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING";
                sql!(
                    text,
                    run,
                    number,
                    &*step,
                    attempt,
                    screenshot.is_some(),
                    report,
                    screenshot.map(Cell::Bytes),
                    item
                )
            },
        ));
        all.extend(commit.alerts.into_iter().map(|alert| create_message_insert(run, alert, now)));
        all.extend(commit.audit_entry.map(AuditEntry::create_insert));
        commit.files.into_iter().for_each(|update| update.add_statements(run, &mut all));
        let may_be_due = wake_at.is_some_and(|time| time <= now) || commit.seen_signal_count.is_some();
        all.extend((may_be_due && self.has_leases()).then(|| postgres::announce_if_due(run, now)));
        all.extend(commit.values.into_iter().map(create_upsert));
        commit.ledger.into_iter().for_each(|update| update.add_statements(run, &mut all));
        Prepared(all.into())
    }

    /// Returns once it is on disk. False if the claim has passed to another process, or the start name is taken.
    pub async fn commit(&self, prepared: Prepared) -> Result<bool> {
        Ok(self.write(prepared.0).await?.count > 0)
    }

    pub async fn find_started_run(&self, start_name: &str) -> Result<Option<String>> {
        Ok(self.read_one(sql!("SELECT run FROM starts WHERE name = $1", start_name)).await?.map(|mut row| row.text()))
    }
}
