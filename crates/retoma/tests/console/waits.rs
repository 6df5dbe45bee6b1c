//! Signals and questions: in the builder, on a run's page and behind a signed link.

use crate::harness::on_sqlite;
use crate::screen::Screen;
use retoma_testkit::{MailSecurity, MailServer, Reply, Upstream, wait_until};
use serde_json::{Value, json};

/// Waits for the run whose page is open to succeed.
fn get_output(screen: &Screen) -> Value {
    let path = screen.reaches("SUCCEEDED").eval("location.pathname");
    screen.server.get(&format!("/api{}", path.as_str().unwrap())).json(200)["output"].take()
}

/// Starts a flow that mails a question. Returns a browser that is not signed in, the run's id and the link's path.
fn start_mailed_question(flow: &str) -> (Screen, String, String) {
    let smtp = MailServer::start(MailSecurity::Plain);
    let sandbox = on_sqlite().env("RETOMA_SMTP", smtp.url()).env("RETOMA_MAIL_FROM", "robot@example.com");
    sandbox.write("flows/flow.yaml", flow);
    let screen = Screen::signed_out(sandbox);
    let id = screen.server.start("flow");
    wait_until("the question is mailed", || !smtp.mails().is_empty());
    let text = smtp.mails().remove(0).text;
    let path = text[text.find("/answers/").unwrap()..].split_whitespace().next().unwrap().to_owned();
    screen.open("/language?language=en&then=/sign-in");
    (screen, id, path)
}

#[test]
fn the_builder_writes_signals_questions_and_responses() {
    let start = "steps:\n  - id: pause\n    wait: 5s\n";
    let screen = Screen::with_flow(start);
    screen.edit("pause").fill("signal", "paid").save().sees("signal paid");
    assert_eq!(screen.file(), start.replace(" 5s", "\n      signal: paid"));
    screen.fill("signal", "").fill("wait", "5 s").save();
    assert_eq!(screen.file(), start);

    screen.add("/steps", "respond").fill("status", "202").save();
    screen.add("/steps", "ask").fill("question", "Ship it?").save();
    assert!(screen.file().ends_with("    ask: Ship it?\n"), "{}", screen.file());
    screen.type_into("[name='/ask/fields#key']", "weight");
    screen.type_into(".row:first-child > [name='/ask/fields#value']", "number").save();
    assert_eq!(screen.texts(".step .summary"), ["5s", "202", "Ship it?"]);
    assert!(screen.file().contains("weight: number"), "{}", screen.file());
}

