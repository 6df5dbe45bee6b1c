//! Rewrites a condition of paths, literals and operators, so that `<` and its kin throw where JavaScript would be false
//! for lack of a number.

use super::expression::{Expression, Key, Member, ORDERINGS};
use retoma_model::json_text;

/// Returns `None` if the condition orders nothing, or has any other syntax, such as a call.
pub fn guard_orderings(source: &str) -> Option<String> {
    Some(write_guarded(&Expression::parse(source)?)).filter(|guarded| guarded.contains("__order("))
}

fn write_guarded(expression: &Expression) -> String {
    match expression {
        Expression::Atom(source) => source.clone(),
        Expression::Group(inner) => format!("({})", write_guarded(inner)),
        Expression::Unary(operator, operand) => format!("{operator} {}", write_guarded(operand)),
        Expression::Binary(operator, operands) => {
            let [left, right] = operands.each_ref().map(|(operand, _)| write_guarded(operand));
            let sources = operands.each_ref().map(|(_, source)| json_text(source)).join(", ");
            match ORDERINGS.contains(operator) {
                true => format!("__order({left}, '{operator}', {right}, {sources})"),
                false => format!("{left} {operator} {right}"),
            }
        }
        Expression::Conditional(parts) => {
            let [condition, if_true, if_false] = parts.each_ref().map(write_guarded);
            format!("{condition} ? {if_true} : {if_false}")
        }
        Expression::Members(base, members) => {
            write_guarded(base) + &String::from_iter(members.iter().map(write_member))
        }
    }
}

fn write_member(Member { is_optional, key }: &Member) -> String {
    match key {
        Key::Name(name) => format!("{}{name}", if *is_optional { "?." } else { "." }),
        Key::Computed(key) => format!("{}[{}]", if *is_optional { "?." } else { "" }, write_guarded(key)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ordering_is_guarded_with_its_own_operands() {
        assert_eq!(
            guard_orderings("a.b['>'] * 1.5 >= -2 && !(c?.[0] < d) == true").unwrap(),
            r#"__order(a.b['>'] * 1.5, '>=', - 2, "a.b['>'] * 1.5", "-2") && ! (__order(c?.[0], '<', d, "c?.[0]", "d")) == true"#
        );
    }

    #[test]
    fn any_other_syntax_is_left_to_javascript() {
        for source in ["a == 1", "f(a) > 1", "a.some(x => x > 1)", "a >> 1 > 0", "typeof a > 'b'", "a < b < c", "/>/.x"]
        {
            assert_eq!(guard_orderings(source), None, "{source}");
        }
    }
}
