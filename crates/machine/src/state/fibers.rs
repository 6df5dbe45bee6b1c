//! The fibers of a run, indexed by when they can run and by whether they have changed.

use super::{Fiber, FiberId, Group};
use retoma_model::Millis;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default)]
pub struct Fibers {
    all: BTreeMap<FiberId, Box<Fiber>>,
    /// `(group, wake time, id)` of each fiber that waits for nothing but time. A due timer moves to time 0.
    schedule: BTreeSet<(Group, Millis, FiberId)>,
    changed: BTreeSet<FiberId>,
}

impl Fibers {
    pub fn get(&self, id: FiberId) -> Option<&Fiber> {
        self.all.get(&id).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (FiberId, &Fiber)> {
        self.all.iter().map(|(id, fiber)| (*id, &**fiber))
    }

    pub fn get_ids(&self) -> Vec<FiberId> {
        self.all.keys().copied().collect()
    }

    pub fn insert(&mut self, id: FiberId, fiber: Box<Fiber>) {
        self.schedule.extend(fiber.get_wake_time().map(|time| (fiber.get_group(), time, id)));
        if fiber.parent.is_some() {
            self.changed.insert(id);
        }
        self.all.insert(id, fiber);
    }

    pub fn remove(&mut self, id: FiberId) -> Option<Box<Fiber>> {
        let fiber = self.all.remove(&id)?;
        if let Some(time) = fiber.get_wake_time()
            && !self.schedule.remove(&(fiber.get_group(), time, id))
        {
            self.schedule.remove(&(fiber.get_group(), 0, id));
        }
        if fiber.parent.is_some() {
            self.changed.insert(id);
        }
        Some(fiber)
    }

    pub fn update<T>(&mut self, id: FiberId, change: impl FnOnce(&mut Fiber) -> T) -> Option<T> {
        let mut fiber = self.remove(id)?;
        let result = change(&mut fiber);
        self.insert(id, fiber);
        Some(result)
    }

    pub fn remove_descendants(&mut self, ancestor: FiberId) {
        let children = self.iter().filter(|(_, fiber)| fiber.parent == Some(ancestor)).map(|(id, _)| id);
        for child in children.collect::<Vec<_>>() {
            self.remove(child);
            self.remove_descendants(child);
        }
    }

    /// The oldest fiber that can run at `now`, among those of `group`.
    pub fn find_runnable(&mut self, group: Group, now: Millis) -> Option<FiberId> {
        let due = (group, 1, 0)..=(group, now.max(1), FiberId::MAX);
        while let Some(timer) = self.schedule.range(due.clone()).next().copied() {
            self.schedule.remove(&timer);
            self.schedule.insert((group, 0, timer.2));
        }
        self.schedule.range((group, 0, 0)..(group, 1, 0)).next().map(|(_, _, id)| *id)
    }

    pub fn get_next_wake_time(&self, group: Group) -> Option<Millis> {
        self.schedule.range((group, 0, 0)..).next().filter(|next| next.0 == group).map(|(_, time, _)| *time)
    }

    /// The child fibers that were changed or removed since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<FiberId> {
        std::mem::take(&mut self.changed)
    }
}
