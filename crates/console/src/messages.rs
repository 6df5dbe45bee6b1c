//! The engine's warnings, errors and findings in Portuguese, by their codes. The engine itself speaks English.

use crate::lang::Lang;
use maud::{Markup, html};
use retoma_model::ErrorKind;
use retoma_model::truncate_text;
use serde_json::Value;
use std::collections::BTreeMap;

const MAX_ERROR_BYTES: usize = 1000;

fn get_warning_template(code: &str) -> Option<&'static str> {
    Some(match code {
        "no_page" => "não há página aberta, então a ação na página é pulada",
        "page_action_failed" => "a ação na página falhou: {error}",
        "verifying" => "a escrita pode ter acontecido, então `verify` confere: {error}",
        "found_failed" => "não foi possível avaliar `found`: {error}",
        "holds_doubt" => {
            "não é repetida, pois há nela uma escrita em dúvida; ponha `verify` ou `effect: idempotent` nessa escrita"
        }
        "fatal_if_failed" => "`fatal_if` é tomado como falso: {error}",
        "write_interrupted" => {
            "a execução parou enquanto esta etapa escrevia, então a escrita pode ou não ter acontecido"
        }
        "gate_closed" => "o portão está fechado, de novo em {wait}: {error}",
        "write_not_resent" => "a escrita {number} já teve efeito, então não é enviada de novo",
        "changed_write_not_resent" => {
            "a escrita {number} já teve efeito, então não é enviada de novo, embora o conteúdo agora seja outro"
        }
        "reply_unknown" => "a resposta desta escrita é desconhecida, então `{name}` só contém `success`",
        "not_successful" => "a última mensagem da tentativa não tem `success: true`",
        "retry_gave_up" => "o bloco desistiu, e a execução segue: {error}",
        "approval_not_skipped" => "só os aprovadores podem passar esta etapa, então ela pergunta de novo",
        "files_not_shared" => "a execução só pode continuar neste nó: {cause}",
        "source_failed" => "{error}; a requisição é repetida após o erro {count}",
        "unacknowledged" => {
            "um item foi concluído, mas sua mensagem não foi marcada nem movida; faça isso à mão: {error}"
        }
        "stale_report" => "o relatório está desatualizado: {error}",
        "key_held" => {
            "a execução {run} tem para esta chave uma escrita feita ou em dúvida, então o item não é enviado; conclua-o ou descarte-o lá"
        }
        "key_active" => {
            "a execução {run} está tratando esta chave, ou foi interrompida nela, então o item não é enviado; conclua-o ou descarte-o lá"
        }
        "key_respelled" => {
            "a execução {run} tem esta chave com outros zeros à esquerda, então o item não é enviado; reponha os zeros que a planilha tirou"
        }
        "discarded_after_write" => "{item} pode ter sido escrito, então as próximas execuções o pulam",
        "unknown_column" => "a origem não tem a coluna `{name}`, então ela é ignorada",
        "stale_output" => {
            "as etapas após o laço não são executadas de novo, então o que `{step}` escreveu ou enviou não inclui os itens repetidos"
        }
        "closed_items_differ" => {
            "linhas ignoradas por diferirem de itens já encerrados: {count}; a primeira tem {item}"
        }
        "finally_stopped" => {
            "`finally` foi parado, pois atingiu um limitador ou os {timeout} que o cancelamento lhe dá"
        }
        "saga_restarted" => "a saga foi compensada, então recomeça da primeira etapa, com novas chaves de idempotência",
        "compensation_skipped" => "um operador informa que esta etapa de uma compensação está feita",
        "signal_discarded" => "o sinal `{name}` chegou antes de a saga recomeçar, então é descartado",
        "signals_unconsumed" => "nenhuma etapa consumiu {count} dos sinais da execução: {names}",
        "saga_held" => "nada é compensado enquanto o resultado da etapa `{step}` for desconhecido",
        "saga_abandoned" => "o cancelamento é forçado, então os efeitos de uma saga permanecem",
        "cancel_compensates" => "a execução foi cancelada, e antes compensa sua saga",
        "already_responded" => "a execução já respondeu, então esta resposta não é enviada",
        "crash_loop" => "o processo caiu várias vezes seguidas na mesma etapa",
        _ => return None,
    })
}

pub fn translate_warning(text: &str, code: &str, parameters: &BTreeMap<String, String>, t: Lang) -> String {
    let Some(template) = t.say(None, get_warning_template(code)) else { return text.into() };
    let get_value =
        |name: &str| parameters.get(name).map(|value| if name == "item" { t.item_label(value) } else { value.clone() });
    // The names are the odd parts.
    let parts = template.split(['{', '}']).enumerate();
    parts.map(|(index, part)| get_value(part).filter(|_| index % 2 == 1).unwrap_or(part.into())).collect()
}

