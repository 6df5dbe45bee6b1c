//! Test files: finding them, and running their tests.

mod compare;
mod expect;
mod file;
mod report;

pub use file::TestFile;
pub use report::{CaseReport, FileReport, Problem, TestReport};

use crate::play::{Length, Player, Saving, Stuck, label};
use retoma_flow::yaml::Node;
use retoma_flow::{Diagnostic, Program, Span, text_of};
use retoma_machine::{Corrections, ResumeRequest, Verdict};
use retoma_script::Scripts;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

const ENDINGS: [&str; 3] = [".test.yaml", ".test.yml", ".test.json"];

/// Runs the tests of these test files, of the flows beside test files, and of all test files under these directories.
pub async fn test(paths: &[PathBuf], scripts: &Scripts) -> Result<TestReport, String> {
    let mut found = Vec::new();
    for path in paths {
        let before = found.len();
        match path.metadata().map_err(|cause| format!("cannot read {}: {cause}", path.display()))? {
            directory if directory.is_dir() => find_under(path, &mut found)?,
            _ if is_test_file(path) => found.push(path.clone()),
            _ => found.extend(test_file_of(path)),
        }
        if found.len() == before {
            return Err(format!("{} has no tests; they go in NAME.test.yaml, beside NAME.yaml", path.display()));
        }
    }
    let mut report = TestReport::default();
    for path in found {
        let mut file_report = FileReport { path: path.display().to_string(), problems: Vec::new(), tests: Vec::new() };
        match TestFile::read(&path)? {
            Err(problems) => file_report.problems = problems,
            Ok(file) => {
                for number in 0..file.names().len() {
                    file_report.tests.push(file.run(number, scripts, Saving::WhenNeeded).await);
                }
            }
        }
        report.files.push(file_report);
    }
    Ok(report)
}

/// The test file beside a flow, if it has one.
pub fn test_file_of(flow: &Path) -> Option<PathBuf> {
    ENDINGS.iter().map(|ending| flow.with_extension(&ending[1..])).find(|path| path.is_file())
}

pub fn is_test_file(path: &Path) -> bool {
    stem_of(path).is_some()
}

/// `orders` for `orders.test.yaml`.
fn stem_of(path: &Path) -> Option<&str> {
    ENDINGS.iter().find_map(|ending| path.file_name()?.to_str()?.strip_suffix(ending))
}

/// Passes over hidden directories, and does not follow links to directories.
fn find_under(directory: &Path, found: &mut Vec<PathBuf>) -> Result<(), String> {
    let entries = directory.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|cause| format!("cannot read {}: {cause}", directory.display()))?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_under(&entry.path(), found)?;
        } else if is_test_file(&entry.path()) {
            found.push(entry.path());
        }
    }
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resume {
    with: Option<String>,
    output: Option<Value>,
    all: bool,
    item: Value,
    write: Value,
    items: Option<Vec<Value>>,
    vars: Map<String, Value>,
    after: Length,
}

impl Resume {
    fn into_request(self) -> ResumeRequest {
        let to_selectors = |value: &Value| {
            let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            list.iter().filter(|selector| !selector.is_null()).map(|selector| text_of(selector).into()).collect()
        };
        ResumeRequest {
            verdict: match self.with.as_deref() {
                Some("skip") => Some(Verdict::Applied),
                Some("repeat") => Some(Verdict::NotApplied),
                _ => None,
            },
            output: self.output.map(Into::into),
            answers_all: self.all,
            items: to_selectors(&self.item),
            writes: to_selectors(&self.write),
            discards: self.with.as_deref() == Some("discard"),
            undoes: self.with.as_deref() == Some("undo"),
            releases_keys: false,
            sends_rest: false,
            corrections: self.items.map(Corrections::Rows),
            keeps_items: false,
            variables: self.vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            operator: "test".into(),
        }
    }
}

impl TestFile {
    /// Runs one of its tests, counted from 0.
    pub async fn run(&self, number: usize, scripts: &Scripts, saving: Saving) -> CaseReport {
        let case = &self.cases()[number];
        let problems = match self.prepare(case) {
            Err(problems) => problems,
            Ok((program, scenario)) => {
                let differences = judge(case, &mut Player::new(program, &scenario, scripts, saving)).await;
                differences.into_iter().map(|difference| self.problem(difference)).collect()
            }
        };
        let (line, _) = self.source().position(case.span.start);
        CaseReport { name: self.names()[number].into(), line, problems }
    }
}

/// Plays the run and then each resume, up to the first that does not go as expected.
async fn judge(case: &Node, player: &mut Player<'_>) -> Vec<Diagnostic> {
    let mut differences = play(case, player).await;
    let resumes =
        case.get("resume").map(|node| if node.items().is_empty() { std::slice::from_ref(node) } else { node.items() });
    for node in resumes.unwrap_or_default() {
        if !differences.is_empty() {
            break;
        }
        let resume = Resume::deserialize(node.to_json()).unwrap_or_default();
        let after = resume.after.0;
        let result = player.resume(resume.into_request(), after).await;
        let problem = |text: String| vec![Diagnostic::error(node.span, text)];
        differences = match (
            result.map(|result| result.map_err(|refusal| retoma_host::explain_refusal(&refusal))),
            node.text_at("refused"),
        ) {
            (Err(stuck), _) => vec![explain(stuck, node.span, player.machine.program())],
            (Ok(Ok(())), None) => play(node, player).await,
            (Ok(Ok(())), Some(_)) => problem("the resume was not refused".into()),
            (Ok(Err(refusal)), Some(words)) if refusal.contains(words) => Vec::new(),
            (Ok(Err(refusal)), _) => problem(format!("the resume was refused: {refusal}")),
        };
    }
    differences
}

async fn play(node: &Node, player: &mut Player<'_>) -> Vec<Diagnostic> {
    match player.play().await {
        Ok(()) => expect::differences(node, player),
        Err(stuck) => vec![explain(stuck, node.span, player.machine.program())],
    }
}

fn explain(stuck: Stuck, span: Span, program: &Program) -> Diagnostic {
    let help = match stuck {
        Stuck::NoOutcome(step) => {
            // With `ok`, a table has no rows and its loop goes untested.
            let outcome = if program.steps[step].is_loop() { "{rows: [{id: 1}]}" } else { "ok" };
            Some(format!("add one, such as `given: {{\"{}\": {outcome}}}`", label(program, step)))
        }
        _ => None,
    };
    Diagnostic::error(span, stuck.describe(program)).help(help)
}
