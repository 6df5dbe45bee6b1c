//! The three patterns of error handling, built through the screens alone, in Portuguese.

use crate::harness::on_sqlite;
use crate::screen::Screen;
use crate::support::Sandbox;
use retoma_testkit::{MailSecurity, MailServer, Reply, Upstream};
use serde_json::json;

const MODE: &str = "Modo de Tratamento de Erros nesta Etapa";
const INTERVAL: &str = "Intervalo entre Tentativas";

fn new_flow(sandbox: Sandbox) -> Screen {
    let screen = Screen::on(sandbox);
    screen.button("Português").button("Novo fluxo").fill("Nome", "flow").button("Criar").sees("Adicionar etapa");
    screen
}

fn add_detour(screen: &Screen, name: &str, then: &str) {
    screen.button("+ Adicionar desvio").fill("Nome", name).choose("Depois", then).save();
}

#[test]
fn a_flaky_step_is_tried_again() {
    let (screen, upstream) = (new_flow(on_sqlite()), Upstream::start());
    upstream.on("/login", [Reply::status(503), Reply::status(503), Reply::json(json!({}))]);
    screen.add("/steps", "http").fill("Nome", "Login").fill("URL", &upstream.url("/login"));
    screen.choose(MODE, "Sequencial").fill("Limite de Erros", "3").fill(INTERVAL, "10");
    screen.sees("Executa até 3 vezes, com 10 s de intervalo, e então termina o processo.");
    screen.fill(INTERVAL, "0,05").save().run().reaches("SUCCEEDED");

    assert_eq!(upstream.calls().len(), 3);
    let notes = ["flow.yaml:3", "erro 1 de 3", "de novo em 50 ms", "flow.yaml:3", "erro 2 de 3", "de novo em 50 ms"];
    assert_eq!(screen.texts(".timeline .chip"), notes);
    assert_eq!(screen.texts(".step.warn .mark span"), ["✓ 1", "✕ 2"]);
}

#[test]
fn a_failure_is_recorded_and_the_batch_goes_on() {
    let (screen, upstream) = (new_flow(on_sqlite()), Upstream::start());
    upstream.on("/a", [Reply::status(200)]).on("/b", [Reply::status(422)]).on("/c", [Reply::status(200)]);
    screen.add("/steps", "for_each").fill("Itens", "[a, b, c]").fill("Variável do item", "item_atual").save();
    add_detour(&screen, "Registrar Falha do Item", "próxima etapa");
    let script = "const item = bm.get('{item_atual}');
const falhas = bm.get('{falhas}', []);
falhas.push(item);
bm.bmLog('[FALHA] Item ' + item + ' não processado');
bm.done('registrou', { '{falhas}': falhas });";
    screen.add("/detours/Registrar Falha do Item/steps", "script").fill("Script", script).save();
    screen.add("/steps/0/for_each/steps", "http").fill("Nome", "Processar Item");
    screen.fill("URL", &upstream.url("/{item_atual}")).choose(MODE, "Total");
    screen.choose("A cada erro", "Ir para determinada Etapa").choose("Etapa de destino", "Registrar Falha do Item");
    screen.save().has("path.error").run().reaches("SUCCEEDED");

    assert_eq!(upstream.calls().len(), 3);
    screen.button("Logs").sees("[FALHA] Item b não processado");
    let run = screen.server.wait_for(screen.server.runs("")[0]["id"].as_str().unwrap(), "SUCCEEDED");
    assert_eq!(run["vars"]["falhas"], json!(["b"]));
}

#[test]
fn a_critical_failure_is_reported_before_the_end() {
    let (mail, upstream) = (MailServer::start(MailSecurity::Plain), Upstream::start());
    let screen = new_flow(on_sqlite().env("RETOMA_SMTP", mail.url()).env("RETOMA_MAIL_FROM", "robot@example.com"));
    upstream.on("/system", [Reply::status(503)]);
    add_detour(&screen, "Preparar Notificação", "próxima etapa");
    let list = "/detours/Preparar Notificação/steps";
    let script =
        "const relatorio = 'Processo ' + bm.get('{processName}') + ' falhou na etapa ' + bm.get('{errorStep}');
bm.done('preparou', { '{relatorio_erro}': relatorio });";
    screen.add(list, "script").fill("Script", script).save();
    screen.add(list, "mail").fill("Nome", "Notificar Falha").fill("Para", "ops@example.com").fill("Assunto", "Falha");
    screen.fill("Texto", "{relatorio_erro}").choose("Ao estourar o limite", "Seguir para a próxima etapa").save();
    screen.add(list, "decision").fill("Nome", "Encerrar com Erro").save();
    screen.click("a.lane-name").choose("Depois", "terminar com erro").save();
    screen.add("/steps", "http").fill("Nome", "Acessar Sistema").fill("URL", &upstream.url("/system"));
    screen.fill(INTERVAL, "0").choose("Ao estourar o limite", "Ir para determinada Etapa");
    screen.choose("Etapa de destino", "Preparar Notificação").save().run().reaches("FAILED");

    screen.sees("O próprio fluxo terminou com erro.");
    assert_eq!(upstream.calls().len(), 3);
    let texts: Vec<_> = mail.mails().iter().map(|mail| mail.text.trim().to_owned()).collect();
    assert_eq!(texts, ["Processo flow falhou na etapa Acessar Sistema"]);
}
