//! Refuses a workbook that would take too much memory, before the reader of workbooks holds its parts.

use super::{Problem, ROW_SIZE, TABLE_SIZE};
use crate::blocking::Stop;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// Deflate cannot compress by more than this.
const MAX_RATIO: u64 = 1032;

pub fn check(path: &Path, stop: &Stop) -> Result<(), Problem> {
    // The reader of workbooks has the better words for a damaged file.
    let Ok(mut archive) = zip::ZipArchive::new(BufReader::new(super::open(path)?)) else { return Ok(()) };
    let mut held_bytes = 0;
    for index in 0..archive.len() {
        let Ok(entry) = archive.by_index(index) else { continue };
        let name = String::from_utf8_lossy(entry.name_raw()).to_lowercase();
        if !name.ends_with(".xml") || entry.compressed_size().saturating_mul(MAX_RATIO) < ROW_SIZE.get() as u64 {
            continue;
        }
        // Declared sizes may be false, so the part is decompressed. Sheets are streamed, and all other parts are held.
        let (mut part, mut text_bytes) = (BufReader::with_capacity(64 << 10, stop.watch(entry)), 0);
        while let chunk @ [_, ..] = part.fill_buf()? {
            let length = chunk.len();
            text_bytes = chunk.iter().rev().position(|byte| *byte == b'<').unwrap_or(text_bytes + length);
            held_bytes += if name.contains("worksheets/") { 0 } else { length };
            if text_bytes > ROW_SIZE.get() {
                return Err(format!("one of its cells is longer than {ROW_SIZE}").into());
            }
            if held_bytes > TABLE_SIZE.get() {
                return Err(format!("its shared texts and styles are larger than {TABLE_SIZE}").into());
            }
            part.consume(length);
        }
    }
    Ok(())
}
