//! Reads a test file, and readies the flow and the scenario of each test.

use super::{Problem, stem_of};
use crate::play::{ANY_STEP, Outcomes, Scenario, is_assert, label};
use retoma_flow::yaml::{self, Entry, Node};
use retoma_flow::{Diagnostic, Kind, Program, Severity, Source, Step, suggest, validate};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| yaml::parse(include_str!("schema.yaml"), 0).expect("the built-in schema parses").to_json());

/// The expectations whose keys are steps.
const BY_STEP: [&str; 5] = ["runs", "writes", "sent", "keys", "times"];

/// A well-formed test file.
pub struct TestFile {
    /// Only the file itself.
    sources: Arc<[Source]>,
    root: Node,
}

impl TestFile {
    /// The outer error is for a file that cannot be read at all.
    pub fn read(path: &Path) -> Result<Result<Self, Vec<Problem>>, String> {
        let sources: Arc<[Source]> = [Source::read(path)?].into();
        let mistakes = match yaml::parse(&sources[0].text, 0) {
            Err(mistake) => vec![*mistake],
            Ok(root) => match validate(&root, &SCHEMA, "the test file") {
                mistakes if !mistakes.is_empty() => mistakes,
                _ if items_at(&root, "tests").is_empty() => vec![Diagnostic::error(root.span, "`tests` is empty")],
                _ => return Ok(Ok(Self { sources, root })),
            },
        };
        Ok(Err(mistakes.into_iter().map(|mistake| Problem::new(mistake, sources.clone())).collect()))
    }

    pub fn names(&self) -> Vec<&str> {
        self.cases().iter().map(|case| case.text_at("name").unwrap_or_default()).collect()
    }

    pub(crate) fn cases(&self) -> &[Node] {
        items_at(&self.root, "tests")
    }

    pub(super) fn source(&self) -> &Source {
        &self.sources[0]
    }

    pub(super) fn problem(&self, diagnostic: Diagnostic) -> Problem {
        Problem::new(diagnostic, self.sources.clone())
    }

    pub(super) fn prepare(&self, case: &Node) -> Result<(Arc<Program>, Scenario), Vec<Problem>> {
        let program = self.compile(case)?;
        match (self.unknown_names(case, &program), self.scenario(case)) {
            (unknown, Ok(scenario)) if unknown.is_empty() => Ok((Arc::new(program), scenario)),
            (unknown, scenario) => {
                Err(unknown.into_iter().map(|name| self.problem(name)).chain(scenario.err()).collect())
            }
        }
    }

