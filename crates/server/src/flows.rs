//! The flows of a directory, kept up with their files. That directory may be this node's copy of the deployed ones.

use crate::log::log_at;
use retoma_flow::{Severity, Source};
use retoma_model::lock;
use retoma_runtime::{Actor, Engine, Error, Grant, Version};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::DirEntry;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use tracing::Level;

pub struct FlowFile {
    pub name: String,
    pub path: PathBuf,
    /// The last good one.
    pub version: Option<Arc<Version>>,
    /// Why the file as it is now is not serving.
    pub problem: Option<String>,
}

#[derive(Clone)]
pub struct Flows {
    engine: Arc<Engine>,
    /// Canonical.
    pub path: PathBuf,
    /// The number of the deployment that is served, if deployments are.
    deployment: Option<Arc<AtomicU64>>,
    /// Why the last attempt to check one out has failed.
    deployment_problem: Arc<Mutex<Option<String>>>,
    directory: Arc<Mutex<Directory>>,
    /// In order of name, a serving file first. It has its own lock, so that no request waits for a reload.
    files: Arc<Mutex<Vec<Arc<FlowFile>>>>,
}

impl Flows {
    pub(crate) fn new(engine: Arc<Engine>, dir: PathBuf, is_deployed: bool) -> Self {
        Self {
            engine: engine.clone(),
            path: dir.clone(),
            deployment: is_deployed.then(Arc::default),
            deployment_problem: Arc::default(),
            directory: Arc::new(Mutex::new(Directory { engine, dir, entries: BTreeMap::new() })),
            files: Arc::default(),
        }
    }

    pub fn all(&self) -> Vec<Arc<FlowFile>> {
        lock(&self.files).clone()
    }

    pub fn list_covered(&self, grant: &Grant) -> Vec<Arc<FlowFile>> {
        self.all().into_iter().filter(|file| grant.covers(&file.name)).collect()
    }

    /// `None` if a plain directory is served.
    pub fn get_deployment(&self) -> Option<u64> {
        self.deployment.as_ref().map(|number| number.load(Relaxed))
    }

    /// Replaces or creates a file of `flow`: on every node if deployments are served. `base` is the one that was edited.
    pub async fn save(
        &self,
        actor: &Actor,
        flow: &str,
        path: &Path,
        content: Vec<u8>,
        base: Option<u64>,
    ) -> Result<(), Error> {
        let name = path.strip_prefix(&self.path).unwrap_or(path).to_string_lossy();
        if let Some(base) = base {
            self.engine.deployments.save_file(actor, flow, &name, &content, base).await?;
        } else {
            // No transaction covers a file, so the entry comes first.
            self.engine.repository.record_action(actor, "flow.save", Some(flow), json!({"files": [name]})).await?;
            let path = path.to_owned();
            let written = tokio::task::spawn_blocking(move || replace_file(&path, &content)).await;
            written
                .map_err(io::Error::from)
                .flatten()
                .map_err(|cause| Error::File(format!("cannot write {name}: {cause}")))?;
        }
        self.reload().await;
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<Arc<FlowFile>> {
        let files = lock(&self.files);
        files.get(files.partition_point(|file| *file.name < *name)).filter(|file| file.name == name).cloned()
    }

    /// Takes in whatever has changed in the directory, or been deployed.
    pub async fn reload(&self) {
        if let Some(deployment) = &self.deployment {
            let result = self.engine.deployments.check_out().await.map(|number| deployment.fetch_max(number, Relaxed));
            let problem = result.err().map(|cause| cause.to_string());
            if std::mem::replace(&mut *lock(&self.deployment_problem), problem.clone()) != problem && problem.is_some()
            {
                tracing::error!(problem, "the deployed flows cannot be updated");
            }
            // A part of the files may have changed.
            if problem.is_some() {
                return;
            }
        }
        let flows = self.clone();
        let reload = move || {
            let mut directory = lock(&flows.directory);
            if directory.catch_up() {
                let mut files: Vec<_> = directory.files().cloned().collect();
                files.sort_by_cached_key(|file| (file.name.clone(), file.version.is_none()));
                *lock(&flows.files) = files;
            }
        };
        tokio::task::spawn_blocking(reload).await.ok();
    }
}

struct Directory {
    engine: Arc<Engine>,
    dir: PathBuf,
    entries: BTreeMap<OsString, Entry>,
}

struct Entry {
    /// `None` for JSON that is not a flow.
    file: Option<Arc<FlowFile>>,
    /// Every file that compiling it read or missed, as it was just before.
    stamps: Vec<Stamp>,
}

#[derive(PartialEq)]
struct Stamp {
    path: PathBuf,
    /// The inode tells when a deployment has swapped a link and kept the times.
    found: Option<[i64; 4]>,
}

impl Stamp {
    fn of(path: &Path) -> Self {
        let found = path.metadata().map(|file| [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()]);
        Self { path: path.into(), found: found.ok() }
    }
}

impl Directory {
    fn files(&self) -> impl Iterator<Item = &Arc<FlowFile>> {
        self.entries.values().filter_map(|entry| entry.file.as_ref())
    }

