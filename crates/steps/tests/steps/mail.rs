use crate::harness::{Harness, assert_says};
use retoma_model::{ErrorKind, Failure};
use retoma_steps::{Mail, Mailer, OnDeferral};
use retoma_testkit::{Authority, MailSecurity, MailServer, RefusingPort, Reply, Upstream};
use serde_json::json;
use std::time::Duration;
use tokio::time::Instant;

fn mailer(url: &str) -> Mailer {
    Mailer::new(url, Some("Robô <robot@example.com>")).unwrap()
}

async fn send_note(url: &str, deadline: Option<Instant>) -> Result<(), Failure> {
    let mail = Mail { to: vec!["ana@example.com".into()], subject: "Hello".into(), ..Mail::default() };
    mailer(url).send(mail, OnDeferral::SendToNobody, &Harness::new().services, deadline).await.map(drop)
}

#[tokio::test]
async fn a_mail_arrives_with_accents_copies_and_attachments_intact() {
    let (mut harness, server) = (Harness::new(), MailServer::start(MailSecurity::Plain));
    harness.services = harness.services.with_mailer(mailer(&server.url()));
    harness.put("out/relatório.csv", "a\nb\n");
    let config = json!({
        "to": "ana@example.com; Bia <bia@example.com>",
        "cc": ["ops@example.com"],
        "subject": "Conciliação\r\nBcc: other@example.com",
        "text": "Olá\n.\nfim",
        "html": "<b>Olá</b>",
        "attach": "out/relatório.csv",
    });
    assert_eq!(harness.pass("mail", config).await, json!({"success": true, "rejected": []}));
    let mail = &server.mails()[0];
    assert_eq!(mail.to, ["ana@example.com", "bia@example.com", "ops@example.com"]);
    assert_eq!((&*mail.from, &*mail.subject), ("robot@example.com", "Conciliação Bcc: other@example.com"));
    assert_eq!((&*mail.text, &*mail.html), ("Olá\n.\nfim", "<b>Olá</b>"));
    assert_eq!(mail.attachments, [("relatório.csv".into(), b"a\nb\n".to_vec())]);
    assert_says(&harness.fail("mail", json!({"to": []})).await, "no recipient");
    assert_says(&harness.fail("mail", json!({"to": "ana"})).await, "`ana` is not a mail address");
}

#[tokio::test]
async fn a_blind_copy_is_hidden_and_a_dead_address_is_reported() {
    let (mut harness, server) = (Harness::new(), MailServer::start(MailSecurity::Plain));
    harness.services = harness.services.with_mailer(mailer(&server.url()));
    let to = r#"dead@example.com, Lima & Filhos Ltda. <a@example.com>, "Silva, Ana" <b@example.com>, Souza, João <c@example.com>"#;
    let config = json!({"to": to, "bcc": "hidden@example.com"});
    server.refuse_once("RCPT", "451 try later");
    assert!(!harness.fail("mail", config.clone()).await.permanent && server.mails().is_empty());
    server.refuse_once("RCPT", "550 no such user");
    assert_eq!(harness.pass("mail", config).await["rejected"], json!(["dead@example.com"]));
    let mail = &server.mails()[0];
    assert_eq!(mail.to, ["a@example.com", "b@example.com", "c@example.com", "hidden@example.com"]);
    assert!(!mail.raw.contains("hidden"), "{}", mail.raw);
}

#[tokio::test]
async fn it_logs_in_with_an_oauth2_token() {
    let (mut harness, server, provider) = (Harness::new(), MailServer::start(MailSecurity::Plain), Upstream::start());
    provider.on("/token", [Reply::json(json!({"access_token": "access-1", "expires_in": 3600}))]);
    server.require_login("me@example.com", "access-1");
    let grant = json!({"token_url": provider.url("/token"), "client_id": "id", "client_secret": "secret"});
    let mailer = mailer(&server.url().replace("//", "//me%40example.com@")).with_oauth2(&grant.to_string()).unwrap();
    harness.services = harness.services.with_mailer(mailer);
    for _ in 0..2 {
        harness.pass("mail", json!({"to": "ana@example.com"})).await;
    }
    assert_eq!((server.mails().len(), provider.calls().len()), (2, 1));
}

#[tokio::test]
async fn it_logs_in_over_starttls_and_implicit_tls() {
    let authority = Authority::generate();
    for security in [MailSecurity::StartTls(&authority), MailSecurity::Tls(&authority)] {
        let server = MailServer::start(security);
        server.require_login("me@example.com", "p/ss");
        let url = |password| server.url().replacen("//", &format!("//me@example.com:{password}@"), 1);
        send_note(&url("p%2Fss"), None).await.unwrap();
        let refused = send_note(&url("wrong"), None).await.unwrap_err();
        assert_eq!((refused.code, refused.permanent), (json!(535), true));
        let untrusted = send_note(url("p%2Fss").split('?').next().unwrap(), None).await.unwrap_err();
        assert_says(&untrusted, "certificate");
        assert_eq!(server.mails().iter().map(|mail| mail.encrypted).collect::<Vec<_>>(), [true]);
    }
}

#[tokio::test]
async fn starttls_never_falls_back_to_the_clear() {
    let server = MailServer::start(MailSecurity::Plain);
    let failure = send_note(&server.url().replace("smtp://", "smtp+starttls://a:b@"), None).await.unwrap_err();
    assert_says(&failure, "STARTTLS");
    assert!(failure.permanent && server.mails().is_empty());
}

#[tokio::test]
async fn only_silence_after_the_message_is_in_doubt() {
    let server = MailServer::start(MailSecurity::Plain);
    let cases = [
        ("RCPT", Some("550 no such user"), true, false),
        ("RCPT", Some("451 try later"), false, false),
        (".", Some("452 no room"), false, false),
        ("DATA", None, false, false),
        (".", None, false, true),
    ];
    for (command, reply, permanent, maybe_done) in cases {
        match reply {
            Some(reply) => server.refuse_once(command, reply),
            None => server.hang_up_once(command),
        }
        let failure = send_note(&server.url(), None).await.unwrap_err();
        assert_eq!((failure.permanent, failure.maybe_done), (permanent, maybe_done), "{}", failure.text);
    }
    server.hang_up_once("QUIT");
    send_note(&server.url(), None).await.unwrap();
    assert_eq!(server.mails().len(), 2);
}

#[tokio::test]
async fn a_server_that_is_down_or_silent_leaves_no_doubt() {
    let (closed, silent) = (RefusingPort::reserve(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let soon = Some(Instant::now() + Duration::from_millis(200));
    let cases =
        [(closed.port, None, ErrorKind::Network), (silent.local_addr().unwrap().port(), soon, ErrorKind::Timeout)];
    for (port, deadline, kind) in cases {
        let failure = send_note(&format!("smtp://127.0.0.1:{port}"), deadline).await.unwrap_err();
        assert_eq!((failure.kind, failure.permanent, failure.maybe_done), (kind, false, false));
    }
}

#[test]
fn a_bad_setting_says_what_to_set_without_the_password() {
    for url in ["smtp://a:hunter2/x@host", "mail://a:hunter2@host", "a:hunter2@host", "smtp://a:1#hunter2@host"] {
        let refusal = Mailer::new(url, Some("a@example.com")).err().unwrap();
        assert!(refusal.contains("RETOMA_SMTP") && !refusal.contains("hunter2"), "{refusal}");
    }
    assert!(Mailer::new("smtp://host", None).err().unwrap().contains("RETOMA_MAIL_FROM"));
}
