//! Shows a run as it goes: a line for whatever is out of the ordinary, and a bar for a batch.

use crate::output::{self, harmless};
use console::{Style, style};
use indicatif::{ProgressBar, ProgressStyle};
use retoma_machine::{EventKind, Progress};
use retoma_mask::Masked;
use retoma_model::{Millis, duration, lock};
use retoma_runtime::{HistoryEvent, Observer, RunName};
use std::io::IsTerminal;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const BAR_PAUSE: Duration = Duration::from_millis(80);
/// Between lines of progress in a log.
const LINE_PAUSE: Duration = Duration::from_secs(10);
/// A silence of this length needs a reason.
const LONG_WAIT: Millis = 5000;

pub struct Terminal {
    is_interactive: bool,
    after_error: AtomicBool,
    /// A progress bar would overwrite the prompt.
    is_prompting: AtomicBool,
    state: Mutex<State>,
}

struct State {
    bar: Option<ProgressBar>,
    shown_at: Instant,
}

impl Terminal {
    pub fn new() -> Self {
        Self {
            is_interactive: std::io::stderr().is_terminal(),
            after_error: AtomicBool::new(false),
            is_prompting: AtomicBool::new(false),
            state: Mutex::new(State { bar: None, shown_at: Instant::now() }),
        }
    }

    pub fn clear(&self) {
        lock(&self.state).bar.take().inspect(|bar| bar.finish_and_clear());
    }

    pub fn set_prompting(&self, is_prompting: bool) {
        self.is_prompting.store(is_prompting, Relaxed);
    }

    fn print(&self, line: std::fmt::Arguments) {
        match &lock(&self.state).bar {
            Some(bar) => bar.suspend(|| output::err(line)),
            None => output::err(line),
        }
    }
}

/// The sign and the colour of an event.
pub fn look(what: &EventKind) -> (&'static str, Style) {
    match what {
        EventKind::Failed { .. } | EventKind::Attempt { .. } => ("✗", Style::new().red()),
        EventKind::Warning { .. } | EventKind::SetAside | EventKind::Verified { .. } | EventKind::Resolved { .. } => {
            ("!", Style::new().yellow())
        }
        EventKind::Passed { .. } => ("✓", Style::new().green()),
        _ => ("·", Style::new().dim()),
    }
}

pub fn words(line: &HistoryEvent) -> String {
    match line.kind {
        EventKind::Waiting { until } => format!("waits {}", duration::show(until.saturating_sub(line.at))),
        EventKind::Failed { location: Some(ref location), .. } => format!("{} [{location}]", line.kind),
        _ => line.kind.to_string(),
    }
}

impl Observer for Terminal {
    fn report_event(&self, run: RunName, line: &Masked<HistoryEvent>) {
        // A line about an error has named the wait that follows it.
        let follows_error =
            self.after_error.swap(matches!(line.kind, EventKind::Failed { .. } | EventKind::Attempt { .. }), Relaxed);
        let is_long_wait = matches!(line.kind, EventKind::Waiting { until } if until >= line.at + LONG_WAIT);
        let awaits_signal = matches!(line.kind, EventKind::AwaitingSignal { .. });
        if line.kind.is_notable() || awaits_signal || is_long_wait && !follows_error {
            let ((sign, colour), place) = (look(&line.kind), line.get_location());
            let (sign, place) = (colour.for_stderr().apply_to(sign), style(harmless(&place)).for_stderr().bold());
            // Its sender needs the id.
            let run = if awaits_signal { format!(" (run {})", run.id) } else { String::new() };
            self.print(format_args!("{sign} {place}: {}{run}", harmless(&words(line))));
        }
    }

    fn report_progress(&self, progress: &dyn Fn() -> Option<Progress>) {
        if self.is_prompting.load(Relaxed) {
            return;
        }
        let mut state = lock(&self.state);
        let pause = if self.is_interactive { BAR_PAUSE } else { LINE_PAUSE };
        if state.shown_at.elapsed() < pause && (state.bar.is_some() || !self.is_interactive) {
            return;
        }
        state.shown_at = Instant::now();
        let Some(Progress { step, done, total, failed }) = progress() else {
            state.bar.take().inspect(|bar| bar.finish_and_clear());
            return;
        };
        let aside = if failed == 0 { String::new() } else { format!(", {failed} set aside") };
        if !self.is_interactive {
            return output::err(format_args!(
                "· {step}: {done}{} done{aside}",
                total.map(|total| format!(" of {total}")).unwrap_or_default()
            ));
        }
        let bar = state.bar.get_or_insert_with(|| new_bar(done));
        bar.update(|state| {
            state.set_len(total.unwrap_or(done).max(done));
            state.set_pos(done);
        });
        bar.set_prefix(step.to_string());
        bar.set_message(aside);
    }

    fn report_error(&self, text: &str) {
        self.print(format_args!("{}: {}", style("warning").for_stderr().yellow().bold(), harmless(text)));
    }
}

fn new_bar(done: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{spinner:.cyan} {prefix:.bold} {wide_bar:.cyan/dim} {pos}/{len}, {eta} left{msg:.yellow}",
    );
    let bar = ProgressBar::new(done)
        .with_position(done)
        .with_style(style.expect("the template is valid").progress_chars("━╸─"));
    // What an earlier process did says nothing about the pace of this one.
    bar.reset_eta();
    bar.enable_steady_tick(2 * BAR_PAUSE);
    bar
}
