//! The form that answers a question, on a run's page and behind a signed link.

use crate::lang::{Lang, say};
use crate::layout::time;
use crate::web::{Answer, Refusal};
use maud::{Markup, html};
use retoma_flow::{Field, FieldType};
use retoma_machine::Question;
use retoma_runtime::AnswerRequest;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::HashMap;

/// The form as it was sent.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Entries(HashMap<String, String>);

impl Entries {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// A rejection needs no valid fields.
    pub fn create_request(&self, question: &Question, t: Lang) -> Answer<AnswerRequest> {
        let approved = self.get("approve").parse::<bool>().map_err(|_| {
            Refusal::invalid(t.say("Choose to approve or to reject.", "Escolha entre aprovar e rejeitar."))
        })?;
        let mut fields = Map::new();
        for field in question.fields.iter().filter(|_| approved) {
            fields.insert(field.name.clone(), self.read_field(field, t)?);
        }
        Ok(AnswerRequest {
            approved,
            fields,
            comment: Some(self.get("comment").replace("\r\n", "\n")),
            by: Some(self.get("by").into()),
        })
    }

    fn read_field(&self, field: &Field, t: Lang) -> Answer<Value> {
        let (text, label) = (self.get(&get_control_name(field)).trim(), &field.label);
        let has_decimal_comma = t == Lang::Portuguese && field.kind == FieldType::Number && field.choices.is_empty();
        let given = if has_decimal_comma { text.replace(',', ".") } else { text.into() };
        field.read_value(&given.into()).map_err(|_| {
            let advice = match field.kind {
                _ if text.is_empty() => t.say("it is required", "é obrigatório"),
                _ if !field.choices.is_empty() => t.say("choose one of the options", "escolha uma das opções"),
                FieldType::Text => t.say("the text is too long", "o texto é longo demais"),
                FieldType::Number => t.say(
                    "give a number without thousands separators, such as 1500 or 1.5",
                    "informe um número sem separador de milhares, como 1500 ou 1,5",
                ),
                FieldType::Boolean => t.say("choose yes or no", "escolha sim ou não"),
                FieldType::Date => t.say("give a date as YYYY-MM-DD", "informe uma data como AAAA-MM-DD"),
            };
            Refusal::invalid(format!("{label}: {advice}."))
        })
    }
}

/// The prefix keeps a field named `comment` or `action` apart from the form's own names.
fn get_control_name(field: &Field) -> String {
    format!("field.{}", field.name)
}

/// The inside of the form. `identity` says, or asks, who answers.
pub fn render(question: &Question, picture_url: &str, entries: &Entries, identity: Markup, t: Lang) -> Markup {
    let number = question.number;
    html! {
        // A disabled default button keeps Enter in a field from approving.
        button hidden disabled {}
        small {
            (question.flow) " · " (question.step)
            @if let Some(item) = &question.item { " · " (t.item_label(item)) }
            " · " (time(question.asked_at))
            @if let Some(deadline) = question.expires_at { " · " (t.say("open until ", "aberta até ")) (time(deadline)) }
        }
        p.question { (question.question) }
        @if question.has_picture {
            img src=(picture_url) alt=(say!(t, "The picture of question {number}", "A imagem da pergunta {number}"));
        }
        @for (index, field) in question.fields.iter().enumerate() {
            (render_field(field, &format!("field-{number}-{index}"), entries, t))
        }
        .field {
            label for={ "comment-" (number) } { (t.say("Comment", "Comentário")) }
            // A text area drops its first line break, so it is given one to drop.
            textarea id={ "comment-" (number) } name="comment" rows="1" { "\n" (entries.get("comment")) }
        }
        (identity)
        .actions {
            button.danger name="approve" value="false" formnovalidate { (t.say("Reject", "Rejeitar")) }
            button.primary name="approve" value="true" { (t.say("Approve", "Aprovar")) }
        }
    }
}

fn render_field(field: &Field, id: &str, entries: &Entries, t: Lang) -> Markup {
    let name = get_control_name(field);
    let options = match field.kind {
        FieldType::Boolean if field.choices.is_empty() => {
            vec![("true", t.say("yes", "sim")), ("false", t.say("no", "não"))]
        }
        _ => field.choices.iter().map(|choice| (choice.as_str(), choice.as_str())).collect(),
    };
    let entered = entries.get(&name);
    html! { .field {
        label for=(id) { (field.label) }
        @if options.is_empty() {
            input id=(id) name=(name) value=(entered) required[field.required] spellcheck="false"
                type=(if field.kind == FieldType::Date { "date" } else { "text" });
        } @else {
            select id=(id) name=(name) required[field.required] {
                option value="" { "—" }
                @for (value, label) in options { option value=(value) selected[value == entered] { (label) } }
            }
        }
        @if !field.required { small { (t.say("Optional.", "Opcional.")) } }
    } }
}
