//! The reason that a server gives in the body of a reply.

use serde_json::Value;

/// The fields in which servers give their reason, most specific first.
const REASON_FIELDS: [&str; 17] = [
    "error_description",
    "detail",
    "message",
    "mensagem",
    "msg",
    "reason",
    "motivo",
    "errors",
    "erros",
    "error",
    "erro",
    "description",
    "descricao",
    "faultstring",
    "fault",
    "title",
    "code",
];

/// On one line, and cut to about `max_bytes`.
pub fn get_server_reason(body: &Value, max_bytes: usize) -> Option<String> {
    let reason = find_reason(body)?.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(crate::truncate_text(&reason, max_bytes))
}

fn find_reason(body: &Value) -> Option<String> {
    let reason = match body {
        Value::String(page) if page.trim_start().starts_with('<') => {
            page.split_once("<title>")?.1.split('<').next()?.into()
        }
        Value::String(text) => text.clone(),
        Value::Array(reasons) => reasons.iter().filter_map(find_reason).collect::<Vec<_>>().join("; "),
        Value::Object(fields) => {
            let get_field = |name: &&str| {
                fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).and_then(|(_, value)| find_reason(value))
            };
            let describe_all = || {
                fields.iter().map(|(key, value)| {
                    format!(
                        "{key}: {}",
                        find_reason(value)
                            .unwrap_or_else(|| value.as_str().map_or_else(|| value.to_string(), String::from))
                    )
                })
            };
            REASON_FIELDS.iter().find_map(get_field).unwrap_or_else(|| describe_all().collect::<Vec<_>>().join("; "))
        }
        _ => return None,
    };
    (!reason.trim().is_empty()).then_some(reason)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_reason_is_found_in_common_bodies() {
        let cases = [
            (
                json!({"type": "about:blank", "title": "Invalid", "detail": "amount is negative"}),
                Some("amount is negative"),
            ),
            (json!({"error": {"code": "e1", "message": "no such payee"}}), Some("no such payee")),
            (json!({"errors": [{"Mensagem": "CNPJ inválido"}, {"msg": "UF"}]}), Some("CNPJ inválido; UF")),
            (json!({"errors": {"amount": ["must be positive"]}}), Some("amount: must be positive")),
            (json!("<html><title>502 Bad Gateway</title>"), Some("502 Bad Gateway")),
            (json!({}), None),
        ];
        for (body, expected) in cases {
            assert_eq!(find_reason(&body).as_deref(), expected, "{body}");
        }
    }
}
