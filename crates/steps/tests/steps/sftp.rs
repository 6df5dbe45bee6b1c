use crate::file::create_zip;
use crate::harness::{Harness, assert_says};
use retoma_model::ErrorKind;
use retoma_steps::Section;
use retoma_testkit::{Fault, FaultyLink, OpenSsh};
use serde_json::{Value, json};
use std::sync::LazyLock;
use std::time::Duration;

static SERVER: LazyLock<OpenSsh> = LazyLock::new(|| OpenSsh::start(""));

/// A harness in which `sftp://bank` is the server at `port`.
fn create_harness(server: &OpenSsh, port: u16, login: Value) -> Harness {
    let (mut h, mut bank) = (Harness::new(), json!({"host": "127.0.0.1", "port": port, "user": OpenSsh::USER}));
    bank.as_object_mut().unwrap().extend(login.as_object().unwrap().clone());
    h.put("known_hosts", server.get_known_host(port, "ecdsa"));
    h.sections.push(Section { name: "sftp", directory: h.path(""), config: Ok(json!({"bank": bank}).into()) });
    h
}

fn log_in_by_password(port: u16) -> Harness {
    create_harness(&SERVER, port, json!({"password": OpenSsh::PASSWORD}))
}

#[tokio::test]
async fn reads_writes_lists_and_streams() {
    let h = log_in_by_password(SERVER.port);
    let rows = json!([{"nome": "João", "valor": "1,50"}, {"nome": "Ana", "valor": "2"}]);
    for _ in 0..2 {
        h.pass("write", json!({"path": "sftp://bank/~/all/new/a #1?.csv", "rows": rows})).await;
    }
    assert_eq!(SERVER.list_names("all/new"), ["a #1?.csv"]);
    SERVER.put("all/new/other.txt", "");
    let listing = h.pass("read", json!({"path": "sftp://bank/~/all/new", "pattern": "*.CSV"})).await["rows"].take();
    assert_eq!(
        (listing.as_array().unwrap().len(), &listing[0]["path"]),
        (1, &json!("sftp://bank/~/all/new/a #1?.csv"))
    );
    assert_eq!(h.pass("read", json!({"path": listing[0]["path"]})).await["rows"], rows);

    let config = json!({"path": format!("sftp://bank{}", SERVER.get_path("all/new/a #1?.csv").display())});
    let first = h.rows(&config, None).await.unwrap();
    assert_eq!((&*first.rows, first.row_numbers, first.total), (&rows, vec![2, 3], Some(2)));
    assert!(h.rest(&config, first.cursor).await.is_empty());
    assert_eq!(h.count_files("run"), 0);
    let missing = h.fail("read", json!({"path": "sftp://bank/~/all/none.csv"})).await;
    assert!(missing.permanent && missing.text.contains("does not exist"), "{missing:?}");
}

#[tokio::test]
async fn archives_work_on_the_server() {
    let h = log_in_by_password(SERVER.port);
    SERVER.put("zips/a.zip", create_zip(&[("dir/a.ret", b"one"), ("b.ret", b"two")]));
    h.pass("file", json!({"unzip": "sftp://bank/~/zips/a.zip", "to": "sftp://bank/~/zips/out"})).await;
    h.pass("file", json!({"zip": "sftp://bank/~/zips/out", "to": "sftp://bank/~/zips/b.zip"})).await;
    h.pass("file", json!({"unzip": "sftp://bank/~/zips/b.zip", "to": "local"})).await;
    assert_eq!([h.text("local/dir/a.ret"), h.text("local/b.ret")], ["one", "two"]);
}

#[tokio::test]
async fn an_unknown_or_changed_host_key_is_refused_with_the_line_to_add() {
    let (h, read) = (log_in_by_password(SERVER.port), json!({"path": "sftp://bank/~"}));
    let other_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJdD7y3aLq454yWBdwLWbieU1ebz9/cu7/QEXn9OIeZJ";
    let mut line = String::new();
    for (known, cause) in
        [(String::new(), "is unknown"), (format!("[127.0.0.1]:{} {other_key}\n", SERVER.port), "is not the one in")]
    {
        h.put("known_hosts", known);
        let failure = h.fail("read", read.clone()).await;
        assert!(failure.permanent && failure.text.contains(cause), "{failure:?}");
        line = failure.text.rsplit(": ").next().unwrap().into();
    }
    assert_eq!(line, SERVER.get_known_host(SERVER.port, "ed25519"));
    h.put("known_hosts", line + "\r\n");
    h.pass("read", read).await;
}

