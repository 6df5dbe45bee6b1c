use crate::support::Sandbox;
use crate::{example, text_of};
use retoma_testkit::{Fault, FaultyLink, OpenSsh, Reply, Upstream};
use serde_json::{Value, json};
use std::io::{Cursor, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// A line of 240 characters, with each text at its position from 1.
fn create_line(fields: &[(usize, &str)]) -> String {
    let mut line = " ".repeat(240);
    fields.iter().for_each(|(at, text)| line.replace_range(at - 1..at - 1 + text.len(), text));
    line + "\r\n"
}

/// Payment `n` is of `n` reais and ten centavos. Every fifth record is a confirmation, and no payment.
fn create_archive(numbers: Range<u32>) -> Vec<u8> {
    let mut text = create_line(&[(8, "0")]) + &create_line(&[(8, "1")]);
    for number in numbers {
        let movement = if number % 5 == 0 { "02" } else { "06" };
        text += &create_line(&[(8, "3"), (14, "T"), (16, movement), (38, &format!("{number:020}")), (59, "NF")]);
        text += &create_line(&[(8, "3"), (14, "U"), (78, &format!("{number:013}10")), (138, "05012030")]);
    }
    text += &(create_line(&[(8, "5")]) + &create_line(&[(8, "9")]));
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("RETORNO.RET", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(text.as_bytes()).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn killed_again_and_again_it_posts_each_payment_once_and_moves_each_file() {
    let (bank, erp, payments) = (OpenSsh::start(""), Upstream::start(), Arc::new(Mutex::new(Vec::<Value>::new())));
    // The last file repeats half of the one before it.
    let files = [("1.zip", 1..11), ("2.ZIP", 11..21), ("3.zip", 21..31), ("4.zip", 26..36)];
    files.iter().for_each(|(name, numbers)| bank.put(&format!("outbox/{name}"), create_archive(numbers.clone())));
    let taken = payments.clone();
    erp.handle("/payments", move |request| {
        let mut taken = taken.lock().unwrap();
        match request.target.split_once("?id=") {
            Some((_, id)) => Reply::json(json!({"count": taken.iter().filter(|payment| payment["id"] == id).count()})),
            None => {
                taken.push(request.json());
                if taken.len() == 7 { Reply::drop_connection() } else { Reply::status(201) }
            }
        }
    });
    let (link, sandbox) = (FaultyLink::start(bank.port), Sandbox::new().env("BANK_PASSWORD", OpenSsh::PASSWORD));
    sandbox.write("known_hosts", bank.get_known_host(link.port, "ed25519"));
    sandbox.write("flow.yaml", text_of(example("bank-return/bank-return.yaml")));
    let (erp_url, port) = (format!("erp={}", erp.url("")), format!("port={}", link.port));
    let args =
        ["run", "flow.yaml", "--var", "host=127.0.0.1", "--var", "user=partner", "--var", &erp_url, "--var", &port];

    // It is killed while it waits for a seeded one of the SFTP server's answers, or else after nine more payments.
    let (mut random, mut next_kill) = (fastrand::Rng::with_seed(16), 9);
    let mut plan_hang = || link.fail_after_bytes(Fault::Hang, random.usize(2_000..4_200));
    let mut hang_count = 0;
    plan_hang();
    let (output, kill_count) = sandbox.run_under_kills(&args, || {
        if hang_count < 8 && link.has_failed() {
            hang_count += 1;
            if hang_count < 8 {
                plan_hang()
            }
            return true;
        }
        let is_due = payments.lock().unwrap().len() >= next_kill;
        next_kill += if is_due { 9 } else { 0 };
        is_due
    });

    assert!(sandbox.get_last_status() == "SUCCEEDED" && kill_count >= 5, "{kill_count} kills: {output:#?}");
    let expected = (1..36).filter(|number| number % 5 != 0).map(|number| {
        format!(r#"{{"id":"{number:020}-05012030","document":"NF","amount":{number}.10,"date":"2030-01-05"}}"#)
    });
    assert_eq!(Vec::from_iter(payments.lock().unwrap().iter().map(Value::to_string)), Vec::from_iter(expected));
    assert_eq!(
        (bank.list_names("outbox"), bank.list_names(&format!("done/{}", sandbox.last_run()))),
        (vec![], files.map(|(name, _)| name.into()).into())
    );
}
