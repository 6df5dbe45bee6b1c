use crate::support::Sandbox;
use crate::{example, text_of};
use retoma_testkit::{Dovecot, Fault, FaultyLink, MariaDb};

const MESSAGE_COUNT: usize = 12;

fn create_message(number: usize) -> String {
    let nota = format!(
        "<nfeProc><NFe><infNFe Id=\"NFe{number:044}\"><emit><xNome>Pão &amp; Cia</xNome></emit>\
         <total><ICMSTot><vNF>{number}.10</vNF></ICMSTot></total></infNFe></NFe></nfeProc>"
    );
    format!(
        "From: Sales <sales@example.com>\r\nSubject: NF-e {number}\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n\
         --b\r\nContent-Type: text/plain\r\n\r\nSegue a nota.\r\n\
         --b\r\nContent-Type: application/xml\r\nContent-Disposition: attachment; filename=NOTA.XML\r\n\r\n{nota}\r\n--b--\r\n"
    )
}

#[test]
fn killed_at_each_request_it_stores_each_nota_once_and_moves_each_message() {
    let (mail, database) = (Dovecot::start(), MariaDb::start(None));
    let url = database.create_database();
    database.query(&url, &text_of(example("mail-to-database/schema.sql")));
    (1..=MESSAGE_COUNT).for_each(|number| mail.deliver("nfe", create_message(number)));
    mail.deliver("nfe", create_message(99).replace("</emit>", ""));

    let (to_mail, to_database) = (FaultyLink::start(mail.port), FaultyLink::start(database.port));
    let sandbox = Sandbox::new()
        .env("MAIL_PASSWORD", Dovecot::PASSWORD)
        .env("DATABASE_URL", url.replace(&format!(":{}/", database.port), &format!(":{}/", to_database.port)));
    sandbox.write("flow.yaml", text_of(example("mail-to-database/mail-to-database.yaml")));
    let mailbox = format!("mailbox=imap://nfe@127.0.0.1:{}", to_mail.port);

    // The server gets each of these, and the engine is killed before it has the answer.
    let mut moments = [
        (&to_mail, "BODY.PEEK"),
        (&to_database, "insert into"),
        (&to_database, "COMMIT"),
        (&to_mail, "UID STORE"),
        (&to_mail, "UID MOVE"),
        (&to_database, "COMMIT"),
        (&to_mail, "UID MOVE"),
    ]
    .into_iter()
    .map(|(link, text)| {
        link.fail_at_text(Fault::Hang, text);
        link
    });
    let mut current = moments.next();
    let (output, kill_count) = sandbox.run_under_kills(&["run", "flow.yaml", "--var", &mailbox], || {
        current.take_if(|link| link.has_failed()).inspect(|_| current = moments.next()).is_some()
    });

    assert_eq!((&*sandbox.get_last_status(), kill_count), ("PARTIAL", 7), "{output:#?}");
    let stored = database.query(&url, "select count(*), sum(total), min(issuer), min(sender) from notas");
    assert_eq!(stored, "12\t79.20\tPão & Cia\tsales@example.com");
    assert_eq!(mail.count_messages("nfe", "Processed"), (MESSAGE_COUNT, 0));
    assert_eq!(mail.count_messages("nfe", "INBOX"), (0, 1));
}

#[test]
fn a_message_that_was_set_aside_moves_when_its_resume_succeeds() {
    let (mail, database) = (Dovecot::start(), MariaDb::start(None));
    let url = database.create_database();
    mail.deliver("nfe", create_message(1));
    let sandbox = Sandbox::new().env("MAIL_PASSWORD", Dovecot::PASSWORD).env("DATABASE_URL", &url);
    let (flow, mailbox) =
        (example("mail-to-database/mail-to-database.yaml"), format!("mailbox=imap://nfe@127.0.0.1:{}", mail.port));
    sandbox.retoma(&["run", &flow, "--var", &mailbox]).expect(4, &["notas' doesn't exist"]);
    assert_eq!(mail.count_messages("nfe", "INBOX"), (0, 1));

    database.query(&url, &text_of(example("mail-to-database/schema.sql")));
    sandbox.resume(&[]).expect(0, &[]);
    assert_eq!((mail.count_messages("nfe", "INBOX"), mail.count_messages("nfe", "Processed")), ((0, 0), (1, 0)));
}
