//! Reads the transactions of an OFX statement, in version 1 (SGML, where values have no end tags) or 2 (XML).

use super::text::line_at;
use serde_json::{Value, json};
use std::collections::HashMap;

/// What can follow a name or a memo. Anything else in angle brackets is part of its text.
const TRANSACTION_TAGS: &str = "OFX BANKTRANLIST STMTTRN TRNTYPE DTPOSTED DTUSER DTAVAIL TRNAMT FITID CORRECTFITID CORRECTACTION \
    SRVRTID CHECKNUM REFNUM SIC PAYEEID NAME PAYEE ADDR1 EXTDNAME BANKACCTTO CCACCTTO MEMO IMAGEDATA CURRENCY ORIGCURRENCY INV401SOURCE";

/// The values of the open aggregates, by tag.
type Fields = HashMap<String, String>;

pub fn parse(text: &str) -> Result<Vec<Value>, String> {
    let (mut rows, mut statement, mut transaction) = (Vec::new(), Fields::new(), None::<(usize, Fields)>);
    let mut tags = list_tags(text).skip_while(|(_, tag, _)| tag != "OFX").peekable();
    tags.peek().ok_or("it has no `<OFX>` tag")?;
    for (offset, tag, value) in tags {
        if let Some((start, fields)) =
            transaction.take_if(|_| matches!(&*tag, "STMTTRN" | "/STMTTRN" | "/BANKTRANLIST" | "/OFX"))
        {
            let describe = |cause| format!("the transaction at line {} {cause}", line_at(text.bytes(), start as u64));
            rows.push(create_row(&fields, &statement).map_err(describe)?);
        }
        match (&*tag, &mut transaction) {
            ("/OFX", _) if text[offset..].to_ascii_uppercase().contains("<OFX>") => statement.clear(),
            ("/OFX", _) => return Ok(rows),
            ("STMTTRN", _) => transaction = Some((offset, Fields::new())),
            ("STMTRS" | "CCSTMTRS", _) => statement.clear(),
            ("SEVERITY", _) if value == "ERROR" => {
                return Err("it reports an error of the bank in place of a statement".into());
            }
            (_, Some((_, fields))) => _ = fields.entry(tag).or_insert(value),
            (_, None) => _ = statement.insert(tag, value),
        }
    }
    Err("it ends before `</OFX>`, so it is not whole".into())
}

/// Each tag in upper case, with its offset and the text after it. Banks leave `<` and `&` unescaped.
fn list_tags(text: &str) -> impl Iterator<Item = (usize, String, String)> {
    let parse_tag = |(offset, _): (usize, &str)| {
        let rest = &text[offset + 1..];
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"/._".contains(c))?;
        (length > 0 && rest[length..].starts_with('>')).then(|| (offset, &rest[..length]))
    };
    let mut is_in_text = false;
    let is_tag = move |(_, name): &(usize, &str)| {
        let name = name.to_ascii_uppercase();
        let is_tag = !is_in_text
            || name.contains('.')
            || TRANSACTION_TAGS.split(' ').any(|tag| tag == name.trim_start_matches('/'));
        is_in_text = if is_tag { name == "MEMO" || name == "NAME" } else { is_in_text };
        is_tag
    };
    let mut tags = text.match_indices('<').filter_map(parse_tag).filter(is_tag).peekable();
    std::iter::from_fn(move || {
        let (offset, name) = tags.next()?;
        let value = text[offset + name.len() + 2..tags.peek().map_or(text.len(), |(next, _)| *next)].trim();
        let value = match value.strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>")) {
            Some(literal) => literal.into(),
            None => quick_xml::escape::unescape(value).unwrap_or(value.into()),
        };
        Some((offset, name.to_ascii_uppercase(), value.into()))
    })
}

fn create_row(transaction: &Fields, statement: &Fields) -> Result<Value, String> {
    let [own, shared] =
        [transaction, statement].map(|fields| move |tag: &str| fields.get(tag).map_or("", String::as_str));
    let date = own("DTPOSTED").get(..8).and_then(|day| jiff::civil::Date::strptime("%Y%m%d", day).ok());
    // Some banks add balance lines with no id and no real date.
    let date = date.filter(|date| date.year() >= 1900).map(|date| date.to_string());
    if date.is_none() && !own("FITID").is_empty() {
        return Err(format!("has the DTPOSTED `{}`, which is not a date such as 20260131", own("DTPOSTED")));
    }
    let amount = parse_amount(own("TRNAMT"))
        .ok_or_else(|| format!("has the TRNAMT `{}`, which is not an amount", own("TRNAMT")))?;
    Ok(json!({
        "id": own("FITID"),
        "type": own("TRNTYPE"),
        "date": date,
        "amount": amount,
        "name": own("NAME"),
        "memo": own("MEMO"),
        "check_number": own("CHECKNUM"),
        "reference": own("REFNUM"),
        "bank": shared("BANKID"),
        "branch": shared("BRANCHID"),
        "account": shared("ACCTID"),
        "currency": shared("CURDEF"),
    }))
}

/// OFX allows either decimal mark and no thousands separator, which some banks write before the other mark.
fn parse_amount(text: &str) -> Option<serde_json::Number> {
    let (sign, digits) = text.strip_prefix('-').map_or(("", text.trim_start_matches('+')), |rest| ("-", rest));
    let (whole, fraction) = digits.rsplit_once(['.', ',']).unwrap_or((digits, ""));
    let whole = whole.trim().replace(if digits[whole.len()..].starts_with(',') { '.' } else { ',' }, "");
    let is_number = [&whole, fraction].concat().parse::<u128>().is_ok();
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{sign}{:0>1}{point}{fraction}", whole.trim_start_matches('0')).parse().ok().filter(|_| is_number)
}
