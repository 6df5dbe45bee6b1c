//! A compiled flow: its steps, and those of the flows that it calls, numbered in the order written.

use crate::{Ask, Pause, Policy, Reaction, Reads, Settings, Source, Span, Target, Template, Written};
use retoma_model::{Data, Effect, Js, Millis, WorkKind};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub type StepId = usize;
pub type DetourId = usize;
pub type Name = Arc<str>;

#[derive(Debug, Default)]
pub struct Program {
    /// The flow's own file first, then those that it calls.
    pub sources: Vec<Source>,
    /// The settings file that it was compiled with.
    pub environment: Option<Source>,
    /// One for each source.
    pub flows: Vec<Flow>,
    pub steps: Vec<Step>,
    pub detours: Vec<Detour>,
    pub settings: Settings,
    pub(crate) tree_digest: OnceLock<u64>,
}

#[derive(Debug, Default)]
pub struct Flow {
    pub name: Name,
    pub vars: Vec<(Name, Data)>,
    pub steps: Vec<StepId>,
    /// All of its steps at any depth, those of its detours included.
    pub all: Range<StepId>,
    pub targets: HashMap<String, Target>,
}

#[derive(Debug)]
pub struct Detour {
    pub name: Name,
    pub span: Span,
    pub steps: Vec<StepId>,
    pub all: Range<StepId>,
    pub then: Written,
}

/// The list that a step is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Top,
    Detour(DetourId),
    In(StepId, Lane),
}

/// One of a step's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    /// The steps of a block, a loop or a called flow, or `on_process`.
    Body,
    Route(usize),
    /// `on_exception`.
    Handler,
    Verify,
    Finally,
    /// Of a `parallel`.
    Branch(usize),
    Compensate,
}

#[derive(Debug)]
pub struct Step {
    /// Its id, or one derived from its position.
    pub name: Name,
    /// The whole step. Its `file` is the index of its flow.
    pub span: Span,
    /// Its kind key and that key's value.
    pub head: Span,
    pub kind_name: Name,
    pub kind: Kind,
    pub place: Place,
    pub next: Option<StepId>,
    /// The steps written inside it, at any depth.
    pub inside: Range<StepId>,
    pub lanes: Vec<(Lane, Vec<StepId>)>,
    pub condition: Option<Template>,
    pub save: Option<Name>,
    pub then: Option<Written>,
    pub timeout: Option<Millis>,
    /// Its own or the default. With none, it fails at its first error.
    pub policy: Option<Arc<Policy>>,
    pub effect: Option<Effect>,
    /// True if it is a write that only `repeat_on: any_error` has made `idempotent`.
    pub accepts_duplicates: bool,
    pub verify: Option<Verify>,
    pub compensation: Option<Compensation>,
    /// An index into the settings' gates.
    pub gate: Option<usize>,
    pub sensitive: bool,
    /// Codes of the warnings that it silences.
    pub allow: Vec<String>,
}

#[derive(Debug)]
pub struct Verify {
    pub found: Template,
    pub after: Millis,
}

/// What a step's `compensate` can read.
#[derive(Debug)]
pub struct Compensation {
    source: String,
    reads_any_variable: bool,
}

impl Compensation {
    pub(crate) fn new(source: String) -> Self {
        Self { reads_any_variable: Reads::of(&source).any_var, source }
    }

    pub fn may_read(&self, name: &str) -> bool {
        self.reads_any_variable || self.source.contains(name)
    }
}

#[derive(Debug)]
pub enum Kind {
    Set(Vec<(Name, Template)>),
    Append(Vec<(Name, Template)>),
    Message(Template),
    Log(Template),
    Wait(Template),
    /// `wait` for the signal with this name.
    Signal(Template),
    Ask(Box<Ask>),
    /// A map of `status`, `headers` and `body`.
    Respond(Template),
    /// The names of its branches.
    Parallel(Vec<Name>),
    Saga,
    /// `throw`, or `assert` when it has `unless`. The error is a text or a map.
    Throw {
        unless: Option<Box<Template>>,
        error: Template,
    },
    Decision(Vec<Route>),
    Block,
    Retry(Retry),
    ForEach(Box<ForEach>),
    While {
        when: Template,
        max: u64,
    },
    Call {
        flow: usize,
        input: Option<Template>,
    },
    /// A map of `key` and `value`.
    Remember(Template),
    /// A map of `key` and `default`.
    Recall(Template),
    Script(Script),
    Work(Box<Work>),
}

