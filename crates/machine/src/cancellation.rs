//! Cancelling a run: its steps stop at once, and then the `finally` lists that it owes run for a bounded time.
//!
//! With an open saga, writes in flight finish instead, and the fibers unwind and compensate for as long as that takes.

use crate::control::cleanup::{find_owed_blocks, start_next_lists};
use crate::event::EventKind;
use crate::machine::Machine;
use crate::state::{Cancellation, Status};
use crate::warning;
use retoma_model::{Millis, duration};

pub const CLEANUP_TIMEOUT: Millis = 30_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CancelMode {
    /// Runs `finally`, and compensates.
    Graceful,
    Forced,
}

impl Machine {
    /// Returns true if the driver must stop the tasks that are no longer awaited. Repeating a call changes nothing.
    pub fn cancel(&mut self, mode: CancelMode, now: Millis) -> bool {
        self.shared.now = self.shared.now.max(now);
        if self.outcome().is_some() || (self.is_cancelling() || self.is_aborting()) && mode == CancelMode::Graceful {
            return false;
        }
        if self.shared.has_open_saga() && mode == CancelMode::Graceful {
            self.shared
                .emit_run_event(warning!("cancel_compensates", "the run is cancelled, and compensates its saga first"));
            self.abort_run(Status::Cancelled, None);
            return true;
        }
        let owed = if mode == CancelMode::Graceful { find_owed_blocks(&self.shared) } else { Vec::new() };
        if owed.is_empty() {
            self.finish_cancellation();
        } else {
            self.record_stop();
            self.shared.emit_run_event(EventKind::Log { text: "the run is cancelled; running `finally` first".into() });
            self.shared.state.cancellation = Some(Cancellation { deadline: self.shared.now + CLEANUP_TIMEOUT, owed });
        }
        true
    }

    pub fn is_cancelling(&self) -> bool {
        self.shared.state.cancellation.is_some()
    }

    /// Whether a cancel or a limiter waits for sagas to be compensated.
    pub fn is_aborting(&self) -> bool {
        self.shared.state.abort.is_some()
    }

    /// Whether a graceful cancel would run steps.
    pub fn owes_cleanup(&self) -> bool {
        self.is_cancelling()
            || self.is_aborting()
            || self.shared.has_open_saga()
            || !find_owed_blocks(&self.shared).is_empty()
    }

    pub(crate) fn advance_cancellation(&mut self) {
        let Some(cancellation) = &self.shared.state.cancellation else { return };
        if cancellation.deadline <= self.shared.now {
            self.shared.emit_run_event(warning!(
                "finally_stopped",
                "`finally` was stopped, since it reached a limiter or the {timeout} that a cancel gives it",
                timeout = duration::show(CLEANUP_TIMEOUT)
            ));
        } else if start_next_lists(&self.program, &mut self.shared) {
            return;
        }
        self.finish_cancellation();
    }

    pub(crate) fn finish_cancellation(&mut self) {
        self.record_stop();
        let fibers = &mut self.shared.fibers;
        let cleanup_ids: Vec<_> = fibers.iter().filter(|(_, fiber)| fiber.is_cleanup).map(|(id, _)| id).collect();
        cleanup_ids.into_iter().for_each(|id| _ = fibers.remove(id));
        self.shared.state.cancellation = None;
        if self.shared.has_open_saga() {
            self.shared.emit_run_event(warning!(
                "saga_abandoned",
                "the cancel is forced, so the effects of a saga are left standing"
            ));
        }
        self.end_run(Status::Cancelled, None);
    }
}
