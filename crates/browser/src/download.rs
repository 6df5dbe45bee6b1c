//! Saves the file that a click brings.

use crate::capture::make_parent;
use crate::step::{Step, file_failure, path_value};
use crate::tabs::Download;
use crate::window::Window;
use retoma_model::{ErrorKind, Failure};
use serde_json::{Value, json};
use std::io;
use std::path::{Path, PathBuf};
use tokio::fs;

impl Step<'_> {
    /// Gives the path of the file.
    pub async fn download(&mut self, selector: &str, to: Option<&str>) -> Result<Value, Failure> {
        let destination = to.map(|to| self.resolve_path(to)).transpose()?;
        self.window.tabs.send_modify(|tabs| tabs.download = Download::Awaited);
        self.window.allow_downloads(true);
        self.click(selector).await?;
        self.waiting_for(&format!("a download to start after the click on `{selector}`"));
        self.window.until(|tabs| (!matches!(tabs.download, Download::Awaited)).then_some(())).await;
        self.waiting_for(&format!("the download from `{selector}` to finish"));
        let ended = self.window.until(|tabs| match &tabs.download {
            Download::Complete { guid, name } => Some(Ok((guid.clone(), name.clone()))),
            Download::Broken { name } => {
                Some(Err(Failure::new(ErrorKind::Network, format!("the download of `{name}` broke off"))))
            }
            _ => None,
        });
        let (guid, name) = ended.await?;

        let path = match to.zip(destination) {
            Some((to, path)) if !to.ends_with('/') && !path.is_dir() => path,
            Some((_, directory)) => free_path(&directory, &name),
            None => free_path(self.context.run_dir, &name),
        };
        let saved = move_file(&self.window.downloads().join(guid), &path).await;
        saved.map_err(|error| file_failure("save", &path, &error))?;
        Ok(path_value(&path))
    }
}

/// Ends whatever a step left of a download.
pub fn stop(window: &Window, download: Download) {
    match download {
        Download::Unwanted => return,
        Download::Running { guid, .. } => {
            window.root().post("Browser.cancelDownload", json!({"guid": guid, "browserContextId": window.context}));
        }
        Download::Complete { guid, .. } => drop(std::fs::remove_file(window.downloads().join(guid))),
        Download::Awaited | Download::Broken { .. } => {}
    }
    window.allow_downloads(false);
}

/// A name from a server can neither leave the directory, nor hide in it, nor replace a file that is there.
fn free_path(directory: &Path, suggested: &str) -> PathBuf {
    let name = suggested.replace(|character: char| character.is_control() || "/\\:".contains(character), "_");
    let name = Some(name.trim_matches(['.', ' '])).filter(|name| !name.is_empty()).unwrap_or("download");
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    let mut path = directory.join(name);
    for copy in 2.. {
        if path.symlink_metadata().is_err() {
            break;
        }
        path = directory.join(format!("{stem} ({copy}){extension}"));
    }
    path
}

async fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    make_parent(to).await?;
    match fs::rename(from, to).await {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => fs::copy(from, to).await.map(drop),
        moved => moved,
    }
}
