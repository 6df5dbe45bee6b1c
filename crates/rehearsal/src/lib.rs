//! Tests and rehearses flows. Both drive the real machine in virtual time: scripts and expressions run, and everything
//! that would reach the outside is answered from given outcomes.

mod play;
mod rehearse;
mod testing;

pub use play::{Call, MemoryLedger, Player, Saving, Scenario, Stuck, Trace};
pub use rehearse::{Fault, GoodPath, Rehearsal, Row, WorstCase, rehearse};
pub use testing::{CaseReport, FileReport, Problem, TestFile, TestReport, is_test_file, test, test_file_of};
