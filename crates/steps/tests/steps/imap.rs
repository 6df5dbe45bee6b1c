use crate::harness::{Harness, assert_says};
use retoma_model::ErrorKind;
use retoma_testkit::{Dovecot, Fault, FaultyLink, Reply, Upstream};
use serde_json::{Value, json};
use std::sync::LazyLock;

static SERVER: LazyLock<Dovecot> = LazyLock::new(Dovecot::start);

fn create_config(user: &str, port: u16, fields: Value) -> Value {
    let mut imap = json!({"url": format!("imap://127.0.0.1:{port}"), "user": user, "password": Dovecot::PASSWORD});
    imap.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"imap": imap})
}

fn deliver_numbered(user: &str, count: usize) {
    (0..count)
        .for_each(|number| SERVER.deliver(user, format!("From: a@example.com\r\nSubject: {number}\r\n\r\ntext\r\n")));
}

#[tokio::test]
async fn decodes_text_and_saves_attachments_inside_the_run_directory() {
    let message = "Message-ID: <1@example.com>\nFrom: =?iso-8859-1?Q?Jo=E3o?= <joao@example.com>\nTo: a@example.com, b@example.com\n\
        Subject: =?utf-8?B?Q29icmFuw6dh?=\nDate: Tue, 5 Jan 2027 10:00:00 -0300\nContent-Type: multipart/mixed; boundary=x\n\n\
        --x\nContent-Type: text/plain; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\nOl=E1\n\
        --x\nContent-Type: text/xml; charset=iso-8859-1\nContent-Disposition: attachment; filename=\"../../nota.xml\"\n\
        Content-Transfer-Encoding: base64\n\nPGE+4zwvYT4=\n\
        --x\nContent-Type: message/rfc822\n\nSubject: forwarded\nContent-Type: text/xml\nContent-Disposition: attachment; filename=NOTA.xml\n\n<b/>\n--x--\n";
    SERVER.deliver("decoding", message);
    deliver_numbered("decoding", 1);
    let (h, filter) = (Harness::new(), json!({"subject": "cobrança", "from": "joao@", "since": "2020-01-31"}));
    let [mut row] =
        <[Value; 1]>::try_from(h.rest(&create_config("decoding", SERVER.port, filter), None).await).unwrap();
    let attachments = row["attachments"].take();
    let expected = json!({
        "id": "1@example.com", "uid": 1, "uid_validity": row["uid_validity"], "from": "joao@example.com", "from_name": "João",
        "to": ["a@example.com", "b@example.com"], "cc": [], "subject": "Cobrança", "date": "2027-01-05T10:00:00-03:00",
        "text": "Olá", "html": null, "attachments": null,
    });
    assert_eq!(row, expected);
    let get_field =
        |name: &str| Vec::from_iter(attachments.as_array().unwrap().iter().map(|file| file[name].as_str().unwrap()));
    let paths = get_field("path");
    assert_eq!(get_field("name"), ["nota.xml", "attachment-2.eml", "NOTA.xml"]);
    assert!(paths.iter().all(|path| path.starts_with(h.run_dir.to_str().unwrap()) && !path.contains("..")));
    assert_eq!([h.bytes(paths[0]), h.bytes(paths[2])], [&b"<a>\xe3</a>"[..], b"<b/>"]);
    assert_eq!(SERVER.count_messages("decoding", "INBOX"), (0, 2));
}

#[tokio::test]
async fn a_cursor_survives_a_restart_and_takes_no_later_message() {
    deliver_numbered("cursor", 300);
    let (mut h, config) = (Harness::new(), create_config("cursor", SERVER.port, json!({"move_to": "Concluídas"})));
    let first = h.rows(&config, None).await.unwrap();
    for _ in 0..2 {
        h.acknowledge(&config, &first.rows[0]).await.unwrap();
    }
    deliver_numbered("cursor", 1);
    h.restart();
    let rows = [first.rows.as_array().unwrap().clone(), h.rest(&config, first.cursor).await].concat();
    assert!(rows.iter().map(|row| row["subject"].as_str().unwrap().parse::<usize>().unwrap()).eq(0..300));
    assert_eq!(
        (first.total, SERVER.count_messages("cursor", "Conclu&AO0-das"), SERVER.count_messages("cursor", "INBOX")),
        (Some(300), (1, 0), (0, 300))
    );
}

#[tokio::test]
async fn logs_in_over_tls_by_password_or_token_and_a_wrong_one_is_permanent() {
    deliver_numbered("secure", 1);
    let (h, provider, ca) = (Harness::new(), Upstream::start(), SERVER.authority.path());
    provider.on("/token", [Reply::json(json!({"access_token": Dovecot::PASSWORD}))]);
    let (tls_url, oauth2) = (
        format!("imaps://localhost:{}", SERVER.tls_port),
        json!({"token_url": provider.url("/token"), "client_id": "id"}),
    );
    for fields in
        [json!({"url": tls_url, "ca": ca}), json!({"ca": ca}), json!({"ca": ca, "password": null, "oauth2": oauth2})]
    {
        assert_eq!(h.rest(&create_config("secure", SERVER.port, fields), None).await.len(), 1);
    }
    let fail = async |fields| h.rows(&create_config("secure", SERVER.port, fields), None).await.unwrap_err();
    assert_says(&fail(json!({"url": tls_url})).await, "not from a trusted authority");
    for (fields, cause) in [
        (json!({"password": "hunter22"}), "the login was refused"),
        (json!({"mailbox": "Nowhere"}), "opening it was refused"),
    ] {
        let failure = fail(fields).await;
        assert!(failure.permanent && failure.text.contains(cause) && !failure.text.contains(['"', '{']), "{failure:?}");
    }
}

#[tokio::test]
async fn a_dropped_connection_or_a_hang_is_an_error_and_never_an_empty_mailbox() {
    deliver_numbered("faults", 2);
    let (h, link) = (Harness::new(), FaultyLink::start(SERVER.port));
    let mut config = create_config("faults", link.port, json!({}));
    for command in ["LOGIN", "SELECT", "SEARCH", "RFC822.SIZE", "BODY.PEEK"] {
        link.fail_at_text(Fault::Drop, command);
        let failure = h.rows(&config, None).await.unwrap_err();
        assert!(failure.kind == ErrorKind::Network && !failure.permanent, "{command}: {failure:?}");
    }
    assert_eq!(h.rest(&config, None).await.len(), 2);
    link.fail_at_text(Fault::Hang, "SEARCH");
    config["timeout"] = "500ms".into();
    assert_eq!(h.rows(&config, None).await.unwrap_err().kind, ErrorKind::Timeout);
}
