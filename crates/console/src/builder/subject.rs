//! The part of a flow that a form is about, and what saving that form does to the file.

use super::doubt;
use super::draft::Draft;
use super::fields::Posted;
use super::forms::{self, Section};
use super::jumps::Jumps;
use super::policy::{Origin, Panel};
use crate::lang::Lang;
use crate::picture::{lanes, list_pointer, step_pointer};
use crate::web::{Answer, Refusal};
use crate::yaml::{Document, Edited, Uneditable, child, split};
use retoma_flow::{Lane, Place, Program, Step, StepId};
use retoma_host::language;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Flow,
    Step(StepId),
    /// A decision's route or a detour: the list, with what is written around it.
    Route(Place),
    Detour(Place),
    /// Of a `parallel`. Its pointer is that of its list.
    Branch(Place),
}

pub struct Subject<'a> {
    pub draft: &'a Draft,
    pub pointer: String,
    pub part: Part,
    /// A step's kind, or `route`, `detour` or `branch`.
    pub kind: String,
    /// As written, or blank if it is new.
    value: Value,
    /// For a new part: the flow with a stand-in at its place, from which its policy and its jumps are known.
    with_stand_in: Option<Draft>,
}

pub fn uneditable(t: Lang) -> impl Fn(Uneditable) -> Refusal {
    move |_| {
        Refusal::invalid(t.say(
            "This part is gone, or is written in a way that only the text view can change, as an anchor is.",
            "Esta parte não existe mais, ou está escrita de um jeito que só a aba Texto altera, como uma âncora.",
        ))
    }
}

/// Every list of steps in the flow's own file.
pub fn places(program: &Program) -> Vec<Place> {
    let inner = program.flows[0]
        .all
        .clone()
        .flat_map(|id| lanes(&program.steps[id]).into_iter().map(move |lane| Place::In(id, lane)));
    let detours = (0..program.detours.len()).filter(|id| program.detours[*id].span.file == 0).map(Place::Detour);
    [Place::Top].into_iter().chain(inner).chain(detours).collect()
}

pub fn find_part(program: &Program, pointer: &str) -> Edited<Part> {
    let is_branch =
        |place: &Place| matches!(place, Place::In(_, Lane::Branch(_))) && list_pointer(program, *place) == pointer;
    if let Some(place) = places(program).into_iter().find(is_branch) {
        return Ok(Part::Branch(place));
    }
    let list = format!("{pointer}/steps");
    let around = places(program).into_iter().find(|place| list_pointer(program, *place) == list);
    match (around, program.flows[0].all.clone().find(|id| step_pointer(program, *id) == pointer)) {
        (_, Some(step)) => Ok(Part::Step(step)),
        (Some(Place::Top), _) => Ok(Part::Flow),
        (Some(place @ Place::Detour(_)), _) => Ok(Part::Detour(place)),
        (Some(place @ Place::In(_, Lane::Route(_))), _) => Ok(Part::Route(place)),
        _ => Err(Uneditable),
    }
}

impl<'a> Subject<'a> {
    /// With a `kind`, a new part that is to go at `pointer`.
    pub fn find(draft: &'a Draft, pointer: &str, kind: Option<&str>) -> Edited<Self> {
        let mut document = draft.document()?;
        let Some(kind) = kind else {
            let part = find_part(draft.program(), pointer)?;
            let kind =
                if let Part::Step(id) = part { draft.program().steps[id].kind_name.to_string() } else { String::new() };
            let mut value = document.value(pointer).ok_or(Uneditable)?;
            // The name of a detour or a branch is its key, which its form edits as if it were an `id`.
            match (part, split(pointer)) {
                (Part::Detour(_), Some((_, name))) => value["id"] = name.into(),
                (Part::Branch(_), Some((_, name))) => value = json!({"id": name}),
                _ => {}
            }
            return Ok(Self { draft, pointer: pointer.into(), part, kind, value, with_stand_in: None });
        };
        let is_free = |name: &String| match kind {
            "branch" => document.node(&child(pointer, name)).is_err(),
            _ => !draft.program().flows[0].targets.contains_key(name),
        };
        let name = (1..).map(|number| format!("{kind}_{number}")).find(is_free).unwrap_or_default();
        let (value, stand_in) = match kind {
            "detour" => (json!({"id": name, "steps": [], "then": "next"}), json!({"steps": [], "then": "next"})),
            "branch" => (json!({"id": name}), json!([])),
            "route" => (json!({"steps": []}), json!({"steps": []})),
            _ if !language().kinds.iter().any(|known| known == kind) => return Err(Uneditable),
            _ => (json!({"id": name, kind: forms::blank(kind)}), json!({kind: forms::blank(kind)})),
        };
        let place = match kind {
            "detour" => child("/detours", &name),
            "branch" => child(pointer, &name),
            _ => pointer.into(),
        };
        if matches!(kind, "detour" | "branch") {
            document.set(&place, &stand_in)
        } else {
            document.insert(&place, &stand_in)
        }?;
        let with_stand_in = draft.with_text(document.text());
        let part = find_part(with_stand_in.program(), &place)?;
        Ok(Self { draft, pointer: pointer.into(), part, kind: kind.into(), value, with_stand_in: Some(with_stand_in) })
    }

