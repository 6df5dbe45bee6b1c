//! A rehearsal as text: its tables, and a row as a test file.

use super::{Fault, Rehearsal, Row, WorstCase};
use retoma_flow::text_of;
use retoma_model::duration;
use serde_json::{Value, json};
use std::fmt::{self, Write};

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Once => "fails once",
            Self::Always => "always fails",
            Self::Timeout => "times out",
            Self::LostReply => "loses its reply",
            Self::ErrorAfter => "takes effect, then 500",
            Self::CrashBefore => "crash before",
            Self::CrashAfter => "crash after",
            Self::Rejected => "is rejected",
        })
    }
}

impl Row {
    /// Such as `FAILED, in doubt`.
    pub fn ending(&self) -> String {
        let Some(status) = self.status else { return "never".into() };
        let reason =
            self.reason.map(|reason| text_of(&json!(reason)).replace('_', " ")).filter(|reason| reason != "error");
        let parts = [status.as_str().into()].into_iter().chain(reason).chain(self.in_doubt.then(|| "in doubt".into()));
        parts.collect::<Vec<String>>().join(", ")
    }

    /// What is wrong with it, or nothing.
    pub fn findings(&self) -> String {
        let doubled = self.doubled.iter().map(|step| format!("DOUBLES {step}"));
        let others = [(self.cycle, "CYCLE"), (self.unnoticed, "unnoticed")].into_iter().filter(|(found, _)| *found);
        let word = if self.held { "held: " } else { "STANDING " };
        let standing = self.standing.iter().map(|step| format!("{word}{step}"));
        doubled.chain(standing).chain(others.map(|(_, word)| word.into())).collect::<Vec<_>>().join(", ")
    }
}

impl Rehearsal {
    pub fn render(&self) -> String {
        if self.rows.is_empty() && self.is_complete {
            return "The good path runs no work step, so there is nothing to fail.\n".into();
        }
        let row = |(at, row): (usize, &Row)| {
            let told = if row.told.is_empty() { "nobody".into() } else { row.told.join(", ") };
            let (number, calls, time) = ((at + 1).to_string(), row.calls.to_string(), duration::show(row.millis));
            [number, row.step.clone(), row.fault.to_string(), row.ending(), calls, time, told, row.findings()]
        };
        let header = ["#", "step", "fault", "run ends", "calls", "time", "told", "finding"];
        let mut text = columns(header, self.rows.iter().enumerate().map(row));
        let worst = |worst: &WorstCase| match worst.unbounded {
            true => [worst.step.clone(), "unbounded".into(), "unbounded".into()],
            false => [worst.step.clone(), worst.calls.to_string(), duration::show(worst.millis)],
        };
        if !self.worst_cases.is_empty() {
            _ = write!(text, "\n{}", columns(["worst case", "calls", "time"], self.worst_cases.iter().map(worst)));
        }
        text.push('\n');
        let guessed: Vec<_> = self.guessed.iter().cloned().collect();
        for (steps, note) in [
            (&self.not_reached, "Off the good path, so not failed"),
            (&self.failed_anyway, "Failed on the good path"),
            (&self.unread_tables, "Tables without rows"),
            (&guessed, "Passed with an empty output, since none is known"),
        ] {
            if !steps.is_empty() {
                _ = writeln!(text, "{note}: {}", steps.join(", "));
            }
        }
        text + &self.verdict() + "\n"
    }

    pub fn verdict(&self) -> String {
        let count = |found: fn(&Row) -> bool| self.rows.iter().filter(|row| found(row)).count();
        let standing = self.program.first_of_kind("saga");
        let standing = standing.map(|_| format!(", {} with an effect left standing", count(Row::abandons_effect)));
        format!(
            "{}. Of {} faults: {} with a doubled write{}, {} with a cycle that only a limiter stops, {} unnoticed.",
            match (self.is_sound(), self.is_complete, self.not_reached.is_empty()) {
                (false, ..) => "Not sound",
                (_, false, _) => "Incomplete, since the good path does not pass every step",
                (.., true) => "Sound",
                (.., false) => "Sound on the steps that were reached",
            },
            self.rows.len(),
            count(|row| !row.doubled.is_empty()),
            standing.unwrap_or_default(),
            count(|row| row.cycle),
            count(|row| row.unnoticed)
        )
    }

    /// A test file, to be put beside the flow, that expects what row `number` shows. Rows count from 1, as in the table.
    pub fn row_as_test(&self, number: usize) -> Result<String, String> {
        let row = number.checked_sub(1).and_then(|at| self.rows.get(at));
        let row = row.ok_or_else(|| format!("there is no row {number}; the table has {}", self.rows.len()))?;
        let flow = self.program.sources[0].path.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("{}: {}", row.step, row.fault);
        let mut text = format!("flow: {}\ntests:\n  - name: {}\n", json!(flow), json!(name));
        let mut fields = json!(self.scenario_with(&row.step, row.outcomes.clone()));
        fields["expect"] = row.expect.clone();
        let is_unset = |value: &Value| value.is_null() || *value == json!({});
        for (key, value) in fields.as_object().into_iter().flatten().filter(|(_, value)| !is_unset(value)) {
            match value.as_object().filter(|_| key == "given" || key == "expect") {
                None => _ = writeln!(text, "    {key}: {value}"),
                Some(entries) => {
                    _ = writeln!(text, "    {key}:");
                    entries.iter().for_each(|(key, value)| _ = writeln!(text, "      {}: {value}", yaml_key(key)));
                }
            }
        }
        Ok(text)
    }
}

fn yaml_key(key: &str) -> String {
    let is_plain =
        key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_lowercase() || c == '_') && key != "null";
    if is_plain { key.into() } else { json!(key).to_string() }
}

fn columns<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let lines: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0));
    let padded = |line: &[String; N]| {
        let cells: String = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    lines.iter().map(padded).collect()
}
