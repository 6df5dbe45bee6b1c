//! Problems with a place in a file, and how they are shown.

use crate::hide_credentials;
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use retoma_model::limits::{FLOW_SIZE, Limit};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::cell::LazyCell;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A range of bytes in one of a program's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// Absolute, so that a run can be resumed from any directory.
    pub path: PathBuf,
    pub text: String,
}

/// The text of a file that a person wrote: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path, limit: &Limit) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit.get() as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| unreadable(path, cause))?;
    if bytes.len() > limit.get() {
        return Err(unreadable(path, format_args!("it is larger than {limit}")));
    }
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
        return Err(unreadable(path, format_args!("line {line} is not UTF-8; save the file as UTF-8")));
    }
    Ok(text.into_owned())
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot read {}: {cause}", path.display())
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = read_text(path, &FLOW_SIZE)?;
        Ok(Self { path: path.canonicalize().map_err(|cause| unreadable(path, cause))?, text })
    }

    pub fn get_directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    /// The path from the current directory, if it is inside it.
    fn shown_path(&self) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        self.path.strip_prefix(here).unwrap_or(&self.path).display().to_string()
    }

    /// The line and column of a byte, from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
    }

    /// The part of a span that is on its first line.
    fn first_line(&self, span: Span) -> Range<usize> {
        let start = self.text.floor_char_boundary(span.start);
        let text = &self.text[start..self.text.floor_char_boundary(span.end).max(start)];
        start..start + text.lines().next().unwrap_or("").trim_end().len()
    }

    /// Line `line` of a script, from 1, where the script is written as a block; otherwise the whole script.
    pub fn line_within(&self, script: Span, line: u32) -> Span {
        let text = self.text.get(script.start..script.end).unwrap_or("");
        let header = usize::from(text.starts_with(['|', '>']));
        let Some(found) = text.split_inclusive('\n').nth((line as usize).saturating_sub(1) + header) else {
            return script;
        };
        let found = found.trim();
        let start = script.start + (found.as_ptr().addr() - text.as_ptr().addr());
        Span { start, end: start + found.len(), ..script }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Option<String>,
    pub text: String,
    pub span: Span,
    /// Further places, each with what it has to do with the problem.
    pub related: Vec<(Span, String)>,
    pub help: Option<String>,
    /// False for an error that leaves the program whole. A stored run loads in spite of it.
    pub prevents_loading: bool,
}

impl Diagnostic {
    pub fn error(span: Span, text: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            code: None,
            text: text.into(),
            span,
            related: Vec::new(),
            help: None,
            prevents_loading: true,
        }
    }

    pub fn warning(code: &str, span: Span, text: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            code: Some(code.into()),
            prevents_loading: false,
            ..Self::error(span, text)
        }
    }

    pub fn for_new_runs(self) -> Self {
        Self { prevents_loading: false, ..self }
    }

    pub fn help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }

    pub fn related(mut self, span: Span, text: impl Into<String>) -> Self {
        self.related.push((span, text.into()));
        self
    }

    /// The text, which may quote a URL with its password.
    fn get_message(&self) -> String {
        if self.text.contains("://") { hide_credentials(&self.text) } else { self.text.clone() }
    }

    pub fn render(&self, sources: &[Source], colour: bool) -> String {
        let texts: Vec<_> = sources.iter().map(|source| LazyCell::new(|| hide_credentials(&source.text))).collect();
        let snippet = |file: usize| Snippet::source(texts[file].as_str()).path(sources[file].shown_path());
        let range = |span: Span| sources[span.file].first_line(span);
        let mut snippets =
            vec![(self.span.file, snippet(self.span.file).annotation(AnnotationKind::Primary.span(range(self.span))))];
        for (span, text) in &self.related {
            let known = snippets.iter().position(|(file, _)| *file == span.file);
            let at = known.unwrap_or(snippets.len());
            let base = known.map_or_else(|| snippet(span.file), |at| snippets.remove(at).1);
            snippets.insert(at, (span.file, base.annotation(AnnotationKind::Context.span(range(*span)).label(text))));
        }
        let (level, code) = match self.severity {
            Severity::Error => (Level::ERROR, None),
            Severity::Warning => (Level::WARNING, self.code.as_ref()),
        };
        let note = code.map(|code| format!("`allow: [{code}]` on the step silences this"));
        let group = level
            .primary_title(self.get_message())
            .elements(snippets.into_iter().map(|(_, snippet)| snippet))
            .elements(self.help.iter().map(|help| Level::HELP.message(help)))
            .elements(note.map(|note| Level::NOTE.message(note)));
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }

    pub fn to_json(&self, sources: &[Source]) -> Value {
        let at = |span: Span, message: &str| {
            let (line, column) = sources[span.file].position(span.start);
            json!({"message": message, "file": sources[span.file].shown_path(), "line": line, "column": column})
        };
        let mut finding = at(self.span, &self.get_message());
        finding["related"] = self.related.iter().map(|(span, text)| at(*span, text)).collect();
        (finding["severity"], finding["code"], finding["help"]) =
            (json!(self.severity), json!(self.code), json!(self.help));
        finding
    }
}

/// "did you mean …?", when one of the known names is close to the typed one.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    // Jaro-Winkler misses one slip in a short word.
    let slip = |name: &str| if name.len() > 2 && strsim::osa_distance(&typed, name) == 1 { 0.9 } else { 0.0 };
    let likeness = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase()).max(slip(name));
    let scored = known.into_iter().map(|name| (likeness(name), name));
    let (_, name) = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))?;
    Some(format!("did you mean `{name}`?"))
}
