//! Lists the files of a directory.

use super::Problem;
use crate::storage::{Entry, Location};
use serde_json::{Value, json};
use std::path::Path;

/// The entries of a local directory, with links followed. It blocks.
pub fn list_entries(directory: &Path) -> Result<Vec<(String, Entry)>, Problem> {
    let mut entries = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        // A file may go away while the directory is read.
        entries.extend(entry.path().metadata().map(|file| (entry.file_name().to_string_lossy().into(), file.into())));
    }
    Ok(entries)
}

/// A row for each plain file whose name matches, by name. Hidden files and Office's `~$` lock files are left out.
pub fn create_rows(directory: &Location, mut entries: Vec<(String, Entry)>, pattern: Option<&str>) -> Vec<Value> {
    let pattern: Vec<char> = pattern.unwrap_or("*").to_lowercase().chars().collect();
    entries.retain(|(name, entry)| {
        let letters: Vec<char> = name.to_lowercase().chars().collect();
        entry.is_file && !name.starts_with('.') && !name.starts_with("~$") && matches(&pattern, &letters)
    });
    entries.sort_by(|(a, _), (b, _)| a.cmp(b));
    let create_row = |(name, entry): (String, Entry)| {
        let modified = entry.stamp.format_modified();
        json!({"name": name, "path": directory.join(&name).to_text(), "size": entry.stamp.size, "modified": modified})
    };
    entries.into_iter().map(create_row).collect()
}

/// `*` stands for any text and `?` for one character.
fn matches(pattern: &[char], name: &[char]) -> bool {
    // Whether the pattern so far can end after each length of the name.
    let mut ends: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    for &wanted in pattern {
        let step = |length: usize| match wanted {
            '*' => ends[..=length].contains(&true),
            _ => length > 0 && ends[length - 1] && (wanted == '?' || wanted == name[length - 1]),
        };
        ends = (0..=name.len()).map(step).collect();
    }
    ends[name.len()]
}
