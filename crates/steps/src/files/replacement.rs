//! Changes to files that are durable, and that a reader sees whole or not at all.

use crate::blocking::Stop;
use retoma_model::lock;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::NamedTempFile;

const DRAFT_PREFIX: &str = ".retoma-";
const MAX_SWEPT_DIRECTORIES: usize = 1024;

/// A file that is written beside its destination, and then takes its place. Dropped, it leaves nothing.
pub struct Replacement {
    draft: NamedTempFile,
    destination: PathBuf,
}

impl Replacement {
    pub fn start(destination: &Path) -> io::Result<Self> {
        // Through a link, the file that it points to is replaced.
        let destination = destination.canonicalize().or_else(|_| std::path::absolute(destination))?;
        let existing = plain_file_or_nothing(&destination)?;
        let directory = make_directory_of(&destination)?;
        remove_stale_drafts(directory);
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(directory, create_locked)?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Self { draft, destination })
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    pub fn get_path(&self) -> &Path {
        self.draft.path()
    }

    pub fn finish(self, stop: &Stop) -> io::Result<()> {
        self.file().sync_all()?;
        stop.commit()?;
        self.draft.persist(&self.destination)?;
        sync_directory_of(&self.destination)
    }
}

/// The lock tells a draft in use from one that a killed process has left.
fn create_locked(path: &Path) -> io::Result<File> {
    let file = File::create_new(path)?;
    // Not every file system has locks. Without them, no draft is removed either.
    file.lock().ok();
    // Until it was locked, another process could take it for a stale one. With this error, another name is tried.
    if path.exists() { Ok(file) } else { Err(io::ErrorKind::AlreadyExists.into()) }
}

/// Once for each directory, since listing it for every file would take quadratic time.
fn remove_stale_drafts(directory: &Path) {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let mut swept = lock(&SWEPT);
    if swept.len() == MAX_SWEPT_DIRECTORIES {
        swept.clear();
    }
    if !swept.insert(directory.into()) {
        return;
    }
    drop(swept);
    // The random part of a draft's name has six characters.
    let is_draft = |name: &str| {
        name.strip_prefix(DRAFT_PREFIX).is_some_and(|rest| rest.len() == 6 && rest.chars().all(char::is_alphanumeric))
    };
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_draft)
            && let Ok(file) = super::open(&entry.path())
            && file.try_lock().is_ok()
        {
            fs::remove_file(entry.path()).ok();
        }
    }
}

/// A file that is locked, so that two runs cannot both write its header or mix their lines.
pub struct Addition {
    file: File,
    path: PathBuf,
    pub length: u64,
}

impl Addition {
    pub fn start(path: &Path, stop: &Stop) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        plain_file_or_nothing(&path)?;
        make_directory_of(&path)?;
        let file = File::options().read(true).append(true).create(true).open(&path)?;
        while let Err(refusal) = file.try_lock() {
            if let fs::TryLockError::Error(problem) = refusal {
                return Err(problem);
            }
            stop.check()?;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(Self { length: file.metadata()?.len(), file, path })
    }

    /// Up to `most` of the bytes that are there, from `offset`.
    pub fn read(&self, offset: u64, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&self.file).seek(SeekFrom::Start(offset))?;
        (&self.file).take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn read_from_start(&self) -> io::Result<&File> {
        (&self.file).rewind().map(|()| &self.file)
    }

    pub fn finish(mut self, bytes: &[u8], stop: &Stop) -> io::Result<()> {
        stop.commit()?;
        let outcome = self.file.write_all(bytes).and_then(|()| self.file.sync_data());
        let outcome = outcome.and_then(|()| if self.length == 0 { sync_directory_of(&self.path) } else { Ok(()) });
        // A full disk must not leave half a row.
        outcome.or_else(|problem| self.file.set_len(self.length).and(Err(problem)))
    }
}

fn plain_file_or_nothing(path: &Path) -> io::Result<Option<fs::Metadata>> {
    match path.metadata() {
        Ok(facts) if !facts.is_file() => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a plain file")),
        facts => Ok(facts.ok()),
    }
}

fn make_directory_of(path: &Path) -> io::Result<&Path> {
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(directory).map(|()| directory)
}

pub fn sync_directory_of(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(directory) if cfg!(unix) => File::open(directory)?.sync_all(),
        _ => Ok(()),
    }
}
