//! A flow as a picture: for the builder, where each part is a link, and for a run, coloured by what happened.

use crate::lang::{Lang, say};
use crate::web::encoded;
use crate::yaml::{Document, child};
use maud::{Markup, html};
use retoma_flow::yaml::Node;
use retoma_flow::{Jump, Kind, Lane, Place, Program, Reaction, Step, StepId, Target, text_of};
use retoma_model::truncate_text;

const LONGEST_SUMMARY: usize = 120;

/// Where a step is in its file.
pub fn step_pointer(program: &Program, id: StepId) -> String {
    let place = program.steps[id].place;
    child(&list_pointer(program, place), steps_of(program, place).iter().position(|step| *step == id).unwrap_or(0))
}

pub fn list_pointer(program: &Program, place: Place) -> String {
    let (owner, lane) = match place {
        Place::Top => return "/steps".into(),
        Place::Detour(detour) => return child("/detours", &program.detours[detour].name) + "/steps",
        Place::In(owner, lane) => (owner, lane),
    };
    let inner = match (lane, &*program.steps[owner].kind_name) {
        (Lane::Body, kind @ ("block" | "saga")) => kind.into(),
        (Lane::Body, "retry") => "retry/on_process".into(),
        (Lane::Body, kind) => format!("{kind}/steps"),
        (Lane::Route(route), _) => format!("decision/{route}/steps"),
        (Lane::Handler, _) => "retry/on_exception".into(),
        (Lane::Verify, _) => "verify/steps".into(),
        (Lane::Finally, _) => "finally".into(),
        (Lane::Branch(index), _) => child("parallel", &program.steps[owner].get_branch_names()[index]),
        (Lane::Compensate, _) => "compensate".into(),
    };
    format!("{}/{inner}", step_pointer(program, owner))
}

pub fn steps_of(program: &Program, place: Place) -> &[StepId] {
    match place {
        Place::Top => &program.flows[0].steps,
        Place::Detour(detour) => &program.detours[detour].steps,
        Place::In(owner, lane) => program.steps[owner].lane(lane).unwrap_or_default(),
    }
}

/// A step's lists. A retry block always shows both of its own.
pub fn lanes(step: &Step) -> Vec<Lane> {
    let lacks_handler = matches!(step.kind, Kind::Retry(_)) && step.lane(Lane::Handler).is_none();
    step.lanes.iter().map(|(lane, _)| *lane).chain(lacks_handler.then_some(Lane::Handler)).collect()
}

pub fn lane_name(step: &Step, lane: Lane, t: Lang) -> Option<String> {
    Some(match lane {
        Lane::Body if matches!(step.kind, Kind::Retry(_)) => "onProcess".into(),
        Lane::Body => return None,
        Lane::Route(route) => format!("{} {}", t.say("Route", "Rota"), route + 1),
        Lane::Handler => "onException".into(),
        Lane::Verify => t.say("Verify", "Verificação").into(),
        Lane::Finally => t.say("Finally", "Ao final").into(),
        Lane::Branch(index) => step.get_branch_names()[index].to_string(),
        Lane::Compensate => t.say("Compensate", "Compensação").into(),
    })
}

/// A class that colours a step, and what to write on it.
pub type Mark = (&'static str, Markup);

pub struct Picture<'a> {
    pub program: &'a Program,
    pub document: &'a Document,
    pub t: Lang,
    /// In the builder, the query of the part that is open.
    pub editing: Option<&'a str>,
    pub mark: &'a dyn Fn(&Step) -> Option<Mark>,
}

