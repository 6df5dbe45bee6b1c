//! Keeps the log in step with a run's directory. All of this blocks.

use super::log::{CHANGE_OVERHEAD_BYTES, CHUNK_BYTES, Header, LogWriter, Manifest, replay};
use super::{COPY_MARKER, RUN_FILES_SIZE, RunFiles, Touch, Touches};
use crate::deployments::relocate_deployed_path;
use crate::{Error, Result};
use retoma_mask::random_text;
use retoma_model::to_json;
use retoma_store::FileUpdate;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use tokio::runtime::Handle;

const MAX_FILE_COUNT: usize = 10_000;
const MAX_LISTED_NAMES: usize = 200;
const MAX_APPENDED_COUNT: usize = 100;
/// The log is written anew once it is this much larger than twice its files.
const COMPACTION_SLACK_BYTES: u64 = 1 << 20;
/// How often a file is read again that changes while it is read.
const MAX_READ_COUNT: usize = 3;

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    size: u64,
    modified: (i64, i64),
    inode: u64,
}

/// A file as the log has it.
struct Entry {
    stamp: Stamp,
    /// Unknown for a file that this process has not stored itself.
    hash: Option<blake3::Hash>,
    /// Kept for a file that is appended to, so that an append does not read all of it.
    hasher: Option<Box<blake3::Hasher>>,
}

#[derive(Default)]
pub struct Mirror {
    manifest: Option<Manifest>,
    entries: BTreeMap<String, Entry>,
    total_bytes: u64,
    digest: u64,
    /// True if the directory has changes that `entries` does not know to be missing from the log.
    needs_snapshot: bool,
    is_manifest_stale: bool,
    pub new_obstacle: Option<String>,
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { size: file.len(), modified: (file.mtime(), file.mtime_nsec()), inode: file.ino() }
    }
}

/// Drafts, temporary directories and locks belong to one process.
fn is_private(name: &str) -> bool {
    [".retoma-", ".tmp"].iter().any(|prefix| name.starts_with(prefix)) || [COPY_MARKER, ".processes"].contains(&name)
}

/// The files at or below `start`, by their paths inside `root`.
fn scan_directory(root: &Path, start: &str) -> Result<BTreeMap<String, Stamp>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![start.to_owned()]);
    while let Some(name) = pending.pop() {
        let path = root.join(&name);
        match path.symlink_metadata() {
            Ok(file) if file.is_file() => _ = found.insert(name, Stamp::from(&file)),
            Ok(file) if file.is_dir() => {
                for entry in path.read_dir().into_iter().flatten().flatten() {
                    let refuse = |_| Error::File(format!("the name of {} is not UTF-8", entry.path().display()));
                    let child = entry.file_name().into_string().map_err(refuse)?;
                    pending.extend(
                        (!is_private(&child)).then(|| if name.is_empty() { child } else { format!("{name}/{child}") }),
                    );
                }
            }
            Ok(_) => return Err(Error::File(format!("{} is neither a plain file nor a directory", path.display()))),
            Err(_) => {}
        }
        if found.len() + pending.len() > MAX_FILE_COUNT {
            return Err(Error::File(format!("its directory has more than {MAX_FILE_COUNT} files")));
        }
    }
    Ok(found)
}

impl Mirror {
    pub fn new(manifest: Option<Manifest>) -> Self {
        Self { manifest, ..Self::default() }
    }

    pub fn has_manifest(&self) -> bool {
        self.manifest.is_some()
    }

    fn set_entry(&mut self, name: &str, entry: Option<Entry>) -> Option<Entry> {
        let hash = |stamp: Stamp| {
            let hash = blake3::hash(&to_json(&(name, stamp.size, stamp.modified)));
            hash.as_bytes()[..8].iter().fold(0, |all, byte| all << 8 | u64::from(*byte))
        };
        let old = self.entries.remove(name);
        self.total_bytes -= old.as_ref().map_or(0, |old| old.stamp.size);
        self.total_bytes += entry.as_ref().map_or(0, |entry| entry.stamp.size);
        self.digest = old.iter().chain(&entry).fold(self.digest, |digest, entry| digest ^ hash(entry.stamp));
        self.entries.extend(entry.map(|entry| (name.into(), entry)));
        old
    }

    /// Makes this node's copy the current one. A copy that already is may be ahead of the log, as after a crash.
    pub fn take_over(&mut self, files: &RunFiles) -> Result<()> {
        let (Some(manifest), directory) = (&mut self.manifest, &files.directory) else { return Ok(()) };
        let is_current = Handle::current().block_on(manifest.is_current_copy(&files.access, directory))?;
        if !is_current {
            check_portable(files, manifest)?;
            // A request to resume may have its corrections in a temporary directory.
            for entry in directory.read_dir().into_iter().flatten().flatten() {
                if !entry.file_name().to_string_lossy().starts_with(".tmp") {
                    let path = entry.path();
                    fs::remove_file(&path)
                        .or_else(|_| fs::remove_dir_all(&path))
                        .map_err(Error::for_file("remove", &path))?;
                }
            }
            create_directory(directory)?;
            replay(&files.access, &files.run, manifest, directory, None)?;
        }
        for (name, stamp) in scan_directory(directory, "").unwrap_or_default() {
            let path = directory.join(&name);
            if !is_current {
                let flush = |path| File::open(path)?.sync_all();
                path.ancestors()
                    .take_while(|path| path.starts_with(directory))
                    .try_for_each(flush)
                    .map_err(Error::for_file("write", &path))?;
            }
            self.set_entry(&name, Some(Entry { stamp, hash: None, hasher: None }));
        }
        let manifest = self.manifest.get_or_insert_default();
        if !is_current {
            (manifest.copy, self.is_manifest_stale) = (mark_copy(files)?, true);
        }
        self.needs_snapshot = manifest.digest != self.digest;
        Ok(())
    }

