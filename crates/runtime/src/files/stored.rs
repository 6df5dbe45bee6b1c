//! Reaches the files of a run from outside its steps.

use super::log::{Manifest, replay};
use super::{RunFiles, Touch, Touches, run_blocking};
use crate::store_access::StoreAccess;
use crate::{Engine, Result};
use retoma_store::FILES_RECORD;
use std::path::Path;
use std::sync::Arc;

async fn read_manifest(access: &StoreAccess, run: &str) -> Result<Option<Manifest>> {
    access
        .store
        .get_record_parts(run, FILES_RECORD)
        .await?
        .pop()
        .map(|sealed| access.decrypt_json(run, &sealed))
        .transpose()
}

impl Engine {
    /// `None` if the run's directory on this node is the current one.
    async fn find_remote_manifest(&self, run: &str) -> Result<Option<Manifest>> {
        let Some(manifest) = read_manifest(&self.access, run).await? else { return Ok(None) };
        Ok((!manifest.is_current_copy(&self.access, &self.repository.get_run_directory(run)).await?)
            .then_some(manifest))
    }

    /// The files at the top of the run's directory, unless this node has the current copy of that.
    pub async fn list_stored_files(&self, run: &str) -> Result<Option<Vec<String>>> {
        Ok(self.find_remote_manifest(run).await?.map(|manifest| manifest.names))
    }

    /// Writes one of those files into `directory`.
    pub async fn fetch_stored_file(&self, run: &str, name: &str, directory: &Path) -> Result<()> {
        let manifest = read_manifest(&self.access, run).await?.unwrap_or_default();
        let (access, run, name, directory) =
            (self.access.clone(), run.to_owned(), name.to_owned(), directory.to_owned());
        run_blocking(move || replay(&access, &run, &manifest, &directory, Some(&name))).await
    }
}

/// Stores a directory as the files of a run that has none stored. Returns why it cannot, if so.
pub(crate) async fn pack_directory(access: &Arc<StoreAccess>, run: &str, directory: &Path) -> Result<Option<String>> {
    let (Some(saved), None) = (access.store.get_saved_run(run).await?, read_manifest(access, run).await?) else {
        return Ok(None);
    };
    let files =
        Arc::new(RunFiles { is_shared: true, ..RunFiles::new(access.clone(), run.into(), [directory; 2], None) });
    let touches = Touches { inside: [(String::new(), Touch::Replace)].into(), ..Touches::default() };
    let update = files.clone().synchronize(touches, saved.epoch).await?;
    // Without a manifest, the run goes on wherever its directory is.
    let obstacle = files.take_new_obstacle();
    if let Some(update) = update.filter(|_| obstacle.is_none()) {
        access.store.update_files(run, saved.epoch, update).await?;
    }
    Ok(obstacle)
}

impl Engine {
    /// `path` is as the flow knows it.
    pub(crate) async fn write_report(&self, run: &str, path: &str, files: &RunFiles) -> Result<()> {
        let (local_path, mut mentions) = (files.relocate_text(path), Vec::new());
        self.access.retry_while_unavailable(|| self.ledger.write_report(run, path, &local_path)).await?;
        files.list_mentions(&local_path.into(), &mut mentions);
        mentions.iter().for_each(|path| files.touch(path, Touch::Replace));
        Ok(())
    }
}
