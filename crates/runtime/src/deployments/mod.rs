//! Flows that are deployed to the store, as numbered versions of one directory.

mod checkout;

pub(crate) use checkout::relocate_deployed_path;

use crate::files::run_blocking;
use crate::store_access::StoreAccess;
use crate::vault::Vault;
use crate::{Actor, Error, Result};
use futures_util::future::try_join_all;
use retoma_model::limits::Limit;
use retoma_model::{Millis, to_json};
use retoma_store::AuditEntry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

pub static DEPLOYMENT_SIZE: Limit = Limit::new("RETOMA_MAX_DEPLOYMENT_MIB", 64, 1 << 20);
const MAX_FILE_COUNT: usize = 10_000;
const MAX_AUDITED_PATHS: usize = 50;
const SPACE: &str = "deployed file";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Deployment {
    /// From 1. The empty one before the first has 0.
    pub number: u64,
    pub at: Millis,
    pub by: String,
    pub via: String,
    pub message: String,
    /// By their paths inside the directory.
    files: BTreeMap<String, DeployedFile>,
    /// The paths that the console has saved since the last `deploy`.
    edited: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct DeployedFile {
    hash: String,
    is_executable: bool,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    /// `added`, `changed` or `removed`.
    pub change: &'static str,
}

impl Deployment {
    pub fn list_changes(&self, previous: &Self) -> Vec<FileChange> {
        let compare = |path: &String| {
            let change = match (previous.files.get(path), self.files.get(path)) {
                (old, new) if old == new => return None,
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            };
            Some(FileChange { path: path.clone(), change })
        };
        self.files
            .keys()
            .chain(previous.files.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(compare)
            .collect()
    }
}

pub struct Deployments {
    access: Arc<StoreAccess>,
    vault: Arc<Vault>,
    /// The number of the one that this process has last checked out.
    checked_out: tokio::sync::Mutex<Option<u64>>,
}

/// The content and the executable bit of each file that is not hidden. It blocks.
fn read_directory(root: &Path) -> Result<BTreeMap<String, (Vec<u8>, bool)>> {
    let (mut files, mut pending, mut total_bytes) = (BTreeMap::new(), vec![root.to_owned()], 0);
    while let Some(path) = pending.pop() {
        let to_error = Error::for_file("read", &path);
        let metadata = path.metadata().map_err(&to_error)?;
        total_bytes += if metadata.is_file() { metadata.len() } else { 0 };
        if total_bytes > DEPLOYMENT_SIZE.get() as u64 || files.len() + pending.len() > MAX_FILE_COUNT {
            let text =
                format!("{} has over {MAX_FILE_COUNT} files, or is larger than {DEPLOYMENT_SIZE}", root.display());
            return Err(Error::Invalid(text));
        } else if metadata.is_dir() {
            let entries = path.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>).map_err(&to_error)?;
            pending.extend(
                entries
                    .iter()
                    .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
                    .map(|entry| entry.path()),
            );
        } else if metadata.is_file() {
            let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into();
            files.insert(name, (std::fs::read(&path).map_err(&to_error)?, metadata.permissions().mode() & 0o100 != 0));
        }
    }
    Ok(files)
}

impl Deployments {
    pub(crate) fn new(access: Arc<StoreAccess>, vault: Arc<Vault>) -> Self {
        Self { access, vault, checked_out: None.into() }
    }

    async fn read(&self, after: u64, last: u64, limit: u64) -> Result<Vec<Deployment>> {
        let stored = self.access.store.list_deployments(after, last, limit).await?;
        let open = |sealed| serde_json::from_slice(&self.access.key.open(sealed)?).ok();
        stored
            .iter()
            .map(open)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::Setup("a deployment cannot be decrypted".into()))
    }

    /// Newest first, from the number `last` down, each with the one before it.
    pub async fn list(&self, last: u64, limit: usize) -> Result<Vec<[Deployment; 2]>> {
        let mut all = self.read(0, last, limit as u64 + 1).await?;
        all.push(Deployment::default());
        Ok(all.array_windows().take(limit).cloned().collect())
    }

    pub async fn get_latest(&self) -> Result<Deployment> {
        Ok(self.read(0, u64::MAX, 1).await?.pop().unwrap_or_default())
    }

    pub async fn get(&self, number: u64) -> Result<Deployment> {
        let found = self.read(number.saturating_sub(1), number, 1).await?.pop();
        found.ok_or_else(|| Error::NotFound(format!("there is no deployment {number}")))
    }

    /// `None` if the deployment has no such file.
    pub async fn read_file(&self, deployment: &Deployment, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = deployment.files.get(path) else { return Ok(None) };
        let missing = || Error::Setup(format!("the deployed file {path} is missing from the store"));
        self.vault.get_value(SPACE, &file.hash).await?.ok_or_else(missing).map(Some)
    }

    async fn put_content(&self, content: &[u8], latest: &Deployment) -> Result<String> {
        let hash = self.access.key.name(content);
        if latest.files.values().all(|file| file.hash != hash) {
            self.access.store.put_value(self.vault.seal_value(SPACE, hash.clone(), content), None).await?;
        }
        Ok(hash)
    }

    /// Applies `change` to the latest deployment, and adds the result unless it has the same files. Returns both.
    async fn add(
        &self,
        actor: &Actor,
        (action, flow): (&str, Option<&str>),
        message: &str,
        change: impl Fn(&mut Deployment) -> Result<()>,
    ) -> Result<[Deployment; 2]> {
        let store = &self.access.store;
        loop {
            let latest = self.get_latest().await?;
            let (by, via, message) = (actor.name.clone(), actor.via.as_str().into(), message.into());
            let mut next =
                Deployment { number: latest.number + 1, at: store.now(), by, via, message, ..latest.clone() };
            change(&mut next)?;
            if next.files == latest.files && next.edited == latest.edited {
                return Ok([latest.clone(), latest]);
            }
            let paths: Vec<_> =
                next.list_changes(&latest).into_iter().take(MAX_AUDITED_PATHS).map(|change| change.path).collect();
            let entry = actor.create_entry(store, action, json!({"deployment": next.number, "files": paths}));
            let entry = AuditEntry { flow: flow.map(String::from), ..entry };
            if store.add_deployment(next.number, self.access.key.seal(&to_json(&next)), entry).await? {
                return Ok([next, latest]);
            }
        }
    }

    /// Unless `is_forced`, it refuses to undo what was saved in the console. Returns the new deployment and the one before it.
    pub async fn deploy(
        &self,
        actor: &Actor,
        directory: &Path,
        message: &str,
        is_forced: bool,
    ) -> Result<[Deployment; 2]> {
        let (root, latest) = (directory.to_owned(), self.get_latest().await?);
        let put = async |(path, (content, is_executable)): (String, (Vec<u8>, bool))| {
            self.put_content(&content, &latest).await.map(|hash| (path, DeployedFile { hash, is_executable }))
        };
        let contents = run_blocking(move || read_directory(&root)).await?;
        let files = BTreeMap::from_iter(try_join_all(contents.into_iter().map(put)).await?);
        let change = |next: &mut Deployment| {
            let undone: Vec<_> =
                next.edited.iter().filter(|path| next.files.get(*path) != files.get(*path)).cloned().collect();
            if !undone.is_empty() && !is_forced {
                return Err(Error::Refused(format!(
                    "this would undo what was saved in the console in {}; fetch that with `retoma deployment export DIR`, or add --force",
                    undone.join(", ")
                )));
            }
            (next.files, next.edited) = (files.clone(), BTreeSet::new());
            Ok(())
        };
        self.add(actor, ("flows.deploy", None), message, change).await
    }

    /// Replaces one file, unless that has changed since the deployment `base`.
    pub async fn save_file(&self, actor: &Actor, flow: &str, path: &str, content: &[u8], base: u64) -> Result<()> {
        if content.len() > DEPLOYMENT_SIZE.get() {
            return Err(Error::Invalid(format!("{path} is larger than {DEPLOYMENT_SIZE}")));
        }
        let base = if base == 0 { Deployment::default() } else { self.get(base).await? };
        let file = DeployedFile { hash: self.put_content(content, &base).await?, is_executable: false };
        let change = |next: &mut Deployment| {
            match next.files.insert(path.into(), file.clone()) {
                old if old.as_ref() != base.files.get(path) => {
                    return Err(Error::Refused(format!("someone else has just changed {path}; look at it again")));
                }
                old => next.edited.extend((old.as_ref() != Some(&file)).then(|| path.into())),
            }
            Ok(())
        };
        self.add(actor, ("flow.save", Some(flow)), "", change).await.map(drop)
    }

    /// Adds a deployment with the files of an earlier one.
    pub async fn roll_back(&self, actor: &Actor, number: u64) -> Result<[Deployment; 2]> {
        let earlier = self.get(number).await?;
        let change = |next: &mut Deployment| {
            (next.files, next.edited) = (earlier.files.clone(), earlier.edited.clone());
            Ok(())
        };
        self.add(actor, ("flows.rollback", None), &format!("rollback to {number}"), change).await
    }
}