    pub fn synchronize(&mut self, files: &RunFiles, touches: &Touches, epoch: u64) -> Result<Option<FileUpdate>> {
        if !files.is_shared {
            // It has come from a backup, and now lives on this disk.
            return Ok(self.manifest.take().map(|_| FileUpdate { kept: Some(0..0), ..FileUpdate::default() }));
        }
        let mut manifest = self.manifest.clone().unwrap_or_default();
        let before = manifest.changes.clone();
        let mut log =
            LogWriter { access: &files.access, run: &files.run, epoch, pending: Vec::new(), pending_bytes: 0 };
        if manifest.obstacle.is_none() {
            match self.store_changes(&files.directory, touches, &mut manifest, &mut log) {
                Err(Error::File(cause)) => {
                    (manifest.changes.start, manifest.log_bytes, log.pending) = (manifest.changes.end, 0, Vec::new());
                    (manifest.obstacle, self.new_obstacle, self.is_manifest_stale) =
                        (Some(cause.clone()), Some(cause), true);
                    self.entries.clear();
                }
                other => other?,
            }
        }
        for path in &touches.appended_outside {
            if let Ok(file) = path.metadata()
                && (manifest.appended.len() < MAX_APPENDED_COUNT || manifest.appended.contains_key(path))
            {
                self.is_manifest_stale |= manifest.appended.insert(path.clone(), file.len()) != Some(file.len());
            }
        }
        if manifest.changes == before && !std::mem::take(&mut self.is_manifest_stale) {
            return Ok(None);
        } else if manifest.copy.is_empty() {
            manifest.copy = mark_copy(files)?;
        }
        let names = self.entries.keys().filter(|name| !name.starts_with('.') && !name.contains('/'));
        (manifest.digest, manifest.names) = (self.digest, names.take(MAX_LISTED_NAMES).cloned().collect());
        let kept =
            (manifest.changes.start != before.start || manifest.obstacle.is_some()).then(|| manifest.changes.clone());
        let record = Some(files.access.key.seal(&to_json(&manifest)));
        self.manifest = Some(manifest);
        Ok(Some(FileUpdate { changes: log.pending, record, kept }))
    }

    fn store_changes(
        &mut self,
        root: &Path,
        touches: &Touches,
        manifest: &mut Manifest,
        log: &mut LogWriter,
    ) -> Result<()> {
        if !std::mem::take(&mut self.needs_snapshot) {
            // The most specific paths come first, since only they can tell that a file was only appended to.
            for (start, touch) in touches.inside.iter().rev() {
                let is_changed_above =
                    |(other, own): (&String, &Touch)| *own == Touch::Change && start.starts_with(other.as_str());
                let touch = if touches.inside.iter().any(is_changed_above) { Touch::Change } else { *touch };
                self.store_subtree(root, start, touch, manifest, log)?;
            }
            let least_bytes = self.total_bytes + CHANGE_OVERHEAD_BYTES * self.entries.len() as u64;
            if manifest.log_bytes <= 2 * least_bytes + COMPACTION_SLACK_BYTES {
                return Ok(());
            }
        }
        (self.entries, self.total_bytes, self.digest, self.is_manifest_stale) = (BTreeMap::new(), 0, 0, true);
        (manifest.changes.start, manifest.log_bytes) = (manifest.changes.end, 0);
        self.store_subtree(root, "", Touch::Replace, manifest, log)
    }

