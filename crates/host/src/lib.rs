//! Joins the language to the steps and the JavaScript engine of this binary. Real and rehearsed runs share it.

mod javascript;
mod load;
mod refusal;

pub use javascript::run_scripts;
pub use load::{compile, compile_with, language, load, locate_environment, recompile, select_environment};
pub use refusal::explain_refusal;
