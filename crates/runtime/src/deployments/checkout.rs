//! Writes a deployment to a directory. A node serves the latest one from a directory of its own.

use super::{Deployment, Deployments};
use crate::files::run_blocking;
use crate::store_access::StoreAccess;
use crate::{Error, Result};
use retoma_model::to_json;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The store's id follows it in the name of a node's directory.
const DIRECTORY_PREFIX: &str = "deployed-flows-";
/// In that directory: the deployment that it holds, and the lock of the processes that share it.
const STATE_FILE: &str = ".deployment";
const LOCK_FILE: &str = ".lock";

async fn get_directory(access: &StoreAccess) -> Result<PathBuf> {
    let path = access.directory.join(format!("{DIRECTORY_PREFIX}{}", access.store.get_id().await?));
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&path).and_then(|()| path.canonicalize());
    created.map_err(Error::for_file("create", &path))
}

/// This node's path for one in the deployed flows of any node. `None` for any other path.
pub(crate) async fn relocate_deployed_path(access: &StoreAccess, path: &Path) -> Result<Option<PathBuf>> {
    let mut parts = path.iter();
    match parts.any(|part| part.to_str().is_some_and(|name| name.starts_with(DIRECTORY_PREFIX))) {
        true => Ok(Some(get_directory(access).await?.join(parts.as_path()))),
        false => Ok(None),
    }
}

fn replace_file(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    if !directory.is_dir() {
        fs::remove_file(directory).ok();
        fs::create_dir_all(directory)?;
    }
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(content).and_then(|()| file.as_file().set_permissions(Permissions::from_mode(mode)))?;
    fs::remove_dir(path).ok();
    file.persist(path).map(drop).map_err(io::Error::from)
}

impl Deployments {
    /// Where this node keeps the deployed flows.
    pub async fn get_directory(&self) -> Result<PathBuf> {
        get_directory(&self.access).await
    }

    /// Brings that directory up to date, and returns the number of its deployment.
    pub async fn check_out(&self) -> Result<u64> {
        let mut checked_out = self.checked_out.lock().await;
        let Some(latest) = self.read(checked_out.unwrap_or(0), u64::MAX, 1).await?.pop() else {
            return Ok(checked_out.unwrap_or(0));
        };
        let directory = self.get_directory().await?;
        let (lock_path, state_path) = (directory.join(LOCK_FILE), directory.join(STATE_FILE));
        let take_lock = move || {
            File::create(&lock_path)
                .and_then(|file| file.lock().map(|()| file))
                .map_err(Error::for_file("lock", &lock_path))
        };
        let _lock = run_blocking(take_lock).await?;
        let previous: Deployment =
            fs::read(&state_path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        if previous.number <= latest.number {
            let removed = previous.files.keys().filter(|path| !latest.files.contains_key(*path));
            removed.for_each(|path| _ = fs::remove_file(directory.join(path)));
            self.export(&latest, &directory).await?;
            replace_file(&state_path, &to_json(&latest), 0o600).map_err(Error::for_file("write", &state_path))?;
        }
        Ok(*checked_out.insert(latest.number))
    }

    /// Writes the files that differ, and returns their paths. All are fetched first, so that they change together.
    pub async fn export(&self, deployment: &Deployment, directory: &Path) -> Result<Vec<String>> {
        let mut contents = Vec::new();
        for (name, file) in &deployment.files {
            let (path, mode) = (directory.join(name), if file.is_executable { 0o700 } else { 0o600 });
            let has_mode = path.metadata().is_ok_and(|own| (own.permissions().mode() ^ mode) & 0o100 == 0);
            if !has_mode
                || tokio::fs::read(&path).await.ok().is_none_or(|content| self.access.key.name(&content) != file.hash)
            {
                contents
                    .extend(self.read_file(deployment, name).await?.map(|content| (name.clone(), path, content, mode)));
            }
        }
        let write = |(name, path, content, mode): (String, PathBuf, Vec<u8>, u32)| {
            replace_file(&path, &content, mode).map(|()| name).map_err(Error::for_file("write", &path))
        };
        run_blocking(move || contents.into_iter().map(write).collect()).await
    }
}
