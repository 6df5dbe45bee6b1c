//! The limiters that end a run whatever its steps say.

use retoma_flow::{DEFAULT_ACTION_BUDGET, Limits};

/// Whether one more action may start. `run_count` is the actions of the run, and `local_count` those of the innermost
/// iteration or, outside any loop, of the fiber.
pub fn allows_action(limits: &Limits, run_count: u64, local_count: u64) -> bool {
    match limits.actions {
        Some(limit) => limit == 0 || run_count < limit,
        None => local_count < DEFAULT_ACTION_BUDGET,
    }
}

pub fn has_reached_exception_limit(limits: &Limits, exception_count: u64) -> bool {
    limits.exceptions.is_some_and(|limit| exception_count >= limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stated_limit_counts_the_run_and_the_default_counts_each_iteration() {
        let stated = |actions| Limits { actions: Some(actions), ..Limits::default() };
        assert!(allows_action(&stated(5), 4, 99_999) && !allows_action(&stated(5), 5, 0));
        assert!(allows_action(&stated(0), 99_999, 99_999));
        assert!(allows_action(&Limits::default(), 99_999, 9999) && !allows_action(&Limits::default(), 0, 10_000));
    }
}