    /// A test's own entries of `given` or `flows`, and then the file's.
    fn entries<'a>(&'a self, case: &'a Node, key: &'a str) -> impl Iterator<Item = &'a Entry> {
        entries_at(case, key).iter().chain(entries_at(&self.root, key))
    }

    pub(crate) fn scenario(&self, case: &Node) -> Result<Scenario, Problem> {
        let refusal = |node: &Node, cause: String| self.problem(Diagnostic::error(node.span, cause));
        let mut fields = case.to_json();
        fields["given"] = serde_json::json!({});
        let mut scenario = Scenario::deserialize(fields).map_err(|cause| refusal(case, cause.to_string()))?;
        for Entry { key, value, .. } in self.entries(case, "given") {
            let outcomes = Outcomes::try_from(value.to_json()).map_err(|cause| refusal(value, cause))?;
            scenario.given.entry(key.clone()).or_insert(outcomes);
        }
        Ok(scenario)
    }

    fn compile(&self, case: &Node) -> Result<Program, Vec<Problem>> {
        let directory = self.source().get_directory();
        let inline: Vec<_> =
            self.entries(case, "flows").map(|flow| self.inline(&flow.value, directory.join(&flow.key))).collect();
        let load =
            |path: &Path| inline.iter().find(|flow| flow.path == path).cloned().map_or_else(|| Source::read(path), Ok);
        let written = case.get("flow").or(self.root.get("flow"));
        let own_flow = written.filter(|flow| flow.text().is_none()).map(|flow| self.inline(flow, self.flow_beside()));
        let path = written.and_then(Node::text).map_or_else(|| self.flow_beside(), |path| directory.join(path));
        let source = own_flow.clone().map_or_else(|| load(&path), Ok).map_err(|cause| {
            let help = "`flow` is the flow's path from this file, or the flow itself";
            vec![self.problem(Diagnostic::error(written.unwrap_or(case).span, cause).help(help.to_owned()))]
        })?;
        let compiled = retoma_host::compile_with(source, &load);
        if !compiled.has_errors() {
            return Ok(compiled.program);
        }
        let is_inline = |source: &Source| inline.iter().chain(&own_flow).any(|flow| flow == source);
        let shown = |source: Source| if is_inline(&source) { self.source().clone() } else { source };
        let sources: Arc<[Source]> = compiled.program.sources.into_iter().map(shown).collect();
        let errors = compiled.diagnostics.into_iter().filter(|problem| problem.severity == Severity::Error);
        Err(errors.map(|error| Problem::new(error, sources.clone())).collect())
    }

    fn flow_beside(&self) -> PathBuf {
        let path = &self.source().path;
        let named = |extension: &str| path.with_file_name(format!("{}.{extension}", stem_of(path).unwrap_or("flow")));
        ["yml", "json"]
            .map(named)
            .into_iter()
            .fold(named("yaml"), |best, other| if !best.exists() && other.exists() { other } else { best })
    }

    /// A flow that is written in the test file. What comes before it is blanked, so that its spans fit the file.
    fn inline(&self, flow: &Node, path: PathBuf) -> Source {
        let text = &self.source().text;
        let blanks = text.bytes().take(flow.span.start).map(|byte| if byte == b'\n' { '\n' } else { ' ' });
        Source { path, text: blanks.chain(text[flow.span.start..flow.span.end].chars()).collect() }
    }

    /// A name that fits no step would make a test pass without testing what it says.
    fn unknown_names(&self, case: &Node, program: &Program) -> Vec<Diagnostic> {
        let labels: Vec<_> = (0..program.steps.len()).map(|step| label(program, step)).collect();
        let resumes = case.get("resume").into_iter().flat_map(|node| node.items().iter().chain([node]));
        let expectations = resumes.chain([case]).filter_map(|node| node.get("expect"));
        let expected = expectations.flat_map(|expect| BY_STEP.iter().flat_map(|key| entries_at(expect, key)));
        // The file's own `given` may serve several flows.
        let shared = entries_at(&self.root, "given").iter().filter(|_| case.get("flow").is_none());
        let given = entries_at(case, "given").iter().chain(shared).filter(|entry| entry.key != ANY_STEP);
        let check = |(entry, needs_outcome): (&Entry, bool)| {
            let Some(step) = labels.iter().position(|label| *label == entry.key) else {
                let help = suggest(&entry.key, labels.iter().map(String::as_str));
                return Some(
                    Diagnostic::error(entry.key_span, format!("the flow has no step `{}`", entry.key)).help(help),
                );
            };
            let text = format!(
                "`{}` is not a work step or a batch over `rows`, and awaits no signal or answer, so it takes no outcome",
                entry.key
            );
            (needs_outcome && !takes_outcomes(&program.steps[step])).then(|| Diagnostic::error(entry.key_span, text))
        };
        let gates = || program.settings.gates.iter().map(|gate| gate.name.as_str());
        let unknown_gates =
            entries_at(case, "closed_gates").iter().filter(|entry| gates().all(|name| name != entry.key));
        let unknown_gates = unknown_gates.map(|entry| {
            Diagnostic::error(entry.key_span, format!("the flow has no gate `{}`", entry.key))
                .help(suggest(&entry.key, gates()))
        });
        given
            .map(|entry| (entry, true))
            .chain(expected.map(|entry| (entry, false)))
            .filter_map(check)
            .chain(unknown_gates)
            .collect()
    }
}

fn takes_outcomes(step: &Step) -> bool {
    step.is_work()
        || step.awaits_outside()
        || is_assert(step)
        || matches!(&step.kind, Kind::ForEach(each) if each.rows.is_some())
}

pub(super) fn entries_at<'a>(node: &'a Node, key: &str) -> &'a [Entry] {
    node.get(key).map_or(&[], Node::entries)
}

fn items_at<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    node.get(key).map_or(&[], Node::items)
}