#[derive(Debug)]
pub struct Route {
    pub when: Option<Template>,
    pub then: Option<Written>,
}

#[derive(Debug)]
pub struct Retry {
    pub max_attempts: u64,
    pub timeout: Option<Millis>,
    pub fail_on_error: bool,
    pub pause: Pause,
    pub same_input: bool,
}

#[derive(Debug)]
pub struct ForEach {
    /// A list, or the config of a table when it has `rows`.
    pub source: Template,
    pub rows: Option<Arc<WorkKind>>,
    /// `rows.on_error`. Only its limit and its pause are used.
    pub fetch_policy: Option<Arc<Policy>>,
    pub variable: Name,
    pub collect: bool,
    pub keep_going: bool,
    pub max_failed_in_a_row: u64,
    pub concurrency: Option<usize>,
    pub key: Option<Template>,
    pub deduplicate: bool,
    pub report: Option<Template>,
    /// False if no step can read the `failures` of its summary.
    pub are_failures_read: bool,
}

#[derive(Debug)]
pub struct Script {
    pub source: Js,
    pub span: Span,
    pub reads: Reads,
}

#[derive(Debug)]
pub struct Work {
    pub kind: Arc<WorkKind>,
    pub config: Template,
    pub rules: ReplyRules,
}

/// These judge a reply, which they see as `response`.
#[derive(Debug)]
pub struct ReplyRules {
    pub fail_if: Option<Template>,
    pub permanent_if: Option<Template>,
    pub rejected_if: Option<Template>,
    pub in_doubt_if: Option<Template>,
    pub retry_after: Option<Template>,
}

impl ReplyRules {
    pub fn iter(&self) -> impl Iterator<Item = &Template> {
        [&self.fail_if, &self.permanent_if, &self.rejected_if, &self.in_doubt_if, &self.retry_after]
            .into_iter()
            .flatten()
    }
}

impl Program {
    pub fn name(&self) -> &Name {
        &self.flows[0].name
    }

    pub fn target_name(&self, target: Target) -> &Name {
        match target {
            Target::Step(step) => &self.steps[step].name,
            Target::Detour(detour) => &self.detours[detour].name,
        }
    }

    /// The lists around a step, outermost first. The top level is not among them.
    pub fn places_around(&self, step: StepId) -> Vec<Place> {
        let outer =
            |place: &Place| if let Place::In(parent, _) = place { Some(self.steps[*parent].place) } else { None };
        let all = std::iter::successors(Some(self.steps[step].place), outer);
        let mut places: Vec<_> = all.filter(|place| *place != Place::Top).collect();
        places.reverse();
        places
    }

    /// The steps in one list of a step, at any depth.
    pub fn get_lane_range(&self, step: &Step, lane: Lane) -> Range<StepId> {
        let list = step.lane(lane).unwrap_or_default();
        list.first().zip(list.last()).map_or(0..0, |(first, last)| *first..self.steps[*last].inside.end)
    }

    /// The file and the line of a step, as in `orders.yaml:12`.
    pub fn get_location(&self, step: StepId) -> String {
        let span = self.steps[step].head;
        let source = &self.sources[span.file];
        format!("{}:{}", source.path.file_name().unwrap_or_default().display(), source.position(span.start).0)
    }

    /// The first step of a kind, such as "mail".
    pub fn first_of_kind(&self, kind: &str) -> Option<&Step> {
        self.steps.iter().find(|step| &*step.kind_name == kind)
    }

    pub fn uses_page(&self) -> bool {
        self.steps.iter().any(Step::uses_page)
    }

    /// Whether any file has this word. If none has, no expression can use the name.
    pub fn mentions(&self, word: &str) -> bool {
        self.sources.iter().any(|source| source.text.contains(word))
    }

    /// All that it can be compiled from again. The environment comes last, with an empty path.
    pub fn list_inputs(&self) -> Vec<Source> {
        let environment = self.environment.clone().map(|source| Source { path: "".into(), ..source });
        self.sources.iter().cloned().chain(environment).collect()
    }

