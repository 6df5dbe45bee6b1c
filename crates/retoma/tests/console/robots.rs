//! Repairing a robot from its run's page, and building one.

use crate::screen::Screen;
use retoma_testkit::{Reply, Upstream};
use serde_json::{Value, json};

const FAIL_FAST: &str = "timeout: 2s, on_error: {limit: 1}";

fn start_portal(body: &str) -> Upstream {
    let portal = Upstream::start();
    let page = format!("<link rel=icon href=data:,><title>Cadastro</title>{body}");
    portal.on("/", [Reply::status(200).body("text/html; charset=utf-8", page)]);
    portal.on("/save", [Reply::status(200).body("text/html", "<p>saved")]);
    portal
}

#[test]
fn a_candidate_replaces_the_selector_as_text_and_the_run_resumes_with_it() {
    let portal =
        start_portal("<form method=post action=/save><button>Gravar {run.id}</button><button>&lt;i>Sair</button>");
    let flow = format!(
        "steps:
  - effect: write
    block:
      - browser: {{open: '{}'}}
      # The last field.
      - {{id: save, browser: {{click: text=Salvar}}, {FAIL_FAST}}} # sends it
",
        portal.url("/")
    );
    let screen = Screen::with_flow(&flow);
    screen.run().reaches("FAILED").has(".candidates").sees("flow.yaml:6").button("The page");
    assert_eq!(screen.texts(".candidates .tools strong"), ["Gravar {run.id}", "<i>Sair"]);
    let report = screen.texts(".evidence .report").concat();
    assert!(["Cadastro", "button: <i>Sair", "click `text=Salvar` (failed)"].iter().all(|text| report.contains(text)));

    screen.click(".candidates [value*=Gravar]").has("#review[open] ins");
    assert_eq!(screen.file(), flow);
    screen.confirm().sees("has been replaced in the file");
    let replacement = json!(r#"role=button[name="Gravar {{ raw('{') }}run.id}"]"#);
    assert_eq!(screen.file(), flow.replace("text=Salvar", &replacement.to_string()));
    assert!(portal.calls_to("/save").is_empty());
    screen.button("Resume with the corrected flow").reaches("SUCCEEDED");
    assert_eq!(portal.calls_to("/save").len(), 1);
}

#[test]
fn a_key_of_fill_is_replaced_in_a_called_flow_for_the_items_that_were_set_aside() {
    let portal = start_portal("<label>Nome <input></label><label>Cidade <input></label>");
    let create_part = |selector: &str| {
        format!(
            "steps:
  - effect: write
    block:
      - browser: {{open: '{}'}}
      - timeout: 2s
        on_error: {{limit: 1}}
        browser:
          fill:
            {selector}: Ana # in full
            label=\"Cidade\": Natal
",
            portal.url("/")
        )
    };
    let screen = Screen::with_flow("steps: []");
    screen.sandbox.write("flows/parts/form.yaml", create_part("label=Name"));
    let flow = "steps: [for_each: {items: [a, b], keep_going: true, steps: [call: parts/form.yaml]}]";
    screen.open("/flows/flow/text").type_into("#text", flow).save().open("/language?language=pt&then=/flows/flow");
    screen.run().reaches("PARTIAL").sees("já tem esse seletor para outro campo");
    screen.button("Usar este seletor").sees("form.yaml").confirm().sees("foi substituído no arquivo");
    let saved = std::fs::read_to_string(screen.sandbox.path("flows/parts/form.yaml")).unwrap();
    assert_eq!((saved, screen.file()), (create_part("label=\"Nome\""), flow.into()));
    screen.button("Retomar com o fluxo corrigido").reaches("SUCCEEDED");
}

#[test]
fn a_selector_with_placeholders_and_a_masked_candidate_are_refused() {
    let portal = start_portal("<button>Gravar open-sesame</button>");
    for (written, candidate, cause) in
        [("text={verb}", "button", "has placeholders"), ("text=Salvar", "text=Gravar •••", "has sensitive data")]
    {
        let flow = format!(
            "sensitive: [pin]\nvars: {{verb: Salvar, pin: open-sesame}}
steps: [browser: {{open: '{}'}}, {{id: save, browser: {{click: '{written}'}}, {FAIL_FAST}}}]",
            portal.url("/")
        );
        let screen = Screen::with_flow(&flow);
        screen.run().reaches("FAILED").has(&format!(".candidates >> text={cause}"));
        assert_eq!(screen.texts(".candidates button"), [""; 0]);
        let reply = screen.eval(&format!(
            "const body = new URLSearchParams({});
             return (await fetch(location.pathname + '/selector', {{method: 'POST', body}})).text()",
            json!({"step": "save", "selector": "text=Salvar", "candidate": candidate})
        ));
        assert!(reply.as_str().unwrap().contains(cause), "{reply}");
        assert_eq!(screen.file(), flow);
    }
}

#[test]
fn the_forms_write_the_browser_section_and_an_extract() {
    let portal = start_portal("<p data-id=7><b>Ana</b>");
    let screen = Screen::with_flow(&format!("steps:\n  - browser: {{open: '{}'}}\n", portal.url("/")));
    screen.button("Português").button("Navegador").fill("Idioma", "pt-BR").fill("Sessão", "portal");
    screen.fill("Avisos a fechar", "[{when: #cookies, click: text=OK}]").fill("Imagens nas evidências", "{}").save();
    assert_eq!(screen.value("Imagens nas evidências"), "{}");

    let cell = |row: usize, part: &str| format!(".row:nth-child({row}) > [name='/browser/fields#{part}']");
    screen.add("/steps", "browser").button("Mais campos").fill("Extrair", "p");
    screen.type_into(&cell(1, "key"), "name").type_into(&cell(1, "value"), "b").save();
    let section: Value = retoma_flow::yaml::parse(&screen.file(), 0).unwrap().to_json()["browser"].take();
    let handlers = json!([{"when": "#cookies", "click": "text=OK"}]);
    assert_eq!(section, json!({"handlers": handlers, "locale": "pt-BR", "session": "portal", "pictures": {}}));
    screen.run().reaches("SUCCEEDED").has("#variables >> text=/\"name\": \"Ana\"/");
}
