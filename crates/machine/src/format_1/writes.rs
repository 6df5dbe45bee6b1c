//! Converts writes. Format 1 kept only a digest in the frame of a write, and a record for each doubt.

use super::fibers::{Converter, convert_error};
use super::stored as old;
use crate::ledger::identity::compute_digest;
use crate::state::{Digest, Frame, ItemId, OpenWrite, Send, SendOutcome, Serial, WriteRecord};
use retoma_flow::StepId;
use serde_json::Value;

impl Converter<'_> {
    /// `phase` is given for the frame on top of a running stack.
    pub(super) fn convert_write(
        &mut self,
        frame: &old::Frame,
        outer: &[Frame],
        phase: Option<&old::Phase>,
    ) -> Option<Digest> {
        use old::Phase::{Judge, Pass, Perform, Report};
        // An idempotent write needs a record only so that its pass is counted.
        let is_passing = frame.keyed && matches!(phase, Some(Judge { .. } | Report(_) | Pass(_)));
        let identity = frame.write.clone().or(is_passing.then(|| "0".into()))?;
        let items: Vec<_> = outer.iter().filter_map(Frame::get_item_id).collect();
        let is_own = |write: &&OpenWrite| {
            write.sender == frame.serial
                || write.record.is_in_doubt()
                    && write.record.content.to_string() == identity
                    && write.record.items == items
        };
        if let Some(write) = self.current.resources.writes.iter().find(is_own) {
            return Some(write.record.id);
        }
        let is_sibling = |doubt: &old::Doubt| {
            doubt.items.iter().zip(&items).any(|(its, own)| its.0 == own.batch && its.1 != own.index)
        };
        let mut doubts =
            self.doubts.extract_if(identity.clone()..format!("{identity}/"), |_, doubt| !is_sibling(doubt));
        let doubt = doubts.next();
        drop(doubts);
        let mut write = match doubt {
            Some((key, doubt)) => self.convert_doubt(&key, &doubt, Some(frame.step)),
            None => {
                let outcome = match phase {
                    Some(Report(None) | Pass(_)) => SendOutcome::Applied,
                    Some(Perform | Judge { .. } | Report(_)) => SendOutcome::Sending,
                    _ if frame.wrote => SendOutcome::Sending,
                    _ => SendOutcome::Rejected,
                };
                let mut write = self.create_write(&identity, frame.serial, frame.step, items, outcome);
                write.record.is_idempotent = frame.write.is_none();
                write.holders = outer.iter().flat_map(Frame::get_serials).collect();
                self.writes.push(write.record.clone());
                write
            }
        };
        write.sender = frame.serial;
        write.holders.push(frame.serial);
        write.iterations.extend(outer.iter().filter_map(Frame::get_iteration_serial));
        self.current.resources.writes.push(write);
        self.current.resources.writes.last().map(|write| write.record.id)
    }

    fn create_write(
        &self,
        identity: &str,
        sender: Serial,
        step: StepId,
        items: Vec<ItemId>,
        outcome: SendOutcome,
    ) -> OpenWrite {
        let id = compute_digest(&(identity, sender));
        let record = WriteRecord {
            part_of: None,
            id,
            occurrence: id,
            content: Digest::try_from(identity.to_owned()).unwrap_or(id),
            number: self.writes.len() as u64 + 1,
            step: self.program.steps[step].name.clone(),
            item_label: items.last().map(|item| format!("item {}", item.index)),
            items,
            request: String::new(),
            key: None,
            shown_key: None,
            is_idempotent: false,
            send_count: 1,
            sends: vec![Send {
                at: 0,
                outcome,
                detail: Some("sent before the store had format 2".into()),
                resolution: None,
            }],
            error: None,
            output: None,
        };
        OpenWrite {
            passed_step: None,
            record,
            step,
            sender,
            holders: Vec::new(),
            iterations: Vec::new(),
            is_behind: false,
            is_revisited: false,
            has_unrecorded_siblings: false,
            checked_at: 0,
            checkpoint: None,
        }
    }

    pub(super) fn convert_doubt(&mut self, key: &str, doubt: &old::Doubt, step: Option<StepId>) -> OpenWrite {
        let find_by_name = || self.program.steps.iter().position(|step| doubt.error["step"] == *step.name);
        let items = doubt.items.iter().map(|(batch, index)| ItemId { batch: *batch, index: *index }).collect();
        let identity = key.split('.').next().unwrap_or(key);
        let mut write = self.create_write(
            identity,
            doubt.sender,
            step.or_else(find_by_name).unwrap_or(0),
            items,
            SendOutcome::Unknown,
        );
        write.record.error = convert_error(&Value::clone(&doubt.error).into()).ok();
        write.record.sends[0].at = write.record.error.as_ref().map_or(0, |error| error.timestamp);
        (write.holders, write.iterations) = (doubt.within.clone(), doubt.within.clone());
        self.writes.push(write.record.clone());
        write
    }
}
