//! Bounds on users' input. Each can be raised through the environment variable that it names.

use std::fmt;
use std::sync::OnceLock;

const MIB: usize = 1 << 20;

/// A larger input, request or output is not kept as a sample.
pub const MAX_SAMPLE_BYTES: usize = 64 << 10;
pub static FLOW_SIZE: Limit = Limit::new("RETOMA_MAX_FLOW_MIB", 4, MIB);
pub static FLOW_NODES: Limit = Limit::new("RETOMA_MAX_FLOW_NODES", 500_000, 1);
pub static NESTING: Limit = Limit::new("RETOMA_MAX_NESTING", 64, 1);
pub static BODY_SIZE: Limit = Limit::new("RETOMA_MAX_BODY_MIB", 32, MIB);
pub static SCRIPT_MEMORY: Limit = Limit::new("RETOMA_MAX_SCRIPT_MIB", 128, MIB);

pub struct Limit {
    variable: &'static str,
    default: usize,
    unit: usize,
    chosen: OnceLock<usize>,
}

impl Limit {
    pub const fn new(variable: &'static str, default: usize, unit: usize) -> Self {
        Self { variable, default, unit, chosen: OnceLock::new() }
    }

    /// The bound, in bytes where it is a size.
    pub fn get(&self) -> usize {
        let read = || std::env::var(self.variable).ok().and_then(|text| text.parse().ok()).unwrap_or(self.default);
        self.chosen.get_or_init(read).saturating_mul(self.unit)
    }

    /// Refuses a setting that is present but is no number, which `get` would pass over.
    pub fn check_setting(&self) -> Result<(), String> {
        match std::env::var(self.variable) {
            Ok(text) if !text.parse::<usize>().is_ok_and(|number| number > 0) => {
                Err(format!("{} must be a whole number above zero, not `{text}`", self.variable))
            }
            _ => Ok(()),
        }
    }
}

/// Reads as the end of a refusal: "the limit of 32 MiB (RETOMA_MAX_BODY_MIB raises it)".
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let unit = if self.unit == MIB { " MiB" } else { "" };
        write!(f, "the limit of {}{unit} ({} raises it)", self.get() / self.unit, self.variable)
    }
}

/// Parses JSON from outside, refusing what is nested deeper than [`NESTING`].
pub fn parse_json(bytes: &[u8]) -> Result<serde_json::Value, String> {
    check_nesting(bytes)?;
    parse_trusted(bytes).map_err(|problem| problem.to_string())
}

pub(crate) fn check_nesting(json: &[u8]) -> Result<(), String> {
    let (mut depth, mut in_text, mut escaped) = (0usize, false, false);
    let deepest = NESTING.get();
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_text,
            b'"' => in_text = !in_text,
            _ if in_text => {}
            b'[' | b'{' if depth == deepest => return Err(format!("it is nested deeper than {NESTING}")),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// Parses JSON whose depth is already known to be bounded.
pub fn parse_trusted<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    let value = T::deserialize(&mut parser)?;
    parser.end().map(|()| value)
}
