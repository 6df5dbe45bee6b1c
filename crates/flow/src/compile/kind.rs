//! The kind key of a step, and its value.

use super::{Compiler, variable_name};
use crate::template::Builder;
use crate::yaml::{Entry, Node, Shape};
use crate::{Ask, Diagnostic, Field, Kind, Name, Reads, ReplyRules, Retry, Route, Script, Template, Work};
use retoma_model::{Millis, WorkKind};

const RETRY_ATTEMPTS: u64 = 3;
const RETRY_TIMEOUT: Millis = 30_000;
const MAX_ITERATIONS: u64 = 10_000;
const REPLY_RULES: [&str; 5] = ["fail_if", "permanent_if", "rejected_if", "in_doubt_if", "retry_after"];

impl Compiler<'_> {
    /// `None` when it is too malformed to mean anything, which has been reported.
    pub(super) fn kind(&mut self, entry: &Entry) -> Option<Kind> {
        let node = &entry.value;
        Some(match entry.key.as_str() {
            "set" => Kind::Set(self.assignments(node)),
            "append" => Kind::Append(self.assignments(node)),
            "message" => Kind::Message(self.field(node)),
            "log" => Kind::Log(self.field(node)),
            "wait" if let Some(name) = node.get("signal") => Kind::Signal(self.field(name)),
            "wait" => Kind::Wait(self.field(node)),
            "ask" => {
                let node = spelled_out(node, "question");
                let fields = node.get("fields").map_or(&[][..], Node::entries).iter().map(read_field).collect();
                Kind::Ask(Box::new(Ask {
                    config: self
                        .field_with_selectors(&without(&node, &["fields", "role", "exclude_starter"]), &["picture"]),
                    fields,
                    approvers: serde_json::from_value(node.to_json()).unwrap_or_default(),
                }))
            }
            "respond" => Kind::Respond(self.compile_response(node)),
            "parallel" => Kind::Parallel(node.entries().iter().map(|branch| branch.key.as_str().into()).collect()),
            "saga" => Kind::Saga,
            "throw" => Kind::Throw { unless: None, error: self.field(&spelled_out(node, "error")) },
            "assert" => {
                let node = spelled_out(node, "that");
                Kind::Throw {
                    unless: Some(Box::new(self.expression_at(&node, "that")?)),
                    error: self.field(&without(&node, &["that"])),
                }
            }
            "decision" => {
                let mut route =
                    |route| Route { when: self.expression_at(route, "when"), then: self.jump_at(route, "then") };
                Kind::Decision(node.items().iter().map(&mut route).collect())
            }
            "block" => Kind::Block,
            "retry" => Kind::Retry(Retry {
                max_attempts: node.number_at("max_attempts").unwrap_or(RETRY_ATTEMPTS),
                timeout: Some(node.duration_at("timeout").unwrap_or(RETRY_TIMEOUT)).filter(|timeout| *timeout > 0),
                fail_on_error: node.flag_at("fail_on_error").unwrap_or(false),
                pause: super::policy::pause(node, 0),
                same_input: node.flag_at("same_input").unwrap_or(false),
            }),
            "for_each" => Kind::ForEach(Box::new(self.compile_for_each(entry))),
            "while" => Kind::While {
                when: self.expression_at(node, "when")?,
                max: node.number_at("max").unwrap_or(MAX_ITERATIONS),
            },
            "call" => {
                let flow = self.called_flow(node.get("flow").unwrap_or(node))?;
                Kind::Call { flow, input: node.get("input").map(|input| self.field(input)) }
            }
            "remember" => Kind::Remember(self.field(node)),
            "recall" => Kind::Recall(self.field(&spelled_out(node, "key"))),
            "script" => Kind::Script(self.script(node)?),
            name => {
                let kind = self.language.work.iter().find(|kind| kind.name == name)?.clone();
                let [fail_if, permanent_if, rejected_if, in_doubt_if, retry_after] =
                    REPLY_RULES.map(|rule| self.expression_at(node, rule));
                let config = self.config(&without(node, &REPLY_RULES), &kind);
                let rules = ReplyRules { fail_if, permanent_if, rejected_if, in_doubt_if, retry_after };
                Kind::Work(Box::new(Work { kind, config, rules }))
            }
        })
    }

    fn assignments(&mut self, node: &Node) -> Vec<(Name, Template)> {
        node.entries().iter().map(|entry| (variable_name(&entry.key), self.field(&entry.value))).collect()
    }

    fn script(&mut self, node: &Node) -> Option<Script> {
        let source = node.text()?;
        if let Err((cause, line)) = self.syntax.script(source) {
            let span = self.program.sources[node.span.file].line_within(node.span, line);
            let help =
                if source.contains("await ") { "a script cannot `await`; use a step, such as `http`" } else { "" };
            self.error(span, format!("`script` has a syntax error: {cause}"), help);
        }
        Some(Script { source: source.into(), span: node.span, reads: Reads::of(source) })
    }

    pub(super) fn config(&mut self, node: &Node, kind: &WorkKind) -> Template {
        let node = kind.shorthand.map_or_else(|| node.clone(), |field| spelled_out(node, field));
        let config = Builder::new(&node, self.syntax, &mut self.problems).config(&node, kind);
        let within = node.span.start..=node.span.end;
        let well_formed = !self
            .problems
            .iter()
            .any(|problem| problem.span.file == node.span.file && within.contains(&problem.span.start));
        if well_formed && let Err(text) = (kind.check)(&config.written) {
            self.problems.push(Diagnostic::error(node.span, text).for_new_runs());
        }
        config
    }
}

fn read_field(Entry { key, value, .. }: &Entry) -> Field {
    let kind = value.text().or(value.text_at("type"));
    let choices = value.get("choices").unwrap_or(value).items().iter().filter_map(Node::text);
    Field {
        name: key.clone(),
        label: value.text_at("label").unwrap_or(key).into(),
        kind: kind.and_then(|kind| serde_json::from_value(kind.into()).ok()).unwrap_or_default(),
        choices: choices.map(String::from).collect(),
        required: value.flag_at("required").unwrap_or(true),
    }
}

/// A map as it is, and anything else as the map's `field`.
fn spelled_out(node: &Node, field: &str) -> Node {
    match node.shape {
        Shape::Map(_) => node.clone(),
        _ => Node {
            shape: Shape::Map(vec![Entry { key: field.into(), key_span: node.span, value: node.clone() }]),
            ..*node
        },
    }
}

pub(super) fn without(node: &Node, keys: &[&str]) -> Node {
    let mut node = node.clone();
    if let Shape::Map(entries) = &mut node.shape {
        entries.retain(|entry| !keys.contains(&entry.key.as_str()));
    }
    node
}
