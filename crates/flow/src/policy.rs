//! Jumps, and the error policy of a step.

use crate::{DetourId, Span, StepId, Template, text_of};
use retoma_model::Millis;
pub use retoma_model::PageAction;
use retoma_model::duration::LONGEST;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Step(StepId),
    Detour(DetourId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Jump {
    Next,
    Goto(Target),
    NextItem,
    Break,
    Finish,
    Terminate,
    Fail,
    Retry,
}

/// A jump, and where the file asks for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    pub jump: Jump,
    pub span: Span,
}

pub fn parse_page_action(mut written: Value) -> Option<PageAction> {
    for argument in written.as_object_mut().into_iter().flat_map(|map| map.values_mut()) {
        *argument = Value::from(text_of(argument));
    }
    serde_json::from_value(written).ok()
}

/// What an error below the limit does.
#[derive(Clone, Debug)]
pub enum Reaction {
    Repeat,
    /// Acts on the page, then repeats. It renders to what [`parse_page_action`] takes.
    Page(Box<Template>),
    Jump(Written),
}

#[derive(Clone, Debug)]
pub struct Policy {
    /// The error that takes `at_limit`. 0 is no limit.
    pub limit: u64,
    pub reset_on_success: bool,
    pub each: Reaction,
    pub at_limit: Written,
    pub pause: Pause,
    pub fatal_if: Option<Template>,
    /// Only the built-in default takes `at_limit` at once for a permanent error.
    pub stops_at_permanent: bool,
}

impl Policy {
    pub const LIMIT: u64 = 3;
    pub const INTERVAL: Millis = 5000;

    /// The policy of a work step when the flow states none.
    pub fn built_in() -> Self {
        Self {
            limit: Self::LIMIT,
            reset_on_success: true,
            each: Reaction::Repeat,
            at_limit: Written { jump: Jump::Fail, span: Span::default() },
            pause: Pause { interval: Self::INTERVAL, backoff: None },
            fatal_if: None,
            stops_at_permanent: true,
        }
    }

    pub fn jumps(&self) -> impl Iterator<Item = Written> {
        let each = if let Reaction::Jump(written) = self.each { Some(written) } else { None };
        each.into_iter().chain([self.at_limit])
    }
}

/// The waits between runs of a step, or attempts of a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pause {
    pub interval: Millis,
    pub backoff: Option<Backoff>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    pub factor: f64,
    pub max: Option<Millis>,
    pub jitter: bool,
}

impl Pause {
    /// Wait number `n` of a burst, from 1. `draw`, from 0 to 1, places it within its jitter.
    pub fn wait(&self, n: u64, draw: f64) -> Millis {
        let Some(Backoff { factor, max, jitter }) = self.backoff.filter(|_| self.interval > 0) else {
            return self.interval;
        };
        let grown = self.interval as f64 * factor.powf(n.saturating_sub(1) as f64);
        let capped = grown.min(max.unwrap_or(LONGEST) as f64);
        (if jitter { capped * (1.0 + draw) / 2.0 } else { capped }).round() as Millis
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_stays_within_its_cap_at_the_millionth_attempt() {
        let pause = |max, jitter| Pause { interval: 100, backoff: Some(Backoff { factor: 2.0, max, jitter }) };
        assert_eq!(pause(Some(60_000), false).wait(1_000_000, 0.0), 60_000);
        assert_eq!(pause(None, false).wait(1_000_000, 0.0), LONGEST);
        assert_eq!([0.0, 1.0].map(|draw| pause(None, true).wait(3, draw)), [200, 400]);
    }
}
