//! A run's input, and the first request and reply of each step.

use crate::lang::{Lang, say};
use crate::layout::data;
use maud::{Markup, html};
use retoma_runtime::RunSamples;

pub fn render(samples: &RunSamples, t: Lang) -> Markup {
    html! {
        @if !samples.input.is_null() { h2 { (t.say("Input", "Entrada")) } (data(&samples.input)) }
        @if !samples.steps.is_empty() { h2 { (t.say("First request and reply of each step", "Primeira requisição e resposta de cada etapa")) } }
        @for exchange in &samples.steps { details {
            summary { (exchange.step) }
            @let parts = [
                (t.say("Request", "Requisição"), &exchange.request, exchange.request_item),
                (t.say("Reply", "Resposta"), &exchange.reply, exchange.reply_item),
            ];
            @for (title, value, item) in parts.into_iter().filter(|(_, value, _)| !value.is_null()) {
                small { (title) @if let Some(index) = item { (say!(t, " of item {index}", " do item {index}")) } }
                (data(value))
            }
        } }
    }
}
