use crate::practice::Practice;
use serde_json::json;

#[test]
fn retry_passes_at_its_third_run() {
    let result = Practice::new(1).start("portal/retry.yaml").wait().expect(0, &["2 of 3"]).json();
    assert_eq!((&result["exceptions"], &result["output"]["Widget"]), (&json!(2), &json!(40)));
}

#[test]
fn capture_records_the_failed_items_and_mails_them() {
    let practice = Practice::new(1);
    let ran = practice.start("portal/capture.yaml").wait();
    ran.expect(4, &["[FALHA] Item Doohickey não processado"]);
    assert_eq!(ran.json()["vars"]["falhas"], json!(["Doohickey", "Thingamajig"]));
    assert_eq!(practice.only_mail().text, "Doohickey, Thingamajig");
}

#[test]
fn graceful_ending_mails_its_report_and_fails() {
    let practice = Practice::new(1);
    assert_eq!(practice.start("portal/graceful.yaml").wait().expect(1, &[]).json()["reason"], "terminate");
    let report = [
        "Processo Faturamento falhou na etapa Acessar Sistema.",
        "Erro: GET /api/billing answered 503",
        "Último item processado: nenhum",
    ];
    assert_eq!(practice.only_mail().text, report.join("\n"));
}
