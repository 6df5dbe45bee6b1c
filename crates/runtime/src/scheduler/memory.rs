//! Bounds the memory that the data of runs takes on a node.

use retoma_model::limits::Limit;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub static MAX_MEMORY: Limit = Limit::new("RETOMA_MAX_MEMORY_MIB", 1024, 1 << 20);
/// A parsed table of short cells takes this many times its JSON.
const EXPANSION: usize = 24;
/// The limit on runs bounds what is smaller.
const MIN_COUNTED_BYTES: usize = 64 << 10;
const UNIT_BYTES: usize = 1 << 20;

/// It admits in order of arrival, and what is larger than the whole budget goes alone.
pub struct MemoryBudget(Arc<Semaphore>);

/// Dropping it returns its share of the budget.
pub type Reservation = Option<OwnedSemaphorePermit>;

fn count_units(json_bytes: usize) -> Option<u32> {
    let units = json_bytes.saturating_mul(EXPANSION).min(MAX_MEMORY.get()) / UNIT_BYTES;
    (json_bytes >= MIN_COUNTED_BYTES).then(|| u32::try_from(units).unwrap_or(u32::MAX))
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self(Semaphore::new(MAX_MEMORY.get() / UNIT_BYTES).into())
    }
}

impl MemoryBudget {
    pub async fn reserve(&self, json_bytes: usize) -> Reservation {
        self.0.clone().acquire_many_owned(count_units(json_bytes)?).await.ok()
    }

    /// `None` if it would have to wait.
    pub fn try_reserve(&self, json_bytes: usize) -> Option<Reservation> {
        count_units(json_bytes).map_or(Some(None), |units| self.0.clone().try_acquire_many_owned(units).ok().map(Some))
    }
}
