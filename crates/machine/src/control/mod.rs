//! One module for each construct of the language. Each function makes one transition of the fiber in its context.
//!
//! Imports run one way: `stack`, then `jump`, then the constructs, then `failure`. Where a construct needs one above
//! it, it returns a phase, and the interpreter dispatches.

pub mod backup;
pub mod block;
pub mod cleanup;
pub mod deadline;
pub mod failure;
pub mod for_each;
pub mod fork;
pub mod gate;
pub mod interrupt;
pub mod item;
pub mod item_retry;
pub mod jump;
pub mod lookahead;
pub mod parallel;
pub mod pause;
pub mod registration;
pub mod restore;
pub mod retry;
pub mod saga;
pub mod script;
pub mod sequence;
pub mod signal;
pub mod simple;
pub mod source;
pub mod stack;
pub mod summary;
pub mod verify;
pub mod while_loop;
pub mod work;
