//! Writing to the terminal, and exit codes.

use console::style;
use retoma_machine::Status;
use retoma_model::Millis;
use std::borrow::Cow;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Invalid = 2,
    Terminated = 3,
    Partial = 4,
    /// The run has not ended, and can be resumed.
    Unfinished = 75,
    Cancelled = 130,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Succeeded => Self::Success,
            Status::Failed => Self::Failed,
            Status::Terminated => Self::Terminated,
            Status::Partial => Self::Partial,
            Status::Cancelled => Self::Cancelled,
            Status::Queued | Status::Running | Status::Waiting => Self::Unfinished,
        }
    }
}

/// Why a command could not do its job.
pub enum Problem {
    Text(String),
    /// It has been shown already.
    Shown,
    /// The reader of standard output has all that it wants, as `head` does.
    OutputClosed,
}

impl<T: Display> From<T> for Problem {
    fn from(cause: T) -> Self {
        Self::Text(cause.to_string())
    }
}

impl Problem {
    pub fn report(self) -> Exit {
        match self {
            Self::Text(text) => error(&text),
            Self::Shown => {}
            Self::OutputClosed => return Exit::Success,
        }
        Exit::Invalid
    }
}

pub fn written(result: std::io::Result<()>) -> Result<(), Problem> {
    result.map_err(|cause| if cause.kind() == ErrorKind::BrokenPipe { Problem::OutputClosed } else { cause.into() })
}

/// A line on standard output.
pub fn out(line: impl Display) -> Result<(), Problem> {
    written(std::io::stdout().write_all(format!("{line}\n").as_bytes()))
}

/// A line on standard error. A run goes on even when nobody reads it.
pub fn err(line: impl Display) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

pub fn error(text: &str) {
    err(format_args!("{}: {text}", style("error").for_stderr().red().bold()));
}

/// Text from outside, unable to move the cursor or to pass for a line of ours.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let escape = |c: char| match c {
        '\n' => "\n    ".into(),
        '\t' => "\t".into(),
        c if c.is_control() => c.escape_default().to_string(),
        c => c.to_string(),
    };
    text.chars().map(escape).collect::<String>().into()
}

pub fn local_time(time: Millis) -> jiff::civil::DateTime {
    jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::from_millisecond(time as i64).unwrap_or_default())
}

pub fn status_style(status: Status) -> console::Style {
    let style = console::Style::new().bold();
    match status {
        Status::Succeeded => style.green(),
        Status::Failed | Status::Terminated => style.red(),
        Status::Partial | Status::Cancelled => style.yellow(),
        Status::Queued | Status::Running | Status::Waiting => style.cyan(),
    }
}
