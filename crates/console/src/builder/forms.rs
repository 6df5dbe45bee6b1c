//! Which fields each form has, and in what order.

use super::fields::{Field, choices};
use crate::lang::Lang;
use crate::yaml::child;
use retoma_host::language;
use serde_json::{Value, json};

/// A kind with more fields than this folds away those that are neither required, filled in nor usual.
const FEW_FIELDS: usize = 4;

pub struct Section {
    pub title: Option<&'static str>,
    pub folded: bool,
    pub fields: Vec<Field>,
}

fn open(title: Option<&'static str>, fields: Vec<Field>) -> Section {
    Section { title, folded: false, fields }
}

fn folded(title: &'static str, fields: Vec<Field>) -> Section {
    Section { title: Some(title), folded: true, fields }
}

pub fn step_schema() -> &'static Value {
    &language().schema["$defs"]["step"]
}

/// The field at a pointer into what `schema` describes.
fn field(schema: &Value, pointer: &str) -> Field {
    Field::new(pointer, pointer.split('/').skip(1).fold(schema, |schema, key| &schema["properties"][key]))
}

fn name(t: Lang) -> Field {
    field(step_schema(), "/id")
        .called(t.say("Name", "Nome"))
        .explained(t.say("The name that `goto`, logs and tests refer to.", "É pelo nome que os saltos chegam aqui."))
}

/// The field that a kind's bare text stands for, as `url` in `http: https://…`.
pub fn shorthand(kind: &str) -> Option<&'static str> {
    match kind {
        "throw" => Some("error"),
        "assert" => Some("that"),
        "ask" => Some("question"),
        "call" => Some("flow"),
        "recall" => Some("key"),
        _ => language().work.iter().find(|work| work.name == kind)?.shorthand,
    }
}

/// A kind's config before anything is filled in.
pub fn blank(kind: &str) -> Value {
    match kind {
        "script" | "log" => json!(""),
        "wait" => json!("5s"),
        "block" | "saga" => json!([]),
        "parallel" => json!({"branch_1": [], "branch_2": []}),
        "decision" => json!([{"when": true, "steps": []}]),
        "retry" => json!({"max_attempts": 3, "timeout": "30s", "fail_on_error": false, "on_process": []}),
        "for_each" | "while" => json!({"steps": []}),
        _ => json!({}),
    }
}

pub fn step(kind: &str, value: &Value, t: Lang) -> Vec<Section> {
    let own = |pointer: &str| field(step_schema(), pointer);
    let (leading, mut more) = match kind {
        "retry" => retry(t),
        "wait" => (list_wait_fields(t), Vec::new()),
        _ => config(kind, &value[kind]),
    };
    more.extend(["/if", "/save", "/then", "/timeout", "/effect", "/gate", "/sensitive", "/allow"].map(own));
    more.extend((kind != "retry").then(|| own("/repeat_on")));
    let translated = |fields: Vec<Field>| fields.into_iter().map(|field| field.translated("", t)).collect::<Vec<_>>();
    let (mut leading, mut more) = (translated(leading), translated(more));
    leading.insert(if kind == "retry" { leading.len() } else { 0 }, name(t));
    leading.extend(more.extract_if(.., |field| value.pointer(&field.pointer).is_some()));
    vec![open(None, leading), folded(t.say("More fields", "Mais campos"), more)]
}

/// The fields of a lookup, which the error panel shows.
pub fn verify(t: Lang) -> [Field; 2] {
    let found = field(step_schema(), "/verify/found").called(t.say("It did happen if", "Aconteceu se")).explained(t.say(
        "A condition on the result of the lookup, such as `message.status == 200`. After saving, add the lookup's steps in the picture.",
        "Uma condição sobre o resultado da consulta, como `message.status == 200`. Depois de salvar, adicione as etapas da consulta no desenho.",
    ));
    [
        found,
        field(step_schema(), "/verify/after")
            .called(t.say("Wait before looking", "Esperar antes de consultar"))
            .explained(""),
    ]
}

/// The fields of a kind's config: those that lead, and the rest. Lists of steps are edited in the picture.
fn config(kind: &str, value: &Value) -> (Vec<Field>, Vec<Field>) {
    let (pointer, schema) = (child("", kind), &step_schema()["properties"][kind]);
    let Some(properties) = schema["properties"].as_object().filter(|_| value.is_object()) else {
        let holds_steps = kind == "parallel" || choices(schema).iter().any(|choice| choice["type"] == "array");
        return ((!holds_steps).then(|| Field::new(&pointer, schema)).into_iter().collect(), Vec::new());
    };
    let is_required = |key: &str| schema["required"].as_array().is_some_and(|keys| keys.contains(&json!(key)));
    let (mut leading, mut rest) = (Vec::new(), Vec::new());
    let usual: &[&str] = match kind {
        "browser" if *value == blank(kind) => &["open", "click", "fill", "read"],
        "ask" => &["fields", "to"],
        "for_each" => &["items", "rows", "as", "key", "keep_going"],
        _ => retoma_steps::find_kind(kind).map_or(&[], |kind| kind.leading_fields),
    };
    for (key, schema) in properties.iter().filter(|(_, schema)| schema["$ref"] != "#/$defs/steps") {
        let leads = properties.len() <= FEW_FIELDS || is_required(key) || usual.contains(&key.as_str());
        if leads { &mut leading } else { &mut rest }.push(Field::new(&child(&pointer, key), schema));
    }
    (leading, rest)
}

