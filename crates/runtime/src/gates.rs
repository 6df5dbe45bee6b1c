//! Gates guard an outside system for all runs and nodes. Each is one small value in the store, changed by compare-and-swap.
//!
//! One task for each gate applies all that this process's steps ask of it, so a swap serves many, and they wait in order.

use crate::store_access::StoreAccess;
use crate::{Error, Result};
use retoma_flow::Gate;
use retoma_machine::{Admission, Closure, GateReport, GateState};
use retoma_model::{Millis, json_text, lock};
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use tokio::sync::{mpsc, oneshot};

/// How often a waiting step checks whether another node has freed a slot.
const POLL_INTERVAL: Millis = 100;
/// After this long without a slot, a node reserves the next one.
const STARVATION_TIME: Millis = 500;
/// If the first in the queue must wait longer than this for its rate, all leave it and wait durably.
const MAX_QUEUE_WAIT: Millis = 2000;

pub struct Gates {
    access: Arc<StoreAccess>,
    queues: Mutex<HashMap<String, mpsc::UnboundedSender<Request>>>,
}

enum Request {
    Acquire(Waiter),
    Release(Release),
}

struct Waiter {
    permit: Permit,
    max_hold: Millis,
    /// Gets the permit and when its step may start, or when to ask again.
    reply: oneshot::Sender<Result<std::result::Result<(Permit, Millis), Millis>>>,
}

struct Release {
    gate: Gate,
    id: String,
    report: Option<(GateReport, oneshot::Sender<Result<Option<Closure>>>)>,
}

/// Permit for one step execution. Dropping it releases the slot.
pub(crate) struct Permit {
    /// Set while the gate may count it as in use.
    queue: Option<mpsc::WeakUnboundedSender<Request>>,
    gate: Gate,
    id: String,
}

impl Permit {
    /// Returns the closure, if the gate is closed.
    pub async fn release(mut self, report: GateReport) -> Result<Option<Closure>> {
        let (reply, closure) = oneshot::channel();
        self.send_release(Some((report, reply)));
        closure.await.unwrap_or(Err(Error::Draining))
    }

    fn send_release(&mut self, report: Option<(GateReport, oneshot::Sender<Result<Option<Closure>>>)>) {
        if let Some(queue) = self.queue.take().and_then(|queue| queue.upgrade()) {
            queue.send(Request::Release(Release { gate: self.gate.clone(), id: self.id.clone(), report })).ok();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.send_release(None);
    }
}

impl Gates {
    pub(crate) fn new(access: Arc<StoreAccess>) -> Self {
        Self { access, queues: Mutex::default() }
    }

    pub async fn get_state(&self, gate: &Gate) -> Result<GateState> {
        Ok(parse_state(self.access.store.get_shared(&get_stored_name(gate)).await?.as_deref()))
    }

    fn get_queue(&self, gate: &Gate) -> mpsc::UnboundedSender<Request> {
        let start_keeper = || {
            let ((queue, requests), access, name) =
                (mpsc::unbounded_channel(), self.access.clone(), get_stored_name(gate));
            let keeper = Keeper {
                access,
                name,
                queue: queue.downgrade(),
                waiters: VecDeque::new(),
                releases: Vec::new(),
                progressed_at: 0,
            };
            tokio::spawn(keeper.serve(requests));
            queue
        };
        lock(&self.queues).entry(gate.name.clone()).or_insert_with(start_keeper).clone()
    }

    /// Returns a permit, or when to ask again. `max_hold` is the longest that the step can take.
    pub(crate) async fn acquire(
        &self,
        gate: &Gate,
        max_hold: Millis,
        deadline: Option<Millis>,
    ) -> Result<std::result::Result<Permit, Millis>> {
        let (access, (reply, answer)) = (&self.access, oneshot::channel());
        let id = format!("{}.{}", access.store.node(), retoma_mask::random_text::<10>());
        let permit = Permit { queue: None, gate: gate.clone(), id };
        self.get_queue(gate).send(Request::Acquire(Waiter { permit, max_hold, reply })).ok();
        let acquiring = async {
            let admitted = answer.await.unwrap_or(Err(Error::Draining))?;
            if let Some((_, start)) = admitted.as_ref().ok().filter(|(_, start)| *start > access.now()) {
                tokio::time::sleep_until(access.to_instant(*start)).await;
            }
            Ok(admitted.map(|(permit, _)| permit))
        };
        match deadline {
            Some(deadline) => {
                tokio::time::timeout_at(access.to_instant(deadline), acquiring).await.unwrap_or(Ok(Err(deadline)))
            }
            None => acquiring.await,
        }
    }
}

struct Keeper {
    access: Arc<StoreAccess>,
    name: String,
    queue: mpsc::WeakUnboundedSender<Request>,
    waiters: VecDeque<Waiter>,
    releases: Vec<Release>,
    /// When the queue last moved, or was last empty.
    progressed_at: Millis,
}

/// What one swap has decided.
#[derive(Default)]
struct Round {
    /// For each release.
    closures: Vec<Option<Closure>>,
    /// For the first waiters: when each starts, or when it asks again.
    answers: Vec<std::result::Result<Millis, Millis>>,
    /// When to look at the others again.
    retry_at: Option<Millis>,
}

impl Keeper {
    async fn serve(mut self, mut receiver: mpsc::UnboundedReceiver<Request>) {
        let (mut requests, mut retry_at, mut next_sweep) = (Vec::new(), None, 0);
        loop {
            let arrival = receiver.recv_many(&mut requests, usize::MAX);
            let arrived_count = match retry_at {
                Some(time) => tokio::time::timeout_at(self.access.to_instant(time), arrival).await.ok(),
                None => Some(arrival.await),
            };
            if arrived_count == Some(0) {
                return;
            }
            if self.waiters.is_empty() {
                self.progressed_at = self.access.now();
            }
            for request in requests.drain(..) {
                match request {
                    Request::Acquire(waiter) => self.waiters.push_back(waiter),
                    Request::Release(release) => self.releases.push(release),
                }
            }
            let now = self.access.now();
            if self.releases.is_empty() && retry_at.is_some_and(|time| time > now) {
                continue;
            }
            let sweeps = retry_at.is_some() && now >= next_sweep;
            next_sweep = if sweeps { now + POLL_INTERVAL } else { next_sweep };
            let round = self.swap(sweeps).await;
            retry_at = self.send_replies(round);
        }
    }