    pub fn is_new(&self) -> bool {
        self.with_stand_in.is_some()
    }

    pub fn program(&self) -> &Program {
        self.with_stand_in.as_ref().unwrap_or(self.draft).program()
    }

    pub fn jumps(&self) -> Jumps<'_> {
        let program = self.program();
        let open = match self.part {
            Part::Step(id) | Part::Route(Place::In(id, _)) => program.places_around(id),
            Part::Detour(place) => vec![place],
            Part::Flow | Part::Route(_) | Part::Branch(_) => Vec::new(),
        };
        Jumps::from(program, open)
    }

    pub fn get_step(&self) -> Option<(StepId, &Step)> {
        if let Part::Step(id) = self.part { Some((id, &self.program().steps[id])) } else { None }
    }

    pub fn get_panel(&self, step: &Step) -> (Panel, Origin) {
        let default = self.draft.document().ok().and_then(|document| document.value("/defaults/on_error"));
        Panel::today(step, self.value.get("on_error"), default.as_ref())
    }

    /// The value that fields point into, with a shorthand spelled out.
    pub fn spelled_out(&self) -> Value {
        let mut value = self.value.clone();
        if let Some(key) = forms::shorthand(&self.kind).filter(|_| !value[&self.kind].is_object()) {
            value[&self.kind] = json!({key: value[&self.kind].take()});
        }
        value
    }

    pub fn sections(&self, t: Lang) -> Vec<Section> {
        match self.part {
            Part::Flow => forms::flow(&self.value, t),
            Part::Step(_) => forms::step(&self.kind, &self.spelled_out(), t),
            Part::Route(_) => forms::route(t),
            Part::Detour(_) => forms::detour(t),
            Part::Branch(_) => forms::list_branch_sections(t),
        }
    }

    /// Makes the form's changes, and gives the pointer to the part as it then is.
    pub fn save(&self, form: &Posted, document: &mut Document, t: Lang) -> Answer<String> {
        let mut value = self.filled_in(form, t)?;
        let mut pointer = self.pointer.clone();
        let edited = match self.part {
            Part::Detour(_) => {
                let name = value.as_object_mut().and_then(|map| map.shift_remove("id")).unwrap_or_default();
                pointer = child("/detours", name.as_str().unwrap_or_default());
                if name.is_null() || pointer != self.pointer && document.value(&pointer).is_some() {
                    return Err(Refusal::invalid(
                        t.say("A detour needs a name of its own.", "O desvio precisa de um nome só dele."),
                    ));
                }
                if self.is_new() { document.set(&pointer, &value) } else { self.save_detour(&name, &value, document) }
            }
            Part::Branch(_) => return self.save_branch(value["id"].as_str().unwrap_or_default(), document, t),
            _ if self.is_new() => document.insert(&pointer, &value),
            _ => document.set(&pointer, &value).and_then(|()| self.follow_rename(&value["id"], document)),
        };
        edited.map(|()| pointer).map_err(uneditable(t))
    }

    /// Returns the pointer to the branch.
    fn save_branch(&self, name: &str, document: &mut Document, t: Lang) -> Answer<String> {
        let parallel = split(&self.pointer).filter(|_| !self.is_new()).map_or(&*self.pointer, |(parent, _)| parent);
        let pointer = child(parallel, name);
        let edited = match name {
            _ if pointer == self.pointer => Ok(()),
            _ if name.is_empty() || document.node(&pointer).is_ok() => {
                return Err(Refusal::invalid(
                    t.say("A branch needs a name of its own.", "O ramo precisa de um nome só dele."),
                ));
            }
            _ if self.is_new() => document.set(&pointer, &json!([])),
            _ => document.rename(&self.pointer, name),
        };
        edited.map(|()| pointer).map_err(uneditable(t))
    }

    fn save_detour(&self, name: &Value, value: &Value, document: &mut Document) -> Edited {
        document.set(&self.pointer, value)?;
        self.follow_rename(name, document)?;
        name.as_str().filter(|_| *name != self.value["id"]).map_or(Ok(()), |name| document.rename(&self.pointer, name))
    }

    fn filled_in(&self, form: &Posted, t: Lang) -> Answer<Value> {
        let mut value = self.spelled_out();
        for field in self.sections(t).iter().flat_map(|section| &section.fields) {
            field.apply(form, &mut value, t).map_err(Refusal::invalid)?;
        }
        let Some((_, step)) = self.get_step() else { return Ok(self.with_steps_last(value)) };
        let config = value.get(&self.kind).cloned().unwrap_or_else(|| forms::blank(&self.kind));
        let alone = forms::shorthand(&self.kind).and_then(|key| config.get(key)).filter(|text| !text.is_object());
        let was_short = self.is_new() || !self.value[&self.kind].is_object();
        value[&self.kind] = match alone.filter(|_| was_short && config.as_object().is_some_and(|map| map.len() == 1)) {
            Some(text) => text.clone(),
            None => self.with_steps_last(config),
        };
        let answer = form.get("doubt").unwrap_or_else(|| doubt::get_answer(step).into());
        doubt::apply_answer(&answer, step, &mut value);
        if answer == doubt::VERIFY {
            fill_in_verify(form, &mut value, t).map_err(Refusal::invalid)?;
        }
        let (panel, (today, origin)) = (Panel::posted(form, t).map_err(Refusal::invalid)?, self.get_panel(step));
        // `repeat_on` also changes what the built-in policy does with a permanent error.
        let changes_built_in = origin == Origin::BuiltIn
            && answer != doubt::get_answer(step)
            && panel.stops_at_permanent == (answer == doubt::REPEAT);
        if panel != today || changes_built_in {
            panel.check(t).map_err(Refusal::invalid)?;
            value["on_error"] = panel.written(&self.value["on_error"]);
        }
        Ok(value)
    }

    /// A new part reads best with its settings above its steps, and its jump below them.
    fn with_steps_last(&self, mut value: Value) -> Value {
        for key in ["steps", "on_process", "then"].into_iter().filter(|_| self.is_new()) {
            if let Some(moved) = value.as_object_mut().and_then(|map| map.shift_remove(key)) {
                value[key] = moved;
            }
        }
        value
    }

    /// Points the jumps to a renamed step or detour at its new name.
    fn follow_rename(&self, new: &Value, document: &mut Document) -> Edited {
        if new.is_null() || self.value["id"].is_null() {
            return Ok(());
        }
        let program = self.program();
        let steps = program.flows[0].all.clone().map(|id| step_pointer(program, id));
        let lists =
            places(program).into_iter().filter_map(|place| Some(split(&list_pointer(program, place))?.0.to_owned()));
        for holder in steps.chain(lists).chain(["/defaults".into()]) {
            for jump in ["then", "on_error/each", "on_error/at_limit"].map(|key| format!("{holder}/{key}/goto")) {
                if document.value(&jump).is_some_and(|target| target == self.value["id"]) {
                    document.set(&jump, new)?;
                }
            }
        }
        Ok(())
    }
}

/// The lookup's steps are added afterwards, in the picture.
fn fill_in_verify(form: &Posted, step: &mut Value, t: Lang) -> Result<(), String> {
    forms::verify(t).iter().try_for_each(|field| field.apply(form, step, t))?;
    if step["verify"].get("found").is_none() {
        return Err(t
            .say(
                "Say how the lookup shows that the write happened.",
                "Informe como a consulta mostra que a escrita aconteceu.",
            )
            .into());
    }
    if step["verify"].get("steps").is_none() {
        step["verify"]["steps"] = json!([]);
    }
    Ok(())
}

pub fn is_work(kind: &str) -> bool {
    kind == "script" || language().work.iter().any(|work| work.name == kind)
}
