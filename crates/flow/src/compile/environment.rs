//! The settings file of an environment, which gives flows their variables, default alerts and gates.

use super::{Compiler, variable_name};
use crate::yaml::{self, Node};
use crate::{Alerts, Diagnostic, Gate, Name, Source, Span, validate};
use retoma_model::Data;
use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct Environment {
    pub vars: Vec<(Name, Data)>,
    pub alerts: Option<Alerts>,
    pub gates: Vec<Gate>,
}

impl Compiler<'_> {
    /// A span can point only into a flow, so each problem names its own file and line.
    pub(super) fn load_environment(&mut self, source: Result<Source, String>) {
        let to_error =
            |text: String| Diagnostic::error(Span::default(), format!("the environment is not valid: {text}"));
        let source = match source {
            Ok(source) => source,
            Err(cause) => return self.problems.push(to_error(cause)),
        };
        match yaml::parse(&source.text, 0) {
            Ok(root) => self.read_environment(&root),
            Err(problem) => self.problems.push(*problem),
        }
        for problem in &mut self.problems {
            let (line, _) = source.position(problem.span.start);
            *problem =
                to_error(format!("{}:{line}: {}", source.path.display(), problem.text)).help(problem.help.take());
        }
        self.program.environment = Some(source);
    }

    fn read_environment(&mut self, root: &Node) {
        let of_flows = &self.language.schema;
        let properties: Value =
            ["vars", "alerts", "gates"].map(|key| (key, of_flows["properties"][key].clone())).into_iter().collect();
        let schema = json!({"type": "object", "additionalProperties": false, "properties": properties, "$defs": of_flows["$defs"]});
        self.problems.extend(validate(root, &schema, "it"));
        let get_entries = |key| root.get(key).map_or(&[][..], Node::entries).iter();
        self.environment = Environment {
            vars: get_entries("vars").map(|entry| (variable_name(&entry.key), entry.value.to_json().into())).collect(),
            alerts: root.get("alerts").map(|node| self.alerts(node)),
            gates: get_entries("gates").map(|entry| self.declared_gate(entry)).collect(),
        };
    }

    /// The current file gets only the variables whose names it holds, so that a run does not store the others.
    pub(super) fn apply_environment_variables(&mut self) {
        let file = self.program.flows.len() - 1;
        let (text, vars) = (&self.program.sources[file].text, &mut self.program.flows[file].vars);
        for (name, value) in self.environment.vars.iter().filter(|(name, _)| text.contains(&**name)) {
            vars.retain(|(own, _)| own != name);
            vars.push((name.clone(), value.clone()));
        }
    }
}