#[test]
fn a_signal_is_sent_to_the_item_of_its_form() {
    let screen = Screen::with_flow(
        "steps: [for_each: {items: [a, b&c], key: '{item}', concurrency: 2, collect: true, steps: [wait: {signal: paid/1}]}]",
    );
    screen.run().has("#waits form:nth-child(2)").sees("waits for the signal");
    let form = "#waits form[action$='b%26c']";
    screen.type_into(&format!("{form} textarea"), r#"{"total": 5}"#).click(&format!("{form} button"));
    screen.has(&format!("#waits:not(:has({}))", &form["#waits ".len()..])).button("Send the signal");
    let results = json!([{"success": true, "value": {}}, {"success": true, "value": {"total": 5}}]);
    assert_eq!(get_output(&screen)["results"], results);
}

#[test]
fn a_question_is_found_under_attention_and_answered_with_typed_fields() {
    let screen = Screen::with_flow(
        "steps:
  - ask:
      question: Pay <b>this</b>?
      fields:
        action: [pay, hold]
        amount: {type: number, label: Valor}
        urgent: boolean
        comment: {required: false}",
    );
    screen.run().reaches("WAITING").open("/language?language=pt&then=/attention").button("Pay <b>this</b>?");
    screen.choose("action", "hold").choose("urgent", "não").fill("Comentário", "ok").fill("Seu nome", "Ana");
    screen.fill("Valor", "1.500").button("Aprovar").sees("sem separador de milhares").press("Escape");
    screen.fill("Valor", "1500,5").button("Aprovar").sees("aprovada por Ana (RETOMA_TOKEN)");
    let value = json!({"action": "hold", "amount": 1500.5, "urgent": false, "comment": null});
    assert_eq!(
        get_output(&screen),
        json!({"success": true, "value": value, "by": "Ana (RETOMA_TOKEN)", "comment": "ok"})
    );
}

#[test]
fn a_rejection_needs_no_fields_and_enter_does_not_approve() {
    let screen = Screen::with_flow("steps: [ask: 'Ready?', ask: {question: 'Code?', fields: {code: text}}]");
    screen.run().fill("Your name", "Ana").press("Enter").fill("Comment", "first").button("Approve");
    screen.has("#question-2").fill("Comment", "unreadable").button("Reject").reaches("FAILED");
    let lines = screen.texts("#timeline li > div");
    for expected in ["approved by Ana (RETOMA_TOKEN): first", "rejected by RETOMA_TOKEN: unreadable"] {
        assert!(lines.iter().any(|line| line.ends_with(expected)), "{lines:?}");
    }
}

#[test]
fn what_is_typed_stays_with_its_question_when_another_is_answered() {
    let screen = Screen::with_flow("steps: [parallel: {a: [ask: 'First?'], b: [ask: 'Second?']}]");
    screen.run().type_into("#comment-1", "for the first").type_into("#comment-2", "for the second");
    let path = screen.eval("location.pathname");
    screen.server.post(&format!("/api{}/questions/1", path.as_str().unwrap()), r#"{"approve": true}"#).json(200);
    screen.has("#waits:not(:has(#question-1))");
    assert_eq!(screen.value("Comment"), "for the second");
}

#[test]
fn a_signed_link_answers_once_as_its_address() {
    let (screen, id, path) =
        start_mailed_question("steps: [ask: {question: 'How many?', fields: {count: number}, to: ana+x@example.com}]");
    let stranger = screen.server.anonymous().header("Content-Type", "application/x-www-form-urlencoded");
    let page = stranger.get(&format!("{path}?approve=false"));
    assert_eq!(
        (page.status, page.header("cache-control"), page.header("referrer-policy")),
        (200, Some("no-store"), Some("no-referrer"))
    );
    for wrong in [format!("{path}0"), path.replace("/ana", "/bia"), path.replace("/1/", "/2/")] {
        assert_eq!([stranger.get(&wrong).status, stranger.post(&wrong, "approve=false").status], [404; 2]);
    }
    assert_eq!(stranger.post(&path, "").status, 422);

    screen.open(&path).fill("count", "many").fill("Comment", "kept").button("Approve").sees("give a number");
    screen.fill("count", "3").button("Approve").sees("Your approval is recorded.");
    let expected = json!({"success": true, "value": {"count": 3}, "by": "ana+x@example.com", "comment": "kept"});
    assert_eq!(screen.server.wait_for(&id, "SUCCEEDED")["output"], expected);
    screen.open(&path).sees("no longer open");
    assert_eq!(stranger.post(&path, "approve=false").status, 409);
}

#[test]
fn a_picture_shows_behind_its_link_and_on_the_run_page() {
    let upstream = Upstream::start();
    upstream.on("/", [Reply::status(200).body("text/html", "<p id=captcha>x7k2</p>")]);
    let (screen, id, path) = start_mailed_question(&format!(
        "steps: [browser: {{open: '{}'}}, ask: {{question: 'Text?', picture: '#captcha', to: ana@example.com}}]",
        upstream.url("/")
    ));
    assert_eq!(screen.server.anonymous().get(&format!("{path}0/picture")).status, 404);
    for page in [path, format!("/sign-in?token={}&then=/runs/{id}", crate::client::TOKEN)] {
        screen.open(&page);
        wait_until("the picture has loaded", || {
            screen.eval("document.querySelector('.answer img').naturalWidth > 0") == true
        });
    }
}