    /// Whether an `ask` or a `mail` step or an alert can send mail.
    pub fn sends_mail(&self) -> bool {
        let asks_by_mail = |step: &Step| matches!(&step.kind, Kind::Ask(ask) if ask.config.written.get("to").is_some());
        self.settings.alerts.as_ref().is_some_and(|alerts| !alerts.to.is_empty())
            || self.first_of_kind("mail").is_some()
            || self.steps.iter().any(asks_by_mail)
    }

    pub fn deduplicates(&self) -> bool {
        self.steps.iter().any(|step| matches!(&step.kind, Kind::ForEach(each) if each.deduplicate))
    }
}

impl Step {
    pub fn lane(&self, lane: Lane) -> Option<&[StepId]> {
        self.lanes.iter().find(|(own, _)| *own == lane).map(|(_, steps)| steps.as_slice())
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.kind, Kind::ForEach(_) | Kind::While { .. })
    }

    pub fn is_work(&self) -> bool {
        matches!(self.kind, Kind::Script(_) | Kind::Work(_))
    }

    pub fn uses_page(&self) -> bool {
        match &self.kind {
            Kind::Work(work) => work.kind.uses_page,
            Kind::Ask(ask) => ask.config.written.get("picture").is_some(),
            _ => false,
        }
    }

    /// Whether it waits for a signal or for a person.
    pub fn awaits_outside(&self) -> bool {
        matches!(self.kind, Kind::Signal(_) | Kind::Ask(_))
    }

    /// Whether its steps run on fibers of their own.
    pub fn is_concurrent(&self) -> bool {
        matches!(&self.kind, Kind::ForEach(each) if each.concurrency.is_some())
            || matches!(self.kind, Kind::Parallel(_))
    }

    pub fn get_branch_names(&self) -> &[Name] {
        if let Kind::Parallel(names) = &self.kind { names } else { &[] }
    }

    /// Whether it is a block that counts as one write.
    pub fn is_writing_block(&self) -> bool {
        matches!(self.kind, Kind::Block) && self.effect == Some(Effect::Write)
    }

    /// Whether a lost reply puts it in doubt, as far as the flow's text tells.
    pub fn is_write(&self) -> bool {
        self.is_writing_block() || self.get_effect() == Effect::Write
    }

    /// The effect of the step's own work, as far as the flow's text tells.
    pub fn get_effect(&self) -> Effect {
        let Kind::Work(work) = &self.kind else { return Effect::Read };
        self.effect.unwrap_or_else(|| (work.kind.effect)(&work.config.written))
    }

    /// Every jump that the step can take, apart from those that a script asks for.
    pub fn jumps(&self) -> Vec<Written> {
        let routes = if let Kind::Decision(routes) = &self.kind { routes.as_slice() } else { &[] };
        let policy = self.policy.iter().flat_map(|policy| policy.jumps());
        self.then.into_iter().chain(routes.iter().filter_map(|route| route.then)).chain(policy).collect()
    }

    /// Every field and condition of the step.
    pub fn templates(&self) -> Vec<&Template> {
        let mut all: Vec<&Template> = match &self.kind {
            Kind::Set(values) | Kind::Append(values) => values.iter().map(|(_, value)| value).collect(),
            Kind::Message(value)
            | Kind::Log(value)
            | Kind::Wait(value)
            | Kind::Signal(value)
            | Kind::Respond(value)
            | Kind::Remember(value)
            | Kind::Recall(value) => vec![value],
            Kind::Throw { unless, error } => unless.as_deref().into_iter().chain([error]).collect(),
            Kind::Decision(routes) => routes.iter().flat_map(|route| &route.when).collect(),
            Kind::ForEach(each) => [&each.source].into_iter().chain(&each.key).chain(&each.report).collect(),
            Kind::While { when, .. } => vec![when],
            Kind::Call { input, .. } => input.iter().collect(),
            Kind::Work(work) => work.rules.iter().chain([&work.config]).collect(),
            Kind::Ask(ask) => vec![&ask.config],
            Kind::Block | Kind::Retry(_) | Kind::Script(_) | Kind::Parallel(_) | Kind::Saga => Vec::new(),
        };
        all.extend(&self.condition);
        all.extend(self.verify.iter().map(|verify| &verify.found));
        if let Some(policy) = &self.policy {
            all.extend(&policy.fatal_if);
            all.extend(if let Reaction::Page(action) = &policy.each { Some(&**action) } else { None });
        }
        all
    }
}
