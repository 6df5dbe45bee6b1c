//! What a step will do on an error, in words. It reads the compiled step, which is what the engine runs.

use super::jumps::Jumps;
use super::policy::Action;
use crate::lang::{Lang, say};
use retoma_flow::{Handler, Jump, Kind, Lane, Pause, Place, Policy, Program, Reaction, Retry, Step, StepId, text_of};
use serde_json::json;

const MAX_LISTED_WAITS: u64 = 4;

pub fn describe_step(program: &Program, id: StepId, t: Lang) -> String {
    let places = program.places_around(id);
    let handler = Jumps::from(program, places.clone()).find_handler();
    let writer = Writer { program, step: &program.steps[id], places, handler, t };
    let retry = if let Kind::Retry(retry) = &writer.step.kind { Some(retry) } else { None };
    let sentences = [
        retry.map(|retry| writer.describe_attempts(retry)),
        matches!(&writer.step.kind, Kind::ForEach(each) if each.keep_going).then(|| {
            t.say(
                "An item that fails is set aside, and the loop goes on.",
                "Um item que falha é separado, e o loop segue.",
            )
            .into()
        }),
        describe_kind(writer.step, t).map(String::from),
        writer.describe_policy(),
        writer.describe_count(),
        writer.describe_fatal_errors(),
        writer.describe_doubt(),
        writer.describe_gate(),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn describe_kind(step: &Step, t: Lang) -> Option<&'static str> {
    Some(match step.kind {
        Kind::Saga => t.say(
            "If it does not finish, its passed steps are compensated in reverse order.",
            "Se não chegar ao fim, as etapas que passaram são compensadas em ordem inversa.",
        ),
        Kind::Parallel(_) => t.say(
            "If a branch fails, the others stop once their writes in flight have finished.",
            "Se um ramo falhar, os outros param assim que suas escritas em andamento terminarem.",
        ),
        Kind::Ask(_) => t.say("A rejection is a permanent error.", "Uma rejeição é um erro permanente."),
        _ => return None,
    })
}

/// How often a step can run for one item, through all the policies and retry blocks around it. `None` is no limit.
pub fn count_max_runs(program: &Program, id: StepId) -> Option<u64> {
    let count_own = |step: &Step| match step.policy.as_deref() {
        Some(policy) if !matches!(policy.each, Reaction::Jump(_)) => policy.limit,
        _ => 1,
    };
    let of_containers = program.places_around(id).into_iter().map(|place| match place {
        Place::In(_, Lane::Compensate) => 1,
        Place::In(owner, _) => match &program.steps[owner] {
            owner @ Step { kind: Kind::Retry(retry), .. } => retry.max_attempts.saturating_mul(count_own(owner)),
            owner => count_own(owner),
        },
        _ => 1,
    });
    Some(of_containers.fold(count_own(&program.steps[id]), u64::saturating_mul)).filter(|count| *count > 0)
}

struct Writer<'a> {
    program: &'a Program,
    step: &'a Step,
    places: Vec<Place>,
    /// `None` in a detour whose origins differ in it.
    handler: Option<Handler>,
    t: Lang,
}

