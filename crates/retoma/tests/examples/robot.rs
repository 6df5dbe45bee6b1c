//! The flows that drive Chromium.

use crate::example;
use crate::practice::Practice;
use retoma_portal::{Order, PASSWORD};
use retoma_testkit::wait_until;
use serde_json::json;

const ORDERS: [&str; 8] = ["2001", "2002", "2003", "2004", "2005", "2006", "2007", "2008"];

#[test]
fn enters_each_order_once_through_expired_logins_and_lost_receipts() {
    let practice = Practice::new(2);
    let ran = practice.start("portal/robot.yaml").wait();
    ran.expect(0, &["the login has expired", "orders answered 503", "orders answered 502"]);

    assert_eq!(practice.order_numbers(), ORDERS);
    let (customer, product) = ("Padaria Exemplo & Cia".into(), "Sprocket".into());
    assert_eq!(practice.portal.orders()[2], Order { number: "2003".into(), customer, product, quantity: 300 });
    assert!(!ran.stdout.contains(PASSWORD) && !ran.stderr.contains(PASSWORD));
}

#[test]
fn killed_and_resumed_it_doubles_no_order() {
    let practice = Practice::new(2);
    let await_order = |number: &str| {
        wait_until("the portal has the order", || practice.order_numbers().iter().any(|taken| taken == number));
    };

    practice.portal.hang_after_taking(Some("2003"));
    let running = practice.start("portal/robot.yaml");
    await_order("2003");
    running.kill();

    // The second kill comes at no set point, and the order that hangs only keeps the run from ending first.
    practice.portal.hang_after_taking(Some("2008"));
    let running = practice.sandbox.spawn(&["resume", &practice.sandbox.last_run()]);
    await_order("2005");
    running.kill();

    practice.portal.hang_after_taking(None);
    practice.sandbox.resume(&[]).expect(0, &[]);
    assert_eq!(practice.order_numbers(), ORDERS);
}

#[test]
fn the_next_run_needs_no_login() {
    let practice = Practice::new(2);
    let (flow, portal) = (example("portal/robot.yaml"), format!("portal={}", practice.portal.url()));
    for number in &ORDERS[..2] {
        practice.sandbox.retoma(&["run", &flow, "--var", &portal, "--item", number]).expect(0, &[]);
    }
    assert_eq!(practice.order_numbers(), ORDERS[..2]);
    assert_eq!(practice.portal.logins(), 1);
}

#[test]
fn a_wrong_password_stops_it_and_raises_an_alert() {
    let practice = Practice::new(1);
    let practice = Practice { sandbox: practice.sandbox.env("PORTAL_PASSWORD", "mistyped"), ..practice };
    let ran = practice.start("portal/robot.yaml").wait();
    // The first error leads to the login, which is tried once.
    assert_eq!(ran.expect(1, &[]).json()["exceptions"], 2);
    assert!(practice.only_mail().text.contains("Wrong user or password"));
}

#[test]
fn a_spreadsheet_is_entered_and_its_results_are_mailed() {
    let practice = Practice::new(1);
    practice.start("sheet-to-portal/sheet-to-portal.yaml").wait().expect(4, &[]);
    assert_eq!(practice.order_numbers(), ["0031", "0032", "0034"]);

    let mail = practice.only_mail();
    assert_eq!(mail.subject, "Orders: 1 failed");
    let sheet = practice.sandbox.write("mailed.xlsx", &mail.attachments[0].1).run("steps: [read: mailed.xlsx]").json();
    let results = sheet["output"]["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["Number"], row["status"], row["reason"]]));
    let expected = json!([
        ["0031", "succeeded", ""],
        ["0032", "succeeded", ""],
        ["0033", "failed", "the portal says: Refused: unknown product"],
        ["0034", "succeeded", ""],
    ]);
    assert_eq!(json!(results.take(4).collect::<Vec<_>>()), expected);
}
