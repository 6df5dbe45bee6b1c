//! A run's directory, which follows the run from node to node through the store.
//!
//! Each commit adds what has changed in the directory to a log, so the files that count are always those of the
//! committed state. A node that has another copy than the manifest names rebuilds its own from the log.

mod log;
mod mirror;
mod stored;

use crate::store_access::StoreAccess;
use crate::{Error, Result};
use log::Manifest;
use mirror::Mirror;
use retoma_model::limits::Limit;
use retoma_model::lock;
use retoma_store::FileUpdate;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub(crate) use stored::pack_directory;

pub static RUN_FILES_SIZE: Limit = Limit::new("RETOMA_MAX_RUN_FILES_MIB", 512, 1 << 20);
/// In the run's directory. It names the store, and tells this copy from any other.
pub(crate) const COPY_MARKER: &str = ".copy";

/// What a task may have done to a path, in rising order of what it takes to notice that.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Touch {
    /// It has only added to the end of the file.
    Append,
    /// It has created, replaced or removed files, which their metadata shows.
    Replace,
    /// It may also have changed a file in place.
    Change,
}

/// The paths that tasks have named since the last commit.
#[derive(Default)]
pub(crate) struct Touches {
    /// Inside the run's directory. An empty one is the directory itself.
    inside: BTreeMap<String, Touch>,
    appended_outside: BTreeSet<PathBuf>,
}

pub(crate) struct RunFiles {
    access: Arc<StoreAccess>,
    run: Arc<str>,
    /// On this node.
    pub directory: PathBuf,
    /// What the flow knows as `run.dir`, if that is another path.
    original: Option<String>,
    /// False on the embedded store, whose processes share a disk.
    is_shared: bool,
    /// True once the directory is known to be current.
    is_ready: AtomicBool,
    was_touched: AtomicBool,
    touches: Mutex<Touches>,
    mirror: Mutex<Mirror>,
}

impl RunFiles {
    /// `local` is where this node keeps the directory, and `original` where the run's first node did.
    pub fn new(
        access: Arc<StoreAccess>,
        run: Arc<str>,
        [local, original]: [&Path; 2],
        manifest: Option<Manifest>,
    ) -> Self {
        let stays = manifest.is_none() && local != original && !local.exists() && original.exists();
        Self {
            directory: if stays { original } else { local }.into(),
            original: (!stays && local != original).then(|| original.to_string_lossy().into()),
            is_shared: access.store.has_leases(),
            is_ready: false.into(),
            was_touched: false.into(),
            touches: Mutex::default(),
            mirror: Mutex::new(Mirror::new(manifest)),
            access,
            run,
        }
    }

    /// Makes the directory current. Call it before the run's first task on this node.
    pub async fn prepare(self: &Arc<Self>) -> Result<()> {
        if self.is_ready.load(Relaxed) {
            return Ok(());
        }
        let has_manifest = lock(&self.mirror).has_manifest();
        if has_manifest {
            let files = self.clone();
            run_blocking(move || lock(&files.mirror).take_over(&files)).await?;
        }
        self.is_ready.store(true, Relaxed);
        if has_manifest || self.is_shared && self.directory.exists() {
            self.add_touch("", Touch::Replace);
        }
        Ok(())
    }

    fn add_touch(&self, path: &str, touch: Touch) {
        self.was_touched.store(true, Relaxed);
        let mut touches = lock(&self.touches);
        let known = touches.inside.entry(path.into()).or_insert(touch);
        *known = touch.max(*known);
    }

    /// Whether [`relocate`](Self::relocate) can change anything.
    pub fn may_relocate(&self) -> bool {
        self.is_shared || self.original.is_some()
    }

    /// Turns the paths that other nodes have given to the run's files into this node's.
    pub fn relocate(&self, value: &mut Value) {
        match value {
            _ if !self.may_relocate() => {}
            Value::String(text) if text.contains(&*self.run) => *text = self.relocate_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.relocate(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.relocate(field)),
            _ => {}
        }
    }

    pub fn relocate_text(&self, text: &str) -> String {
        let local = self.directory.to_string_lossy();
        match (&self.original, text.split_once(&format!("/retoma/runs/{}", self.run))) {
            (Some(original), _) if text.contains(original) => text.replace(original, &local),
            (_, Some((parent, rest))) if parent.starts_with('/') && !parent.contains('\n') => format!("{local}{rest}"),
            _ => text.into(),
        }
    }

    /// The paths inside the directory that a config or an output names.
    pub fn list_mentions(&self, value: &Value, mentions: &mut Vec<String>) {
        match value {
            _ if !self.is_shared => {}
            Value::String(text) if text.contains(&*self.run) => {
                let marker = format!("/runs/{}", self.run);
                let rests = text.split(&marker).skip(1).map(|rest| rest.trim_matches('/'));
                let is_plain = |rest: &&str| rest.split('/').all(|part| !matches!(part, "" | "." | ".."));
                mentions.extend(rests.map(|rest| Some(rest).filter(is_plain).unwrap_or_default().into()));
            }
            Value::Array(items) => items.iter().for_each(|item| self.list_mentions(item, mentions)),
            Value::Object(fields) => fields.values().for_each(|field| self.list_mentions(field, mentions)),
            _ => {}
        }
    }

    /// `path` is inside the directory.
    pub fn touch(&self, path: &str, touch: Touch) {
        if self.is_shared && (!path.is_empty() || self.was_touched.load(Relaxed) || self.directory.exists()) {
            self.add_touch(path, touch);
        }
    }

    /// The run must not go on where this file lacks what it has added.
    pub fn note_append(&self, path: PathBuf) {
        if self.is_shared && !path.starts_with(&self.directory) {
            lock(&self.touches).appended_outside.insert(path);
        }
    }

    /// What the next commit must look at. The last one looks at everything, since a task may have been dropped.
    pub fn take_touches(&self, is_last_commit: bool) -> Option<Touches> {
        if !self.is_ready.load(Relaxed) {
            return None;
        } else if is_last_commit && self.was_touched.load(Relaxed) {
            self.add_touch("", Touch::Replace);
        }
        Some(std::mem::take(&mut *lock(&self.touches)))
            .filter(|taken| !taken.inside.is_empty() || !taken.appended_outside.is_empty())
    }

    /// Stores the bulk of what has changed, and returns the rest for the commit.
    pub async fn synchronize(self: Arc<Self>, touches: Touches, epoch: u64) -> Result<Option<FileUpdate>> {
        run_blocking(move || lock(&self.mirror).synchronize(&self, &touches, epoch)).await
    }

    /// Why the files cannot follow the run, the first time that it is asked after that has come to be.
    pub fn take_new_obstacle(&self) -> Option<String> {
        self.mirror.try_lock().ok()?.new_obstacle.take()
    }

    /// Saves the files that came with a signal, unless an earlier delivery has.
    pub async fn save_uploads(self: &Arc<Self>, uploads: Vec<(String, Vec<u8>)>) -> Result<()> {
        for (name, content) in uploads {
            let path = self.directory.join(&name);
            if path.metadata().ok().is_none_or(|file| file.len() != content.len() as u64) {
                run_blocking(move || write_durably(&path, &content).map_err(Error::for_file("write", &path))).await?;
            }
            self.touch(&name, Touch::Replace);
        }
        Ok(())
    }
}

fn write_durably(path: &Path, content: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(path, content)?;
    path.ancestors().take(3).try_for_each(|path| std::fs::File::open(path)?.sync_all())
}

pub(crate) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|cause| Err(Error::File(cause.to_string())))
}
