//! The state of a gate, which all runs and nodes of a store share.

use super::retry::MAX_RETRY_AFTER;
use retoma_flow::Gate;
use retoma_model::{ErrorKind, Failure, Millis};
use serde::{Deserialize, Serialize};

/// A step waits in memory for up to this long. A longer wait is the machine's, and durable.
const MAX_SHORT_WAIT: Millis = 1000;
const RESERVATION_TIME: Millis = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GateState {
    /// The earliest start of the next step, in microseconds.
    next_start: u64,
    pub errors_in_a_row: u64,
    /// Set while the gate is closed. From that time on, one step at a time is admitted as a probe.
    pub closed_until: Option<Millis>,
    /// The permits in use, each with the time when it expires. A permit starts with the name of its node and a dot.
    #[serde(rename = "inside")]
    permits: Vec<(String, Millis)>,
    probe: Option<String>,
    /// The probes that have failed since the gate closed.
    #[serde(default)]
    failed_probe_count: u64,
    /// The permit that last advanced `next_start`, so that admitting it again does not advance that twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_spaced: Option<String>,
    /// The node for which the next free slot is kept, and until when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reservation: Option<(String, Millis)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    StartAt(Millis),
    AskAgainAt(Millis),
    WaitForSlot,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Closure {
    pub until: Millis,
    pub failed_probe_count: u64,
}

/// Whether an error is the outage's rather than the request's. `own_count` is the step's errors at the closed gate.
///
/// Only another item's probe can tell the two apart, so a step that is the only one to fail must give way at some point.
/// It may fail as often as all others have, which makes a real outage cost only a logarithmic number of items.
pub fn is_part_of_outage(failure: &Failure, own_count: u64, closure: &Closure) -> bool {
    let is_unreachable = failure.kind == ErrorKind::Network && !failure.maybe_done;
    let allowance = if matches!(failure.code.as_u64(), Some(502..=504)) { 60 } else { 5 };
    is_unreachable
        || failure.retry_after.is_some()
        || own_count <= closure.failed_probe_count.saturating_sub(own_count).max(allowance)
}

/// How the work of an admitted step went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GateReport {
    /// With a success, or with an error that is the request's own.
    Answered,
    Failed {
        retry_after: Option<Millis>,
    },
}

impl GateReport {
    pub fn new(failure: Option<&Failure>) -> Self {
        let outage = failure.filter(|failure| !failure.permanent || failure.retry_after.is_some());
        outage.map_or(Self::Answered, |failure| Self::Failed { retry_after: failure.retry_after })
    }
}

impl GateState {
    /// `max_hold` is the longest that the step can take. Admitting a permit that is in use changes nothing.
    pub fn admit(&mut self, gate: &Gate, permit: &str, max_hold: Millis, now: Millis) -> Admission {
        self.permits.retain(|(_, expiry)| *expiry > now);
        if let Some((_, expiry)) = self.permits.iter().find(|(other, _)| other == permit) {
            return Admission::StartAt(expiry - max_hold);
        }
        if self.last_spaced.as_deref() == Some(permit) {
            return Admission::StartAt(self.next_start.saturating_sub(gate.spacing.unwrap_or(0)).div_ceil(1000));
        }
        let is_probing = self.permits.iter().any(|(other, _)| self.probe.as_ref() == Some(other));
        let is_reserved =
            self.reservation.as_ref().is_some_and(|(node, until)| *until > now && !permit.starts_with(node));
        let is_full =
            gate.concurrency.is_some_and(|max_count| self.permits.len() as u64 + u64::from(is_reserved) >= max_count);
        let start = self.next_start.max(now * 1000);
        match self.closed_until {
            Some(until) if until > now => return Admission::AskAgainAt(until),
            _ if is_probing || is_full => return Admission::WaitForSlot,
            _ if start / 1000 > now + MAX_SHORT_WAIT => {
                return Admission::AskAgainAt(start / 1000 - MAX_SHORT_WAIT / 2);
            }
            closed => self.probe = closed.map(|_| permit.into()),
        }
        self.reservation.take_if(|_| !is_reserved);
        self.next_start = gate.spacing.map_or(0, |spacing| start + spacing);
        self.last_spaced = gate.spacing.map(|_| permit.into());
        let start = start.div_ceil(1000);
        if gate.concurrency.is_some() || self.probe.is_some() {
            self.permits.push((permit.into(), start + max_hold));
        }
        Admission::StartAt(start)
    }

