//! The operations on one path, for both kinds of storage.

use super::address::{Server, hide_password, split_path};
use super::sftp::{Lease, unwrap_error};
use crate::Call;
use crate::files::{self, Problem, Replacement};
use jiff::Timestamp;
use retoma_model::Data;
use russh_sftp::protocol::{FileAttributes, OpenFlags};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};

const BUFFER_BYTES: usize = 1 << 20;

pub type Reader<'a> = Box<dyn AsyncRead + Send + Unpin + 'a>;

#[derive(Clone)]
pub struct Location {
    path: PathBuf,
    /// For a remote path: `sftp://authority`, and the connection.
    remote: Option<(Arc<str>, Arc<Lease>)>,
    /// The row with which a listing or a trigger has given this path.
    listed: Option<Data>,
}

/// Tells a file from a later one of the same name.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    modified_nanos: Option<i64>,
}

pub struct Entry {
    pub is_file: bool,
    pub is_directory: bool,
    pub stamp: Stamp,
    /// The permissions of a local file.
    pub mode: Option<u32>,
}

impl Stamp {
    fn new(size: u64, modified: io::Result<std::time::SystemTime>) -> Self {
        let modified = modified.ok().and_then(|time| Timestamp::try_from(time).ok());
        Self { size, modified_nanos: modified.and_then(|time| time.as_nanosecond().try_into().ok()) }
    }

    pub fn format_modified(&self) -> serde_json::Value {
        self.get_modified().map(|time| format!("{time:.3}")).into()
    }

    pub fn get_modified(&self) -> Option<Timestamp> {
        Timestamp::from_nanosecond(self.modified_nanos?.into()).ok()
    }
}

impl From<std::fs::Metadata> for Entry {
    fn from(file: std::fs::Metadata) -> Self {
        let (stamp, mode) = (Stamp::new(file.len(), file.modified()), Some(file.permissions().mode() & 0o777));
        Self { is_file: file.is_file(), is_directory: file.is_dir(), stamp, mode }
    }
}

impl From<FileAttributes> for Entry {
    fn from(file: FileAttributes) -> Self {
        let (is_directory, stamp) = (file.file_type().is_dir(), Stamp::new(file.len(), file.modified()));
        // Some servers send no type for a plain file.
        let is_file = file.file_type().is_file() || file.permissions.is_none_or(|mode| mode & 0o170_000 == 0);
        Self { is_file, is_directory, stamp, mode: None }
    }
}

impl Location {
    pub fn from_local(path: PathBuf) -> Self {
        Self { path, remote: None, listed: None }
    }

    /// Connects if the path is remote, unless `sibling` has a connection to the same server.
    pub async fn resolve(path: &str, sibling: Option<&Self>, call: &Call<'_>) -> Result<Self, Problem> {
        let listed = call.listed_files.iter().find(|row| row["path"] == path && row["modified"].is_string()).cloned();
        let Some((prefix, path)) = split_path(path) else {
            return Ok(Self { listed, ..Self::from_local(std::path::absolute(call.directory.join(path))?) });
        };
        let server = Server::resolve(prefix, call)?;
        let lease =
            match sibling.and_then(Self::get_lease).filter(|lease| lease.key == retoma_model::json_text(&server)) {
                Some(shared) => shared.clone(),
                None => Arc::new(Lease::acquire(&server, call).await?),
            };
        Ok(Self {
            path: if path.is_empty() { "/~" } else { path }.into(),
            remote: Some((prefix.into(), lease)),
            listed,
        })
    }

    fn get_lease(&self) -> Option<&Arc<Lease>> {
        self.remote.as_ref().map(|(_, lease)| lease)
    }

    /// The connection, and the path as the server takes it: `/~/a` is `a` in the user's home.
    fn get_remote(&self) -> Option<(&Lease, String)> {
        let path = self.path.strip_prefix("/~").map_or(self.path.clone(), |rest| Path::new(".").join(rest));
        Some((self.get_lease()?, path.to_string_lossy().into()))
    }

    pub fn get_local(&self) -> Option<&Path> {
        self.remote.is_none().then_some(&self.path)
    }

