//! Bounds the runs in progress on a node, and keeps new runs behind those that are queued.

use retoma_model::limits::Limit;
use std::collections::HashMap;

pub static MAX_RUNS: Limit = Limit::new("RETOMA_MAX_RUNS", 512, 1);
const MAX_CLAIM_COUNT: usize = 256;

pub struct ConcurrencyLimiter {
    capacity: usize,
    run_count: usize,
    flows: HashMap<String, FlowState>,
    /// True until the queue has been read once.
    is_backlog_unknown: bool,
}

#[derive(Default)]
struct FlowState {
    run_count: usize,
    capacity: usize,
    /// True if it may have runs in the queue.
    has_backlog: bool,
}

impl FlowState {
    fn is_full(&self) -> bool {
        self.run_count >= self.capacity
    }
}

impl ConcurrencyLimiter {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, run_count: 0, flows: HashMap::new(), is_backlog_unknown: true }
    }

    pub fn get_run_count(&self) -> usize {
        self.run_count
    }

    /// No flow gets more than half of `max_count`, so one that is stuck cannot starve the others.
    fn get_flow(&mut self, flow: &str, max_count: usize) -> &mut FlowState {
        let state = self.flows.entry(flow.into()).or_default();
        state.capacity = max_count.min(self.capacity).div_ceil(2);
        state
    }

    /// Takes a slot for a run from the queue.
    pub fn acquire(&mut self, flow: &str, max_count: usize) -> bool {
        let has_slot = self.run_count < self.capacity && !self.get_flow(flow, max_count).is_full();
        self.get_flow(flow, max_count).run_count += usize::from(has_slot);
        self.run_count += usize::from(has_slot);
        has_slot
    }

    /// Takes a slot for a new run, unless a queued run could use it.
    pub fn acquire_for_new(&mut self, flow: &str, max_count: usize) -> bool {
        self.get_flow(flow, max_count);
        let is_waiting = |state: &FlowState| state.has_backlog && !state.is_full();
        !self.is_backlog_unknown && !self.flows.values().any(is_waiting) && self.acquire(flow, max_count)
    }

    /// Returns whether a queued run may have been waiting for the slot.
    pub fn release(&mut self, flow: &str) -> bool {
        let was_full = self.run_count >= self.capacity || self.flows.get(flow).is_some_and(FlowState::is_full);
        self.run_count -= 1;
        self.flows.get_mut(flow).into_iter().for_each(|state| state.run_count -= 1);
        was_full
    }

    pub fn is_full(&self) -> bool {
        self.run_count >= self.capacity
    }

    pub fn set_backlog(&mut self, flow: &str, has_backlog: bool) {
        self.flows.entry(flow.into()).or_insert(FlowState { capacity: 1, ..FlowState::default() }).has_backlog =
            has_backlog;
    }

    /// How many runs to claim of each flow that has room. `due_flows` are all that have a due run, the longest due first.
    pub fn plan_claims<'a>(&mut self, due_flows: &[&'a str]) -> Vec<(&'a str, usize)> {
        self.is_backlog_unknown = false;
        self.flows.iter_mut().for_each(|(flow, state)| state.has_backlog &= due_flows.contains(&&**flow));
        let mut free_count = MAX_CLAIM_COUNT.min(self.capacity.saturating_sub(self.run_count));
        let plan_claim = |flow: &&'a str| {
            // A flow's capacity is known once one of its runs has been loaded.
            let count =
                self.flows.get(*flow).map_or(1, |state| state.capacity.saturating_sub(state.run_count)).min(free_count);
            free_count -= count;
            (count > 0).then_some((*flow, count))
        };
        due_flows.iter().filter_map(plan_claim).collect()
    }
}
