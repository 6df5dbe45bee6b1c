use crate::harness::{Harness, assert_says, exact, windows_1252};
use serde_json::json;

const SGML: &str = "OFXHEADER:100\nCHARSET:1252\n\n<OFX>\n<STMTRS><CURDEF>BRL\n<BANKACCTFROM><BANKID>001<BRANCHID>12<ACCTID>99-X</BANKACCTFROM>\n\
    <BANKTRANLIST>\n<STMTTRN>\n<TRNTYPE>DEBIT\n<DTPOSTED>20260131230000[-3:BRT]\n<TRNAMT>-1234.50\n<FITID>007\n\
    <MEMO>Pão & Cia < 5\n</STMTTRN>\n</BANKTRANLIST></STMTRS>\n</OFX>\n";

#[tokio::test]
async fn both_versions_and_the_habits_of_banks_give_the_same_rows() {
    let xml = SGML
        .replace("OFXHEADER:100\nCHARSET:1252", "<?xml version=\"1.0\"?><?OFX OFXHEADER=\"200\"?>")
        .replace("& Cia < 5", "&amp; Cia &lt; 5</MEMO>")
        .replace("007\n", "007</FITID>");
    let variants = [
        windows_1252(SGML),
        xml.into(),
        SGML.replace("-1234.50", "-1.234,50").replace('\n', "\r\n").into(),
        SGML.replace("-1234.50", "-0001234,50")
            .replace("</STMTTRN>", "")
            .replace("<MEMO>", "<memo>")
            .replace('\n', "")
            .into(),
    ];
    let expected = exact(
        r#"[{"id": "007", "type": "DEBIT", "date": "2026-01-31", "amount": -1234.50, "name": "", "memo": "Pão & Cia < 5",
        "check_number": "", "reference": "", "bank": "001", "branch": "12", "account": "99-X", "currency": "BRL"}]"#,
    );
    for bytes in variants {
        let h = Harness::new();
        h.put("EXTRATO.OFX", bytes);
        assert_eq!(h.pass("read", json!({"path": "EXTRATO.OFX"})).await["rows"], expected);
    }
}

#[tokio::test]
async fn a_damaged_statement_is_refused() {
    let cases = [
        ("</OFX>", "", "not whole"),
        ("<OFX>", "<html>", "no `<OFX>`"),
        ("-1234.50", "1.2.3", "line 8 has the TRNAMT `1.2.3`"),
        ("20260131", "31012026", "DTPOSTED"),
    ];
    for (old, new, cause) in cases {
        let h = Harness::new();
        h.put("a.ofx", SGML.replace(old, new));
        assert_says(&h.fail("read", json!({"path": "a.ofx"})).await, cause);
    }
}

#[tokio::test]
async fn angle_brackets_stay_in_a_memo_and_a_balance_line_has_no_date() {
    let h = Harness::new();
    h.put("a.ofx", "<OFX><STMTTRN><DTPOSTED>00000000<TRNAMT>1<FITID><MEMO>PIX <JOAO> x\n</STMTTRN></OFX>");
    let row = h.pass("read", json!({"path": "a.ofx"})).await["rows"][0].take();
    assert_eq!((&row["memo"], &row["date"]), (&json!("PIX <JOAO> x"), &json!(null)));
}
