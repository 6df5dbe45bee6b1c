//! `on_error`.

use super::Compiler;
use crate::yaml::Node;
use crate::{Backoff, Jump, Pause, Policy, Reaction, Written, parse_page_action};
use retoma_model::Millis;
use std::sync::Arc;

impl Compiler<'_> {
    pub(super) fn policy(&mut self, node: &Node) -> Arc<Policy> {
        let total = node.text_at("mode") == Some("total");
        let sequential = matches!(node.text_at("mode"), None | Some("sequential"));
        match node.entry("each") {
            Some(each) if sequential => {
                self.error(
                    each.key_span,
                    "`each` is refused in `sequential` mode, which always repeats the step",
                    "add `mode: total`",
                );
            }
            None if total => {
                self.error(node.span, "`mode: total` needs `each`", "say what each error does, such as `each: next`")
            }
            _ => {}
        }
        let each = node
            .get("each")
            .filter(|each| parse_page_action(each.to_json()).is_some())
            .map(|each| Reaction::Page(Box::new(self.field_with_selectors(each, &["hover", "focus"]))))
            .or_else(|| self.policy_jump(node, "each").map(Reaction::Jump));
        Arc::new(Policy {
            limit: node.number_at("limit").unwrap_or(Policy::LIMIT),
            reset_on_success: node.flag_at("reset_on_success").unwrap_or(!total),
            each: each.unwrap_or(Reaction::Repeat),
            at_limit: self.policy_jump(node, "at_limit").unwrap_or(Written { jump: Jump::Fail, span: node.span }),
            pause: pause(node, Policy::INTERVAL),
            fatal_if: self.expression_at(node, "fatal_if"),
            stops_at_permanent: false,
        })
    }

    /// The schema has refused `retry` here, and once is enough.
    fn policy_jump(&mut self, policy: &Node, key: &str) -> Option<Written> {
        self.jump_at(policy, key).filter(|written| written.jump != Jump::Retry)
    }
}

pub(super) fn pause(node: &Node, default: Millis) -> Pause {
    let backoff = node.get("backoff").map(|backoff| Backoff {
        factor: backoff.number_at("factor").unwrap_or(2.0),
        max: backoff.duration_at("max"),
        jitter: backoff.flag_at("jitter").unwrap_or(false),
    });
    Pause { interval: node.duration_at("interval").unwrap_or(default), backoff }
}