impl Picture<'_> {
    pub fn render(&self) -> Markup {
        let t = self.t;
        html! {
            .canvas tabindex=[self.editing.is_none().then_some(0)] { .picture {
                .track {
                    .terminal { (t.say("Start", "Início")) }
                    (self.list(Place::Top))
                    .terminal { (t.say("End", "Fim")) }
                }
                @if !self.program.detours.is_empty() || self.editing.is_some() { .detours { (self.detours()) } }
                svg.arrows aria-hidden="true" {}
            } }
        }
    }

    fn detours(&self) -> Markup {
        let own = self.program.detours.iter().enumerate().filter(|(_, detour)| detour.span.file == 0);
        html! {
            @for (id, detour) in own {
                .detour {
                    (self.part("step", Some(&format!("detour-{id}")), &child("/detours", &detour.name), html! {
                        span.kind { (self.t.say("detour", "desvio")) } strong { (detour.name) }
                    }))
                    (self.list(Place::Detour(id)))
                    .terminal { (self.jump("", detour.then.jump, "")) }
                }
            }
            (self.adder("add-part", "add=%2Fdetours&kind=detour", self.t.say("Add a detour", "Adicionar desvio")))
        }
    }

    fn list(&self, place: Place) -> Markup {
        let (steps, pointer) = (steps_of(self.program, place), list_pointer(self.program, place));
        let slot = |at: usize| {
            let query = format!("add={}", encoded(&child(&pointer, at)));
            html! { .link { (self.adder("add", &query, self.t.say("Add a step here", "Adicionar etapa aqui"))) } }
        };
        html! {
            .steps data-list=(pointer) {
                @for (at, id) in steps.iter().enumerate() { (slot(at)) (self.step(*id, &child(&pointer, at))) }
                (slot(steps.len()))
            }
        }
    }

    fn adder(&self, class: &str, query: &str, label: &str) -> Markup {
        html! { @if let Some(open) = self.editing {
            a class=(class) href={ "?" (query) "#side" } title=(label) aria-label=(label)
                aria-current=[(open == query).then_some("true")] {
                "+" @if class != "add" { " " (label) }
            }
        } }
    }

    /// A box, which in the builder opens its form.
    fn part(&self, class: &str, id: Option<&str>, pointer: &str, inside: Markup) -> Markup {
        let query = format!("at={}", encoded(pointer));
        match self.editing {
            Some(open) => html! {
                a class=(class) id=[id] href={ "?" (query) "#side" } aria-current=[(open == query).then_some("true")] {
                    (inside)
                }
            },
            None => html! { div class=(class) id=[id] { (inside) } },
        }
    }

    fn step(&self, id: StepId, pointer: &str) -> Markup {
        let (step, t) = (&self.program.steps[id], self.t);
        let (tone, note) = (self.mark)(step).unwrap_or_default();
        let written = self.document.node(pointer).ok();
        let summary = written
            .and_then(|node| node.get(&step.kind_name))
            .filter(|_| !step.sensitive)
            .map(|config| summary(step, config, t));
        let card = self.part(
            &format!("step {tone}"),
            Some(&format!("step-{id}")),
            pointer,
            html! {
                span.kind.work[step.is_work()] { (t.kind(&step.kind_name)) }
                strong { (step.name) }
                span.mark { (note) }
                @if let Some(summary) = summary.filter(|text| !text.is_empty()) {
                    span.summary { (truncate_text(&summary, LONGEST_SUMMARY)) }
                }
                span.chips {
                    @if let Some(condition) = &step.condition {
                        span.chip { (t.say("if ", "se ")) (text_of(&condition.written)) }
                    }
                    @if let Some(gate) = step.gate {
                        span.chip { (t.say("gate ", "portão ")) (self.program.settings.gates[gate].name) }
                    }
                    (self.policy(step))
                    @if let Some(then) = step.then { (self.jump("", then.jump, "")) }
                }
            },
        );
        let (below, beside): (Vec<_>, Vec<_>) =
            lanes(step).into_iter().partition(|lane| matches!(lane, Lane::Verify | Lane::Finally | Lane::Compensate));
        let is_decision = matches!(step.kind, Kind::Decision(_));
        let is_parallel = matches!(step.kind, Kind::Parallel(_));
        let lacks_finally = matches!(step.kind, Kind::Block) && !below.contains(&Lane::Finally);
        let new_finally = format!("add={}", encoded(&format!("{pointer}/finally/0")));
        if below.is_empty() && beside.is_empty() && !is_decision && !is_parallel {
            return card;
        }
        // A route after "otherwise" could never run.
        let routes = if let Kind::Decision(routes) = &step.kind { &routes[..] } else { &[] };
        let route_index = routes.iter().position(|route| route.when.is_none()).unwrap_or(routes.len());
        let new_route = format!("add={}&kind=route", encoded(&format!("{pointer}/decision/{route_index}")));
        html! {
            .group {
                (card)
                .lanes.routes[is_decision || is_parallel] { @for lane in beside { (self.lane(id, lane, pointer)) } }
                @for lane in below { (self.lane(id, lane, pointer)) }
                @if is_decision { (self.adder("add-part", &new_route, t.say("Add a route", "Adicionar rota"))) }
                @if is_parallel {
                    @let query = format!("add={}&kind=branch", encoded(&child(pointer, "parallel")));
                    (self.adder("add-part", &query, t.say("Add a branch", "Adicionar ramo")))
                }
                @if lacks_finally {
                    @let label = t.say("Add a step that always runs", "Adicionar etapa que sempre executa");
                    (self.adder("add-part", &new_finally, label))
                }
            }
        }
    }

    fn lane(&self, id: StepId, lane: Lane, pointer: &str) -> Markup {
        let step = &self.program.steps[id];
        let route = if let (Kind::Decision(routes), Lane::Route(at)) = (&step.kind, lane) {
            Some((at, &routes[at]))
        } else {
            None
        };
        html! {
            .lane.handler[lane == Lane::Handler].compensation[lane == Lane::Compensate] {
                @if let Some((at, route)) = route {
                    (self.part("lane-name", None, &format!("{pointer}/decision/{at}"), html! {
                        @if let Some(when) = &route.when { (text_of(&when.written)) }
                        @else { (self.t.say("otherwise", "senão")) }
                    }))
                } @else if let Lane::Branch(index) = lane {
                    @let list = list_pointer(self.program, Place::In(id, lane));
                    (self.part("lane-name", None, &list, html! { (step.get_branch_names()[index]) }))
                } @else if let Some(name) = lane_name(step, lane, self.t) { .lane-name { (name) } }
                (self.list(Place::In(id, lane)))
                @if let Some(then) = route.and_then(|(_, route)| route.then) { (self.jump("", then.jump, "")) }
            }
        }
    }

    fn policy(&self, step: &Step) -> Markup {
        let t = self.t;
        let Some(policy) = &step.policy else { return html! {} };
        let (limit, wait) = (policy.limit, t.duration(policy.pause.interval));
        let at_limit = say!(t, "error {limit} ", "{limit}º erro ");
        html! {
            @match &policy.each {
                _ if limit == 1 => {}
                Reaction::Jump(each) => (self.jump("error", each.jump, t.say("each error ", "cada erro "))),
                _ if limit == 0 => span.chip { "∞ × " (wait) },
                _ => span.chip { (limit) " × " (wait) },
            }
            @if policy.at_limit.jump != Jump::Fail { (self.jump("error", policy.at_limit.jump, &at_limit)) }
        }
    }

    /// A script draws an arrow from each chip that names the box it goes to.
    fn jump(&self, class: &str, jump: Jump, when: &str) -> Markup {
        let word = serde_json::json!(jump);
        let (name, target) = match jump {
            Jump::Goto(Target::Step(step)) => (&*self.program.steps[step].name, Some(format!("step-{step}"))),
            Jump::Goto(Target::Detour(detour)) => {
                (&*self.program.detours[detour].name, Some(format!("detour-{detour}")))
            }
            _ => (self.t.jump(word.as_str().unwrap_or_default()), None),
        };
        html! { span class={ "chip jump " (class) } data-goto=[target] { (when) "→ " (name) } }
    }
}

