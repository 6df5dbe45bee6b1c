//! From files to a program. The schema finds what is malformed, so this reads leniently and reports only the rest.

mod batch;
mod environment;
mod kind;
mod policy;
mod saga;
mod settings;
mod step;
mod webhook;

use crate::template::Builder;
use crate::yaml::{self, Node};
use crate::{Detour, Diagnostic, Flow, JsSyntax, Jump, Kind, Language, Place, Policy, Program, Severity, Source, Span};
use crate::{Target, Template, Written, jumps, suggest, validate};
use retoma_model::limits::NESTING;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use step::Context;

/// A program, which may be run only if there are no errors.
pub struct Compiled {
    pub program: Program,
    pub diagnostics: Vec<Diagnostic>,
}

impl Compiled {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|problem| problem.severity == Severity::Error)
    }
}

/// Compiles a flow and those that it calls, which `load` fetches by their path from the caller's directory.
pub fn compile(
    source: Source,
    environment: Option<Result<Source, String>>,
    language: &Language,
    syntax: &dyn JsSyntax,
    load: &dyn Fn(&Path) -> Result<Source, String>,
) -> Compiled {
    let program = Program { sources: vec![source], ..Program::default() };
    let mut compiler = Compiler {
        language,
        syntax,
        load,
        program,
        problems: Vec::new(),
        called: Vec::new(),
        environment: Default::default(),
        id_spans: HashMap::new(),
        compensation_policy: Arc::new(Policy::built_in()),
    };
    environment.into_iter().for_each(|environment| compiler.load_environment(environment));
    while compiler.program.flows.len() < compiler.program.sources.len() {
        compiler.next_file();
    }
    compiler.refuse_call_cycles();
    let Compiler { mut program, mut problems, .. } = compiler;
    batch::find_failure_readers(&mut program);
    batch::check_key_prefixes(&program, &mut problems);
    saga::check_compensations(&program, &mut problems);
    webhook::check_responses(&program, &mut problems);
    jumps::check(&program, &mut problems);
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert((problem.span, problem.text.clone())));
    problems.sort_by_key(|problem| problem.span);
    Compiled { program, diagnostics: problems }
}

struct Compiler<'a> {
    language: &'a Language,
    syntax: &'a dyn JsSyntax,
    load: &'a dyn Fn(&Path) -> Result<Source, String>,
    program: Program,
    problems: Vec<Diagnostic>,
    /// The paths that calls have asked for, each with its flow.
    called: Vec<(PathBuf, usize)>,
    environment: environment::Environment,
    /// Where each id was given.
    id_spans: HashMap<Target, Span>,
    /// The default policy of the current file's compensations. One that jumps would hide their failure.
    compensation_policy: Arc<Policy>,
}

