//! Which fields the error panel shows, what it offers, and what it writes.

use crate::screen::Screen;
use retoma_testkit::{Reply, Upstream};
use serde_json::json;

#[test]
fn each_field_shows_only_with_the_choices_that_use_it() {
    const MODE: &str = "Modo de Tratamento de Erros nesta Etapa";
    const RESET: &str = "Zerar a contagem quando a etapa passar";
    const EACH: &str = "A cada erro";
    const LIMIT: &str = "Limite de Erros";
    const INTERVAL: &str = "Intervalo entre Tentativas";
    const AT_LIMIT: &str = "Ao estourar o limite";
    const PERMANENT: &str = "Estourar o limite na hora em erro permanente, como 404 ou 422";
    const TARGET: &str = "Etapa de destino";
    let screen = Screen::with_flow("steps: []");
    screen.button("Português").add("/steps", "browser").sees("Gestão de Erros e Exceções");
    let shown = || screen.texts(".panel label:not([for=doubt])");
    assert_eq!(shown(), [MODE, RESET, LIMIT, INTERVAL, AT_LIMIT, PERMANENT]);
    assert_eq!([LIMIT, INTERVAL, RESET].map(|label| screen.value(label)), [json!("3"), json!("5"), json!(true)]);

    screen.choose(MODE, "Total");
    let choices: [(&str, &[&str]); 9] = [
        ("Seguir para a próxima etapa", &[LIMIT]),
        ("Ir para determinada Etapa", &[TARGET, LIMIT]),
        ("Recarregar e retentar - Para navegadores", &[LIMIT, INTERVAL]),
        ("Voltar e retentar - Para navegadores", &[LIMIT, INTERVAL]),
        ("Avançar e retentar - Para navegadores", &[LIMIT, INTERVAL]),
        ("Passar o mouse e retentar - Para navegadores", &["Seletor", LIMIT, INTERVAL]),
        ("Focar e retentar - Para navegadores", &["Seletor", LIMIT, INTERVAL]),
        ("Pressionar tecla e retentar - Para navegadores", &["Tecla", LIMIT, INTERVAL]),
        ("Terminar o processo", &[LIMIT]),
    ];
    assert_eq!(screen.texts("#each option"), choices.map(|(choice, _)| choice));
    for (choice, fields) in choices {
        screen.choose(EACH, choice);
        assert_eq!(shown(), [&[MODE, RESET, EACH], fields, &[AT_LIMIT, PERMANENT]].concat(), "{choice}");
    }

    screen.choose(EACH, choices[7].0).sees("Informe a tecla.");
    screen.choose(MODE, "Sequencial").choose(AT_LIMIT, "Ir para determinada Etapa");
    assert_eq!(shown(), [MODE, RESET, LIMIT, INTERVAL, AT_LIMIT, TARGET, PERMANENT]);
    let endings = ["Terminar o processo", "Ir para determinada Etapa", "Seguir para a próxima etapa"];
    assert_eq!(screen.texts("#at_limit > option"), endings);
}

#[test]
fn only_valid_targets_are_offered_and_the_sentence_follows() {
    let screen = Screen::with_flow(
        "steps:
  - {id: fetch, script: '', on_error: {limit: 2}}
  - {id: batch, for_each: {items: [1], steps: [{id: inner, log: a}]}}
  - {id: Notify, log: b}
detours:
  skip_item: {steps: [], then: next_item}
  give_up: {steps: [{id: hidden, log: c}], then: terminate}",
    );
    screen.edit("fetch").fill("Error Limit", "3").fill("Interval between Attempts", "10");
    screen.choose("On reaching the limit", "Go to a given step").choose("Step to go to", "Notify");
    screen.sees("Runs up to 3 times, 10 s apart, then goes to Notify.");
    assert_eq!(screen.texts("#at_limit_target option"), ["—", "fetch", "batch", "Notify", "give_up"]);

    screen.save().edit("inner").choose("On reaching the limit", "Go to a given step");
    assert_eq!(
        screen.texts("#at_limit_target option"),
        ["—", "fetch", "batch", "inner", "Notify", "skip_item", "give_up"]
    );
}

#[test]
fn saving_another_field_leaves_the_policy_as_it_is_written() {
    let flow = "defaults: {on_error: {limit: 2, interval: 10ms, at_limit: next}}
steps:
  - {id: inherits, http: 'http://localhost/a'}
  - {id: partly, http: 'http://localhost/b', on_error: {at_limit: next}}
  - for_each:
      items: [1, 2, 3]
      steps: [{id: jumps, http: 'http://localhost/c', on_error: {mode: total, each: next, at_limit: break}}]
  - retry: {on_process: [{id: in_retry, http: 'http://localhost/d'}]}
";
    let screen = Screen::with_flow(flow);
    for step in ["inherits", "partly", "jumps", "in_retry"] {
        let expected = screen.file().replace(step, &format!("{step}_2"));
        screen.edit(step).fill("Name", &format!("{step}_2")).save();
        assert_eq!(screen.file(), expected);
    }
    screen.edit("inherits_2").choose("To the end of…", "retry#4 · onProcess").fill("Name", "x").button("Move");
    screen.sees("changes that are not saved").press("Escape").fill("Name", "inherits_2");
    screen
        .edit("partly_2")
        .choose("To the end of…", "retry#4 · onProcess")
        .button("Move")
        .sees("can now run up to 9 times");
}

#[test]
fn total_on_a_step_without_a_policy_also_handles_permanent_errors() {
    let upstream = Upstream::start();
    upstream.on("/1", [Reply::status(404)]).on("/2", [Reply::status(422)]).on("/3", [Reply::status(200)]);
    let screen = Screen::with_flow(&format!(
        "steps: [for_each: {{items: [1, 2, 3], steps: [{{id: get, http: '{}'}}]}}]
detours: {{note: {{steps: [log: noted], then: next}}}}",
        upstream.url("/{item}")
    ));
    let boxes = || screen.eval("[reset_on_success.checked, stops_at_permanent.checked]");
    screen.edit("get");
    assert_eq!(boxes(), json!([true, true]));
    screen.choose("Error Handling Mode for this Step", "Total");
    assert_eq!(boxes(), json!([false, false]));
    screen.choose("On each error", "Go to a given step").choose("Step to go to", "note");
    screen.fill("Error Limit", "1").button("Review and save").has("#refusal[open]").press("Escape");
    screen.fill("Error Limit", "5").save().run().reaches("SUCCEEDED");
    assert_eq!(screen.texts(".timeline code"), ["noted", "noted"]);
}

#[test]
fn the_retry_block_leads_with_its_three_parameters() {
    let screen = Screen::with_flow("steps: []");
    screen.add("/steps", "retry").sees("Fail On Error");
    let labels = ["Maximum Number of Retries", "Timeout Of The Whole Retry Operation", "Fail On Error"];
    assert_eq!(screen.texts("#side label")[..3], labels);
    assert_eq!(labels.map(|label| screen.value(label)), ["3", "30000", "false"]);
    screen.fill(labels[0], "2").fill(labels[1], "45000").choose(labels[2], "true").save();
    assert_eq!(screen.texts(".lane-name"), ["onProcess", "onException"]);

    screen.add("/steps/0/retry/on_process", "throw").fill("error", "not yet").save();
    screen.add("/steps/0/retry/on_exception", "log").fill("log", "handled").save();
    assert!(screen.file().contains("timeout: 45s"), "{}", screen.file());
    screen.run().reaches("FAILED").sees("attempt 2 of 2 failed");
    assert_eq!(screen.texts(".timeline code"), ["handled", "handled"]);
}
