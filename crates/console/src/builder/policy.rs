//! The error panel's logic: what its fields hold, and what they write.

use super::fields::Posted;
use super::quantities::{format_duration, parse_duration};
use super::values::read_yaml;
use crate::lang::Lang;
use crate::yaml::write;
use retoma_flow::{Jump, Policy, Step, text_of};
use retoma_model::{Millis, duration};
use serde_json::{Map, Value, json};

const PERMANENT: &str = "error.permanent";
pub const PAGE_ACTIONS: [&str; 6] = ["reload", "back", "forward", "hover", "focus", "press"];

/// Where a step's behaviour on errors comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Written,
    FlowDefault,
    BuiltIn,
    /// It has no policy, and fails at its first error.
    Nowhere,
}

/// A jump or page action, such as `goto` and its target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Action {
    pub word: String,
    pub argument: String,
}

impl Action {
    pub fn of(written: &Value) -> Self {
        match written.as_object().and_then(|map| map.iter().next()) {
            Some((word, argument)) => Self { word: word.clone(), argument: text_of(argument).to_string() },
            None => Self { word: written.as_str().unwrap_or_default().into(), argument: String::new() },
        }
    }

    fn posted(form: &Posted, name: &str) -> Self {
        let word = form.text(name);
        let argument = match word.as_str() {
            "goto" => form.text(&format!("{name}_target")),
            "hover" | "focus" => form.text("selector"),
            "press" => form.text("key"),
            _ => String::new(),
        };
        Self { word, argument }
    }

    fn takes_argument(&self) -> bool {
        matches!(self.word.as_str(), "goto" | "hover" | "focus" | "press")
    }

    fn value(&self) -> Value {
        if self.takes_argument() { json!({&self.word: self.argument}) } else { json!(self.word) }
    }
}

/// The panel's fields. Those that it hides are empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Panel {
    /// Only the Total mode has it.
    pub each: Option<Action>,
    pub reset_on_success: bool,
    pub limit: u64,
    /// Only a policy that repeats the step has it.
    pub interval: Option<Millis>,
    pub at_limit: Action,
    pub stops_at_permanent: bool,
    /// Apart from permanent errors.
    pub fatal_if: String,
    pub backoff: String,
}

impl Panel {
    /// What a step does today, from its own `on_error` and the flow's default one.
    pub fn today(step: &Step, own: Option<&Value>, default: Option<&Value>) -> (Self, Origin) {
        match (own, &step.policy, default) {
            (Some(own), ..) => (Self::of(own), Origin::Written),
            (None, None, _) => (Self::of(&json!({"limit": 1})), Origin::Nowhere),
            (None, Some(policy), Some(default))
                if !policy.stops_at_permanent
                    && (policy.at_limit.jump == Jump::Fail) == (Self::of(default).at_limit.word == "fail") =>
            {
                (Self::of(default), Origin::FlowDefault)
            }
            (None, Some(policy), _) => {
                (Self { stops_at_permanent: policy.stops_at_permanent, ..Self::of(&json!({})) }, Origin::BuiltIn)
            }
        }
    }

    fn of(policy: &Value) -> Self {
        let each = policy.get("each").map(Action::of);
        let repeats = repeats(each.as_ref());
        let condition = policy.get("fatal_if").map(text_of).unwrap_or_default();
        let others = condition.trim().strip_prefix(PERMANENT).and_then(|rest| match rest {
            "" => Some(rest),
            _ => rest.strip_prefix(" || (")?.strip_suffix(')').filter(|inner| !inner.contains(['(', ')'])),
        });
        Self {
            stops_at_permanent: others.is_some(),
            reset_on_success: policy["reset_on_success"].as_bool().unwrap_or(each.is_none()),
            limit: text_of(&policy["limit"]).parse().unwrap_or(Policy::LIMIT),
            interval: repeats.then(|| duration::parse(&text_of(&policy["interval"])).unwrap_or(Policy::INTERVAL)),
            at_limit: Action::of(policy.get("at_limit").unwrap_or(&json!("fail"))),
            fatal_if: others.unwrap_or(condition.trim()).into(),
            backoff: policy.get("backoff").filter(|_| repeats).map(|b| write::one_line(b, false)).unwrap_or_default(),
            each,
        }
    }

