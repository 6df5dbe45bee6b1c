//! `retoma signal` and `retoma answer`.

use crate::args;
use crate::output::{self, Exit, Problem, harmless};
use crate::run::{get_actor, parse_json_argument};
use retoma_flow::{Field, text_of};
use retoma_machine::{Signal, Topic};
use retoma_runtime::{AnswerRequest, Engine, OpenQuestion, SignalRequest};
use serde_json::{Value, json};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

const QUESTIONS_PER_PAGE: u64 = 500;

pub async fn send_signal(args: args::Signal, engine: Arc<Engine>) -> Result<Exit, Problem> {
    let value = args.value.as_deref().map_or(Ok(json!({})), |value| parse_json_argument("the value", value))?;
    let signal = Signal { item: args.item, ..Signal::new(Topic::Signal(args.name.as_str().into()), value) };
    // As the API stores an `Idempotency-Key`, so that a repeat through either counts once.
    let key = args.key.map(|key| format!("signal {}", key.as_bytes().escape_ascii()));
    let is_new = engine
        .send_signal(SignalRequest {
            run: args.run.clone(),
            signal,
            key,
            actor: Some(get_actor()),
            uploads: Vec::new(),
        })
        .await?;
    let outcome = if is_new { "has been sent" } else { "had already been sent" };
    output::err(format_args!("run {} {outcome} the signal `{}`", args.run, harmless(&args.name)));
    Ok(Exit::Success)
}

pub async fn answer_question(args: args::Answer, engine: Arc<Engine>) -> Result<Exit, Problem> {
    let has_answer = args.approve || args.reject || !args.fields.is_empty();
    let Some(run) = args.run.as_deref().filter(|_| has_answer) else {
        return list_questions(&engine, args.run.as_deref()).await;
    };
    let number = match args.question {
        Some(number) => number.into(),
        None => find_only_question(&engine, run).await?,
    };
    let parse_field = |field: &String| {
        let (name, text) = field.split_once('=').ok_or("--field takes NAME=TEXT")?;
        Ok::<_, Problem>((name.to_owned(), Value::from(text)))
    };
    let fields = args.fields.iter().map(parse_field).collect::<Result<_, _>>()?;
    let request = AnswerRequest { approved: !args.reject, fields, comment: args.comment, by: None };
    engine.send_signal(engine.prepare_answer(&get_actor(), run, number, request).await?).await?;
    output::err(format_args!(
        "question {number} of run {run} is {}",
        if args.reject { "rejected" } else { "approved" }
    ));
    Ok(Exit::Success)
}

async fn find_only_question(engine: &Engine, run: &str) -> Result<u64, Problem> {
    engine.repository.get_status(run).await?;
    match &engine.repository.list_questions(Some(run), ("", 0), 2).await?[..] {
        [only] => Ok(only.number),
        [] => Err(format!("run {run} has no open question").into()),
        _ => {
            Err(format!("run {run} has several open questions; give the number that `retoma answer {run}` lists")
                .into())
        }
    }
}

async fn list_questions(engine: &Engine, run: Option<&str>) -> Result<Exit, Problem> {
    if let Some(run) = run {
        engine.repository.get_status(run).await?;
    }
    let mut after = (String::new(), 0);
    loop {
        let page = engine.repository.list_questions(run, (&after.0, after.1), QUESTIONS_PER_PAGE).await?;
        let Some(last) = page.last() else { break };
        after = (last.run.clone(), last.number);
        for open in &page {
            let item = open.item.as_ref().map(|item| format!(" [{item}]")).unwrap_or_default();
            let text = format!("{}/{}{item}: {}", open.flow, open.step, open.question.question);
            output::out(format_args!("{} {}  {}", open.run, open.number, harmless(&text)))?;
            for field in &open.fields {
                output::out(format_args!("    --field {}=…  {}", field.name, describe_field(field)))?;
            }
            if let Some(path) = save_picture(engine, open).await? {
                output::out(format_args!("    picture: {path}"))?;
            }
        }
    }
    if after.0.is_empty() {
        output::err("no open questions");
    }
    Ok(Exit::Success)
}

pub fn describe_field(field: &Field) -> String {
    let kind = if field.choices.is_empty() { text_of(&json!(field.kind)).into() } else { field.choices.join(", ") };
    harmless(&format!("{} ({kind}{})", field.label, if field.required { "" } else { "; optional" })).into()
}

/// Writes a question's picture to its run's directory, and returns the path.
pub async fn save_picture(engine: &Engine, open: &OpenQuestion) -> Result<Option<String>, Problem> {
    let Some(png) = engine.get_question_screenshot(&open.run, open.number).await? else { return Ok(None) };
    let directory = engine.repository.get_run_directory(&open.run);
    let path = directory.join(format!("question-{}.png", open.number));
    let write = || {
        std::fs::create_dir_all(&directory)?;
        let mut file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        std::io::Write::write_all(&mut file, &png)
    };
    write().map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    Ok(Some(path.display().to_string()))
}
