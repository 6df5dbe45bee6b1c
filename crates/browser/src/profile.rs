//! Chromium's throwaway profile directory. Its owner holds a lock on it, which is how a stale one is told from a live one.

use serde_json::json;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::TempDir;

const PREFIX: &str = "retoma-browser-";

pub struct Profile {
    directory: TempDir,
    _lock: File,
}

impl Profile {
    pub fn create() -> io::Result<Self> {
        remove_stale();
        let profile = Self::claim_directory()?;
        let preferences = json!({
            // A PDF is a download, not a page.
            "plugins": {"always_open_pdf_externally": true},
            "credentials_enable_service": false,
            "autofill": {"profile_enabled": false, "credit_card_enabled": false},
            "safebrowsing": {"enabled": false},
            "alternate_error_pages": {"enabled": false},
            "net": {"network_prediction_options": 2},
            "signin": {"allowed": false, "allowed_on_next_startup": false},
            "translate": {"enabled": false},
        });
        fs::create_dir(profile.path().join("Default"))?;
        fs::write(profile.path().join("Default/Preferences"), preferences.to_string())?;
        Ok(profile)
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Until it is locked, a new directory looks stale to another process, which may remove it.
    fn claim_directory() -> io::Result<Self> {
        loop {
            let directory =
                tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?;
            match File::open(directory.path()).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if directory.path().exists() => return Ok(Self { directory, _lock: lock }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
}

fn remove_stale() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