    /// The error says what the fields still lack.
    pub fn posted(form: &Posted, t: Lang) -> Result<Self, &'static str> {
        let each = (form.text("mode") == "total").then(|| Action::posted(form, "each"));
        let (repeats, at_limit) = (repeats(each.as_ref()), Action::posted(form, "at_limit"));
        if let Some(action) = each.iter().chain([&at_limit]).find(|a| a.takes_argument() && a.argument.is_empty()) {
            return Err(match action.word.as_str() {
                "goto" => t.say("Choose the step to go to.", "Escolha a etapa de destino."),
                "press" => t.say("Say which key to press.", "Informe a tecla."),
                _ => t.say("Give the element's selector.", "Informe o seletor do elemento."),
            });
        }
        let no_seconds =
            t.say("The interval is a number of seconds, 0 or more.", "O intervalo é um número de segundos, 0 ou mais.");
        let no_limit = t.say("The limit is a whole number, 0 or more.", "O limite é um número inteiro, 0 ou mais.");
        let interval = repeats.then(|| parse_duration(&form.text("interval"), Some(1000), t).ok_or(no_seconds));
        Ok(Self {
            reset_on_success: form.text("reset_on_success") == "true",
            limit: form.text("limit").parse().map_err(|_| no_limit)?,
            interval: interval.transpose()?,
            stops_at_permanent: form.text("stops_at_permanent") == "true",
            fatal_if: form.text("fatal_if").trim().into(),
            backoff: if repeats { form.text("backoff").trim().into() } else { String::new() },
            each,
            at_limit,
        })
    }

    /// Refuses a choice that could never take effect.
    pub fn check(&self, t: Lang) -> Result<(), &'static str> {
        match self.each.is_some() && self.limit == 1 {
            true => Err(t.say(
                "With a limit of 1 the first error already reaches it, so “On each error” would never run. Raise the limit, or use 0.",
                "Com limite 1 o primeiro erro já estoura, e “A cada erro” nunca seria acionado. Aumente o limite, ou use 0.",
            )),
            false => Ok(()),
        }
    }

    /// The `on_error` that `old` becomes. A key is written only if it would otherwise mean something else.
    pub fn written(&self, old: &Value) -> Value {
        let (mut policy, before) = (old.as_object().cloned().unwrap_or_else(Map::new), Self::of(old));
        let mut put = |key: &str, is_unchanged: bool, value: Option<Value>| match value {
            _ if is_unchanged => {}
            Some(value) => drop(policy.insert(key.into(), value)),
            None => drop(policy.shift_remove(key)),
        };
        let (is_total, is_same_mode) = (self.each.is_some(), self.each.is_some() == before.each.is_some());
        // With one run, an interval is never used.
        let interval = self.interval.filter(|_| self.limit != 1);
        let is_same_interval = interval
            .map_or(before.limit == self.limit && is_same_mode && self.each == before.each, |millis| {
                millis == before.interval.unwrap_or(Policy::INTERVAL)
            });
        let reset = old["reset_on_success"].as_bool().unwrap_or(!is_total);
        let fatal_if = match (self.stops_at_permanent, self.fatal_if.as_str()) {
            (true, "") => PERMANENT.into(),
            (true, other) => format!("{PERMANENT} || ({other})"),
            (false, other) => other.into(),
        };
        let backoff = read_yaml(&self.backoff).unwrap_or_else(|_| json!(self.backoff));
        let is_same_fatal_if =
            (self.stops_at_permanent, &self.fatal_if) == (before.stops_at_permanent, &before.fatal_if);
        put("mode", is_same_mode, Some(json!(if is_total { "total" } else { "sequential" })));
        put("reset_on_success", self.reset_on_success == reset, Some(json!(self.reset_on_success)));
        put("each", self.each == before.each, self.each.as_ref().map(Action::value));
        put("limit", self.limit == before.limit && is_same_mode && old.is_object(), Some(json!(self.limit)));
        put("interval", is_same_interval, interval.map(|millis| json!(format_duration(millis))));
        put("at_limit", self.at_limit == before.at_limit, Some(self.at_limit.value()));
        put("fatal_if", is_same_fatal_if, (!fatal_if.is_empty()).then(|| json!(fatal_if)));
        put(
            "backoff",
            self.backoff == before.backoff && interval.is_some() || is_same_interval && interval.is_none(),
            (interval.is_some() && !self.backoff.is_empty()).then_some(backoff),
        );
        Value::Object(policy)
    }
}

fn repeats(each: Option<&Action>) -> bool {
    each.is_none_or(|each| PAGE_ACTIONS.contains(&each.word.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_changed_is_written() {
        let old = json!({"interval": "2m", "backoff": {"max": "1h"}, "fatal_if": "error.code == 401"});
        let new = Panel { limit: 5, stops_at_permanent: true, ..Panel::of(&old) }.written(&old);
        let fatal_if = "error.permanent || (error.code == 401)";
        assert_eq!(new, json!({"interval": "2m", "backoff": {"max": "1h"}, "fatal_if": fatal_if, "limit": 5}));
        assert_eq!(Panel::of(&new).fatal_if, "error.code == 401");
    }

    #[test]
    fn a_jump_on_each_error_drops_the_interval() {
        let form =
            Posted::of(&[("mode", "total"), ("each", "next"), ("limit", "0"), ("interval", "5"), ("at_limit", "fail")]);
        let written = Panel::posted(&form, Lang::English).unwrap().written(&json!({"interval": "5s"}));
        assert_eq!(written, json!({"mode": "total", "each": "next", "limit": 0}));
    }
}