    /// Whether anything has changed. A directory that cannot be read, as in the middle of a deployment, has not.
    fn catch_up(&mut self) -> bool {
        let Ok(listing) = self.dir.read_dir() else { return false };
        let listed: HashSet<_> =
            listing.flatten().filter(may_be_flow).map(|entry| entry.path().into_os_string()).collect();
        let gone: Vec<_> = self.entries.extract_if(.., |path, _| !listed.contains(path)).collect();
        for file in gone.iter().filter_map(|(_, entry)| entry.file.as_ref()) {
            tracing::info!(flow = file.name, file = %file.path.display(), "flow removed");
        }
        let is_current = |entry: &Entry| entry.stamps.iter().all(|stamp| *stamp == Stamp::of(&stamp.path));
        let changed = listed.into_iter().filter(|path| !self.entries.get(path).is_some_and(is_current));
        let mut paths: Vec<_> = changed.map(PathBuf::from).collect();
        paths.sort();
        if gone.is_empty() && paths.is_empty() {
            return false;
        }
        // The change may have freed a name that another file wants.
        let refused = self.files().filter(|file| file.problem.is_some() && !paths.contains(&file.path));
        let refused: Vec<_> = refused.map(|file| file.path.clone()).collect();
        paths.into_iter().chain(refused).for_each(|path| self.load(path));
        true
    }

    fn load(&mut self, path: PathBuf) {
        let before = self.entries.remove(path.as_os_str()).and_then(|entry| entry.file);
        let stamps = RefCell::new(Vec::new());
        let read = |path: &Path| {
            stamps.borrow_mut().push(Stamp::of(path));
            Source::read(path)
        };
        let source = read(&path);
        stamps
            .borrow_mut()
            .extend(source.iter().filter_map(retoma_host::locate_environment).map(|path| Stamp::of(&path)));
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        let is_flow = !is_json || before.is_some() || source.as_ref().is_ok_and(|source| has_steps(&source.text));
        let file = is_flow.then(|| {
            let declared_name = source.as_ref().ok().and_then(|source| find_declared_name(&source.text));
            let (version, problem) = match source.and_then(|source| self.compile(source, &read)) {
                Ok(version) => (Some(version), None),
                Err(problem) => (before.as_ref().and_then(|file| file.version.clone()), Some(problem)),
            };
            let stem =
                || declared_name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
            let name = version.as_ref().map_or_else(stem, |version| version.program.name().to_string());
            let file = FlowFile { name, path: path.clone(), version, problem };
            if file.problem.is_none() || before.is_none_or(|before| before.problem != file.problem) {
                report(&file);
            }
            Arc::new(file)
        });
        self.entries.insert(path.into(), Entry { file, stamps: stamps.into_inner() });
    }

    fn compile(&self, source: Source, read: &dyn Fn(&Path) -> Result<Source, String>) -> Result<Arc<Version>, String> {
        let compiled = retoma_host::compile_with(source, read);
        if compiled.has_errors() {
            let errors = compiled.diagnostics.iter().filter(|problem| problem.severity == Severity::Error);
            return Err(errors
                .map(|error| error.render(&compiled.program.sources, false))
                .collect::<Vec<_>>()
                .join("\n"));
        }
        let name = compiled.program.name().to_string();
        if let Some(other) = self.files().find(|file| file.version.is_some() && file.name == name) {
            return Err(format!("the name `{name}` is already that of {}", other.path.display()));
        }
        self.engine.create_version(compiled.program).map_err(|cause| cause.to_string())
    }
}

fn report(file: &FlowFile) {
    let (level, message) = match (&file.problem, &file.version) {
        (None, _) => (Level::INFO, "flow loaded"),
        (Some(_), Some(_)) => (Level::ERROR, "flow file refused; its last good version keeps serving"),
        (Some(_), None) => (Level::ERROR, "flow file refused"),
    };
    log_at!(level, flow = file.name, file = %file.path.display(), problem = file.problem, "{message}");
}

/// A file that does not parse must still be found by its name, so that its webhook answers 503 and not 404.
fn find_declared_name(text: &str) -> Option<String> {
    let line = text.lines().find(|line| line.starts_with("name:"))?;
    retoma_flow::yaml::parse(line, 0).ok()?.text_at("name").map(String::from)
}

/// In one step, and with the permissions that it had.
fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mut builder = tempfile::Builder::new();
    let mut new = builder.permissions(PermissionsExt::from_mode(0o666)).tempfile_in(path.parent().unwrap_or(path))?;
    path.metadata().map_or(Ok(()), |old| new.as_file().set_permissions(old.permissions()))?;
    new.write_all(content).and_then(|()| new.as_file().sync_all())?;
    new.persist(path).map(drop).map_err(io::Error::from)
}

/// The files of a directory that a server takes for flows.
pub fn list_flow_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let is_flow = |path: &PathBuf| {
        path.extension().is_some_and(|own| own != "json")
            || Source::read(path).is_ok_and(|source| has_steps(&source.text))
    };
    let mut paths: Vec<_> =
        directory.read_dir()?.flatten().filter(may_be_flow).map(|entry| entry.path()).filter(is_flow).collect();
    paths.sort();
    Ok(paths)
}

fn may_be_flow(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    let Some((stem, "yaml" | "yml" | "json")) = name.rsplit_once('.') else { return false };
    !stem.starts_with('.')
        && !stem.ends_with(".test")
        && (entry.file_type().is_ok_and(|kind| kind.is_file()) || entry.path().is_file())
}

/// JSON that does not parse is taken for a flow if it looks like one, so that its error is reported.
fn has_steps(json: &str) -> bool {
    json.contains("\"steps\"") && serde_json::from_str(json).map_or(true, |value: Value| value.get("steps").is_some())
}
