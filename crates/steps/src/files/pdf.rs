//! The text of a PDF, by page. A helper process extracts it, since a damaged file can make the library panic,
//! recurse without end or take any amount of memory.

use super::{Problem, TABLE_SIZE};
use crate::blocking::Stop;
use crate::helper;
use pdf_extract::{Document, PlainTextOutput, output_doc_page};
use serde_json::{Value, json};
use std::io::{self, Read};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

/// Ends a helper whose engine was killed.
const MAX_CPU_SECONDS: u64 = 600;

pub fn read_pages(path: &Path, stop: &Stop) -> Result<Vec<Value>, Problem> {
    let mut command = helper::create_command("pdf");
    command.arg(TABLE_SIZE.get().to_string()).stdin(super::open(path)?).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn()?;
    let stdout = child.stdout.take().expect("it is piped");
    let reader = std::thread::spawn(move || io::read_to_string(stdout));
    while !reader.is_finished() && stop.check().is_ok() {
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().and_then(|()| child.wait())?;
    stop.check()?;
    let reply =
        reader.join().ok().and_then(|json| serde_json::from_str::<Result<Vec<String>, String>>(&json.ok()?).ok());
    let pages = reply.ok_or_else(|| {
        format!("it is damaged, uses a font or encoding that is not supported, or takes more memory than {TABLE_SIZE}")
    })??;
    if pages.iter().all(|text| text.trim().is_empty()) {
        return Err("it has no text, as when it is a scan; run an OCR program on it with `exec`".into());
    }
    Ok((1..).zip(pages).map(|(page, text)| json!({"page": page, "text": text.trim()})).collect())
}

/// The helper's job: a PDF on standard input, and JSON on standard output.
pub fn extract_pages(max_bytes: u64) -> io::Result<()> {
    for (resource, limit) in
        [(libc::RLIMIT_DATA, max_bytes), (libc::RLIMIT_CPU, MAX_CPU_SECONDS), (libc::RLIMIT_CORE, 0)]
    {
        // SAFETY: the pointer is to a whole `rlimit`.
        unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) };
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    io::Write::write_all(&mut io::stdout(), &serde_json::to_vec(&extract_text(&bytes))?)
}

/// The library's own function for all pages stops silently at the first that fails.
fn extract_text(bytes: &[u8]) -> Result<Vec<String>, String> {
    let document = Document::load_mem(bytes).map_err(|error| format!("it is not a whole PDF ({error})"))?;
    if document.is_encrypted() {
        return Err("it is protected by a password".into());
    }
    let extract_page = |number| {
        let mut text = String::new();
        let result = output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number);
        result.map(|()| text).map_err(|error| format!("its page {number} cannot be read ({error})"))
    };
    document.get_pages().into_keys().map(extract_page).collect()
}
