//! The console's two languages. Each text is written in both where it is used, so neither can be missing.
//! Words that come from the engine are looked up, and stay English if they are not found.

use retoma_machine::{ItemStatus, Status};
use retoma_model::{Millis, duration};

type Glossary = &'static [(&'static str, &'static str)];

const KINDS: Glossary = &[
    ("script", "regra"),
    ("set", "definir"),
    ("append", "acrescentar"),
    ("message", "mensagem"),
    ("wait", "esperar"),
    ("throw", "erro"),
    ("assert", "conferir"),
    ("decision", "decisão"),
    ("block", "bloco"),
    ("for_each", "para cada"),
    ("while", "enquanto"),
    ("call", "chamar"),
    ("remember", "lembrar"),
    ("recall", "recordar"),
    ("ask", "perguntar"),
    ("respond", "responder"),
    ("parallel", "paralelo"),
    ("branch", "ramo"),
    ("route", "rota"),
    ("detour", "desvio"),
];

const CHOICES: Glossary = &[
    ("true", "sim"),
    ("false", "não"),
    ("step_error", "erro de etapa"),
    ("failed", "falhou"),
    ("terminated", "interrompida"),
    ("partial", "parcial"),
    ("succeeded", "concluída"),
    ("cancelled", "cancelada"),
    ("viewer", "leitor"),
    ("operator", "operador"),
    ("admin", "administrador"),
    ("added", "adicionado"),
    ("changed", "alterado"),
    ("removed", "removido"),
    ("command", "comando"),
    ("read", "leitura"),
    ("write", "escrita"),
    ("idempotent", "idempotente"),
    ("visible", "visível"),
    ("hidden", "oculto"),
    ("safe_error", "erro sem dúvida"),
    ("any_error", "qualquer erro"),
];

fn looked_up(glossary: Glossary, word: &str) -> &str {
    glossary.iter().find(|(english, _)| *english == word).map_or(word, |(_, portuguese)| portuguese)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lang {
    English,
    Portuguese,
}

impl Lang {
    /// The first language that we speak in a list such as `Accept-Language`.
    pub fn first_in(list: &str) -> Option<Self> {
        list.split(',').find_map(|tag| match tag.trim().get(..2)?.to_ascii_lowercase().as_str() {
            "en" => Some(Self::English),
            "pt" => Some(Self::Portuguese),
            _ => None,
        })
    }

    pub fn say<T>(self, english: T, portuguese: T) -> T {
        if self == Self::English { english } else { portuguese }
    }

    pub fn tag(self) -> &'static str {
        self.say("en", "pt-BR")
    }

    /// Such as `10 s` or `1 h 30 min`.
    pub fn duration(self, millis: Millis) -> String {
        let mut text = String::new();
        for c in duration::show(millis).chars() {
            if text.chars().last().is_some_and(|last| last.is_alphabetic() != c.is_alphabetic()) {
                text.push(' ');
            }
            text.push(if c == '.' { self.say('.', ',') } else { c });
        }
        text.split(' ').map(|word| if word == "m" { "min" } else { word }).collect::<Vec<_>>().join(" ")
    }

    pub fn status(self, status: Status) -> &'static str {
        match status {
            Status::Queued => self.say("Queued", "Na fila"),
            Status::Running => self.say("Running", "Em execução"),
            Status::Waiting => self.say("Waiting", "Aguardando"),
            Status::Succeeded => self.say("Succeeded", "Concluída"),
            Status::Failed => self.say("Failed", "Falhou"),
            Status::Terminated => self.say("Terminated", "Interrompida"),
            Status::Partial => self.say("Partial", "Parcial"),
            Status::Cancelled => self.say("Cancelled", "Cancelada"),
        }
    }

    pub fn item_status(self, status: ItemStatus) -> &'static str {
        match status {
            ItemStatus::Pending => self.say("Pending", "Pendente"),
            ItemStatus::Succeeded => self.say("Succeeded", "Concluído"),
            ItemStatus::Failed => self.say("Failed", "Falhou"),
            ItemStatus::InDoubt => self.say("In doubt", "Em dúvida"),
            ItemStatus::Skipped => self.say("Skipped", "Pulado"),
            ItemStatus::Discarded => self.say("Discarded", "Descartado"),
        }
    }

    /// Translates a label such as `key A-17` or `row 5`.
    pub fn item_label(self, label: &str) -> String {
        let (noun, rest) = label.split_once(' ').unwrap_or((label, ""));
        format!("{} {rest}", self.say(noun, looked_up(&[("key", "chave"), ("row", "linha")], noun)))
    }

    pub fn set_aside(self, count: u64) -> String {
        format!("{count} {}", self.say("set aside", if count == 1 { "separado" } else { "separados" }))
    }

    /// A kind of step. In English it is the key that the file has.
    pub fn kind(self, kind: &str) -> &str {
        self.say(
            kind,
            retoma_steps::find_kind(kind).map_or_else(|| looked_up(KINDS, kind), |kind| kind.portuguese_name),
        )
    }

    /// One of the values that a field offers.
    pub fn choice(self, value: &str) -> &str {
        self.say(value, looked_up(CHOICES, value))
    }

    /// A jump's word in a few plain ones. Anything else is a step's name.
    pub fn jump(self, word: &str) -> &str {
        match word {
            "next" => self.say("next step", "próxima etapa"),
            "next_item" => self.say("next item", "próximo item"),
            "break" => self.say("out of the loop", "sair do loop"),
            "finish" => self.say("finish", "concluir"),
            "terminate" => self.say("end with an error", "terminar com erro"),
            "retry" => self.say("back to the step", "voltar à etapa"),
            name => name,
        }
    }
}

/// `format!` in the reader's language.
macro_rules! say {
    ($lang:expr, $english:literal, $portuguese:literal) => {
        $lang.say(format!($english), format!($portuguese))
    };
}
pub(crate) use say;
