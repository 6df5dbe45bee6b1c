//! Removes what is no longer needed.

use super::{RunRepository, format_id_prefix};
use crate::files::COPY_MARKER;
use crate::{Error, Result, vault, version};
use retoma_machine::Status;
use retoma_model::Millis;

const BATCH_SIZE: u64 = 500;
/// A younger run may have files, and no first commit yet.
const STRAY_FILES_AGE: Millis = 3_600_000;
/// How long a version that a run has is not looked at again.
const VERSION_CHECK_INTERVAL: Millis = 24 * 3_600_000;

#[derive(Debug, Default, PartialEq)]
pub struct PrunedCounts {
    pub runs: u64,
    pub remembered_values: u64,
    pub versions: u64,
}

impl RunRepository {
    /// Removes the runs that ended longer ago than `age`, expired remembered values, and versions of flows that no run has.
    pub async fn prune(&self, age: Millis) -> Result<PrunedCounts> {
        let (before, mut counts) = (self.now().saturating_sub(age), PrunedCounts::default());
        for status in Status::ALL.into_iter().filter(|status| !status.is_live()) {
            counts.runs += self.prune_runs(status, before).await?;
        }
        while let count @ 1.. = self.store.remove_expired_values(vault::MEMORY, BATCH_SIZE).await? {
            counts.remembered_values += count;
        }
        while self.store.remove_expired_values(vault::TOKENS, BATCH_SIZE).await? > 0 {}
        if self.store.has_leases() {
            self.prune_stray_files(&format_id_prefix(before.min(self.now() - STRAY_FILES_AGE))).await?;
        }
        counts.versions =
            self.store.remove_unused_versions(version::SPACE, self.now() + VERSION_CHECK_INTERVAL).await?;
        Ok(counts)
    }

    /// Removes this node's copies of the files of runs that another node has pruned. Other stores may share the directory.
    async fn prune_stray_files(&self, id_before: &str) -> Result<()> {
        self.store.remove_orphan_file_changes(id_before).await?;
        let (store_id, entries) = (self.store.get_id().await?, self.get_run_directory("").read_dir());
        for entry in entries.into_iter().flatten().flatten() {
            if let Some(run) = entry.file_name().to_str().filter(|run| *run < id_before)
                && tokio::fs::read_to_string(entry.path().join(COPY_MARKER))
                    .await
                    .is_ok_and(|copy| copy.starts_with(store_id))
                && self.store.get_status(run).await?.is_none()
            {
                tokio::fs::remove_dir_all(entry.path()).await.ok();
            }
        }
        Ok(())
    }

    async fn prune_runs(&self, status: Status, before: Millis) -> Result<u64> {
        let (id_before, mut batch_size, mut removed_count) = (format_id_prefix(before + 1), BATCH_SIZE, 0);
        loop {
            let ids = match self.store.remove_runs(status.as_str(), before, &id_before, batch_size).await {
                // On a full disk the log has room only for small transactions, and only after a checkpoint.
                Err(retoma_store::Error::Unavailable(_)) if batch_size > 1 => {
                    batch_size = batch_size.div_ceil(4);
                    continue;
                }
                Ok(ids) if ids.is_empty() => return Ok(removed_count),
                result => result.map_err(Error::from)?,
            };
            removed_count += ids.len() as u64;
            let directories: Vec<_> = ids.iter().map(|id| self.get_run_directory(id)).collect();
            let remove_all = || directories.into_iter().for_each(|directory| _ = std::fs::remove_dir_all(directory));
            tokio::task::spawn_blocking(remove_all).await.ok();
        }
    }
}
