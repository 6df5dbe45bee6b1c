//! The run that a rehearsal starts from, in which nothing goes wrong.

use crate::play::{Outcomes, Player, Saving, Scenario, Stuck, Trace, label};
use crate::testing::{Problem, TestFile};
use retoma_flow::yaml::Node;
use retoma_flow::{Name, Program, suggest};
use retoma_machine::{Event, EventKind, Status};
use retoma_script::Scripts;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

const REAL_ROW_COUNT: usize = 3;

/// By default the input is `{}`, tables have their files' first rows, and every other work step passes with an empty output.
#[derive(Clone, Debug, Default)]
pub struct GoodPath {
    /// Its input and variables may be replaced.
    pub scenario: Scenario,
    /// Outputs from a history, which names steps without their flow.
    samples: HashMap<Name, Value>,
}

impl GoodPath {
    /// The test of that name, or else the first that expects the run to succeed.
    pub fn from_test_file(path: &Path, name: Option<&str>) -> Result<Self, String> {
        let file = TestFile::read(path)?.map_err(|problems| Problem::render_all(&problems, false))?;
        let is_wanted = |case: &&Node| match name {
            Some(_) => case.text_at("name") == name,
            None => case
                .get("expect")
                .and_then(|expect| expect.text_at("status"))
                .is_none_or(|status| status == "SUCCEEDED"),
        };
        let case = file.cases().iter().find(is_wanted).ok_or_else(|| match name {
            Some(name) => {
                let hint = suggest(name, file.names()).map(|hint| format!("; {hint}")).unwrap_or_default();
                format!("{} has no test `{name}`{hint}", path.display())
            }
            None => {
                format!("no test in {} expects the run to succeed; add one, or name one with --case", path.display())
            }
        })?;
        let scenario = file.scenario(case).map_err(|problem| Problem::render_all(&[problem], false))?;
        Ok(Self { scenario, samples: HashMap::new() })
    }

    /// Each work step answers as it first did in a past run.
    pub fn from_history(events: impl IntoIterator<Item = Event>, input: Value) -> Self {
        let mut samples = HashMap::new();
        for event in events {
            if let (Some(step), EventKind::Passed { output: Some(output), .. }) = (event.step, event.kind) {
                samples.entry(step).or_insert(output);
            }
        }
        Self { scenario: Scenario { input, ..Scenario::default() }, samples }
    }

    pub(super) fn into_scenario(mut self, program: &Program) -> Result<Scenario, String> {
        for (id, step) in program.steps.iter().enumerate() {
            let Some(sample) = self.samples.get(&step.name) else { continue };
            let outcome = if step.is_loop() { sample.clone() } else { json!({"output": sample}) };
            self.scenario.given.insert(label(program, id), Outcomes::try_from(outcome)?);
        }
        Ok(self.scenario)
    }
}

/// Gives each table without an outcome the first rows of its file. Also returns why any of those could not be read.
pub(super) async fn play_good_run(
    program: &Arc<Program>,
    scenario: &mut Scenario,
    scripts: &Scripts,
) -> Result<(Trace, Vec<String>), String> {
    let mut unread_tables = Vec::new();
    let flaw = loop {
        let asking = Scenario { asks_for_rows: true, ..scenario.clone() };
        let mut player = Player::new(program.clone(), &asking, scripts, Saving::WhenNeeded);
        match (player.play().await, player.machine.outcome()) {
            (Err(Stuck::NeedsRows(step, config)), _) => {
                let (name, is_loop) = (label(program, step), program.steps[step].is_loop());
                let directory = program.sources[program.steps[step].span.file].get_directory();
                let outcomes = match retoma_steps::read_first_rows(&config, directory, REAL_ROW_COUNT) {
                    Ok(rows) if is_loop || retoma_steps::gives_rows(&config) => {
                        Outcomes::try_from(json!({"rows": rows}))?
                    }
                    result => {
                        let cause = result.err().filter(|_| is_loop && config.get("path").is_some());
                        unread_tables.extend(cause.map(|failure| format!("{name}: {}", failure.text)));
                        scenario.given[crate::play::ANY_STEP].clone()
                    }
                };
                scenario.given.insert(name, outcomes);
            }
            (Err(stuck), _) => break stuck.describe(program),
            (_, Some(ending)) if ending.status != Status::Succeeded => {
                let set_aside = || player.ledger.get_set_aside().find_map(|record| record.error.clone());
                let error = ending.error.clone().or_else(set_aside);
                let cause = error.map(|error| format!(" at step \"{}\": {}", error.step, error.get_full_text()));
                break format!("it ends {}{}", ending.status.as_str(), cause.unwrap_or_default());
            }
            _ => return Ok((player.trace, unread_tables)),
        }
    };
    Err(format!(
        "a rehearsal starts from a run that succeeds, but {flaw}. Give it an input, a past run, or a test with the outcomes of a good run"
    ))
}
