//! What is beside the picture: a part's form, or the kinds of step to add.

use super::draft::Draft;
use super::forms::step_schema;
use super::portuguese::wording;
use super::sentence::describe_step;
use super::subject::{Part, Subject, is_work, places};
use super::{names, panel, tables};
use crate::lang::Lang;
use crate::layout::with_code;
use crate::picture::{lane_name, list_pointer, steps_of};
use crate::web::{encoded, flow_url};
use crate::yaml::{child, split};
use maud::{Markup, html};
use retoma_flow::{Kind, Lane, Place, Program, StepId};

/// A form whose change is shown as a diff before it is saved.
pub fn change_form(draft: &Draft, operation: &str, pointer: &str, inside: Markup) -> Markup {
    html! {
        // After Back, a browser would put what another form held into this one.
        form class=(operation) data-send autocomplete="off" method="post" action={ (flow_url(&draft.file.name)) "/change" } {
            input type="hidden" name="operation" value=(operation);
            input type="hidden" name="at" value=(pointer);
            (inside)
        }
    }
}

pub fn kinds(pointer: &str, t: Lang) -> Markup {
    let (work, control): (Vec<_>, Vec<_>) = retoma_host::language().kinds.iter().partition(|kind| is_work(kind));
    html! {
        header { h2 { (t.say("Add a step", "Adicionar etapa")) } }
        @for (title, kinds) in [(t.say("Work", "Trabalho"), work), (t.say("Control", "Controle"), control)] {
            h3 { (title) }
            .kinds { @for kind in kinds {
                a data-kind=(kind) href={ "?add=" (encoded(pointer)) "&kind=" (kind) "#side" } {
                    span.kind.work[is_work(kind)] { (t.kind(kind)) }
                    small { (with_code(kind_help(kind, t))) }
                }
            } }
        }
    }
}

/// The first sentence about a kind.
fn kind_help(kind: &str, t: Lang) -> &'static str {
    let english = step_schema()["properties"][kind]["description"].as_str().unwrap_or_default();
    let about = wording(&child("", kind), t).map_or(english, |(_, help)| help);
    about.split(". ").next().unwrap_or_default().trim_end_matches('.')
}

pub fn form(subject: &Subject, t: Lang) -> Markup {
    let (program, value, jumps, kind) = (subject.program(), subject.spelled_out(), subject.jumps(), &subject.kind);
    let title = match subject.part {
        _ if subject.is_new() => format!("{} {}", t.say("New", "Adicionar:"), t.kind(kind)),
        Part::Flow => t.say("Flow settings", "Cadastro do fluxo").into(),
        Part::Step(id) => program.steps[id].name.to_string(),
        Part::Route(place) | Part::Detour(place) | Part::Branch(place) => place_name(program, place, t),
    };
    let fields = html! {
        @if subject.is_new() { input type="hidden" name="kind" value=(kind); }
        @for section in subject.sections(t) {
            @let fields = html! { @for field in &section.fields { (field.render(&value, &jumps, t)) } };
            @match section.title {
                Some(title) if section.folded => details.more { summary { (title) } (fields) },
                Some(title) => { h3 { (title) } (fields) }
                None => (fields),
            }
        }
        @if let Some((id, step)) = subject.get_step() { (names::render(subject, id, t)) (panel::render(subject, step, t)) }
        .actions.sticky {
            @if let Some((id, _)) = subject.get_step() {
                output #sentence data-preview={ (flow_url(&subject.draft.file.name)) "/preview" } {
                    (describe_step(program, id, t))
                }
            }
            button.primary { (t.say("Review and save", "Revisar e salvar")) }
        }
    };
    html! {
        header {
            div { small { (t.say("Properties", "Propriedades")) } h2 { (title) } }
            @if subject.part != Part::Flow {
                a.button.quiet href=(flow_url(&subject.draft.file.name)) aria-label=(t.say("Close", "Fechar")) { "×" }
            }
        }
        @if subject.part != Part::Flow && !subject.is_new() { (tools(subject, t)) }
        @if let (Part::Step(id), false) = (subject.part, subject.is_new()) { (tables::render_uploads(subject.draft, id..id + 1, t)) }
        (change_form(subject.draft, "edit", &subject.pointer, fields))
    }
}

fn tools(subject: &Subject, t: Lang) -> Markup {
    let (draft, pointer) = (subject.draft, &subject.pointer);
    let delete = html! { button.danger { (t.say("Delete", "Excluir")) } };
    html! {
        .tools {
            @if !matches!(subject.part, Part::Detour(_) | Part::Branch(_)) {
                (change_form(draft, "move", pointer, neighbours(subject, t)))
            }
            @if let Part::Step(id) = subject.part {
                (change_form(draft, "move", pointer, destinations(draft.program(), id, t)))
            }
            (change_form(draft, "delete", pointer, delete))
            @if subject.get_step().is_some_and(|(id, _)| can_add_compensation(draft.program(), id)) {
                a.button href={ "?add=" (encoded(&format!("{pointer}/compensate/0"))) "#side" } {
                    (t.say("Add a compensation", "Adicionar compensação"))
                }
            }
        }
    }
}

/// A saga does not reach into a `verify` or another step's `compensate`.
fn can_add_compensation(program: &Program, id: StepId) -> bool {
    let mut owners = program.places_around(id).into_iter().rev().map_while(|place| match place {
        Place::In(owner, lane) if !matches!(lane, Lane::Verify | Lane::Compensate) => Some(&program.steps[owner]),
        _ => None,
    });
    program.steps[id].compensation.is_none() && owners.any(|owner| matches!(owner.kind, Kind::Saga))
}

fn neighbours(subject: &Subject, t: Lang) -> Markup {
    let (list, at) = split(&subject.pointer).map(|(list, at)| (list, at.parse().unwrap_or(0usize))).unwrap_or_default();
    let is_last = subject.draft.document().is_ok_and(|document| document.node(&child(list, at + 1)).is_err());
    let button = |to: usize, is_off: bool, label: &str, arrow: &str| {
        html! { button name="to" value=(child(list, to)) disabled[is_off] title=(label) aria-label=(label) { (arrow) } }
    };
    html! {
        (button(at.saturating_sub(1), at == 0, t.say("Move up", "Mover para cima"), "↑"))
        (button(at + 2, is_last, t.say("Move down", "Mover para baixo"), "↓"))
    }
}

/// The end of every list that is not inside the step itself.
fn destinations(program: &Program, id: StepId, t: Lang) -> Markup {
    let holds = |step: &StepId| *step == id || program.steps[id].inside.contains(step);
    let is_outside = |place: &Place| !matches!(place, Place::In(owner, _) if holds(owner));
    let label = t.say("To the end of…", "Ao fim de…");
    html! {
        select name="to" required aria-label=(label) {
            option value="" { (label) }
            @for place in places(program).into_iter().filter(is_outside) {
                option value=(child(&list_pointer(program, place), steps_of(program, place).len())) {
                    (place_name(program, place, t))
                }
            }
        }
        button { (t.say("Move", "Mover")) }
    }
}

fn place_name(program: &Program, place: Place, t: Lang) -> String {
    match place {
        Place::Top => program.name().to_string(),
        Place::Detour(detour) => program.detours[detour].name.to_string(),
        Place::In(owner, lane) => {
            let step = &program.steps[owner];
            lane_name(step, lane, t).map_or_else(|| step.name.to_string(), |lane| format!("{} · {lane}", step.name))
        }
    }
}
