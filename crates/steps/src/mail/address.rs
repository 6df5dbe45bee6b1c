//! Lists of mail addresses, as RFC 5322 has them and as people type them.

use lettre::message::Mailbox;

/// Takes `ana@example.com`, `"Silva, Ana" <ana@example.com>`, or several with commas or semicolons between them.
pub fn parse_mailboxes(text: &str) -> Result<Vec<Mailbox>, String> {
    let mailboxes = split_list(text.trim()).into_iter().map(parse_mailbox).collect::<Option<Vec<_>>>();
    mailboxes
        .filter(|mailboxes| !mailboxes.is_empty() && !text.trim().contains(['\r', '\n']))
        .ok_or_else(|| format!("`{}` is not a mail address such as `ana@example.com`", text.escape_debug()))
}

/// A separator counts only after an address, so that a name may hold one without quotes.
fn split_list(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut has_address) = (Vec::new(), 0, false);
    let (mut is_quoted, mut is_escaped, mut comment_depth) = (false, false, 0);
    for (index, c) in text.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' if comment_depth == 0 => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' => comment_depth += 1,
            ')' if comment_depth > 0 => comment_depth -= 1,
            _ if comment_depth > 0 => {}
            '@' => has_address = true,
            ',' | ';' if has_address || !may_start_name(text[start..index].trim()) => {
                parts.push(text[start..index].trim());
                (start, has_address) = (index + 1, false);
            }
            _ => {}
        }
    }
    parts.into_iter().chain([text[start..].trim()]).filter(|part| !part.is_empty()).collect()
}

/// `ana.example.com` is a mistyped address, which must not vanish into the next one's name.
fn may_start_name(text: &str) -> bool {
    let has_domain = text.rsplit_once('.').is_some_and(|(_, last_label)| last_label.len() > 1);
    !text.is_empty() && (!has_domain || text.contains(' '))
}

fn parse_mailbox(text: &str) -> Option<Mailbox> {
    let (name, address) = match text.rsplit_once('<') {
        Some((name, rest)) => (name.trim(), rest.split_once('>').filter(|(_, after)| !after.contains('@'))?.0),
        None => text
            .strip_suffix(')')
            .and_then(|rest| rest.split_once('('))
            .map_or(("", text), |(address, name)| (name, address)),
    };
    let name = match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        Some(quoted) => quoted.split("\\\\").map(|part| part.replace('\\', "")).collect::<Vec<_>>().join("\\"),
        // Two addresses with no separator between them must not become one with a name.
        None if name.contains('@') && name != address => return None,
        None => name.into(),
    };
    Some(Mailbox::new(Some(name).filter(|name| !name.is_empty()), address.trim().parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_address_is_not_taken_for_part_of_a_name() {
        assert!(parse_mailboxes("ana.example.com; Caio <c@example.com>").is_err());
        assert_eq!(parse_mailboxes("S.A., Financeiro <c@example.com>").map(|all| all.len()), Ok(1));
    }
}