#[tokio::test]
async fn logs_in_by_key_or_url_and_a_wrong_credential_is_permanent() {
    let (key, read) = (SERVER.get_private_key(), json!({"path": "sftp://bank/~"}));
    for key_field in ["id", &key] {
        let h = create_harness(&SERVER, SERVER.port, json!({"key": key_field, "passphrase": OpenSsh::PASSPHRASE}));
        h.put("id", &key);
        h.pass("read", read.clone()).await;
    }
    let h = create_harness(&SERVER, SERVER.port, json!({}));
    let create_url = |password| json!({"path": format!("sftp://partner:{password}@127.0.0.1:{}/~", SERVER.port)});
    h.pass("read", create_url("p@ss%2Fw:rd%2541")).await;
    let wrong_key = create_harness(&SERVER, SERVER.port, json!({"key": key, "passphrase": "hunter22"}));
    let failures = [
        (h.fail("read", create_url("hunter22")).await, "refused the password of `partner`"),
        (h.fail("read", create_url("hunter22/x")).await, "percent-encoded"),
        (h.fail("read", read.clone()).await, "has no `password` or `key`"),
        (wrong_key.fail("read", read).await, "`passphrase` is wrong"),
    ];
    for (failure, cause) in failures {
        assert_says(&failure, cause);
        assert!(failure.permanent && !failure.text.contains("hunter22"), "{failure:?}");
    }
}

#[tokio::test]
async fn works_with_a_server_that_asks_for_both_credentials_and_has_only_older_algorithms() {
    let server = OpenSsh::start(
        "AuthenticationMethods publickey,password\nKexAlgorithms ecdh-sha2-nistp256\nCiphers aes128-ctr\nMACs hmac-sha1",
    );
    let login =
        json!({"key": server.get_private_key(), "passphrase": OpenSsh::PASSPHRASE, "password": OpenSsh::PASSWORD});
    create_harness(&server, server.port, login)
        .pass("write", json!({"path": "sftp://bank/~/a.txt", "value": "a"}))
        .await;
    assert!(server.get_path("a.txt").exists());
}

#[tokio::test]
async fn a_hang_times_out_with_no_target_and_the_repeat_reconnects() {
    let link = FaultyLink::start(SERVER.port);
    let (mut h, copy) = (log_in_by_password(link.port), json!({"copy": "big.bin", "to": "sftp://bank/~/hang/"}));
    h.put("big.bin", vec![7; 4 << 20]);
    h.pass("read", json!({"path": "sftp://bank/~"})).await;
    link.fail_after_bytes(Fault::Hang, 1 << 20);
    h.timeout = Duration::from_secs(3);
    let failure = h.fail("file", copy.clone()).await;
    assert_eq!(
        (failure.kind, failure.maybe_done, SERVER.get_path("hang/big.bin").exists()),
        (ErrorKind::Timeout, false, false)
    );
    link.cancel_fault();
    (h.timeout, h.is_repeat) = (Duration::from_secs(120), true);
    h.pass("file", copy).await;
    assert_eq!(
        (SERVER.list_names("hang"), std::fs::read(SERVER.get_path("hang/big.bin")).unwrap()),
        (vec!["big.bin".into()], h.bytes("big.bin"))
    );
}

/// The partner takes the target away between the attempts, as a bank does with a payment order.
#[tokio::test]
async fn a_connection_dropped_after_any_request_delivers_the_file_once() {
    let link = FaultyLink::start(SERVER.port);
    let cases = [
        json!({"path": "sftp://bank/~/drop/to/a.rem", "value": "pay"}),
        json!({"move": "a.rem", "to": "sftp://bank/~/drop/to/"}),
        json!({"move": "sftp://bank/~/drop/a.rem", "to": "sftp://bank/~/drop/to/"}),
        json!({"move": "sftp://bank/~/drop/a.rem", "to": "to/"}),
    ];
    SERVER.put("drop/to/.keep", "");
    for config in cases {
        let kind = if config.get("path").is_some() { "write" } else { "file" };
        for request_count in 0usize.. {
            let mut h = log_in_by_password(link.port);
            h.put("a.rem", "pay");
            h.put("to/.keep", "");
            SERVER.put("drop/a.rem", "pay");
            let targets = [h.path("to/a.rem"), SERVER.get_path("drop/to/a.rem")];
            let take_delivery = || {
                let take = |path| std::fs::read_to_string(path).ok().inspect(|_| std::fs::remove_file(path).unwrap());
                targets.iter().filter_map(take).collect::<String>()
            };
            h.pass("read", json!({"path": "sftp://bank/~"})).await;
            let mut remaining = (0..request_count).rev();
            link.fail_when(Fault::Drop, move |_| remaining.next().is_none());
            let result = h.run(kind, config.clone()).await;
            link.cancel_fault();
            let mut delivered = take_delivery();
            if let Err(failure) = &result {
                assert!(
                    failure.kind == ErrorKind::Network
                        && !failure.permanent
                        && (failure.maybe_done || delivered.is_empty()),
                    "{failure:?}"
                );
                h.is_repeat = true;
                h.pass(kind, config.clone()).await;
                delivered += &take_delivery();
            }
            let source_count =
                [h.path("a.rem"), SERVER.get_path("drop/a.rem")].iter().filter(|path| path.exists()).count();
            let left = (SERVER.list_names("drop/to").len(), h.count_files("to"), source_count);
            assert_eq!(
                (&*delivered, left),
                ("pay", (1, 1, if kind == "file" { 1 } else { 2 })),
                "{config} after {request_count}"
            );
            if result.is_ok() {
                assert!(request_count > 3);
                break;
            }
        }
    }
}
