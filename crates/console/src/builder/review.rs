//! The dialog that shows a change before it is saved.

use super::draft::Draft;
use crate::lang::{Lang, say};
use crate::layout::{close_button, with_code};
use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};
use std::time::Duration;

const CONTEXT_LINES: usize = 3;
/// After this long, the diff settles for one that is not the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// What someone else has done to the file since the form was opened.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherChange {
    None,
    Merged,
    Conflicting,
}

pub struct Review {
    pub old: Draft,
    pub new: Draft,
    pub other_change: OtherChange,
    /// Why the server would not serve the new text, although it compiles.
    pub refusal: Option<String>,
    /// Each step that can run more often than before, with that number if it has a limit.
    pub multiplied: Vec<(String, Option<u64>)>,
}

impl Review {
    pub fn is_invalid(&self) -> bool {
        self.new.compiled.has_errors() || self.refusal.is_some()
    }

    pub fn render(&self, t: Lang) -> Markup {
        let (old, new) = (&self.old.source().text, &self.new.source().text);
        let (title, can_save) = match () {
            () if self.is_invalid() => (
                t.say(
                    "This cannot be saved: the flow would be invalid",
                    "Não é possível salvar: o fluxo ficaria inválido",
                ),
                false,
            ),
            () if old == new => (t.say("Nothing to save", "Nada a salvar"), false),
            () => (t.say("Review the change", "Revise a alteração"), true),
        };
        let is_conflict = self.other_change == OtherChange::Conflicting;
        html! {
            h2 { (title) }
            p.dim { (self.old.source().path.file_name().unwrap_or_default().display()) }
            @match self.other_change {
                OtherChange::None => {}
                OtherChange::Merged => p.notice.busy { (t.say(
                    "Someone else has changed this file since you opened it. Their change is kept, and yours is added to it.",
                    "Outra pessoa alterou este arquivo desde que você o abriu. A alteração dela fica, e a sua é somada.",
                )) },
                OtherChange::Conflicting => p.notice.bad { (t.say(
                    "Someone else has changed the same lines since you opened the file. Saving would undo their change, as \
                     shown below. If you close this, what you typed is still in the form.",
                    "Outra pessoa alterou as mesmas linhas desde que você abriu o arquivo. Salvar desfaz a alteração dela, \
                     como mostrado abaixo. Se você fechar, o que digitou continua no formulário.",
                )) },
            }
            @if let Some(refusal) = &self.refusal { p.notice.bad { (with_code(refusal)) } }
            @for (step, count) in &self.multiplied {
                @let count = count.map_or("∞".into(), |count| count.to_string());
                p.notice.warn { (say!(
                    t,
                    "{step} can now run up to {count} times, since its own attempts multiply with those around it.",
                    "{step} passa a poder executar até {count} vezes, pois suas tentativas se multiplicam pelas externas."
                )) }
            }
            (self.new.findings(None, t))
            (render_diff(old, new))
            .actions.sticky {
                (close_button(t))
                @if can_save {
                    button.primary[!is_conflict].danger[is_conflict] data-confirm=(self.old.revision()) autofocus[!is_conflict] {
                        @if is_conflict { (t.say("Save over their change", "Salvar por cima")) } @else { (t.say("Save", "Salvar")) }
                    }
                }
            }
        }
    }
}

pub fn render_diff(old: &str, new: &str) -> Markup {
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
    html! { @for group in diff.grouped_ops(CONTEXT_LINES) {
        .diff { @for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            @let line = html! {
                span { @if let Some(index) = change.new_index() { (index + 1) } } code { (change.value().trim_end()) }
            };
            @match change.tag() {
                ChangeTag::Equal => div { (line) },
                ChangeTag::Delete => del { (line) },
                ChangeTag::Insert => ins { (line) },
            }
        } }
    } }
}