    /// A swap whose reply was lost fails when it is sent again, so a round may be applied to its own result.
    async fn swap(&self, sweeps_dead_nodes: bool) -> Result<Round> {
        let (access, store) = (&self.access, &self.access.store);
        loop {
            let stored = access.retry_while_unavailable(|| async { Ok(store.get_shared(&self.name).await?) }).await?;
            let before = parse_state(stored.as_deref());
            let mut state = before.clone();
            let others: HashSet<_> =
                before.get_nodes().filter(|node| sweeps_dead_nodes && *node != store.node()).collect();
            for node in others {
                if !access.retry_while_unavailable(|| async { Ok(store.is_alive(node).await?) }).await? {
                    state.release_node(node);
                }
            }
            let round = self.apply(&mut state, access.now());
            let swap = || async { Ok(store.swap_shared(&self.name, stored.as_deref(), &json_text(&state)).await?) };
            if state == before || access.retry_while_unavailable(swap).await? {
                return Ok(round);
            }
        }
    }

    fn apply(&self, state: &mut GateState, now: Millis) -> Round {
        let release = |Release { gate, id, report }: &Release| {
            state.release(gate, id, report.as_ref().map(|(report, _)| *report), now)
        };
        let mut round = Round { closures: self.releases.iter().map(release).collect(), ..Round::default() };
        for Waiter { permit, max_hold, reply } in &self.waiters {
            let admission =
                if reply.is_closed() { None } else { Some(state.admit(&permit.gate, &permit.id, *max_hold, now)) };
            round.answers.push(match admission {
                None => Err(now),
                Some(Admission::StartAt(start)) => Ok(start),
                Some(Admission::AskAgainAt(time)) if state.closed_until > Some(now) || time > now + MAX_QUEUE_WAIT => {
                    Err(time)
                }
                Some(Admission::AskAgainAt(time)) => return Round { retry_at: Some(time), ..round },
                Some(Admission::WaitForSlot) => {
                    if round.answers.is_empty() && now > self.progressed_at + STARVATION_TIME {
                        state.reserve_slot(self.access.store.node(), now);
                    }
                    return Round { retry_at: Some(now + POLL_INTERVAL), ..round };
                }
            });
        }
        round
    }

    /// Returns when to look at the remaining waiters.
    fn send_replies(&mut self, round: Result<Round>) -> Option<Millis> {
        let reports = self.releases.drain(..).map(|release| release.report);
        let round = match round {
            Ok(round) => round,
            Err(error) => {
                let copy_error = || Error::Store(retoma_store::Error::Unavailable(error.to_string()));
                reports.flatten().for_each(|(_, reply)| _ = reply.send(Err(copy_error())));
                self.waiters.drain(..).for_each(|waiter| _ = waiter.reply.send(Err(copy_error())));
                return None;
            }
        };
        if !round.answers.is_empty() {
            self.progressed_at = self.access.now();
        }
        for (report, closure) in reports.zip(round.closures) {
            report.map(|(_, reply)| reply.send(Ok(closure)));
        }
        for (Waiter { mut permit, reply, .. }, answer) in self.waiters.drain(..round.answers.len()).zip(round.answers) {
            permit.queue = answer.is_ok().then(|| self.queue.clone());
            reply.send(Ok(answer.map(|start| (permit, start)))).ok();
        }
        round.retry_at
    }
}

fn parse_state(stored: Option<&str>) -> GateState {
    stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn get_stored_name(gate: &Gate) -> String {
    format!("gate/{}", gate.name)
}
