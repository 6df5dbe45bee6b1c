//! The two ways in which a run's data may leave the engine: [`Masked`] or [`Sealed`].
//!
//! The store, the terminal and the server accept only these types, and only a [`Masker`] and a [`Key`] make them.

mod escapes;
mod identifiers;
mod key;
mod masker;
mod numbers;
mod patterns;

pub use key::{Key, Sealed, base32_digit, random_text};
pub use masker::{MASK, Masked, Masker, Redact};
pub use numbers::mask_long_numbers;
