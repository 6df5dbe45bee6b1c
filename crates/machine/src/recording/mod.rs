//! Applies what happens in a fiber to the ledger.

pub mod batches;
pub mod compensations;
pub mod doubts;
pub mod interruption;
pub mod items;
pub mod writes;
