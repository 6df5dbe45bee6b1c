//! Why a resume was refused, in the terms of the command line.

use retoma_machine::{ItemStatus, Refusal, Status};

const VERDICT_ADVICE: &str = "look it up, then resume with --skip if it happened or --repeat if it did not";

pub fn explain_refusal(refusal: &Refusal) -> String {
    match refusal {
        Refusal::NotResumable(status @ Status::Succeeded) => format!("the run ended {}, so there is nothing to resume", status.as_str()),
        Refusal::NotResumable(status) => format!("the run ended {} and has no batch to go on with, so it cannot be resumed", status.as_str()),
        Refusal::NotEnded => "the run has not ended; resume or cancel it before you discard items".into(),
        Refusal::LoopVariable(name) => {
            format!("`{name}` is the variable of a loop, so --var cannot set it; correct its items with --items FILE")
        }
        Refusal::NeedsVerdict(subject) => format!("the write of {subject} may have happened: {VERDICT_ADVICE}"),
        Refusal::PassedAndTerminated(step) => {
            format!("step `{step}` passed and then terminated the run; resume with --skip to go on after it, or --repeat to run it again")
        }
        Refusal::NothingToAnswer => {
            "no step has failed and no write is in doubt, so there is nothing to repeat or skip; resume without that flag".into()
        }
        Refusal::NothingToUndo => "--undo needs a saga with effects standing, and cannot be combined with a choice of items".into(),
        Refusal::NeedsOutput(step) => format!(
            "the `compensate` of step `{step}` reads the reply to its write, so give that with --output, such as {{\"body\": {{\"id\": 7}}}}"
        ),
        Refusal::SkipsCompensation(step) => format!(
            "no write is in doubt, so --skip would leave out the compensation step `{step}`; a plain resume runs it again, and --skip alone says that you have done it yourself"
        ),
        Refusal::SagaCompensated(saga) => format!(
            "the saga `{saga}` has been compensated, so no step of it can be skipped; a plain resume restarts it from its first step, with new idempotency keys"
        ),
        Refusal::SeveralInDoubt(count) => format!(
            "{count} writes are in doubt, and each may have had its own outcome; \
             select some with --item or --write, or add --all if one answer is true of them all"
        ),
        Refusal::MisplacedOutput => "--output needs --skip, and is about one write; select it with --item or --write".into(),
        Refusal::SeveralInItem { item, writes } => {
            format!("{item} has the writes {} in doubt; select one with --write, or add --all", writes.join(", "))
        }
        Refusal::UnknownItem(selector) => format!("no item of this run is `{selector}`; give a key, `#INDEX` or `row N`"),
        Refusal::AmbiguousItem { selector, matches } => {
            format!("several items are `{selector}`; give one of {}", matches.join(", "))
        }
        Refusal::WrongStatus { item, status } if status.is_closed() => format!("{item} is already {}", status.as_str()),
        Refusal::WrongStatus { item, status } => {
            let advice = if *status == ItemStatus::Failed { "; to close it without a retry, discard it" } else { "" };
            format!("{item} is {} and has no write in doubt, so --skip and --repeat do not apply{advice}", status.as_str())
        }
        Refusal::NotResumableAlone(item) => {
            format!("{item} cannot run by itself, since it has not started or the flow has left its loop; resume the whole run")
        }
        Refusal::UnknownWrite(reference) => format!("this run has no write `{reference}`; `retoma writes` lists their ids"),
        Refusal::StaleWrite { reference, current } => {
            format!("the answer for write {reference} is stale: the ledger now has {current}")
        }
        Refusal::PartOfBlock { reference, block } => format!("write {reference} is part of a block that is in doubt as a whole; answer for write {block}"),
        Refusal::WriteIsPast(number) => format!("the flow has moved past write {number}, and no item waits for its answer"),
        Refusal::RowChanged { item, file, has_key: true } => format!(
            "the row of {item} has changed in {file}; resume with --items FILE to send the corrected rows, \
             or with --keep-items to send them as they were"
        ),
        Refusal::RowChanged { item, file, has_key: false } => format!(
            "{item} has changed in {file}; resume with --keep-items to send the rows as they were \
             (--items takes corrected rows only for a loop with `key`)"
        ),
        Refusal::NoKey => "--items matches rows by key, and this run has no loop with `key` and unresolved items".into(),
        Refusal::BadRow(cause) => format!("the corrected rows are refused: {cause}"),
        Refusal::UnsafeCorrection { item, reason } => format!("{item} cannot restart with a corrected row: {reason}"),
        Refusal::Table(cause) | Refusal::Unavailable(cause) => cause.clone(),
    }
}