/// The few words that say what a step works on. Values that it sends or types are left out.
fn summary(step: &Step, config: &Node, t: Lang) -> String {
    const TELLING: [&str; 12] =
        ["method", "url", "subject", "query", "path", "flow", "rows", "items", "when", "that", "key", "question"];
    let keys = |node: &Node| node.entries().iter().map(|entry| entry.key.as_str()).collect::<Vec<_>>().join(", ");
    let text = match (&step.kind, config.text(), config.entries().first()) {
        (Kind::Retry(retry), ..) => format!("{} {}", t.say("attempts:", "tentativas:"), retry.max_attempts),
        (Kind::Signal(name), ..) => format!("{} {}", t.say("signal", "sinal"), text_of(&name.written)),
        (Kind::Respond(response), ..) => response.written.get("status").map_or("200".into(), text_of).into(),
        (_, Some(text), _) => text.into(),
        (Kind::Set(_) | Kind::Append(_) | Kind::Message(_), ..) => keys(config),
        (_, _, Some(action)) if &*step.kind_name == "browser" => {
            format!("{} {}", action.key, action.value.text().map_or_else(|| keys(&action.value), String::from))
        }
        (Kind::Work(work), ..) if !TELLING.iter().any(|key| config.text_at(key).is_some()) => {
            (work.kind.describe)(&work.config.written)
        }
        _ => TELLING.iter().filter_map(|key| config.text_at(key)).collect::<Vec<_>>().join(" "),
    };
    retoma_flow::hide_credentials(text.trim().lines().next().unwrap_or_default())
}
