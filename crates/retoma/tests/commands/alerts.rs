//! Evidence, and alerts through the outbox.

use crate::support::Sandbox;
use crate::{evidence_text, on_both_stores};
use retoma_testkit::{MailSecurity, MailServer, RefusingPort, Reply, Upstream};
use serde_json::json;

const FAILING: &str = "name: cobrança\nalerts: {to: ops@example.com}\nsteps: [{id: emissão, throw: sem conexão, on_error: {limit: 4, interval: 0}}]";

fn mailing_through(sandbox: Sandbox, url: String) -> Sandbox {
    sandbox.env("RETOMA_SMTP", url).env("RETOMA_MAIL_FROM", "robot@example.com")
}

fn subjects(server: &MailServer) -> Vec<(String, usize)> {
    server.mails().into_iter().map(|mail| (mail.subject, mail.attachments.len())).collect()
}

#[test]
fn the_first_error_the_limit_and_the_ending_are_mailed() {
    let server = MailServer::start(MailSecurity::Plain);
    let sandbox = mailing_through(Sandbox::new(), server.url());
    sandbox.run(FAILING).expect(1, &[]);
    let expected = [
        ("cobrança: step emissão failed, and will be tried again", 1),
        ("cobrança: step emissão reached its limit, and the run ends", 1),
        ("cobrança ended FAILED", 0),
    ];
    assert_eq!(subjects(&server), expected.map(|(subject, pdfs)| (subject.to_owned(), pdfs)));
    assert!(evidence_text(&sandbox, &sandbox.last_run()).contains("sem conexão"));
}

#[test]
fn a_mail_server_that_is_down_delays_alerts_and_loses_none() {
    for sandbox in on_both_stores() {
        let down = RefusingPort::reserve();
        let sandbox = mailing_through(sandbox, format!("smtp://127.0.0.1:{}", down.port));
        sandbox.run(FAILING).expect(1, &["3 alerts could not be sent yet"]);
        let server = MailServer::start(MailSecurity::Plain);
        mailing_through(sandbox, server.url()).run("steps: []").expect(0, &[]);
        assert_eq!(server.mails().len(), 3);
    }
}

#[test]
fn a_dead_address_does_not_withhold_an_alert_from_the_others() {
    let server = MailServer::start(MailSecurity::Plain);
    server.refuse_once("RCPT", "550 no such user");
    let flow = "alerts: {to: [dead@example.com, ops@example.com], when: [failed]}\nsteps: [{throw: nope}]";
    mailing_through(Sandbox::new(), server.url()).run(flow).expect(1, &["missed a recipient"]);
    assert_eq!(server.mails().into_iter().map(|mail| mail.to).collect::<Vec<_>>(), [["ops@example.com"]]);
}

#[test]
fn a_mail_server_that_never_answers_does_not_hang_the_run() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    mailing_through(Sandbox::new(), format!("smtp://{}", silent.local_addr().unwrap()))
        .run(FAILING)
        .expect(1, &["could not be sent yet"]);
}

#[test]
fn after_ten_errors_only_a_steps_first_limit_is_mailed() {
    let server = MailServer::start(MailSecurity::Plain);
    let flow = "alerts: {to: ops@example.com, when: step_error}
steps:
  - for_each: {items: '{{ [...Array(15).keys()] }}', keep_going: true, max_failed_in_a_row: 0, steps: [{throw: bad}]}
  - {id: last, throw: worse}";
    mailing_through(Sandbox::new(), server.url()).run(flow).expect(1, &[]);
    let mails = server.mails();
    assert_eq!((mails.len(), mails[10].subject.as_str()), (12, "flow: step last failed, and the run ends"));
    assert!(mails[11].text.contains("5 more errors"));
}

#[test]
fn a_flow_that_mails_says_what_to_set_before_it_starts() {
    let sandbox = Sandbox::new();
    sandbox.run(FAILING).expect(2, &["RETOMA_SMTP"]);
    assert_eq!(sandbox.retoma(&["runs", "--json"]).stdout.trim(), "[]");
}

#[test]
fn each_mail_says_what_follows_and_the_last_has_the_causes_the_sheet_and_a_link() {
    let (server, upstream) = (MailServer::start(MailSecurity::Plain), Upstream::start());
    upstream.on("/flaky", [Reply::status(503), Reply::json(json!({}))]);
    upstream.on("/bad", [Reply::json(json!({"mensagem": "CNPJ inválido"})).with_status(422)]);
    let (flaky, bad) = (upstream.url("/flaky"), upstream.url("/bad"));
    let sandbox = mailing_through(Sandbox::new(), server.url()).env("RETOMA_URL", "https://flows.example/");
    let flow = format!(
        "alerts: {{to: ops@example.com}}
steps:
  - {{id: login, retry: {{interval: 0, on_process: [{{id: token, http: '{flaky}'}}]}}}}
  - for_each: {{items: [a, b], key: '{{item}}', keep_going: true, steps: [{{id: post, http: '{bad}'}}]}}"
    );
    assert!(sandbox.run(&flow).stderr.contains(": CNPJ inválido\n"));
    let expected = [
        "flow: step token failed, and one attempt of login ends",
        "flow: step post [key a] failed, and its item is set aside",
        "flow: step post [key b] failed, and its item is set aside",
        "flow ended PARTIAL",
    ];
    assert_eq!(subjects(&server), expected.map(|subject| (subject.to_owned(), 1)));
    let text = server.mails().pop().unwrap().text;
    for part in ["2, such as key a", "CNPJ inválido", &format!("https://flows.example/runs/{}", sandbox.last_run())] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn slack_teams_and_a_webhook_each_get_a_limiter_s_ending_whatever_the_others_do() {
    let receiver = Upstream::start();
    receiver.on("/slack/canary", [Reply::status(503), Reply::text("ok")]).on("/teams", [Reply::status(202)]);
    receiver.on("/hook", [Reply::status(200)]);
    let sandbox = Sandbox::new().env("SLACK", receiver.url("/slack/canary")).env("TEAMS", receiver.url("/teams"));
    let flow = format!(
        "name: '<!channel>'
alerts: {{slack: SLACK, teams: TEAMS, webhook: '{}', when: [terminated]}}
limits: {{actions: 2}}
steps: [log: a, log: b, log: c]",
        receiver.url("/hook")
    );
    let output = sandbox.run(&flow);
    assert!(!output.expect(3, &[]).stderr.contains("canary"));
    retoma_testkit::wait_until("Slack has the alert", || {
        sandbox.run("steps: []").expect(0, &[]);
        receiver.calls_to("/slack/canary").len() == 2
    });
    let [slack, teams, hook] =
        ["/slack/canary", "/teams", "/hook"].map(|path| receiver.calls_to(path).pop().unwrap().json());
    assert_eq!(receiver.calls().len(), 4);
    assert!(slack["text"].as_str().unwrap().starts_with("&lt;!channel&gt;"), "{slack}");
    assert_eq!(teams["attachments"][0]["content"]["body"][0]["inlines"][0]["text"], hook["subject"]);
    assert_eq!([&hook["occasion"], &hook["run"]], [&json!("terminated"), &output.json()["id"]]);
}
