//! The top-level keys other than steps.

use super::{Compiler, variable_name};
use crate::yaml::{Entry, Node};
use crate::{Alerts, Channel, ChannelKind, Cron, Gate, Limits, Occasion, Schedule, Template};
use retoma_model::{Millis, WorkKind, duration};

const MAX_LABEL_COUNT: usize = 20;
const COOLDOWN: Millis = 30_000;

impl Compiler<'_> {
    /// A called flow runs inside its caller's limits and alerts, so it adds only what its own steps need.
    pub(super) fn settings(&mut self, root: &Node) {
        let settings = &mut self.program.settings;
        settings.secrets.extend(root.texts_at("secrets"));
        settings.sensitive.extend(root.texts_at("sensitive").iter().map(|name| variable_name(name).to_string()));
        for entry in root.get("gates").map_or(&[][..], Node::entries) {
            let gate = self.declared_gate(entry);
            let gate = self.environment.gates.iter().find(|other| other.name == gate.name).cloned().unwrap_or(gate);
            match self.program.settings.gates.iter().find(|known| known.name == gate.name) {
                Some(known) if *known != gate => self.error(
                    entry.key_span,
                    format!("the calling flow declares the gate `{}` differently", gate.name),
                    "",
                ),
                Some(_) => {}
                None => self.program.settings.gates.push(gate),
            }
        }
        for (kind, section) in self.language.work.iter().filter_map(|kind| Some((kind, kind.section.as_ref()?))) {
            match root.get(section.name).map(|node| self.compile_section(node, section)) {
                Some(template) if !kind.uses_page => self.program.settings.sections.push((section.name, template)),
                Some(template) if root.span.file == 0 => self.program.settings.browser = Some(template),
                _ => {}
            }
        }
        if root.span.file > 0 {
            return;
        }
        let trigger = |name| root.get("triggers").and_then(|triggers| triggers.get(name));
        for watch in &self.language.watches {
            let config = trigger(watch.name).map(|node| (watch.name, self.config(node, watch)));
            self.program.settings.watches.extend(config);
        }
        self.program.settings.webhook = trigger("webhook").map(|node| self.compile_webhook(node));
        self.program.settings.alerts =
            root.get("alerts").map(|node| self.alerts(node)).or(self.environment.alerts.take());
        self.program.settings.cron = trigger("cron").and_then(|node| self.cron(node));
        self.program.settings.description = root.text_at("description").map(String::from);
        self.program.settings.labels = root.get("labels").map(|node| self.compile_labels(node)).unwrap_or_default();
        if let Some(limits) = root.get("limits") {
            self.program.settings.limits = Limits {
                actions: limits.number_at("actions"),
                exceptions: limits.number_at("exceptions").filter(|limit| *limit > 0),
                timeout: limits.duration_at("timeout").filter(|limit| *limit > 0),
            };
        }
    }

    fn compile_section(&mut self, node: &Node, section: &WorkKind) -> Template {
        let template = self.config(node, section);
        if let Some(source) = template.js.first() {
            let help = "write a path such as `{{ secrets.PASSWORD }}` or `{{ input.user }}`";
            self.error(
                node.span,
                format!("the `{}` section takes only plain paths, and `{source}` is not one", section.name),
                help,
            );
        }
        template
    }

    fn compile_labels(&mut self, node: &Node) -> Vec<(String, Template)> {
        if node.entries().len() > MAX_LABEL_COUNT {
            self.error(node.span, format!("a flow may have at most {MAX_LABEL_COUNT} labels"), "");
        }
        let compile = |entry: &Entry| {
            let template = self.field(&entry.value);
            if !template.js.is_empty() || template.written.is_object() || template.written.is_array() {
                let help =
                    "write a path such as `\"{{ input.number }}\"` or `\"{order}\"`; compute anything else with `set`";
                self.error(entry.value.span, format!("the label `{}` must be text with plain paths", entry.key), help);
            }
            (entry.key.clone(), template)
        };
        node.entries().iter().map(compile).collect()
    }

    pub(super) fn alerts(&mut self, node: &Node) -> Alerts {
        let to = node.texts_at("to");
        if let Some(addresses) =
            node.get("to").filter(|_| to.is_empty() || to.iter().any(|address| !address.contains('@')))
        {
            self.error(addresses.span, "`to` takes mail addresses", "placeholders are not expanded in `alerts`");
        }
        let channels: Vec<_> =
            ChannelKind::ALL.into_iter().filter_map(|kind| self.compile_channel(node, kind)).collect();
        if node.get("to").is_none() && channels.is_empty() {
            self.error(node.span, "`alerts` needs `to`, `slack`, `teams` or `webhook`", "");
        }
        let when = match node.get("when") {
            Some(_) => {
                node.texts_at("when").into_iter().filter_map(|word| serde_json::from_value(word.into()).ok()).collect()
            }
            None => vec![Occasion::StepError, Occasion::Failed, Occasion::Terminated, Occasion::Partial],
        };
        Alerts { to, channels, when }
    }

    /// The URL of a chat's webhook is its credential, so only a secret may hold it.
    fn compile_channel(&mut self, alerts: &Node, kind: ChannelKind) -> Option<Channel> {
        let node = alerts.get(kind.as_str())?;
        let target = node.text()?;
        let is_name = !target.is_empty() && target.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        let is_url = ["http://", "https://"].iter().any(|scheme| target.starts_with(scheme)) && !target.contains('{');
        if !is_name && !(is_url && kind == ChannelKind::Webhook) {
            let text = format!("`{}` takes the name of the secret that holds its URL", kind.as_str());
            self.error(node.span, text, "write the name alone, as in `slack: SLACK_URL`");
        }
        Some(Channel { kind, target: target.into() })
    }

    fn cron(&mut self, node: &Node) -> Option<Cron> {
        let schedule = Schedule::new(node.text_at("at")?, node.text_at("zone").unwrap_or("UTC"));
        let schedule = schedule.map_err(|text| self.error(node.span, text, "")).ok()?;
        if schedule.next_after(0).is_none() {
            let text = format!("`{}` never fires, since no date matches it", node.text_at("at")?);
            self.problems.push(crate::Diagnostic::error(node.span, text).for_new_runs());
        }
        if let Some(deadline) = node.get("deadline").filter(|_| self.program.settings.alerts.is_none()) {
            self.error(
                deadline.span,
                "`deadline` raises an alert, and there are no `alerts`",
                "add them to the flow or to its environment",
            );
        }
        Some(Cron {
            deadline: node.duration_at("deadline").filter(|deadline| *deadline > 0),
            schedule,
            may_overlap: node.text_at("overlap") == Some("allow"),
            makes_up_missed: node.text_at("missed") != Some("skip"),
        })
    }

    pub(super) fn declared_gate(&mut self, entry: &Entry) -> Gate {
        let node = &entry.value;
        let spacing = node.text_at("rate").and_then(spacing);
        if let Some(rate) = node.get("rate").filter(|_| spacing.is_none()) {
            self.error(rate.span, "`rate` is a count for each unit of time", "write it as `10/s` or `100/5m`");
        }
        Gate {
            name: entry.key.clone(),
            spacing,
            concurrency: node.number_at("concurrency"),
            open_after: node.number_at("open_after").unwrap_or(0),
            cooldown: node.duration_at("cooldown").unwrap_or(COOLDOWN),
        }
    }
}

/// Microseconds between steps at a rate such as `10/s`.
fn spacing(rate: &str) -> Option<u64> {
    let (count, period) = rate.split_once('/').unwrap_or((rate, "s"));
    let count = count.trim().parse::<f64>().ok().filter(|count| *count >= 1e-6)?;
    let period = duration::parse(period).or_else(|_| duration::parse(&format!("1{period}"))).ok()?;
    Some((period as f64 * 1000.0 / count).ceil().min(duration::LONGEST as f64 * 1000.0) as u64)
}
