//! The state machine of a write. Its status derives from its sends.

use crate::state::{ItemId, Resolution, Send, SendOutcome, Verdict, WriteRecord, WriteStatus};
use retoma_model::Millis;

const MAX_LISTED_SENDS: usize = 20;

impl Send {
    /// The outcome, after any resolution.
    fn get_resolved_outcome(&self) -> SendOutcome {
        match self.resolution.as_ref().map(|resolution| resolution.verdict) {
            Some(Verdict::Applied) => SendOutcome::Applied,
            Some(Verdict::NotApplied) => SendOutcome::Rejected,
            None => self.outcome,
        }
    }
}

impl WriteStatus {
    pub const ALL: [Self; 5] = [Self::Sending, Self::Applied, Self::Rejected, Self::InDoubt, Self::Unknown];

    pub fn as_str(self) -> &'static str {
        ["sending", "applied", "rejected", "in_doubt", "unknown"][self as usize]
    }
}

impl WriteRecord {
    pub fn get_status(&self) -> WriteStatus {
        let has_outcome = |outcome| self.sends.iter().any(|send| send.get_resolved_outcome() == outcome);
        match self.get_last_outcome() {
            Some(SendOutcome::Sending) => WriteStatus::Sending,
            Some(SendOutcome::Unknown) if !self.is_idempotent => WriteStatus::InDoubt,
            _ if has_outcome(SendOutcome::Applied) => WriteStatus::Applied,
            _ if has_outcome(SendOutcome::Unknown) => WriteStatus::Unknown,
            _ => WriteStatus::Rejected,
        }
    }

    pub fn get_last_outcome(&self) -> Option<SendOutcome> {
        self.sends.last().map(Send::get_resolved_outcome)
    }

    pub fn get_last_resolution(&self) -> Option<&Resolution> {
        self.sends.iter().rev().find_map(|send| send.resolution.as_ref())
    }

    pub fn is_in_doubt(&self) -> bool {
        self.get_status() == WriteStatus::InDoubt
    }

    /// Whether a send has had an unknown outcome. The key never changes after that, even once it is resolved.
    pub fn is_key_pinned(&self) -> bool {
        self.sends.iter().any(|send| send.outcome == SendOutcome::Unknown)
    }

    /// Names the write and its last send, as in `17.2`. An answer to an earlier send is stale.
    pub fn get_reference(&self) -> String {
        format!("{}.{}", self.number, self.send_count)
    }

    /// Whether it belongs to another item of one of these batches. Equal items of one batch are different items.
    pub fn is_of_sibling(&self, items: &[ItemId]) -> bool {
        self.items.iter().zip(items).any(|(own, other)| own.batch == other.batch && own.index != other.index)
    }

    pub fn begin_send(&mut self, at: Millis) {
        if self.sends.len() >= MAX_LISTED_SENDS {
            let classify = |send: &Send| (send.outcome, send.get_resolved_outcome());
            let is_repeated = |index: &usize| {
                self.sends[index + 1..].iter().any(|later| classify(later) == classify(&self.sends[*index]))
            };
            if let Some(index) = (0..self.sends.len()).find(is_repeated) {
                self.sends.remove(index);
            }
        }
        self.send_count += 1;
        self.sends.push(Send { at, outcome: SendOutcome::Sending, detail: None, resolution: None });
        self.error = None;
    }

    /// Sets the outcome of the last send. A send that an interruption left unknown can still learn its outcome.
    pub fn finish_send(&mut self, outcome: SendOutcome, detail: Option<String>) {
        if let Some(send) = self.sends.last_mut() {
            (send.outcome, send.detail, send.resolution) = (outcome, detail, None);
        }
    }

    pub fn resolve(&mut self, resolution: Resolution) {
        if let Some(send) = self.sends.last_mut() {
            send.resolution = Some(resolution);
        }
        self.error = None;
    }
}

#[cfg(test)]
mod tests {
    use super::SendOutcome::*;
    use super::*;
    use crate::state::Digest;

    fn create_write(is_idempotent: bool, outcomes: &[SendOutcome]) -> WriteRecord {
        let mut write = WriteRecord {
            id: Digest(1),
            occurrence: Digest(2),
            content: Digest(3),
            number: 7,
            step: "pay".into(),
            items: vec![ItemId { batch: 1, index: 4 }],
            item_label: None,
            part_of: None,
            request: String::new(),
            key: None,
            shown_key: None,
            is_idempotent,
            send_count: 0,
            sends: Vec::new(),
            error: None,
            output: None,
        };
        for outcome in outcomes {
            write.begin_send(0);
            write.finish_send(*outcome, None);
        }
        write
    }

    #[test]
    fn the_status_derives_from_all_sends() {
        let get_status = |is_idempotent, outcomes: &[_]| create_write(is_idempotent, outcomes).get_status();
        assert_eq!(get_status(false, &[Rejected, Sending]), WriteStatus::Sending);
        assert_eq!(get_status(false, &[Rejected, Rejected]), WriteStatus::Rejected);
        assert_eq!(get_status(false, &[Applied, Rejected]), WriteStatus::Applied);
        assert_eq!(get_status(false, &[Applied, Unknown]), WriteStatus::InDoubt);
        assert_eq!(get_status(true, &[Unknown, Rejected]), WriteStatus::Unknown);
        assert_eq!(get_status(true, &[Unknown, Applied]), WriteStatus::Applied);
    }

    #[test]
    fn a_resolution_ends_the_doubt_and_leaves_the_key_pinned() {
        for (verdict, expected) in
            [(Verdict::Applied, WriteStatus::Applied), (Verdict::NotApplied, WriteStatus::Rejected)]
        {
            let mut write = create_write(false, &[Rejected, Unknown]);
            write.resolve(Resolution { verdict, operator: None, at: 0 });
            assert_eq!((write.get_status(), write.is_key_pinned()), (expected, true));
        }
        assert!(!create_write(false, &[Rejected]).is_key_pinned());
    }

    #[test]
    fn a_long_list_of_sends_keeps_each_kind_of_outcome() {
        let write = create_write(true, &[&[Unknown], &[Rejected; 1000][..]].concat());
        assert_eq!((write.sends.len(), write.get_reference().as_str()), (MAX_LISTED_SENDS, "7.1001"));
        assert_eq!((write.get_status(), write.is_key_pinned()), (WriteStatus::Unknown, true));
    }

    #[test]
    fn only_another_index_of_the_same_batch_is_a_sibling() {
        let is_of_sibling = |batch, index| create_write(false, &[]).is_of_sibling(&[ItemId { batch, index }]);
        assert_eq!([is_of_sibling(1, 5), is_of_sibling(1, 4), is_of_sibling(2, 5)], [true, false, false]);
    }
}
