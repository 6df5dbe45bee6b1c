//! A file that holds disk space back, so that the commands which free space can still open and change a full store.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const FILE_NAME: &str = "reserve";
const MAX_BYTES: u64 = 8 << 20;

fn get_available_bytes(directory: &Path) -> io::Result<u64> {
    let usage = rustix::fs::statvfs(directory)?;
    Ok(usage.f_bavail.saturating_mul(usage.f_frsize))
}

/// Makes the reserve if it is missing, unless space is scarce. A store works without one.
pub fn create_reserve(directory: &Path) -> io::Result<()> {
    let path = directory.join(FILE_NAME);
    if path.exists() {
        return Ok(());
    }
    let size = MAX_BYTES.min(get_available_bytes(directory)? / 4);
    if size < MAX_BYTES / 16 {
        return Ok(());
    }
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    Ok(rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, size)?)
}

/// Whether the disk that holds `path`, or would, is full or nearly so.
pub fn is_disk_full(path: &Path) -> bool {
    path.ancestors().find_map(|directory| get_available_bytes(directory).ok()).is_some_and(|bytes| bytes < MAX_BYTES)
}

pub fn release_reserve(directory: &Path) {
    if is_disk_full(directory) {
        std::fs::remove_file(directory.join(FILE_NAME)).ok();
    }
}
