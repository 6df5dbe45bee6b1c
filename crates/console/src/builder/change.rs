//! Changing a flow file. A form is sent twice: first for the diff, then with the `confirmed` revision to save it.
//!
//! The form applies to `base`, the text that its page was made from, and the result is merged into the file as it is now.

use super::draft::Draft;
use super::fields::Posted;
use super::review::{OtherChange, Review};
use super::sentence::{count_max_runs, describe_step};
use super::subject::{Part, Subject, find_part, uneditable};
use crate::Shared;
use crate::lang::{Lang, say};
use crate::picture::{list_pointer, steps_of};
use crate::web::{Answer, Refusal, Visit, blocking, done, encoded, flow_url};
use crate::yaml::with_line_breaks_of;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use retoma_flow::{Lane, Place, Program};
use retoma_model::limits::FLOW_SIZE;
use retoma_runtime::Actor;
use retoma_server::{App, Caller};
use serde_json::{Value, json};
use similar::TextMerge;

pub async fn change(
    State(console): Shared,
    Caller(actor): Caller,
    Visit { t, .. }: Visit,
    Path(name): Path<String>,
    Form(form): Form<Posted>,
) -> Answer<Response> {
    let (_saving, app) = (console.saving.lock().await, console.app.clone());
    let old = Draft::open(&app, &name, t).await?;
    let path = old.file.path.clone();
    let confirmed = form.text("confirmed");
    let (review, view) = blocking(move || create_review(&app, old, &form, t)).await?;
    if let Some(review) = finish_change(&console.app, &actor, review, &confirmed, t).await? {
        return Ok(review);
    }
    let saved = console.app.flows.all().into_iter().find(|file| file.path == path);
    Ok(done(&(flow_url(saved.as_ref().map_or(&name, |file| &file.name)) + &view)))
}

/// Saves a valid change if `confirmed` is the revision that it applies to. Otherwise returns the review to show.
pub async fn finish_change(
    app: &App,
    actor: &Actor,
    review: Review,
    confirmed: &str,
    t: Lang,
) -> Answer<Option<Response>> {
    let (is_confirmed, name) = (confirmed == review.old.revision(), review.new.program().name());
    // A called flow has a name of its own, which is not served.
    if review.new.source().path == review.new.file.path && !actor.grant.covers(name) && !review.is_invalid() {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            say!(t, "Your role does not cover a flow named {name}.", "Seu papel não cobre um fluxo chamado {name}."),
        ));
    } else if is_confirmed && !review.is_invalid() {
        return review.new.save(app, actor).await.map(|()| None);
    }
    let status = if is_confirmed { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
    blocking(move || Ok(Some((status, review.render(t)).into_response()))).await
}

/// What the step would do if its form were saved.
pub async fn preview(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Path(name): Path<String>,
    Form(form): Form<Posted>,
) -> Answer<Json<Value>> {
    let current = Draft::open(&console.app, &name, t).await?;
    blocking(move || {
        let base = get_base(&current, &form);
        let new = base.with_text(&apply_form(&base, &form, t)?.0);
        let Ok(Part::Step(id)) = find_part(new.program(), &form.text("at")) else { return Ok(Json(json!({}))) };
        let may_be_in_doubt = super::doubt::applies_to(&new.program().steps[id]);
        Ok(Json(json!({"sentence": describe_step(new.program(), id, t), "mayBeInDoubt": may_be_in_doubt})))
    })
    .await
}

fn get_base(current: &Draft, form: &Posted) -> Draft {
    let text = &current.source().text;
    let base = form.get("base").filter(|base| *base != text.replace("\r\n", "\n"));
    current.with_text(&base.map_or_else(|| text.clone(), |base| with_line_breaks_of(text, &base)))
}

/// Also returns the view to show after saving.
fn create_review(app: &App, old: Draft, form: &Posted, t: Lang) -> Answer<(Review, String)> {
    let base = get_base(&old, form);
    let (mut text, pointer) = apply_form(&base, form, t)?;
    let multiplied = match form.text("operation").as_str() {
        "move" => find_multiplied(&base, &form.text("at"), &base.with_text(&text), &pointer),
        _ => Vec::new(),
    };
    let mut other_change = OtherChange::None;
    if base.source().text != old.source().text {
        let merge = TextMerge::from_lines(&base.source().text, &text, &old.source().text);
        (other_change, text) = match merge.is_conflicted() {
            true => (OtherChange::Conflicting, text.clone()),
            false => (OtherChange::Merged, merge.to_string()),
        };
    }
    if text.len() > FLOW_SIZE.get() {
        let text = say!(t, "The file would be larger than {FLOW_SIZE}.", "O arquivo passaria de {FLOW_SIZE}.");
        return Err(Refusal::invalid(text));
    }
    let view = match form.text("operation").as_str() {
        "text" => "/text".into(),
        _ if other_change == OtherChange::Merged => String::new(),
        _ => format!("?at={}", encoded(&pointer)),
    };
    let new = old.with_text(&text);
    let refusal = new.find_new_refusal(&old, app, t);
    Ok((Review { old, new, other_change, refusal, multiplied }, view))
}

/// Returns the new text, and the pointer to the part that was changed.
fn apply_form(draft: &Draft, form: &Posted, t: Lang) -> Answer<(String, String)> {
    let (operation, pointer) = (form.text("operation"), form.text("at"));
    if operation == "text" {
        return Ok((with_line_breaks_of(&draft.source().text, &form.text("text")), pointer));
    }
    let mut document = draft.document().map_err(uneditable(t))?;
    let pointer = match operation.as_str() {
        "delete" => {
            let removed = find_emptied_compensation(draft.program(), &pointer).unwrap_or(pointer);
            document.remove(&removed).map(|()| String::new()).map_err(uneditable(t))?
        }
        "move" => document.move_item(&pointer, &form.text("to")).map_err(uneditable(t))?,
        _ => {
            let subject = Subject::find(draft, &pointer, form.get("kind").as_deref()).map_err(uneditable(t))?;
            subject.save(form, &mut document, t)?
        }
    };
    Ok((document.text().into(), pointer))
}

/// The `compensate` whose only step is at `pointer`. Left empty, it would claim to undo its step.
fn find_emptied_compensation(program: &Program, pointer: &str) -> Option<String> {
    let Ok(Part::Step(id)) = find_part(program, pointer) else { return None };
    let place = program.steps[id].place;
    (matches!(place, Place::In(_, Lane::Compensate)) && steps_of(program, place) == [id])
        .then(|| list_pointer(program, place))
}

fn find_multiplied(old: &Draft, from: &str, new: &Draft, to: &str) -> Vec<(String, Option<u64>)> {
    let (old, new) = (old.program(), new.program());
    let (Ok(Part::Step(from)), Ok(Part::Step(to))) = (find_part(old, from), find_part(new, to)) else {
        return Vec::new();
    };
    let moved = (from..).zip(to..new.steps[to].inside.end.max(to + 1));
    let repeats_itself = |id: usize| new.steps[id].policy.as_ref().is_some_and(|policy| policy.limit != 1);
    let counts = moved
        .filter(|(_, id)| repeats_itself(*id))
        .map(|(old_id, id)| (id, count_max_runs(old, old_id), count_max_runs(new, id)));
    let raised = counts.filter(|(_, before, after)| after.unwrap_or(u64::MAX) > before.unwrap_or(u64::MAX));
    raised.map(|(id, _, count)| (new.steps[id].name.to_string(), count)).collect()
}