fn get_error_summary(kind: ErrorKind, code: &Value) -> Option<String> {
    let summary = match kind {
        ErrorKind::Http => match code.as_u64()? {
            200..300 => "A resposta foi considerada erro",
            300..400 => "O servidor redirecionou a requisição",
            401 | 403 => "O servidor negou o acesso",
            404 | 410 => "O servidor não encontrou o endereço",
            409 => "O servidor acusou um conflito",
            429 => "O servidor pediu menos requisições",
            400..500 => "O servidor recusou os dados",
            502..505 => "O servidor está indisponível",
            _ => "O servidor teve um erro interno",
        },
        ErrorKind::Network => "A conexão falhou",
        ErrorKind::Timeout => "O tempo se esgotou",
        ErrorKind::Element => "O elemento não foi encontrado ou não pôde ser usado",
        ErrorKind::NoPage => "Não há página aberta",
        ErrorKind::Browser => "O navegador falhou",
        ErrorKind::File => "Não foi possível usar o arquivo",
        ErrorKind::Mail => "O servidor de e-mail recusou a operação",
        ErrorKind::Exec => "O programa falhou",
        ErrorKind::Sql => "O banco de dados recusou o comando",
        ErrorKind::Script => "A regra deu erro",
        ErrorKind::Expression => "Uma expressão do fluxo não pôde ser avaliada",
        ErrorKind::Interrupted => "A execução foi interrompida",
        ErrorKind::NotSuccessful => "A tentativa não indicou sucesso",
        ErrorKind::Exhausted => "As tentativas se esgotaram",
        ErrorKind::Key => "Há um problema com a chave do item",
        ErrorKind::Rejected => "Uma pessoa rejeitou o pedido",
        // The flow's author wrote the text of a thrown error.
        ErrorKind::Thrown | ErrorKind::Internal => return None,
    };
    Some(if kind == ErrorKind::Http { format!("{summary} ({code})") } else { summary.into() })
}

/// In Portuguese, the original text follows a summary, since it has the details and the server's own words.
pub fn render_error(text: &str, kind: ErrorKind, code: &Value, t: Lang) -> Markup {
    let text = truncate_text(text, MAX_ERROR_BYTES);
    match t.say(None, get_error_summary(kind, code)) {
        Some(summary) => html! { (summary) ". " span.dim lang="en" { (text) } },
        None => html! { (text) },
    }
}

/// The Portuguese summary of one of `check`'s warnings.
pub fn get_finding_summary(code: &str) -> Option<&'static str> {
    Some(match code {
        "endless_cycle" => "Este ciclo de erros pode nunca terminar.",
        "unreachable_step" => "Esta etapa nunca é alcançada.",
        "unreachable_detour" => "Nada leva a este desvio.",
        "unset_variable" => "Esta variável é lida, mas nada a define.",
        "discarded_variable" => "Com `concurrency`, o valor desta variável é descartado ao fim de cada item.",
        "unquoted_placeholder" => "Sem aspas, o YAML lê este marcador como um mapa.",
        "unescaped_placeholder" => "Este valor entra sem ser escapado.",
        "placeholder_in_query" => "Marcadores não são expandidos no SQL: use parâmetros.",
        "selector_as_comment" => "Sem aspas, o YAML lê este seletor como comentário.",
        "unused_interval" => "Este intervalo nunca é usado.",
        "unbounded_repeat" => "Esta etapa pode repetir sem limite.",
        "default_limit_stops_batch" => "O limite padrão de erros pode parar o lote.",
        "page_action_without_page" => "Não há página aberta para esta ação.",
        "retry_never_succeeds" => "Este bloco nunca termina com sucesso.",
        "attempts_cannot_fit" => "As tentativas não cabem no limite.",
        "retry_reads_error" => "A nova tentativa lê o erro da anterior.",
        "repeated_write" => "Esta escrita pode ser repetida.",
        "masked_reply" => "Esta saída é a resposta do webhook, e nela os dados sensíveis são mascarados.",
        "late_reply" => "Quem chama o webhook fica sem resposta enquanto esta etapa espera.",
        "standing_effect" => "O efeito desta etapa permanece depois que a saga é desfeita.",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_stays_text_and_an_unknown_code_stays_english() {
        let parameters = [("error".into(), "{wait} error".into()), ("wait".into(), "5s".into())].into();
        let translate = |code| translate_warning("original", code, &parameters, Lang::Portuguese);
        assert_eq!(translate("gate_closed"), "o portão está fechado, de novo em 5s: {wait} error");
        assert_eq!(translate(""), "original");
    }

    #[test]
    fn every_warning_of_check_has_a_summary() {
        assert_eq!(retoma_flow::lint::CODES.into_iter().find(|code| get_finding_summary(code).is_none()), None);
    }
}
