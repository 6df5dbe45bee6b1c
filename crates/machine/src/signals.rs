//! Signals and questions, as a driver sees them.

use crate::control::signal;
use crate::interpreter;
use crate::machine::Machine;
use crate::state::{FiberId, Item, Phase, Signal, Topic, Wait};
use retoma_flow::StepId;
use retoma_model::Millis;
use std::collections::HashMap;

pub struct OpenWait<'a> {
    pub fiber: FiberId,
    pub step: StepId,
    pub item: Option<&'a Item>,
    pub wait: &'a Wait,
}

impl Machine {
    /// Takes signals in the order of their arrival. Each goes to the step that has waited longest for it, or is kept.
    ///
    /// After a load, all that are not consumed must be delivered again before the first poll.
    pub fn deliver(&mut self, signals: Vec<Signal>, now: Millis) {
        self.shared.now = self.shared.now.max(now);
        let mut waits: Vec<_> = self.list_waits().map(|open| (open.fiber, open.wait.clone())).collect();
        waits.sort_by_key(|(_, wait)| wait.serial);
        let mut by_topic = HashMap::<Topic, Vec<_>>::new();
        waits.into_iter().for_each(|entry| by_topic.entry(entry.1.topic.clone()).or_default().push(entry));
        let run = self.shared.get_run_id().to_owned();
        for signal in signals {
            let candidates = by_topic.get_mut(&signal.topic);
            match candidates.and_then(|all| all.extract_if(.., |(_, wait)| wait.accepts(&signal, &run)).next()) {
                Some((fiber, _)) => {
                    _ = self.shared.with_fiber(&self.program, fiber, |cx| {
                        let transition = signal::accept(cx, signal);
                        interpreter::apply(cx, transition)
                    })
                }
                None => self.shared.mailbox.push(signal, &run),
            }
        }
    }

    /// Nothing waits in a run that has ended.
    pub fn list_waits(&self) -> impl Iterator<Item = OpenWait<'_>> {
        self.shared.fibers.iter().take_while(|_| self.outcome().is_none()).filter_map(|(id, fiber)| {
            let Phase::Await(wait) = &fiber.phase else { return None };
            Some(OpenWait { fiber: id, step: fiber.stack.last()?.step, item: fiber.get_item(), wait })
        })
    }
}
