//! Which lines of a table are rows.

use crate::harness::{Harness, assert_says};
use retoma_model::Failure;
use rust_xlsxwriter::{Format, Workbook};
use serde_json::{Value, json};

/// The first cell of each row. `read` and `for_each.rows` must agree on them.
async fn read_first_cells(text: &str, mut config: Value) -> Result<String, Failure> {
    let harness = Harness::new();
    harness.put("a.csv", text);
    config["path"] = "a.csv".into();
    let rows = harness.run("read", config.clone()).await?["rows"].take();
    assert_eq!(json!(harness.rest(&config, None).await), rows);
    let get_first = |row: &Value| row.as_object().unwrap().values().next().unwrap().as_str().unwrap().to_owned();
    Ok(rows.as_array().unwrap().iter().map(get_first).collect::<Vec<_>>().join(" "))
}

const INVOICES: &str = "nota;cliente;valor\n1;Ana;1.000,50\n2;Bia;20,00\n";

#[tokio::test]
async fn repeated_headers_and_proven_totals_are_skipped() {
    for (rest, expected) in [
        ("\u{feff}NOTA;Cliente;valor\n3;Caio;1,00\n", "1 2 3"),
        ("Total;;1.020,50\n", "1 2"),
        ("Total;-;1.020,50\n", "1 2"),
        (";Total geral;R$ 1.020,50\n", "1 2"),
        ("Subtotal;;1.020,50\n3;Caio;1,00\nSubtotal;;1,00\nTOTAL;;1.021,50\n", "1 2 3"),
        ("3;Total Express;1.020,50\n", "1 2 3"),
    ] {
        assert_eq!(read_first_cells(&format!("{INVOICES}{rest}"), json!({})).await.unwrap(), expected, "{rest}");
    }
}

#[tokio::test]
async fn a_doubtful_line_is_refused_with_the_option_that_decides_it() {
    let (totals, short) = (format!("{INVOICES}Total;;999,00\n"), format!("{INVOICES}Saldo anterior\n3;Caio;1,00\n"));
    for (text, expected) in [
        (&*totals, "line 4 looks like a line of totals; say `totals: skip`"),
        (&format!("{INVOICES}2 notas;;1.020,50\n"), "line 4 looks like a line of totals"),
        (&format!("{INVOICES};;1.020,50\n"), "line 4 looks like a line of totals"),
        (&short, "say `short_rows: skip`"),
        ("1;Ana;10,00\n2;Bia;20,00\n", "line 1 looks like data"),
    ] {
        assert_says(&read_first_cells(text, json!({})).await.unwrap_err(), expected);
    }
    for (text, options, expected) in [
        (&*totals, json!({"totals": "skip"}), "1 2"),
        (&totals, json!({"totals": "keep"}), "1 2 Total"),
        (&short, json!({"short_rows": "skip"}), "1 2 3"),
        (&short, json!({"short_rows": "pad"}), "1 2 Saldo anterior 3"),
        ("1;Ana;10,00\n2;Bia;20,00\n", json!({"header": 1}), "2"),
        ("uf;2023;2024\nSP;10;20\n", json!({}), "SP"),
    ] {
        assert_eq!(read_first_cells(text, options.clone()).await.unwrap(), expected, "{options}");
    }
}

#[tokio::test]
async fn a_header_of_any_length_is_read() {
    let header: Vec<_> = (0..8000).map(|index| format!("column_name_{index}")).collect();
    let text = format!("{}\n{}\n", header.join(";"), vec!["x"; header.len()].join(";"));
    let harness = Harness::new();
    harness.put("a.csv", text);
    assert_eq!(harness.pass("read", json!({"path": "a.csv"})).await["rows"][0]["column_name_7999"], "x");
}

#[tokio::test]
async fn telephone_numbers_and_formulas_survive_a_round_trip_and_stay_inert() {
    let harness = Harness::new();
    let rows = json!([{"phone": "+55 11 91234-5678", "formula": "=1+1", "inner": "x;=1+1"}]);
    harness.pass("write", json!({"path": "a.csv", "rows": rows})).await;
    assert_eq!(harness.text("a.csv"), "phone,formula,inner\r\n+55 11 91234-5678,'=1+1,x;'=1+1\r\n");
    assert_eq!(harness.pass("read", json!({"path": "a.csv"})).await["rows"], rows);
}

#[tokio::test]
async fn a_number_format_with_a_locale_keeps_leading_zeros() {
    let (harness, mut workbook) = (Harness::new(), Workbook::new());
    let sheet = workbook.add_worksheet().write_row(0, 0, ["cpf", "masked"]).unwrap();
    for (column, code) in (0..).zip(["[$-416]00000000000", r#"[$-416]000"."000"."000\-00;@"#]) {
        sheet.write_with_format(1, column, 1234567890, &Format::new().set_num_format(code)).unwrap();
    }
    harness.put("a.xlsx", workbook.save_to_buffer().unwrap());
    let rows = harness.pass("read", json!({"path": "a.xlsx"})).await["rows"].take();
    assert_eq!(rows, json!([{"cpf": "01234567890", "masked": "012.345.678-90"}]));
}

#[tokio::test]
async fn a_table_that_expands_or_a_row_that_is_too_long_names_its_limit() {
    let (harness, mut workbook, text) = (Harness::new(), Workbook::new(), "x".repeat(30_000));
    let sheet = workbook.add_worksheet().write(0, 0, "note").unwrap();
    sheet.write_column(1, 0, std::iter::repeat_n(text.as_str(), 20_000)).unwrap();
    harness.put("a.xlsx", workbook.save_to_buffer().unwrap());
    assert_says(&harness.fail("read", json!({"path": "a.xlsx"})).await, "RETOMA_MAX_TABLE_MIB");
    for name in ["a.csv", "a.jsonl"] {
        harness.put(name, format!("\"a\"\n\"{}\"\n", "x".repeat(17 << 20)));
        let failure = harness.rows(&json!({"path": name}), None).await.err().unwrap();
        assert_says(&failure, "line 2 is longer than");
        assert_says(&failure, "RETOMA_MAX_ROW_MIB");
    }
}

#[tokio::test]
async fn random_tables_are_read_or_refused_with_a_line() {
    let pieces = ["a", "1", "2,5", "Total", ",", ";", "\t", "\"", "\r", "\n", "\n", " ", "'=", "é", "\u{feff}"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let text: String = (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let short_rows = ["error", "skip", "pad"][random.usize(..3)];
        let harness = Harness::new();
        harness.put("a.csv", &text);
        let config = json!({"path": "a.csv", "short_rows": short_rows});
        match harness.run("read", config.clone()).await {
            Ok(output) => assert_eq!(output["rows"], json!(harness.rest(&config, None).await), "{text:?}"),
            Err(failure) => assert_says(&failure, "cannot read a.csv: line "),
        }
    }
}
