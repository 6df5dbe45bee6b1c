//! What came of the tests, for people and for CI.

use retoma_flow::{Diagnostic, Source};
use serde::{Serialize, Serializer};
use std::fmt::Write;
use std::sync::Arc;

#[derive(Debug, Default, Serialize)]
pub struct TestReport {
    pub files: Vec<FileReport>,
}

#[derive(Debug, Serialize)]
pub struct FileReport {
    pub path: String,
    /// Mistakes in the file itself, which keep all its tests from running.
    pub problems: Vec<Problem>,
    pub tests: Vec<CaseReport>,
}

#[derive(Debug, Serialize)]
pub struct CaseReport {
    pub name: String,
    pub line: usize,
    /// Empty when it passed.
    pub problems: Vec<Problem>,
}

/// A mistake or a difference, with the files that it points into.
#[derive(Debug)]
pub struct Problem {
    diagnostic: Box<Diagnostic>,
    sources: Arc<[Source]>,
}

impl Problem {
    pub(crate) fn new(diagnostic: Diagnostic, sources: Arc<[Source]>) -> Self {
        Self { diagnostic: Box::new(diagnostic), sources }
    }

    pub fn render_all(problems: &[Self], colour: bool) -> String {
        problems.iter().map(|problem| problem.diagnostic.render(&problem.sources, colour) + "\n\n").collect()
    }
}

impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.diagnostic.to_json(&self.sources).serialize(serializer)
    }
}

impl FileReport {
    /// Each test with its problems. A file with mistakes counts as one test.
    fn results(&self) -> impl Iterator<Item = (&str, &[Problem])> {
        let whole = (!self.problems.is_empty()).then_some(("the file is well formed", &self.problems[..]));
        whole.into_iter().chain(self.tests.iter().map(|test| (test.name.as_str(), &test.problems[..])))
    }

    fn failures(&self) -> usize {
        self.results().filter(|(_, problems)| !problems.is_empty()).count()
    }
}

impl TestReport {
    pub fn passed(&self) -> bool {
        self.counts().1 == 0
    }

    /// How many tests there are, and how many of them failed.
    fn counts(&self) -> (usize, usize) {
        self.files.iter().fold((0, 0), |(all, failed), file| (all + file.results().count(), failed + file.failures()))
    }

    pub fn render(&self, colour: bool) -> String {
        let paint = |code: u8, word: &str| if colour { format!("\x1b[{code}m{word}\x1b[0m") } else { word.into() };
        let mut text = String::new();
        for file in &self.files {
            _ = writeln!(text, "{}", paint(1, &file.path));
            for (name, problems) in file.results() {
                _ = match problems {
                    [] => writeln!(text, "  {}    {name}", paint(32, "ok")),
                    _ => write!(text, "  {}  {name}\n\n{}", paint(31, "FAIL"), Problem::render_all(problems, colour)),
                };
            }
        }
        let (all, failed) = self.counts();
        format!("{}\n\n{} passed, {failed} failed\n", text.trim_end(), all - failed)
    }

    pub fn junit(&self) -> String {
        let (all, failed) = self.counts();
        let mut xml =
            format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites tests=\"{all}\" failures=\"{failed}\">\n");
        for file in &self.files {
            let (path, all, failed) = (escaped(&file.path), file.results().count(), file.failures());
            _ = writeln!(xml, "  <testsuite name=\"{path}\" tests=\"{all}\" failures=\"{failed}\">");
            for (name, problems) in file.results() {
                let open = format!("    <testcase classname=\"{path}\" name=\"{}\"", escaped(name));
                _ = match problems.first() {
                    None => writeln!(xml, "{open}/>"),
                    Some(first) => writeln!(
                        xml,
                        "{open}>\n      <failure message=\"{}\">{}</failure>\n    </testcase>",
                        escaped(&first.diagnostic.text),
                        escaped(Problem::render_all(problems, false).trim_end())
                    ),
                };
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

/// XML has no way to write most control characters, so they become U+FFFD.
fn escaped(text: &str) -> String {
    let is_allowed = |c: char| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    let text = text.replace(|c| !is_allowed(c), "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
