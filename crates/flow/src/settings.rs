//! What a flow says about its runs as a whole.

use crate::{Schedule, Template, Webhook};
use retoma_model::Millis;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub description: Option<String>,
    /// None of them needs JavaScript.
    pub labels: Vec<(String, Template)>,
    /// Those of the flows that it calls too, as with `sensitive` and `gates`.
    pub secrets: Vec<String>,
    pub sensitive: Vec<String>,
    pub limits: Limits,
    pub alerts: Option<Alerts>,
    pub webhook: Option<Webhook>,
    pub cron: Option<Cron>,
    /// The triggers that poll a source, by their keys under `triggers`.
    pub watches: Vec<(&'static str, Template)>,
    pub gates: Vec<Gate>,
    /// The sections that name servers, of called flows too. They need no JavaScript.
    pub sections: Vec<(&'static str, Template)>,
    /// The `browser` section, which needs no JavaScript.
    pub browser: Option<Template>,
}

impl Settings {
    /// Whether a variable or key is named in `sensitive`, in any letter case.
    pub fn is_sensitive(&self, name: &str) -> bool {
        let lower = |text: &str| text.to_lowercase();
        self.sensitive
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name) || !name.is_ascii() && lower(known) == lower(name))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// `None` gives the run and each lap a budget of its own. 0 is no limit.
    pub actions: Option<u64>,
    pub exceptions: Option<u64>,
    pub timeout: Option<Millis>,
}

#[derive(Clone, Debug)]
pub struct Alerts {
    pub to: Vec<String>,
    pub channels: Vec<Channel>,
    pub when: Vec<Occasion>,
}

/// Where alerts are posted by HTTP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    pub kind: ChannelKind,
    /// A URL, or the name of the secret that holds one.
    pub target: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChannelKind {
    Slack,
    Teams,
    Webhook,
}

impl ChannelKind {
    pub const ALL: [Self; 3] = [Self::Slack, Self::Teams, Self::Webhook];

    pub fn as_str(self) -> &'static str {
        ["slack", "teams", "webhook"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    StepError,
    Failed,
    Terminated,
    Partial,
    Succeeded,
    Cancelled,
    /// A cron flow has passed its `deadline`, which raises an alert whatever `when` says.
    Overdue,
}

#[derive(Clone, Debug)]
pub struct Cron {
    pub schedule: Schedule,
    pub may_overlap: bool,
    pub makes_up_missed: bool,
    /// How long after a scheduled time a run must have succeeded.
    pub deadline: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    pub name: String,
    /// The least time between two steps, in microseconds.
    pub spacing: Option<u64>,
    pub concurrency: Option<u64>,
    /// 0 is never.
    pub open_after: u64,
    pub cooldown: Millis,
}

/// The action budget of the run, and of each iteration, when the flow sets no limit.
pub const DEFAULT_ACTION_BUDGET: u64 = 10_000;