/// The signal is applied last, so it replaces a duration.
fn list_wait_fields(t: Lang) -> Vec<Field> {
    let signal =
        Field::new("/wait/signal", &json!({"type": "string"})).called(t.say("signal", "Sinal")).explained(t.say(
            "The name of a signal to wait for instead of a duration. The output is `{success, value}`.",
            "O nome de um sinal a esperar, no lugar do tempo. A saída é `{success, value}`.",
        ));
    vec![field(step_schema(), "/wait"), signal]
}

/// The Retry connector's three parameters keep their names in both languages, as its own documentation does.
fn retry(t: Lang) -> (Vec<Field>, Vec<Field>) {
    let own = |pointer: &str| field(step_schema(), pointer);
    let leading = vec![
        own("/retry/max_attempts")
            .called("Maximum Number of Retries")
            .explained(t.say("Includes the first attempt.", "A primeira tentativa também conta.")),
        own("/retry/timeout").in_millis().called("Timeout Of The Whole Retry Operation").explained(t.say(
            "The longest that all attempts may take together, in milliseconds.",
            "Duração máxima da soma de todas as tentativas, em milissegundos.",
        )),
        own("/retry/fail_on_error").called("Fail On Error").explained(t.say(
            "If set, giving up raises an error. Otherwise the flow continues with the last message.",
            "Se desistir é um erro. Se não, o resultado da última tentativa vai para a próxima etapa.",
        )),
    ];
    (leading, ["/retry/interval", "/retry/backoff", "/retry/same_input", "/retry/repeat_on"].map(own).into())
}

pub fn route(t: Lang) -> Vec<Section> {
    let schema = &step_schema()["properties"]["decision"]["items"];
    let own = |pointer, label| field(schema, pointer).called(label).translated("route", t);
    vec![open(None, vec![own("/when", "Condition"), own("/then", "Afterwards")])]
}

pub fn list_branch_sections(t: Lang) -> Vec<Section> {
    let help = t.say("The key of its last message in the output.", "A chave da última mensagem dele na saída.");
    vec![open(None, vec![name(t).explained(help)])]
}

pub fn detour(t: Lang) -> Vec<Section> {
    let schema = &language().schema["properties"]["detours"]["additionalProperties"];
    vec![open(None, vec![name(t), field(schema, "/then").called("Afterwards").translated("detour", t)])]
}

/// It is open if the flow has it.
fn create_browser_section(flow: &Value, t: Lang) -> Section {
    let schemas = language().schema["properties"]["browser"]["properties"].as_object().into_iter().flatten();
    let fields = schemas.map(|(key, schema)| Field::new(&child("/browser", key), schema).translated("flow", t));
    Section { title: Some(t.say("Browser", "Navegador")), folded: flow["browser"].is_null(), fields: fields.collect() }
}

pub fn flow(value: &Value, t: Lang) -> Vec<Section> {
    let own = |pointer: &str| field(&language().schema, pointer);
    let about = vec![
        own("/description").called(t.say("Description", "Descrição")).explained(""),
        own("/vars").called(t.say("Variables", "Variáveis")).explained(""),
        own("/labels").called(t.say("Labels", "Rótulos")).explained(t.say(
            "What runs are searched by, such as `order` with `{{ input.number }}`.",
            "Por onde as execuções são buscadas, como `pedido` com `{{ input.numero }}`.",
        )),
    ];
    let limiters = vec![
        own("/limits/actions").called(t.say("Action limiter", "Limitador de Ações")).explained(t.say(
            "The maximum number of steps, or 0 for no limit. Default: 10,000 per run and per loop iteration.",
            "Quantas etapas podem começar. Vazio: 10.000 para a execução e para cada volta. 0: sem limite.",
        )),
        own("/limits/exceptions").called(t.say("Exception limiter", "Limitador de Exceções")).explained(t.say(
            "The total number of errors, handled or not, at which the run ends.",
            "O erro que encerra a execução, somando todas as etapas.",
        )),
        own("/limits/timeout")
            .called(t.say("Time limit", "Limite de tempo"))
            .explained(t.say("Such as `30 min` or `2 h`.", "Como `30 min` ou `2 h`.")),
    ];
    let secret_help =
        t.say("The name of the secret that holds the webhook's URL.", "O nome do segredo que contém a URL do webhook.");
    let alerts = vec![
        own("/alerts/to")
            .called(t.say("Send mail to", "Enviar e-mail para"))
            .explained(t.say("An address, or `[one, another]`.", "Um endereço, ou `[um, outro]`.")),
        own("/alerts/slack").called("Slack").explained(secret_help),
        own("/alerts/teams").called("Teams").explained(secret_help),
        own("/alerts/webhook").called(t.say("Another webhook", "Outro webhook")).explained(t.say(
            "A URL that receives each alert as a JSON POST, or the name of the secret that contains the URL.",
            "Uma URL que recebe cada alerta em JSON, ou o nome do segredo que a contém.",
        )),
        own("/alerts/when").called(t.say("Send mail when:", "Enviar e-mail quando:")).explained(t.say(
            "It applies to the webhooks too. With none ticked: all but `succeeded` and `cancelled`.",
            "Vale também para os webhooks. Sem nenhum marcado: todos menos concluída e cancelada.",
        )),
    ];
    let sections = language().work.iter().filter(|kind| !kind.uses_page).filter_map(|kind| kind.section.as_ref());
    let keys =
        ["triggers", "gates", "secrets", "sensitive", "defaults"].into_iter().chain(sections.map(|kind| kind.name));
    let more = keys.map(|key| own(&child("", key)).translated("flow", t));
    vec![
        open(None, about),
        open(Some(t.say("Limiters", "Limitadores")), limiters),
        open(Some(t.say("Alerts", "Alertas")), alerts),
        create_browser_section(value, t),
        folded(t.say("More fields", "Mais campos"), more.collect()),
    ]
}
