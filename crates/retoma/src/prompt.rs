//! Puts a run's questions to the person at the terminal.

use crate::answer::{describe_field, save_picture};
use crate::output::{self, Problem, harmless};
use crate::run::get_actor;
use crate::summary::Commands;
use crate::terminal::Terminal;
use retoma_flow::{Field, FieldType};
use retoma_runtime::{AnswerRequest, Engine, OpenQuestion};
use serde_json::{Map, Value};
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Prompt<'a> {
    pub engine: &'a Engine,
    pub terminal: &'a Terminal,
    pub commands: &'a Commands,
    pub lines: &'a Lines,
    pub run: &'a str,
}

impl Prompt<'_> {
    /// Never returns. If standard input is not a terminal, it only says how to answer.
    pub async fn watch_questions(&self) {
        let mut last_number = 0;
        loop {
            let next = self.engine.repository.list_questions(Some(self.run), (self.run, last_number), 1).await;
            let Some(open) = next.ok().and_then(|mut page| page.pop()) else {
                tokio::time::sleep(POLL_INTERVAL).await;
                continue;
            };
            last_number = open.number;
            if let Err(problem) = self.present_question(&open).await {
                problem.report();
            }
        }
    }

    async fn present_question(&self, open: &OpenQuestion) -> Result<(), Problem> {
        self.terminal.clear();
        save_picture(self.engine, open).await?.inspect(|path| output::err(format_args!("  picture: {path}")));
        if !std::io::stdin().is_terminal() {
            let fields: String = open.fields.iter().map(|field| format!(" --field {}=…", field.name)).collect();
            let flags = format!(" {}{}", open.number, if fields.is_empty() { " --approve" } else { &fields });
            output::err(format_args!("  answer with: {}", self.commands.line("answer", self.run, &flags)));
            return Ok(());
        }
        self.lines.discard_pending().await;
        output::err(format_args!("\nQuestion {}: {}", open.number, harmless(&open.question.question)));
        self.terminal.set_prompting(true);
        let answer = tokio::select! {
            answer = self.lines.read_answer(&open.fields) => answer,
            () = self.wait_until_closed(open.number) => None,
        };
        self.terminal.set_prompting(false);
        match answer {
            Some(answer) => {
                self.engine
                    .send_signal(self.engine.prepare_answer(&get_actor(), self.run, open.number, answer).await?)
                    .await?;
            }
            None => output::err(""),
        }
        Ok(())
    }

    async fn wait_until_closed(&self, number: u64) {
        while !matches!(self.engine.repository.get_question(self.run, number).await, Ok(None)) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// A thread reads standard input from its first use on, since a prompt may be withdrawn in the middle of a line.
pub struct Lines(LazyLock<Mutex<UnboundedReceiver<String>>>);

impl Lines {
    pub fn new() -> Self {
        Self(LazyLock::new(|| {
            let (sender, receiver) = unbounded_channel();
            std::thread::spawn(move || {
                std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
            Mutex::new(receiver)
        }))
    }

    /// `None` at the end of the input.
    pub async fn read_line(&self) -> Option<String> {
        self.0.lock().await.recv().await
    }

    /// What was typed for an earlier question must not answer this one.
    async fn discard_pending(&self) {
        while self.0.lock().await.try_recv().is_ok() {}
    }

    /// `None` at the end of the input.
    async fn read_answer(&self, fields: &[Field]) -> Option<AnswerRequest> {
        let label = if fields.is_empty() { "Approve (yes or no)" } else { "Approve and fill in (yes or no)" };
        let (name, kind) = ("approve".to_owned(), FieldType::Boolean);
        let approval = Field { label: name.clone(), name, kind, choices: Vec::new(), required: true };
        let approved = self.read_field(&approval, label).await? == true;
        let mut values = Map::new();
        for field in fields.iter().filter(|_| approved) {
            values.insert(field.name.clone(), self.read_field(field, &describe_field(field)).await?);
        }
        Some(AnswerRequest { approved, fields: values, comment: None, by: None })
    }

    async fn read_field(&self, field: &Field, label: &str) -> Option<Value> {
        loop {
            write!(std::io::stderr(), "  {label}: ").ok();
            match field.read_value(&self.read_line().await?.into()) {
                Ok(value) => return Some(value),
                Err(cause) => output::err(format_args!("  {}", harmless(&cause))),
            }
        }
    }
}
