//! Decisions about failures and limits, as pure functions.

pub mod gate;
pub mod limiters;
pub mod retry;
