//! Which browser page a fiber acts on. Each worker of a concurrent loop has its own, which its next item takes over.

use crate::context::{ScopeNames, find_workers};
use crate::machine::Machine;
use crate::state::{Fiber, FiberId, Fibers};
use retoma_flow::Template;
use retoma_model::{Data, Failure};

/// A driver's pages. The first is the run's own.
pub struct PagePool<T>(Vec<Slot<T>>);

struct Slot<T> {
    /// The items that have borrowed it, each inside the one before.
    holders: Vec<FiberId>,
    page: T,
}

impl<T> Default for PagePool<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

fn get_lineage(fibers: &Fibers, id: FiberId) -> impl Iterator<Item = (FiberId, &Fiber)> {
    let get_fiber = |id| Some((id, fibers.get(id)?));
    std::iter::successors(get_fiber(id), move |(_, fiber)| get_fiber(fiber.parent?))
}

impl Machine {
    /// The concurrent item that a fiber belongs to.
    pub fn find_worker(&self, fiber: FiberId) -> Option<FiberId> {
        find_workers(&self.program, get_lineage(&self.shared.fibers, fiber)).first().copied()
    }

    pub fn render_section(&self, section: &Template) -> Result<Data, Failure> {
        section.render(&ScopeNames(&self.shared.state.root_scope, &self.shared.run_context), &[])
    }
}

impl<T> PagePool<T> {
    /// The page that a worker has used, or with `None`, the run's own.
    pub fn get(&self, worker: Option<FiberId>) -> Option<&T> {
        self.0.iter().find(|slot| worker.is_none() || slot.holders.last() == worker.as_ref()).map(|slot| &slot.page)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|slot| &slot.page)
    }

    /// A new worker borrows the page of the item around it, or else one that is free.
    pub fn assign(&mut self, machine: &Machine, fiber: FiberId, create: impl FnOnce() -> T) -> &mut T {
        let fibers = &machine.shared.fibers;
        let workers = find_workers(&machine.program, get_lineage(fibers, fiber));
        self.0.iter_mut().for_each(|slot| slot.holders.retain(|holder| fibers.get(*holder).is_some()));
        let find = |holder: Option<&FiberId>| self.0.iter().position(|slot| slot.holders.last() == holder);
        let found = match workers.first() {
            Some(_) => workers.iter().map(Some).chain([None]).find_map(find),
            None => self.0.first().map(|_| 0),
        };
        let index = found.unwrap_or_else(|| {
            self.0.push(Slot { holders: Vec::new(), page: create() });
            self.0.len() - 1
        });
        match workers.first() {
            Some(worker) if self.0[index].holders.last() != Some(worker) => self.0[index].holders.push(*worker),
            Some(_) => {}
            // The loops are over.
            None => self.0.extract_if(1.., |slot| slot.holders.is_empty()).for_each(drop),
        }
        &mut self.0[index].page
    }
}
