//! `triggers.webhook`, and `respond`.

use super::Compiler;
use crate::template::Builder;
use crate::yaml::Node;
use crate::{Diagnostic, HeaderScheme, Program, Reply, Scheme, Signature, Template, Webhook};
use retoma_model::{MediaType, Millis, WorkKind};
use serde::de::DeserializeOwned;
use serde_json::json;

const TOLERANCE: Millis = 300_000;
const HEADER_OPTIONS: [&str; 6] = ["header", "prefix", "algorithm", "encoding", "timestamp_header", "content"];

fn read_choice<T: DeserializeOwned + Default>(node: &Node, key: &str) -> T {
    node.text_at(key).and_then(|text| serde_json::from_value(text.into()).ok()).unwrap_or_default()
}

impl Compiler<'_> {
    pub(super) fn compile_webhook(&mut self, node: &Node) -> Webhook {
        let secret = node.text_at("secret").map(String::from);
        if (secret.is_some() || node.get("signature").is_some()) == node.flag_at("public").unwrap_or(false) {
            self.error(node.span, "`webhook` needs either `secret`, `signature` or `public: true`", "");
        }
        let methods = node.get("methods").map_or_else(|| vec!["POST".into()], |_| node.texts_at("methods"));
        let key = node.get("key").map(|key| self.field(key));
        if let Some(key) = key.as_ref().filter(|key| key.literal().is_some()) {
            let text = "`key` has no placeholder, so every delivery would be the same run";
            self.error(key.span, text, "take it from the request, as in `key: \"{{ input.id }}\"`");
        }
        if let Some((reply, _)) = node.entry("reply").zip(node.get("respond")) {
            self.error(reply.key_span, "`webhook` takes either `reply` or `respond`", "");
        }
        Webhook {
            signature: node.get("signature").map(|signature| self.compile_signature(signature, &methods)),
            reply: match (node.get("respond"), node.text_at("reply")) {
                (Some(response), _) => Reply::Custom(Box::new(self.compile_response(response))),
                (None, Some("accepted")) => Reply::Accepted,
                (None, _) => Reply::Output,
            },
            secret,
            methods,
            key,
        }
    }

    fn compile_signature(&mut self, node: &Node, all_methods: &[String]) -> Signature {
        let scheme = match node.text_at("scheme") {
            Some("github") => Scheme::Header(HeaderScheme {
                header: "X-Hub-Signature-256".into(),
                prefix: "sha256=".into(),
                ..HeaderScheme::default()
            }),
            Some("stripe") => Scheme::Stripe,
            Some("mercado_pago") => Scheme::MercadoPago,
            Some(_) => Scheme::StandardWebhooks,
            None => Scheme::Header(self.compile_header_scheme(node)),
        };
        for option in HEADER_OPTIONS.iter().filter_map(|key| node.get("scheme").and(node.entry(key))) {
            self.error(option.key_span, format!("`scheme` already sets `{}`", option.key), "remove one of them");
        }
        let methods = node.get("methods").map_or_else(|| all_methods.to_vec(), |_| node.texts_at("methods"));
        if let Some(list) = node.get("methods").filter(|_| all_methods.iter().all(|method| !methods.contains(method))) {
            self.error(list.span, "none of the webhook's `methods` would be signed", "");
        }
        Signature {
            secret: node.text_at("secret").unwrap_or_default().into(),
            scheme,
            tolerance: Some(node.duration_at("tolerance").unwrap_or(TOLERANCE)).filter(|tolerance| *tolerance > 0),
            methods,
        }
    }

    fn compile_header_scheme(&mut self, node: &Node) -> HeaderScheme {
        if node.get("header").is_none() {
            self.error(node.span, "`signature` needs `header` or `scheme`", "");
        }
        let timestamp_header = node.text_at("timestamp_header").map(String::from);
        let default = if timestamp_header.is_some() { "{timestamp}.{body}" } else { "{body}" };
        let content = node.text_at("content").unwrap_or(default);
        if content.matches("{body}").count() != 1 || content.contains("{timestamp}") != timestamp_header.is_some() {
            let text = "`content` must hold `{body}` once, and `{timestamp}` exactly if there is a `timestamp_header`";
            self.error(node.get("content").unwrap_or(node).span, text, "");
        }
        let (before, after) = content.split_once("{body}").unwrap_or_default();
        HeaderScheme {
            header: node.text_at("header").unwrap_or_default().into(),
            prefix: node.text_at("prefix").unwrap_or_default().into(),
            algorithm: read_choice(node, "algorithm"),
            encoding: read_choice(node, "encoding"),
            timestamp_header,
            around_body: (before.into(), after.into()),
        }
    }

    /// Placeholders in a text body are escaped as its `Content-Type` needs.
    pub(super) fn compile_response(&mut self, node: &Node) -> Template {
        let kind = WorkKind {
            get_content_format: |config| MediaType::from_config(config).get_format(),
            ..WorkKind::new("respond", json!({"properties": {"body": {"format": "content"}}}))
        };
        Builder::new(node, self.syntax, &mut self.problems).config(node, &kind)
    }
}

pub fn check_responses(program: &Program, problems: &mut Vec<Diagnostic>) {
    let answers_first = program.settings.webhook.as_ref().is_some_and(|hook| !matches!(hook.reply, Reply::Output));
    if let Some(step) = program.first_of_kind("respond").filter(|_| answers_first) {
        let problem = Diagnostic::error(step.head, "the webhook has answered its caller before this step");
        problems.push(problem.help("remove `reply` or `respond` from `triggers.webhook`".to_owned()));
    }
}