impl Compiler<'_> {
    fn next_file(&mut self) {
        let file = self.program.flows.len();
        let source = &self.program.sources[file];
        let stem = source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let parsed = yaml::parse_with_tags(&source.text, file);
        let first = self.program.steps.len();
        self.program.flows.push(Flow { name: stem.into(), all: first..first, ..Flow::default() });
        match parsed {
            Ok((root, tag_errors)) => {
                self.problems.extend(tag_errors);
                self.file(&root);
            }
            Err(problem) => self.problems.push(*problem),
        }
    }

    fn flow(&mut self) -> &mut Flow {
        self.program.flows.last_mut().expect("a file is being compiled")
    }

    fn file(&mut self, root: &Node) {
        self.problems.extend(validate(root, &self.language.schema, "the flow"));
        if let Some(name) = root.text_at("name") {
            self.flow().name = name.into();
        }
        for entry in root.get("vars").map_or(&[][..], Node::entries) {
            if entry.value.depth() > NESTING.get() {
                self.problems.push(yaml::too_deep(entry.value.span));
            }
            self.flow().vars.push((variable_name(&entry.key), entry.value.to_json().into()));
        }
        self.apply_environment_variables();
        self.settings(root);

        let detours = root.get("detours").map_or(&[][..], Node::entries);
        let mut next_id = self.program.steps.len();
        self.name_steps(root.get("steps"), &mut next_id);
        for (offset, entry) in detours.iter().enumerate() {
            self.name(&entry.key, entry.key_span, Target::Detour(self.program.detours.len() + offset));
            self.name_steps(entry.value.get("steps"), &mut next_id);
        }

        let written = root.get("defaults").and_then(|defaults| defaults.get("on_error"));
        let default = written.map_or_else(|| Arc::new(Policy::built_in()), |node| self.policy(node));
        let has_goto = default.jumps().any(|written| matches!(written.jump, Jump::Goto(_)));
        let in_detours = if has_goto { Arc::new(Policy::built_in()) } else { default.clone() };
        let has_jump = default.jumps().any(|written| written.jump != Jump::Fail);
        self.compensation_policy = if has_jump { Arc::new(Policy::built_in()) } else { default.clone() };
        let repeats_any_error = root.get("defaults").and_then(step::read_repeat_on).unwrap_or(false);
        let steps = self.list(
            root.get("steps"),
            &Context {
                place: Place::Top,
                position: String::new(),
                default: Some(default),
                harmless: false,
                repeats_any_error,
                depth: 0,
            },
        );
        self.flow().steps = steps;
        for entry in detours {
            let (place, first) = (Place::Detour(self.program.detours.len()), self.program.steps.len());
            let context = Context {
                place,
                position: format!("{}.", entry.key),
                default: Some(in_detours.clone()),
                harmless: false,
                repeats_any_error,
                depth: 0,
            };
            let steps = self.list(entry.value.get("steps"), &context);
            let then = self.jump_at(&entry.value, "then").unwrap_or(Written { jump: Jump::Next, span: entry.key_span });
            let all = first..self.program.steps.len();
            self.program.detours.push(Detour {
                name: entry.key.as_str().into(),
                span: entry.key_span,
                steps,
                all,
                then,
            });
        }
        self.flow().all.end = self.program.steps.len();
    }

    fn name(&mut self, name: &str, span: Span, target: Target) {
        self.id_spans.insert(target, span);
        if let Some(earlier) = self.flow().targets.insert(name.into(), target) {
            let first = self.id_spans[&earlier];
            self.problems.push(
                Diagnostic::error(span, format!("the id `{name}` is used twice")).related(first, "first used here"),
            );
        }
    }

    fn jump_at(&mut self, map: &Node, key: &str) -> Option<Written> {
        let node = map.get(key)?;
        let jump = match node.get("goto") {
            Some(target) => Jump::Goto(self.target(target)?),
            None => serde_json::from_value(node.text()?.into()).ok()?,
        };
        Some(Written { jump, span: node.span })
    }

    fn target(&mut self, node: &Node) -> Option<Target> {
        let name = node.text()?;
        let targets = &self.flow().targets;
        let found = targets.get(name).copied();
        if found.is_none() {
            let help = suggest(name, targets.keys().map(String::as_str));
            self.problems.push(
                Diagnostic::error(node.span, format!("`goto` names `{name}`, but no step or detour has that id"))
                    .help(help),
            );
        }
        found
    }

    fn field(&mut self, node: &Node) -> Template {
        Builder::new(node, self.syntax, &mut self.problems).field(node, &Value::Null)
    }

    /// A field in which the values of `keys` are selectors.
    fn field_with_selectors(&mut self, node: &Node, keys: &[&str]) -> Template {
        let properties: Value = keys.iter().map(|key| (*key, serde_json::json!({"format": "selector"}))).collect();
        Builder::new(node, self.syntax, &mut self.problems).field(node, &serde_json::json!({"properties": properties}))
    }

    fn expression(&mut self, node: &Node) -> Template {
        Builder::new(node, self.syntax, &mut self.problems).expression(node)
    }

    fn expression_at(&mut self, map: &Node, key: &str) -> Option<Template> {
        let node = map.get(key).filter(|node| node.text().is_some())?;
        Some(self.expression(node))
    }

    fn error(&mut self, span: Span, text: impl Into<String>, help: &str) {
        self.problems.push(Diagnostic::error(span, text).help((!help.is_empty()).then(|| help.to_owned())));
    }

    /// The index of a called flow, which is compiled after the current one.
    fn called_flow(&mut self, node: &Node) -> Option<usize> {
        let path = self.program.sources[node.span.file].get_directory().join(node.text()?);
        if let Some((_, flow)) = self.called.iter().find(|(known, _)| *known == path) {
            return Some(*flow);
        }
        let source = (self.load)(&path)
            .map_err(|cause| {
                self.error(node.span, cause, "`flow` is a path from this file's directory, without placeholders")
            })
            .ok()?;
        let sources = &mut self.program.sources;
        let flow = sources.iter().position(|known| known.path == source.path).unwrap_or_else(|| {
            sources.push(source);
            sources.len() - 1
        });
        self.called.push((path, flow));
        Some(flow)
    }

    fn refuse_call_cycles(&mut self) {
        let program = &self.program;
        let callee =
            |step: usize| if let Kind::Call { flow, .. } = program.steps[step].kind { Some(flow) } else { None };
        for (first, step) in program.steps.iter().enumerate().filter_map(|(id, step)| Some((callee(id)?, step))) {
            let (mut seen, mut pending) = (HashSet::from([first]), vec![first]);
            while let Some(flow) = pending.pop() {
                pending.extend(program.flows[flow].all.clone().filter_map(callee).filter(|next| seen.insert(*next)));
            }
            if seen.contains(&step.span.file) {
                let problem = Diagnostic::error(step.head, "this call leads back to its own flow");
                self.problems.push(problem.help("to repeat steps, use `while` or `for_each`".to_owned()));
            }
        }
    }
}

/// A variable may be named with its braces.
fn variable_name(written: &str) -> Arc<str> {
    written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(written).into()
}