impl Writer<'_> {
    fn describe_attempts(&self, retry: &Retry) -> String {
        let (t, count) = (self.t, retry.max_attempts);
        let attempts = match (count, self.describe_waits(retry.pause, count)) {
            (1, _) => t.say("Makes one attempt", "Faz uma tentativa").into(),
            (_, waits) => say!(t, "Makes up to {count} attempts, {waits}", "Faz até {count} tentativas, {waits}"),
        };
        let time = retry.timeout.map(|millis| t.duration(millis));
        let time = time.map(|time| say!(t, ", within {time} in all", ", em até {time} no total")).unwrap_or_default();
        let ending = match (retry.fail_on_error, &self.step.policy) {
            (false, _) => t.say("the flow goes on with the last result", "o fluxo segue com o último resultado").into(),
            (true, Some(_)) => t.say("that is an error of the block", "isso é um erro do bloco").into(),
            (true, None) => format!("{}{}", t.say("it ", ""), self.describe_jump(Jump::Fail)),
        };
        say!(t, "{attempts}{time}. If none succeeds, {ending}.", "{attempts}{time}. Se nenhuma der certo, {ending}.")
    }

    fn describe_policy(&self) -> Option<String> {
        let (t, is_retry) = (self.t, matches!(self.step.kind, Kind::Retry(_)));
        let Some(policy) = self.step.policy.as_deref().filter(|policy| policy.limit != 1) else {
            let ending = self.describe_ending();
            return match self.step.kind {
                Kind::Retry(_) if self.step.policy.is_none() => None,
                Kind::Retry(_) => {
                    Some(say!(t, "On an error of the block, it {ending}.", "Com erro do bloco, {ending}."))
                }
                _ if self.step.inside.is_empty() || self.step.is_work() => {
                    Some(say!(t, "Runs once; on an error it {ending}.", "Executa uma vez; com erro, {ending}."))
                }
                _ => Some(say!(t, "If an error reaches it, it {ending}.", "Se um erro chegar até aqui, {ending}.")),
            };
        };
        let (limit, ending, waits) =
            (policy.limit, self.describe_ending(), self.describe_waits(policy.pause, policy.limit));
        let last = match limit {
            0 => t.say("There is no limit.", "Não há limite.").into(),
            _ => say!(t, "At error number {limit} it {ending}.", "No {limit}º erro, {ending}."),
        };
        let subject =
            if is_retry { t.say("The whole block runs", "O bloco inteiro executa") } else { t.say("Runs", "Executa") };
        Some(match &policy.each {
            Reaction::Repeat if limit == 0 => {
                say!(t, "{subject} until it passes, {waits}.", "{subject} até passar, {waits}.")
            }
            Reaction::Repeat => say!(
                t,
                "{subject} up to {limit} times, {waits}, then {ending}.",
                "{subject} até {limit} vezes, {waits}, e então {ending}."
            ),
            Reaction::Jump(each) if each.jump == Jump::Terminate => {
                t.say("The first error ends the process.", "O primeiro erro termina o processo.").into()
            }
            Reaction::Jump(each) => {
                let each = self.describe_jump(each.jump);
                say!(t, "On each error it {each}. {last}", "A cada erro, {each}. {last}")
            }
            Reaction::Page(action) => {
                let each = describe_page_action(&Action::of(&action.written), t);
                say!(
                    t,
                    "On each error it {each} and runs again, {waits}. {last}",
                    "A cada erro, {each} e executa de novo, {waits}. {last}"
                )
            }
        })
    }

    fn describe_count(&self) -> Option<String> {
        let (t, policy) = (self.t, self.step.policy.as_deref().filter(|policy| policy.limit > 1)?);
        let isolates_items = |place: &Place| {
            matches!(place, Place::In(owner, _) if matches!(&self.program.steps[*owner].kind,
                Kind::ForEach(each) if each.keep_going || each.concurrency.is_some()))
        };
        let text = match (policy.reset_on_success, &policy.each) {
            (_, Reaction::Jump(each)) if each.jump == Jump::Terminate => return None,
            (false, _) => t.say("All of its errors in the run count.", "Contam todos os seus erros na execução."),
            (true, Reaction::Repeat) => return None,
            _ if self.places.iter().any(isolates_items) => {
                t.say("The count starts again with each item.", "A contagem recomeça a cada item.")
            }
            _ => t.say("Only errors in a row count.", "Só contam os erros seguidos."),
        };
        Some(text.into())
    }

    fn describe_fatal_errors(&self) -> Option<String> {
        let (t, ending) = (self.t, self.describe_ending());
        let policy = self.step.policy.as_deref().filter(|policy| policy.limit != 1)?;
        let condition = policy.fatal_if.as_ref().map(|condition| text_of(&condition.written).trim().to_owned());
        Some(match condition.or(policy.stops_at_permanent.then(|| "error.permanent".into()))?.as_str() {
            "error.permanent" => {
                say!(t, "On a permanent error it {ending} at once.", "Com erro permanente, {ending} na hora.")
            }
            condition => say!(t, "If {condition}, it {ending} at once.", "Se {condition}, {ending} na hora."),
        })
    }

    fn describe_doubt(&self) -> Option<String> {
        let (t, step, ending) = (self.t, self.step, self.describe_ending());
        let repeats = |policy: &Policy| policy.limit != 1 && !matches!(policy.each, Reaction::Jump(_));
        let is_repeated = step.policy.as_deref().is_some_and(repeats);
        let outcome = match (step.is_write(), &step.verify) {
            _ if step.accepts_duplicates => t
                .say(
                    "that is an error like any other, so the write can be doubled",
                    "é um erro como os outros, e a escrita pode duplicar",
                )
                .into(),
            (true, Some(_)) => t
                .say(
                    "it looks the write up first, and sends it again only if it did not happen",
                    "primeiro consulta a escrita, e só a envia de novo se ela não aconteceu",
                )
                .into(),
            (true, None) if is_repeated => {
                say!(t, "it is not sent again, and {ending} at once", "não é enviada de novo, e {ending} na hora")
            }
            (true, None) => t.say("it is never sent again", "nunca é enviada de novo").into(),
            (false, _) => {
                let holds_write = step.inside.clone().any(|inner| self.program.steps[inner].is_write());
                let text = t.say(
                    "It is not repeated while a write inside it is in doubt.",
                    "Não se repete enquanto houver nela uma escrita em dúvida.",
                );
                return (holds_write && (is_repeated || matches!(step.kind, Kind::Retry(_)))).then(|| text.into());
            }
        };
        Some(say!(t, "If its outcome is unknown, {outcome}.", "Se o resultado for desconhecido, {outcome}."))
    }

    fn describe_gate(&self) -> Option<String> {
        let name = &self.program.settings.gates[self.step.gate?].name;
        Some(say!(
            self.t,
            "While the gate {name} is closed, it waits, and the outage's errors do not count.",
            "Com o portão {name} fechado, espera, e os erros da queda não contam."
        ))
    }

    /// The waits between `limit` runs.
    fn describe_waits(&self, pause: Pause, limit: u64) -> String {
        let (t, wait_count) = (self.t, limit.wrapping_sub(1).max(1));
        let waits: Vec<_> = (1..=wait_count.min(MAX_LISTED_WAITS)).map(|n| t.duration(pause.wait(n, 1.0))).collect();
        let bound = if pause.backoff.is_some_and(|backoff| backoff.jitter) { t.say("at most ", "até ") } else { "" };
        let (first, all) = (&waits[0], waits.join(", ") + if wait_count > MAX_LISTED_WAITS { "…" } else { "" });
        match waits.iter().all(|wait| wait == first) {
            _ if pause.interval == 0 => t.say("with no wait", "sem espera").into(),
            true => say!(t, "{bound}{first} apart", "com {bound}{first} de intervalo"),
            false => say!(t, "waiting {bound}{all}", "esperando {bound}{all}"),
        }
    }

    fn describe_ending(&self) -> String {
        self.describe_jump(self.step.policy.as_ref().map_or(Jump::Fail, |policy| policy.at_limit.jump))
    }

    fn describe_jump(&self, jump: Jump) -> String {
        let t = self.t;
        match jump {
            Jump::Goto(target) => format!("{} {}", t.say("goes to", "vai para"), self.program.target_name(target)),
            Jump::Fail => self.describe_handler(),
            Jump::Next => t.say("goes on to the next step", "segue para a próxima etapa").into(),
            Jump::NextItem => t.say("sets the item aside", "separa o item").into(),
            Jump::Break => t.say("leaves the loop", "sai do loop").into(),
            Jump::Terminate => t.say("ends the process", "termina o processo").into(),
            other => format!("→ {}", t.jump(json!(other).as_str().unwrap_or_default())),
        }
    }

    fn describe_handler(&self) -> String {
        let (t, get_name) = (self.t, |id: StepId| &self.program.steps[id].name);
        match self.handler {
            Some(Handler::Run) => self.describe_jump(Jump::Terminate),
            Some(Handler::Item(_)) => t.say("sets the item aside", "separa o item").into(),
            Some(Handler::Attempt(id)) => {
                format!("{} {}", t.say("ends this attempt of", "encerra esta tentativa de"), get_name(id))
            }
            Some(Handler::Container(id)) => {
                format!("{} {}", t.say("passes the error to", "passa o erro para"), get_name(id))
            }
            Some(Handler::Verify(id)) => {
                let name = get_name(id);
                say!(
                    t,
                    "leaves the verification of {name} without an answer",
                    "deixa sem resposta a verificação de {name}"
                )
            }
            Some(Handler::Saga(id)) => {
                let name = get_name(id);
                say!(
                    t,
                    "has the saga {name} compensate its passed steps",
                    "faz a saga {name} compensar as etapas que passaram"
                )
            }
            Some(Handler::Compensation(id)) => {
                let name = get_name(id);
                say!(
                    t,
                    "leaves the compensation of {name} unfinished until a resume",
                    "deixa a compensação de {name} inacabada até uma retomada"
                )
            }
            None => t
                .say(
                    "fails the step around the one that led here",
                    "faz falhar a etapa em volta da que trouxe até aqui",
                )
                .into(),
        }
    }
}

fn describe_page_action(Action { word, argument }: &Action, t: Lang) -> String {
    match word.as_str() {
        "hover" => say!(t, "hovers over {argument}", "passa o mouse em {argument}"),
        "focus" => say!(t, "focuses {argument}", "foca {argument}"),
        "press" => say!(t, "presses {argument}", "pressiona {argument}"),
        "back" => t.say("goes back a page", "volta uma página").into(),
        "forward" => t.say("goes forward a page", "avança uma página").into(),
        _ => t.say("reloads the page", "recarrega a página").into(),
    }
}
