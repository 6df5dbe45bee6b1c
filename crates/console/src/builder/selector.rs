//! Replaces one selector of a `browser` step with a candidate that its error names.

use super::change::finish_change;
use super::draft::Draft;
use super::review::{OtherChange, Review};
use super::subject::uneditable;
use crate::Shared;
use crate::lang::Lang;
use crate::picture::step_pointer;
use crate::web::{Answer, Refusal, Visit, blocking, done, encoded};
use crate::yaml::child;
use axum::Form;
use axum::extract::{Path, State};
use axum::response::Response;
use retoma_flow::{Kind, Program, Step, Work};
use retoma_mask::MASK;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
pub struct Replacement {
    step: String,
    selector: String,
    candidate: String,
    #[serde(default)]
    confirmed: String,
}

/// Why a selector cannot be replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    Placeholders,
    NotWritten,
    MaskedCandidate,
    DuplicateKey,
}

impl Obstacle {
    pub fn describe(self, t: Lang) -> &'static str {
        match self {
            Self::Placeholders => t.say(
                "The selector has placeholders, and a candidate may fit only this data. Correct it in the builder.",
                "O seletor tem marcadores, e um candidato pode servir só para estes dados. Corrija-o no construtor.",
            ),
            Self::NotWritten => t.say(
                "The step does not have that selector in the flow's file.",
                "A etapa não tem esse seletor no arquivo do fluxo.",
            ),
            Self::MaskedCandidate => t.say(
                "This candidate has sensitive data, so it cannot be written into the flow.",
                "Este candidato tem dado sensível, então não pode ser gravado no fluxo.",
            ),
            Self::DuplicateKey => t.say(
                "The step already has that selector for another field.",
                "A etapa já tem esse seletor para outro campo.",
            ),
        }
    }
}

/// Where a step has a selector: as the value of `action`, or as one of its keys.
pub struct SelectorUse<'a> {
    step: &'a Step,
    work: &'a Work,
    action: &'a str,
    selector: &'a str,
}

fn list_uses<'a>(step: &'a Step, work: &'a Work) -> impl Iterator<Item = SelectorUse<'a>> {
    work.config.written.as_object().into_iter().flatten().flat_map(move |(action, value)| {
        let schema = &work.kind.schema["properties"][action];
        let selectors = match value {
            Value::String(selector) if schema["format"] == "selector" => vec![selector],
            Value::Object(fields) if schema["propertyNames"]["format"] == "selector" => fields.keys().collect(),
            _ => Vec::new(),
        };
        selectors.into_iter().map(move |selector| SelectorUse { step, work, action, selector })
    })
}

/// A brace before a digit is a regular expression's count.
fn has_placeholder(selector: &str) -> bool {
    selector.split('{').skip(1).any(|rest| !rest.starts_with(|first: char| first.is_ascii_digit()))
}

/// `selector` is the one in the error, whose placeholders have been expanded.
pub fn find_selector<'a>(program: &'a Program, step: &str, selector: &str) -> Result<SelectorUse<'a>, Obstacle> {
    let step = program.steps.iter().find(|own| *own.name == *step).ok_or(Obstacle::NotWritten)?;
    let Kind::Work(work) = &step.kind else { return Err(Obstacle::NotWritten) };
    let (expanded, literal): (Vec<_>, Vec<_>) = list_uses(step, work).partition(|used| has_placeholder(used.selector));
    let found = literal.into_iter().find(|used| used.selector == selector);
    found.ok_or(if expanded.is_empty() { Obstacle::NotWritten } else { Obstacle::Placeholders })
}

impl SelectorUse<'_> {
    /// The step's config with `candidate` in place of the selector.
    pub fn replace_with(&self, candidate: &str) -> Result<Value, Obstacle> {
        if candidate.contains(MASK) {
            return Err(Obstacle::MaskedCandidate);
        }
        // A candidate holds a page's text, which must not become a placeholder.
        let (candidate, mut config) = (candidate.replace('{', "{{ raw('{') }}"), self.work.config.written.clone());
        config[self.action] = match config[self.action].take() {
            Value::Object(fields) if fields.contains_key(&candidate) => return Err(Obstacle::DuplicateKey),
            Value::Object(fields) => {
                let rename = |(key, value)| (if key == self.selector { candidate.clone() } else { key }, value);
                fields.into_iter().map(rename).collect::<Map<_, _>>().into()
            }
            _ => candidate.into(),
        };
        Ok(config)
    }
}

/// Like any change, it is sent twice: for the diff, and to save it.
pub async fn replace_selector(
    State(console): Shared,
    retoma_server::Caller(actor): retoma_server::Caller,
    Visit { t, .. }: Visit,
    Path(id): Path<String>,
    Form(form): Form<Replacement>,
) -> Answer<Response> {
    let (_saving, app) = (console.saving.lock().await, console.app.clone());
    let flow = Draft::open(&app, &app.engine.repository.get_stored_result(&id).await?.flow, t).await?;
    let confirmed = form.confirmed.clone();
    let review = blocking(move || {
        let (old, new) = create_drafts(&flow, &form, t)?;
        let refusal = new.find_new_refusal(&old, &app, t);
        Ok(Review { old, new, other_change: OtherChange::None, refusal, multiplied: Vec::new() })
    });
    if let Some(review) = finish_change(&console.app, &actor, review.await?, &confirmed, t).await? {
        return Ok(review);
    }
    Ok(done(&format!("/runs/{}", encoded(&id))))
}

/// The file that has the step, which may be a called flow, before and after the replacement.
fn create_drafts(flow: &Draft, form: &Replacement, t: Lang) -> Answer<(Draft, Draft)> {
    let refuse = |obstacle: Obstacle| Refusal::invalid(obstacle.describe(t));
    let used = find_selector(flow.program(), &form.step, &form.selector).map_err(refuse)?;
    let (config, old) = (used.replace_with(&form.candidate).map_err(refuse)?, flow.open_source(used.step.span.file));
    let id = old.program().steps.iter().position(|step| step.head.file == 0 && step.head.start == used.step.head.start);
    let pointer = step_pointer(old.program(), id.ok_or_else(|| refuse(Obstacle::NotWritten))?);
    let mut document = old.document().map_err(uneditable(t))?;
    document.set(&child(&pointer, used.work.kind.name), &config).map_err(uneditable(t))?;
    let new = old.with_text(document.text());
    Ok((old, new))
}