    fn store_subtree(
        &mut self,
        root: &Path,
        start: &str,
        touch: Touch,
        manifest: &mut Manifest,
        log: &mut LogWriter,
    ) -> Result<()> {
        let found = scan_directory(root, start)?;
        let below =
            self.entries.range(start.to_owned()..).map(|(name, _)| name).take_while(|name| name.starts_with(start));
        let gone: Vec<_> =
            below.filter(|name| Path::new(name).starts_with(start) && !found.contains_key(*name)).cloned().collect();
        for name in gone {
            self.set_entry(&name, None);
            log.add(manifest, &Header { path: name, offset: 0, metadata: None }, &[])?;
        }
        let get_stamp = |mirror: &Self, name: &str| mirror.entries.get(name).map(|entry| entry.stamp);
        let growth =
            found.iter().map(|(name, new)| new.size.saturating_sub(get_stamp(self, name).map_or(0, |old| old.size)));
        if self.total_bytes + growth.sum::<u64>() > RUN_FILES_SIZE.get() as u64 {
            return Err(Error::File(format!("its files are larger than {RUN_FILES_SIZE}")));
        }
        for (name, stamp) in found {
            // A change in place may keep both the size and, within one tick of the clock, the time.
            let mut is_stale = get_stamp(self, &name) != Some(stamp) || touch == Touch::Change && name == start;
            for _ in 0..MAX_READ_COUNT {
                if !is_stale {
                    break;
                }
                let (path, old) = (root.join(&name), self.set_entry(&name, None));
                let new = store_file(&path, &name, old, touch, manifest, log)?;
                let now = path.metadata().ok().map(|file| Stamp::from(&file));
                is_stale = touch != Touch::Append && now != new.as_ref().map(|new| new.stamp);
                self.set_entry(&name, new);
            }
        }
        match self.entries.len() > MAX_FILE_COUNT {
            true => Err(Error::File(format!("its directory has more than {MAX_FILE_COUNT} files"))),
            false => Ok(()),
        }
    }
}

/// Logs what a file has beyond `old`, or all of it if it does not start as that did. `None` if it is gone.
fn store_file(
    path: &Path,
    name: &str,
    old: Option<Entry>,
    touch: Touch,
    manifest: &mut Manifest,
    log: &mut LogWriter,
) -> Result<Option<Entry>> {
    let to_error = Error::for_file("read", path);
    let mut file = match File::open(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            return log.add(manifest, &Header { path: name.into(), offset: 0, metadata: None }, &[]).map(|()| None);
        }
        file => file.map_err(&to_error)?,
    };
    // An append holds the lock, so the size is never that of half a row.
    let metadata = file.lock_shared().and_then(|()| file.metadata()).map_err(&to_error)?;
    file.unlock().map_err(&to_error)?;
    let (stamp, metadata) =
        (Stamp::from(&metadata), Some((metadata.mode() & 0o777, metadata.modified().map_err(&to_error)?)));
    let kept =
        old.and_then(|old| hash_kept_start(&file, old, stamp, touch).transpose()).transpose().map_err(&to_error)?;
    let (mut hasher, mut chunk) = (kept.unwrap_or_default(), Vec::new());
    file.seek(io::SeekFrom::Start(hasher.count())).map_err(&to_error)?;
    loop {
        let offset = hasher.count();
        chunk.clear();
        (&file).take(CHUNK_BYTES.min(stamp.size - offset)).read_to_end(&mut chunk).map_err(&to_error)?;
        log.add(manifest, &Header { path: name.into(), offset, metadata }, &chunk)?;
        if hasher.update(&chunk).count() == stamp.size || chunk.is_empty() {
            let (stamp, hash) = (Stamp { size: hasher.count(), ..stamp }, Some(hasher.finalize()));
            return Ok(Some(Entry { stamp, hash, hasher: (touch == Touch::Append).then_some(hasher) }));
        }
    }
}

/// A hasher that has taken the old content, if the file still starts with that.
fn hash_kept_start(file: &File, old: Entry, stamp: Stamp, touch: Touch) -> io::Result<Option<Box<blake3::Hasher>>> {
    let is_appended = touch == Touch::Append && old.stamp.inode == stamp.inode;
    if stamp.size < old.stamp.size || old.hash.is_none() && !is_appended {
        return Ok(None);
    } else if is_appended && old.hasher.is_some() {
        return Ok(old.hasher);
    }
    let mut hasher = Box::<blake3::Hasher>::default();
    hasher.update_reader(file.take(old.stamp.size))?;
    Ok((hasher.count() == old.stamp.size && old.hash.is_none_or(|hash| hash == hasher.finalize())).then_some(hasher))
}

fn check_portable(files: &RunFiles, manifest: &Manifest) -> Result<()> {
    if let Some(obstacle) = &manifest.obstacle {
        return Err(Error::FilesElsewhere(obstacle.clone()));
    }
    for (path, size) in &manifest.appended {
        let local = Handle::current().block_on(relocate_deployed_path(&files.access, path))?;
        if local.as_ref().unwrap_or(path).metadata().ok().is_none_or(|file| file.len() < *size) {
            let cause =
                format!("{} lacks what the run has appended to it; keep such a file in `run.dir`", path.display());
            return Err(Error::FilesElsewhere(cause));
        }
    }
    Ok(())
}

fn create_directory(directory: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(Error::for_file("create", directory))
}

/// Gives this node's copy a new name. With the embedded store, no copy has to be recognised.
fn mark_copy(files: &RunFiles) -> Result<String> {
    if !files.access.store.has_leases() {
        return Ok(random_text::<16>());
    }
    let copy = format!("{} {}", Handle::current().block_on(files.access.store.get_id())?, random_text::<16>());
    let path = files.directory.join(COPY_MARKER);
    create_directory(&files.directory)?;
    super::write_durably(&path, copy.as_bytes()).map(|()| copy).map_err(Error::for_file("write", &path))
}
