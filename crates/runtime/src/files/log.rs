//! The stored form of a run's files: a manifest, and a log of changes. All of this blocks.

use crate::store_access::StoreAccess;
use crate::{Error, Result};
use retoma_mask::Sealed;
use retoma_model::to_json;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use tokio::runtime::Handle;

pub const CHUNK_BYTES: u64 = 256 << 10;
/// What a change costs the store besides its content.
pub const CHANGE_OVERHEAD_BYTES: u64 = 256;
const MAX_PENDING_BYTES: u64 = 2 << 20;
const CHANGES_PER_READ: u64 = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The content of the marker of the copy that is current.
    pub copy: String,
    /// The numbers of the changes that count, and their size.
    pub changes: Range<u64>,
    pub log_bytes: u64,
    /// Of the names, sizes and times of all files, to recognise a copy that has not changed since.
    pub digest: u64,
    /// The first files at the top, for the console.
    pub names: Vec<String>,
    /// Why the files cannot follow the run. The log is then empty.
    pub obstacle: Option<String>,
    /// The files outside the directory that the run has appended to, with their sizes after that.
    pub appended: BTreeMap<PathBuf, u64>,
}

impl Manifest {
    /// A copy that another store has made may have gone on since this one was restored from its backup.
    pub async fn is_current_copy(&self, access: &StoreAccess, directory: &Path) -> Result<bool> {
        let is_marked = fs::read_to_string(directory.join(super::COPY_MARKER)).is_ok_and(|copy| copy == self.copy);
        Ok(is_marked && self.copy.starts_with(access.store.get_id().await?))
    }
}

/// A line of JSON, before the bytes that go at `offset`. The file ends after them.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub path: String,
    pub offset: u64,
    /// The mode and the time of the file. `None` removes it.
    pub metadata: Option<(u32, SystemTime)>,
}

pub struct LogWriter<'a> {
    pub access: &'a StoreAccess,
    pub run: &'a str,
    pub epoch: u64,
    /// The changes that are left for the commit.
    pub pending: Vec<(u64, Sealed)>,
    pub pending_bytes: u64,
}

impl LogWriter<'_> {
    pub fn add(&mut self, manifest: &mut Manifest, header: &Header, content: &[u8]) -> Result<()> {
        let size = content.len() as u64 + CHANGE_OVERHEAD_BYTES;
        self.pending
            .push((manifest.changes.end, self.access.key.seal(&[&to_json(header), &b"\n"[..], content].concat())));
        (manifest.changes.end, manifest.log_bytes) = (manifest.changes.end + 1, manifest.log_bytes + size);
        self.pending_bytes += size;
        if self.pending_bytes > MAX_PENDING_BYTES {
            // If the run has passed to another process, its commit is refused too.
            let put = || async { Ok(self.access.store.put_file_changes(self.run, self.epoch, &self.pending).await?) };
            Handle::current().block_on(self.access.retry_while_unavailable(put))?;
            (self.pending, self.pending_bytes) = (Vec::new(), 0);
        }
        Ok(())
    }
}

/// Applies the log to `directory`: all of it, or the changes of one file.
pub fn replay(
    access: &StoreAccess,
    run: &str,
    manifest: &Manifest,
    directory: &Path,
    only: Option<&str>,
) -> Result<()> {
    for first in manifest.changes.clone().step_by(CHANGES_PER_READ as usize) {
        let numbers = first..manifest.changes.end.min(first + CHANGES_PER_READ);
        let read = || async { Ok(access.store.get_file_changes(run, numbers.clone()).await?) };
        let changes = Handle::current().block_on(access.retry_while_unavailable(read))?;
        if changes.len() != numbers.count() {
            return Err(Error::Refused(format!("the files of run {run} have changed while they were read")));
        }
        for change in changes {
            let plain = access.decrypt(run, &change)?;
            let (header, content) =
                plain.split_at(plain.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            let header: Header = serde_json::from_slice(header).map_err(|cause| Error::damaged(run, cause))?;
            if only.is_none_or(|only| only == header.path) {
                let path = directory.join(&header.path);
                apply_change(&path, &header, content).map_err(Error::for_file("write", &path))?;
            }
        }
    }
    Ok(())
}

fn apply_change(path: &Path, header: &Header, content: &[u8]) -> io::Result<()> {
    let Some((mode, modified)) = header.metadata else { return fs::remove_file(path).or(Ok(())) };
    if header.offset == 0 {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        // The file may have taken the place of a directory whose files are gone.
        fs::remove_dir_all(path).ok();
    }
    let file = File::options().write(true).create(true).truncate(header.offset == 0).open(path)?;
    file.write_all_at(content, header.offset)?;
    file.set_permissions(Permissions::from_mode(mode | 0o600))?;
    file.set_modified(modified)
}
