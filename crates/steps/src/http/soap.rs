//! SOAP 1.1 and 1.2: the envelope of a request, and the body or the Fault of a reply.

use super::config::{Http, Parse};
use crate::config::{Many, Text, text_of};
use retoma_model::{ErrorKind, Failure, HttpReply, Rejection, describe_type, get_server_reason, xml};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const MAX_REASON_BYTES: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Soap {
    /// The content of the SOAP `Body` element: a map of elements, or an XML string.
    #[schemars(extend("format" = "xml"))]
    body: Value,
    /// The content of the SOAP `Header` element: a map of elements, or an XML string.
    #[serde(default)]
    #[schemars(extend("format" = "xml"))]
    header: Value,
    /// The SOAP action.
    #[serde(default)]
    action: Text,
    /// The SOAP version: `1.1` (the default) or `1.2`.
    version: Option<Text>,
}

/// Turns `soap` into the method, headers and body that it stands for.
pub fn expand(soap: Soap, config: &mut Http) -> Result<(), Failure> {
    let action = soap.action.trim_matches('"').replace('\\', "\\\\").replace('"', "\\\"");
    let (namespace, headers) = match soap.version.as_deref().unwrap_or("1.1") {
        "1.1" => (
            "http://schemas.xmlsoap.org/soap/envelope/",
            vec![("Content-Type", "text/xml; charset=utf-8".into()), ("SOAPAction", format!("\"{action}\""))],
        ),
        "1.2" => {
            let action = if action.is_empty() { action } else { format!("; action=\"{action}\"") };
            (
                "http://www.w3.org/2003/05/soap-envelope",
                vec![("Content-Type", format!("application/soap+xml; charset=utf-8{action}"))],
            )
        }
        other => return Err(Failure::expression(format!("`http.soap.version` is `{other}`, and must be 1.1 or 1.2"))),
    };
    for (name, value) in headers {
        if !config.headers.0.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
            config.headers.0.push((name.into(), Many(vec![Text(value)])));
        }
    }
    let header = if soap.header.is_null() { String::new() } else { write_part("Header", &soap.header)? };
    let body = write_part("Body", &soap.body)?;
    config.body = Some(format!("<soap:Envelope xmlns:soap=\"{namespace}\">{header}{body}</soap:Envelope>").into());
    config.method.get_or_insert_with(|| Text("POST".into()));
    config.parse = Some(Parse::Xml);
    Ok(())
}

/// Text goes in unchanged, so that a signature in it stays valid.
fn write_part(name: &str, content: &Value) -> Result<String, Failure> {
    let inner = match content {
        Value::Object(elements) => xml::write_content(elements, &["soap"]),
        Value::String(text) => {
            let text = text.trim_start_matches('\u{feff}').trim();
            let text =
                text.strip_prefix("<?xml ").and_then(|rest| rest.split_once("?>")).map_or(text, |(_, rest)| rest);
            let is_sound = xml::parse(&format!("<{name}>{text}</{name}>"), &xml::ParseOptions::default());
            is_sound.map(|_| text.into()).map_err(|cause| format!("its XML is bad: {cause}"))
        }
        other => Err(format!("it is {}, not a map or XML text", describe_type(other))),
    };
    let inner = inner.map_err(|cause| Failure::expression(format!("`http.soap.{}`: {cause}", name.to_lowercase())))?;
    Ok(format!("<soap:{name}>{inner}</soap:{name}>"))
}

/// Replaces the envelope of a reply with the content of its `Body`, and makes a Fault an error.
pub fn open_reply(result: Result<Value, Failure>, request: &str) -> Result<Value, Failure> {
    let mut output = match result {
        Ok(output) => output,
        Err(failure) => {
            let fault = failure.body.pointer("/Envelope/Body/Fault").cloned();
            return Err(match fault {
                Some(fault) => describe_fault(fault, request, failure),
                None => failure,
            });
        }
    };
    let status = output["status"].as_u64().unwrap_or_default() as u16;
    let failure = Failure { code: status.into(), ..Failure::new(ErrorKind::Http, "") };
    match output["body"].pointer_mut("/Envelope/Body").map(Value::take) {
        Some(mut body) if body.get("Fault").is_some() => {
            let reply = Some(Box::new(HttpReply { status, headers: output["headers"].take(), is_refusal: true }));
            return Err(describe_fault(body["Fault"].take(), request, Failure { reply, ..failure }));
        }
        Some(body) => output["body"] = body,
        // An operation without an output answers 202 with no body.
        None if output["body"].is_null() => {}
        None => {
            let text = format!("{request} answered {status}, but its body is no SOAP envelope");
            return Err(Failure { text, body: output["body"].take(), ..failure.maybe_done() });
        }
    }
    Ok(output)
}

/// Many services blame the server for an error in the data, so no Fault is repeated by default.
fn describe_fault(fault: Value, request: &str, failure: Failure) -> Failure {
    let find_text = |pointers: [&str; 2]| {
        let field = pointers.iter().find_map(|pointer| fault.pointer(pointer))?;
        let field = field.get(0).unwrap_or(field);
        text_of(field.get("#text").unwrap_or(field)).map(String::from)
    };
    let code = find_text(["/faultcode", "/Code/Value"]).unwrap_or_default();
    let reason =
        get_server_reason(&find_text(["/faultstring", "/Reason/Text"]).into(), MAX_REASON_BYTES).unwrap_or_default();
    let is_ours = ["Client", "Sender", "MustUnderstand", "VersionMismatch"].iter().any(|name| code.contains(name));
    Failure {
        text: format!("{request} answered the SOAP Fault `{code}`: {reason}"),
        permanent: failure.retry_after.is_none(),
        maybe_done: false,
        rejection: if is_ours { Rejection::Stated } else { Rejection::Presumed },
        body: fault,
        ..failure
    }
}
