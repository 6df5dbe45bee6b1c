//! A flow's text with what the compiler makes of it, and the file that it comes from and goes back to.

use crate::lang::Lang;
use crate::layout::with_code;
use crate::messages::get_finding_summary;
use crate::web::{Answer, Refusal, blocking};
use crate::yaml::{Document, Uneditable};
use axum::http::StatusCode;
use maud::{Markup, html};
use retoma_flow::{Compiled, Diagnostic, Program, Severity, Source, lint};
use retoma_runtime::Actor;
use retoma_server::{App, FlowFile};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub struct Draft {
    pub file: Arc<FlowFile>,
    pub compiled: Compiled,
    /// The flows directory.
    pub directory: PathBuf,
    /// The one that the file was read from, if deployments are served.
    pub deployment: Option<u64>,
}

impl Draft {
    /// The flow as its file is now. A name only ever picks among the files that the server has listed.
    pub async fn open(app: &App, name: &str, t: Lang) -> Answer<Self> {
        let missing = || Refusal::new(StatusCode::NOT_FOUND, t.say("There is no such flow.", "Esse fluxo não existe."));
        if app.flows.get_deployment().is_some() {
            app.flows.reload().await;
        }
        let (file, directory) = (app.flows.get(name).ok_or_else(missing)?, app.flows.path.clone());
        let deployment = app.flows.get_deployment();
        blocking(move || {
            Ok(Self::compile(
                read_inside(&directory, &file.path).map_err(Refusal::invalid)?,
                file,
                directory,
                deployment,
            ))
        })
        .await
    }

    fn compile(source: Source, file: Arc<FlowFile>, directory: PathBuf, deployment: Option<u64>) -> Self {
        let mut compiled = retoma_host::compile_with(source, &|path| read_inside(&directory, path));
        lint::add_warnings(&mut compiled, &[]);
        Self { file, compiled, directory, deployment }
    }

    pub fn with_text(&self, text: &str) -> Self {
        Self::compile(
            Source { path: self.source().path.clone(), text: text.into() },
            self.file.clone(),
            self.directory.clone(),
            self.deployment,
        )
    }

    /// One of the flow's files, its own or a called one, as a flow by itself.
    pub fn open_source(&self, index: usize) -> Self {
        Self::compile(self.program().sources[index].clone(), self.file.clone(), self.directory.clone(), self.deployment)
    }

    pub fn program(&self) -> &Program {
        &self.compiled.program
    }

    pub fn source(&self) -> &Source {
        &self.program().sources[0]
    }

    pub fn document(&self) -> Result<Document, Uneditable> {
        Document::parse(&self.source().text)
    }

    /// Changes with the text, so a confirmation can say which text was reviewed.
    pub fn revision(&self) -> String {
        blake3::hash(self.source().text.as_bytes()).to_string()
    }

    /// Replaces the file, keeping its byte order mark.
    pub async fn save(&self, app: &App, actor: &Actor) -> Answer<()> {
        let source = self.source();
        let has_mark = tokio::fs::read(&source.path).await.map_err(Refusal::internal)?.starts_with(BYTE_ORDER_MARK);
        let content = [if has_mark { BYTE_ORDER_MARK } else { b"" }, source.text.as_bytes()].concat();
        Ok(app.flows.save(actor, &self.file.name, &source.path, content, self.deployment).await?)
    }

    /// Why the server would not serve this text, although it compiles.
    pub fn find_refusal(&self, app: &App, t: Lang) -> Option<String> {
        let is_name_taken = app.flows.get(self.program().name()).is_some_and(|other| other.path != self.file.path);
        match () {
            () if self.compiled.has_errors() => None,
            () if is_name_taken => Some(t.say("Another flow has that name.", "Outro fluxo já tem esse nome.").into()),
            () => app.engine.check_program(self.program()).err().map(|cause| cause.to_string()),
        }
    }

    /// A flow that the server already refuses can still be edited, as to remove the cause.
    pub fn find_new_refusal(&self, old: &Self, app: &App, t: Lang) -> Option<String> {
        self.find_refusal(app, t).filter(|refusal| old.find_refusal(app, t).as_ref() != Some(refusal))
    }

    /// The line of a finding, if it is in this flow's own file.
    pub fn line_of(&self, finding: &Diagnostic) -> Option<usize> {
        (finding.span.file == 0).then(|| self.source().position(finding.span.start).0)
    }

    /// `check`'s findings, each linked to its line of the text view at `url`.
    pub fn findings(&self, url: Option<&str>, t: Lang) -> Markup {
        let place = |finding: &Diagnostic| {
            let source = &self.program().sources[finding.span.file];
            let file = source.path.file_name().filter(|_| finding.span.file > 0).unwrap_or_default();
            let line = source.position(finding.span.start).0;
            format!("{} {} {line}", file.display(), t.say("Line", "Linha")).trim().to_owned()
        };
        html! {
            @for finding in &self.compiled.diagnostics {
                @let (line, is_error) = (self.line_of(finding), finding.severity == Severity::Error);
                .notice.finding.bad[is_error].warn[!is_error] data-line=[line] {
                    @if let Some((url, line)) = url.zip(line) { a href={ (url) "#L" (line) } { (place(finding)) } }
                    @else { b { (place(finding)) } }
                    @if let Some(summary) = t.say(None, finding.code.as_deref().and_then(get_finding_summary)) { " " strong { (summary) } }
                    " " span { (with_code(&finding.text)) }
                    @if let Some(code) = &finding.code { " " span.chip { (code) } }
                    @if let Some(help) = &finding.help { small { (with_code(help)) } }
                }
            }
        }
    }
}

/// Where a path leads, if that is inside the directory.
pub fn real_inside(directory: &Path, path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| real.starts_with(directory))
}

/// A file outside the directory gets the same answer as one that is not there.
fn read_inside(directory: &Path, path: &Path) -> Result<Source, String> {
    let real = real_inside(directory, path);
    Source::read(&real.ok_or_else(|| format!("{} is not a file in the flows directory", path.display()))?)
}
