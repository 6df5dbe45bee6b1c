//! Backups. One is an embedded store in a single file, so either store can be restored from it.

use crate::files::pack_directory;
use crate::run::end_stored_run;
use crate::store_access::StoreAccess;
use crate::{Actor, Engine, Error, Result, RunFilter, RunRepository, key};
use futures_util::future::try_join_all;
use retoma_machine::Status;
use retoma_model::ErrorKind;
use retoma_store::{FILE_NAME, Location, Store};
use serde_json::json;
use std::path::Path;
use std::sync::Arc;

const RUNS_PER_READ: u64 = 500;
const HELD: &str = "the run was restored from a backup, and may have gone further since; \
                    a resume goes on, with each of its next writes in doubt";

#[derive(Debug, Default)]
pub struct BackupSummary {
    /// Each run whose files are not in the backup, with the reason.
    pub runs_without_files: Vec<(String, String)>,
}

fn create_staging_directory(parent: &Path) -> Result<tempfile::TempDir> {
    let created = std::fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent));
    created.map_err(Error::for_file("write in", parent))
}

impl Engine {
    /// Writes one snapshot of the store, with the files of its runs, while other processes go on. The file appears only when whole.
    pub async fn back_up(&self, actor: &Actor, path: &Path) -> Result<BackupSummary> {
        if path.exists() {
            return Err(Error::Refused(format!("{} exists; choose another name", path.display())));
        }
        let path = std::path::absolute(path).map_err(Error::for_file("write", path))?;
        let (staging, mut summary) =
            (create_staging_directory(path.parent().unwrap_or(&path))?, BackupSummary::default());
        self.repository.record_action(actor, "store.backup", None, json!({"file": path})).await?;
        let store = Arc::new(Store::open(Location::Directory(staging.path().into())).await?);
        self.access.store.copy_to(&store).await?;
        let (key, observer, directory) = (self.access.key.clone(), self.access.observer.clone(), staging.path().into());
        let copy =
            Arc::new(StoreAccess { store, key, observer, directory, is_serving: false, is_draining: false.into() });
        // PostgreSQL has the files already.
        let directories =
            self.repository.get_run_directory("").read_dir().ok().filter(|_| !self.access.store.has_leases());
        for entry in directories.into_iter().flatten().flatten() {
            let run = entry.file_name().to_string_lossy().into_owned();
            let obstacle = pack_directory(&copy, &run, &entry.path()).await?;
            summary.runs_without_files.extend(obstacle.map(|obstacle| (run, obstacle)));
        }
        // Closing it moves its log into the file.
        drop(copy);
        let file = staging.path().join(FILE_NAME);
        if file.with_file_name(format!("{FILE_NAME}-wal")).metadata().is_ok_and(|log| log.len() > 0) {
            return Err(Error::File(format!("cannot finish {}; the disk may be full", path.display())));
        }
        let flush = |path| std::fs::File::open(path)?.sync_all();
        let published = std::fs::rename(file, &path).and_then(|()| path.ancestors().take(2).try_for_each(flush));
        published.map(|()| summary).map_err(Error::for_file("write", &path))
    }
}

/// Fills an empty store from a backup, in one transaction. Returns the number of live runs that it holds.
///
/// With `is_latest`, nothing has happened since the backup, so its runs go on as they were.
pub async fn restore(target: &RunRepository, actor: &Actor, path: &Path, is_latest: bool) -> Result<u64> {
    target.require_exclusive_access().await?;
    // Opening the copy migrates a backup of an older release.
    let staging = create_staging_directory(&target.directory)?;
    let copy = std::fs::File::create(staging.path().join(FILE_NAME))
        .and_then(|mut copy| std::io::copy(&mut std::fs::File::open(path)?, &mut copy));
    copy.map_err(Error::for_file("read", path))?;
    let refuse =
        |cause: &dyn std::fmt::Display| Error::Refused(format!("{} is not a whole backup: {cause}", path.display()));
    let source = match RunRepository::open(staging.path().to_str()).await {
        Err(Error::Store(retoma_store::Error::Unavailable(cause))) => {
            return Err(refuse(&cause.rsplit(": ").next().unwrap_or_default()));
        }
        other => other?,
    };
    source.store.get_shared(key::RECORD).await?.ok_or_else(|| refuse(&"it holds no store"))?;
    key::find(&source.store)
        .await
        .map_err(|cause| Error::Setup(cause.to_string().replace("this store", "the backup")))?;
    source.store.detach_copy(!is_latest).await?;
    let mut held_count = 0;
    for status in Status::ALL.into_iter().filter(|status| status.is_live() && !is_latest) {
        let filter = RunFilter { status: Some(status.as_str()), ..RunFilter::default() };
        while let runs = source.list_runs(filter, RUNS_PER_READ).await?
            && !runs.is_empty()
        {
            held_count += try_join_all(runs.iter().map(|run| hold_run(&source, &run.id))).await?.len() as u64;
        }
    }
    let detail = json!({"file": path, "latest": is_latest, "held_runs": held_count});
    source.record_action(actor, "store.restore", None, detail).await?;
    match source.store.copy_to(&target.store).await? {
        true => Ok(held_count),
        false => Err(Error::Refused("the store is not empty; restore into a new directory or a new database".into())),
    }
}

async fn hold_run(repository: &RunRepository, id: &str) -> Result<()> {
    let epoch = repository.store.get_saved_run(id).await?.map_or(0, |saved| saved.epoch);
    let error = (ErrorKind::Interrupted, HELD.into());
    end_stored_run(repository, id, epoch, Status::Failed, error, |_| Vec::new()).await.map(drop)
}