    /// Returns a permit, with `None` if it was not used. Gives the closure if the step failed and the gate is closed.
    pub fn release(&mut self, gate: &Gate, permit: &str, report: Option<GateReport>, now: Millis) -> Option<Closure> {
        self.permits.retain(|(other, _)| other != permit);
        let was_probe = self.probe.take_if(|probe| probe == permit).is_some();
        let GateReport::Failed { retry_after } = report? else {
            // A step that started before the gate closed says nothing about the outage.
            self.closed_until = self.closed_until.filter(|_| !was_probe);
            self.errors_in_a_row = 0;
            self.failed_probe_count = 0;
            return None;
        };
        let is_counting = gate.open_after > 0 && self.closed_until.is_none();
        self.errors_in_a_row += u64::from(is_counting);
        let closes = was_probe || is_counting && self.errors_in_a_row >= gate.open_after;
        let pause = retry_after.map(|requested| requested.min(MAX_RETRY_AFTER)).or(closes.then_some(gate.cooldown));
        self.closed_until = self.closed_until.max(pause.map(|pause| now + pause));
        self.failed_probe_count += u64::from(was_probe);
        self.closed_until.map(|until| Closure { until, failed_probe_count: self.failed_probe_count })
    }

    /// Keeps the next free slot for a node, which another would otherwise take again as it frees it.
    pub fn reserve_slot(&mut self, node: &str, now: Millis) {
        if self.reservation.as_ref().is_none_or(|(_, until)| *until <= now)
            && self.get_nodes().any(|other| other != node)
        {
            self.reservation = Some((node.into(), now + RESERVATION_TIME));
        }
    }

    /// The nodes that hold permits.
    pub fn get_nodes(&self) -> impl Iterator<Item = &str> {
        self.permits.iter().filter_map(|(permit, _)| Some(permit.split_once('.')?.0))
    }

    pub fn release_node(&mut self, node: &str) {
        self.permits.retain(|(permit, _)| !permit.starts_with(node));
    }
}

#[cfg(test)]
mod tests {
    use super::Admission::*;
    use super::*;

    const FAILED: Option<GateReport> = Some(GateReport::Failed { retry_after: None });

    fn create_gate() -> Gate {
        Gate { name: "erp".into(), spacing: None, concurrency: None, open_after: 2, cooldown: 100 }
    }

    fn create_closure(until: Millis, failed_probe_count: u64) -> Option<Closure> {
        Some(Closure { until, failed_probe_count })
    }

    #[test]
    fn a_step_fails_for_free_as_often_as_all_others_have() {
        let failure = Failure::new(ErrorKind::Http, "answered 500");
        let count_free = |earlier_count: u64| {
            let is_free =
                |own: &u64| is_part_of_outage(&failure, *own, &create_closure(0, earlier_count + own).unwrap());
            (1..).take_while(is_free).count()
        };
        assert_eq!([0, 8, 100].map(count_free), [5, 8, 100]);
    }

    #[test]
    fn consecutive_errors_close_it_until_one_probe_passes() {
        let (gate, mut state) = (create_gate(), GateState::default());
        assert_eq!(["a", "b"].map(|permit| state.release(&gate, permit, FAILED, 0)), [None, create_closure(100, 0)]);
        assert_eq!(state.admit(&gate, "c", 50, 99), AskAgainAt(100));
        assert_eq!(["c", "d"].map(|permit| state.admit(&gate, permit, 50, 100)), [StartAt(100), WaitForSlot]);
        assert_eq!(state.release(&gate, "c", FAILED, 110), create_closure(210, 1));
        assert_eq!(state.admit(&gate, "d", 50, 210), StartAt(210));
        assert_eq!(state.release(&gate, "d", Some(GateReport::Answered), 220), None);
        assert_eq!(["e", "f"].map(|permit| state.admit(&gate, permit, 50, 220)), [StartAt(220), StartAt(220)]);
    }

    #[test]
    fn a_retry_after_closes_it_for_that_long() {
        let report = Some(GateReport::Failed { retry_after: Some(7000) });
        assert_eq!(GateState::default().release(&create_gate(), "a", report, 5), create_closure(7005, 0));
    }

    #[test]
    fn a_rate_spaces_steps_and_an_expired_permit_frees_its_slot() {
        let gate = Gate { spacing: Some(600_000), concurrency: Some(3), ..create_gate() };
        let mut state = GateState::default();
        let admissions = ["a", "b", "c"].map(|permit| state.admit(&gate, permit, 5000, 0));
        assert_eq!(admissions, [StartAt(0), StartAt(600), AskAgainAt(700)]);
        assert_eq!(
            [state.admit(&gate, "c", 5000, 700), state.admit(&gate, "d", 5000, 4000)],
            [StartAt(1200), WaitForSlot]
        );
        assert_eq!(state.admit(&gate, "d", 5000, 5000), StartAt(5000));
    }

    #[test]
    fn an_admission_that_is_repeated_after_a_lost_reply_is_applied_once() {
        for (spacing, concurrency) in [(Some(600_000), None), (None, Some(1))] {
            let (gate, mut state) = (Gate { spacing, concurrency, ..create_gate() }, GateState::default());
            assert_eq!(state.admit(&gate, "a", 5000, 10), StartAt(10));
            let after_first = state.clone();
            assert_eq!((state.admit(&gate, "a", 5000, 20), state), (StartAt(10), after_first));
        }
    }
}