    pub fn shares_storage_with(&self, other: &Self) -> bool {
        self.get_lease().map(Arc::as_ptr) == other.get_lease().map(Arc::as_ptr)
    }

    pub fn get_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(name), remote: self.remote.clone(), listed: None }
    }

    pub fn with_name(&self, name: &str) -> Self {
        Self { path: self.path.with_file_name(name), remote: self.remote.clone(), listed: None }
    }

    /// The path for an output, which any later step can use.
    pub fn to_text(&self) -> String {
        format!("{}{}", self.remote.as_ref().map_or("", |(prefix, _)| prefix), self.path.display())
    }

    /// The path for an error.
    pub fn describe(&self) -> String {
        hide_password(&self.to_text())
    }

    /// `None` if nothing is there.
    pub async fn get_entry(&self) -> Result<Option<Entry>, Problem> {
        let entry = match self.get_remote() {
            Some((lease, path)) => lease.watch(lease.get_session().metadata(path)).await.map(Entry::from),
            None => tokio::fs::metadata(&self.path).await.map(Entry::from).map_err(Problem::from),
        };
        entry.map(Some).or_else(|problem| if problem.is_not_found() { Ok(None) } else { Err(problem) })
    }

    pub async fn get_stamp(&self) -> Result<Option<Stamp>, Problem> {
        Ok(self.get_entry().await?.map(|entry| entry.stamp))
    }

    pub async fn require_file(&self) -> Result<Entry, Problem> {
        match self.get_entry().await? {
            Some(entry) if entry.is_file => self.check_unchanged(entry.stamp).map(|()| entry),
            Some(_) => Err(format!("{} is not a plain file", self.describe()).into()),
            None => Err(format!("{} does not exist", self.describe()).into()),
        }
    }

    pub fn is_listed(&self) -> bool {
        self.listed.is_some()
    }

    /// A later file of the same name must not be taken for the listed one, or it could be moved away unread.
    fn check_unchanged(&self, stamp: Stamp) -> Result<(), Problem> {
        match self.listed.as_ref().is_none_or(|row| row["size"] == stamp.size && row["modified"] == stamp.format_modified()) {
            true => Ok(()),
            false => Err(format!(
                "{} has another size or time than when it was listed, so it is a new file, which is left for a later run",
                self.describe()
            )
            .into()),
        }
    }

    /// The entries of a directory, with links followed.
    pub async fn list_entries(&self) -> Result<Vec<(String, Entry)>, Problem> {
        let Some((lease, path)) = self.get_remote() else {
            let path = self.path.clone();
            return tokio::task::spawn_blocking(move || files::directory::list_entries(&path))
                .await
                .map_err(io::Error::from)?;
        };
        let mut entries = Vec::new();
        // A name comes from the server, and must not lead out of the directory.
        for entry in
            lease.watch(lease.get_session().read_dir(path)).await?.filter(|entry| !entry.file_name().contains('/'))
        {
            let name = entry.file_name();
            let found = match entry.file_type().is_symlink() {
                true => self.join(&name).get_entry().await?,
                false => Some(entry.metadata().into()),
            };
            entries.extend(found.map(|found| (name, found)));
        }
        Ok(entries)
    }

    pub async fn create_parent(&self) -> Result<(), Problem> {
        let mut missing = Vec::new();
        for path in self.path.ancestors().skip(1).filter(|path| path.parent().is_some()) {
            let directory = Self { path: path.into(), remote: self.remote.clone(), listed: None };
            if directory.get_entry().await?.is_some() {
                break;
            }
            missing.push(directory);
        }
        for directory in missing.iter().rev() {
            let created = match directory.get_remote() {
                Some((lease, path)) => lease.watch(lease.get_session().create_dir(path)).await,
                None => directory.change_locally(|path| std::fs::create_dir(path)).await,
            };
            // Another step may have made it meanwhile.
            if created.is_err() && directory.get_entry().await?.is_none() {
                return created;
            }
        }
        Ok(())
    }

    /// Makes the change to the path's directory durable.
    async fn change_locally(
        &self,
        change: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Problem> {
        let path = self.path.clone();
        let work = tokio::task::spawn_blocking(move || change(&path).and_then(|()| files::sync_directory_of(&path)));
        Ok(work.await.map_err(io::Error::from)??)
    }

    /// A file that is already gone is no error.
    pub async fn remove(&self) -> Result<(), Problem> {
        let result = match self.get_remote() {
            Some((lease, path)) => lease.watch(lease.get_session().remove_file(path)).await,
            None => self.change_locally(|path| std::fs::remove_file(path)).await,
        };
        result.or_else(|problem| if problem.is_not_found() { Ok(()) } else { Err(problem) })
    }

    /// `target` is in the same storage.
    pub async fn rename(&self, target: &Self, overwrites: bool) -> Result<(), Problem> {
        let Some(((lease, from), (_, to))) = self.get_remote().zip(target.get_remote()) else {
            let source = self.path.clone();
            return target.change_locally(move |target| rename_locally(&source, target, overwrites)).await;
        };
        // The protocol's own rename refuses a target that exists, though not on every server.
        if target.get_entry().await?.is_some() {
            if !overwrites {
                return Err(io::Error::from(io::ErrorKind::AlreadyExists).into());
            } else if from == to || lease.watch(lease.get_session().posix_rename(&from, &to)).await? {
                return Ok(());
            }
            target.remove().await?;
        }
        lease.watch(lease.get_session().rename(from, to)).await
    }

    pub async fn open(&self) -> Result<Reader<'static>, Problem> {
        Ok(match self.get_remote() {
            Some((lease, path)) => Box::new(lease.watch(lease.get_session().open(path)).await?),
            None => Box::new(tokio::fs::File::open(&self.path).await?),
        })
    }

    /// Writes a file that does not exist yet, and flushes it to disk. Returns its size.
    pub async fn create(&self, content: Reader<'_>, mode: Option<u32>) -> Result<u64, Problem> {
        let Some((lease, path)) = self.get_remote() else {
            let mut file = tokio::fs::File::options()
                .write(true)
                .create_new(true)
                .mode(mode.unwrap_or(0o666))
                .open(&self.path)
                .await?;
            let size = copy(content, &mut file).await?;
            return Ok(file.sync_all().await.map(|()| size)?);
        };
        let flags = OpenFlags::CREATE | OpenFlags::TRUNCATE | OpenFlags::WRITE;
        let mut file = lease.watch(lease.get_session().open_with_flags(path, flags)).await?;
        lease
            .watch(async {
                let size = copy(content, &mut file).await?;
                file.close().await.map(|()| size).map_err(unwrap_error)
            })
            .await
    }

    /// Awaits `reading` of this file, and fails if the file changes meanwhile, since the copy would be of no version.
    pub async fn watch_reading<T>(
        &self,
        stamp: Stamp,
        reading: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let result = match self.get_lease() {
            Some(lease) => lease.watch(reading).await?,
            None => reading.await?,
        };
        match self.get_stamp().await? == Some(stamp) {
            true => Ok(result),
            false => Err(io::Error::other(format!("{} changed while it was read", self.describe())).into()),
        }
    }

    /// Copies the file into `run_directory`. The copy is removed when it is dropped.
    pub async fn download(&self, stamp: Stamp, run_directory: &Path) -> Result<Replacement, Problem> {
        let draft = Replacement::start(&run_directory.join(".download"))?;
        let mut file = tokio::fs::File::from_std(draft.file().try_clone()?);
        self.watch_reading(stamp, copy(self.open().await?, &mut file)).await.map(|_| draft)
    }
}

async fn copy(content: Reader<'_>, file: &mut (impl AsyncWrite + Unpin)) -> Result<u64, Problem> {
    tokio::io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, content), file).await.map_err(unwrap_error)
}

fn rename_locally(source: &Path, target: &Path, overwrites: bool) -> io::Result<()> {
    // `TempPath` has the atomic rename that refuses to replace.
    let mut path = tempfile::TempPath::try_from_path(source)?;
    path.disable_cleanup(true);
    if overwrites { path.persist(target) } else { path.persist_noclobber(target) }.map_err(|refusal| refusal.error)?;
    if source.parent() == target.parent() { Ok(()) } else { files::sync_directory_of(source) }
}
