//! The log of changes to a run's files.

use crate::sql::{Statement, sql};
use crate::{Result, Store};
use retoma_mask::Sealed;
use std::ops::Range;

/// The name of the record that says which part of the log counts.
pub const FILES_RECORD: &str = "files";

/// What a commit does to the log.
#[derive(Default)]
pub struct FileUpdate {
    pub changes: Vec<(u64, Sealed)>,
    /// `None` removes the record.
    pub record: Option<Sealed>,
    /// If set, the changes outside it are deleted.
    pub kept: Option<Range<u64>>,
}

/// An earlier owner may have left a change of this number that it never committed.
fn create_upsert(run: &str, (number, body): (u64, Sealed)) -> Statement {
    sql!(
        "INSERT INTO file_changes VALUES ($1, $2, $3) ON CONFLICT (run, number) DO UPDATE SET body = $3",
        run,
        number,
        body
    )
}

impl FileUpdate {
    pub(crate) fn add_statements(self, run: &str, statements: &mut Vec<Statement>) {
        statements.extend(self.changes.into_iter().map(|change| create_upsert(run, change)));
        let text = "DELETE FROM file_changes WHERE run = $1 AND (number < $2 OR number >= $3)";
        statements.extend(self.kept.map(|kept| sql!(text, run, kept.start, kept.end)));
        let put = "INSERT INTO records VALUES ($1, $2, 0, $3) ON CONFLICT (run, name, part) DO UPDATE SET body = $3";
        statements.push(match self.record {
            Some(body) => sql!(put, run, FILES_RECORD, body),
            None => sql!("DELETE FROM records WHERE run = $1 AND name = $2", run, FILES_RECORD),
        });
    }
}

/// It gives a row unless the run has passed to another process. The run need not be stored yet.
fn check_epoch(run: &str, epoch: u64) -> Statement {
    sql!(
        "SELECT CAST(1 AS BIGINT) WHERE coalesce((SELECT epoch FROM runs WHERE id = $1 {for_update}), $2) = $2",
        run,
        epoch
    )
}

/// The writes return false if the run has passed to another process.
impl Store {
    /// Stores changes ahead of the commit that makes them count, so that no transaction holds a large file.
    pub async fn put_file_changes(&self, run: &str, epoch: u64, changes: &[(u64, Sealed)]) -> Result<bool> {
        let upserts = changes.iter().map(|change| create_upsert(run, change.clone()));
        Ok(self.write([check_epoch(run, epoch)].into_iter().chain(upserts).collect::<Vec<_>>()).await?.count > 0)
    }

    /// Applies an update outside a commit.
    pub async fn update_files(&self, run: &str, epoch: u64, update: FileUpdate) -> Result<bool> {
        let mut all = vec![check_epoch(run, epoch)];
        update.add_statements(run, &mut all);
        Ok(self.write(all).await?.count > 0)
    }

    /// In order.
    pub async fn get_file_changes(&self, run: &str, numbers: Range<u64>) -> Result<Vec<Sealed>> {
        let text = "SELECT body FROM file_changes WHERE run = $1 AND number >= $2 AND number < $3 ORDER BY number";
        let rows = self.read(sql!(text, run, numbers.start, numbers.end)).await?;
        Ok(rows.into_iter().filter_map(|mut row| row.sealed()).collect())
    }

    /// Removes the changes that were stored ahead of a first commit which never came, for runs with an id below `id_before`.
    pub async fn remove_orphan_file_changes(&self, id_before: &str) -> Result<()> {
        let text = "SELECT run FROM file_changes WHERE run < $1 AND number = 0 AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run)";
        for mut row in self.read(sql!(text, id_before)).await? {
            self.write([sql!("DELETE FROM file_changes WHERE run = $1", row.text())]).await?;
        }
        Ok(())
    }
}
