use crate::harness::{Harness, assert_says, exact};
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, XlsxError};
use serde_json::json;

fn as_people_save_it() -> Result<Vec<u8>, XlsxError> {
    let shown_as = |code| Format::new().set_num_format(code);
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_name("Old")?.set_hidden(true).write(0, 0, "unused")?;
    let sheet = workbook.add_worksheet().set_name("Pedidos")?.set_active(true);
    sheet.merge_range(0, 1, 0, 4, "Pedidos de março", &Format::new())?;
    sheet.write_row(2, 1, ["nome ", "fone", "cep", "dia", "quando", "hora", "total", "nota"])?;
    for row in 3..1003 {
        sheet.write_blank(row, 1, &Format::new().set_bold())?;
    }
    for row in 3..13 {
        sheet.write(row, 1, "João")?.write(row, 2, 5511987654321.0)?;
        sheet.write_with_format(row, 3, 1310100, &shown_as("00000\\-000"))?;
        sheet.write_with_format(row, 4, &ExcelDateTime::parse_from_str("2018-11-04")?, &shown_as("dd/mm/yyyy"))?;
        let moment = ExcelDateTime::parse_from_str("2018-11-04T23:30:00")?;
        sheet.write_with_format(row, 5, &moment, &shown_as("dd/mm/yyyy hh:mm"))?;
        sheet.write_with_format(row, 6, &ExcelDateTime::parse_from_str("08:15:00")?, &shown_as("hh:mm"))?;
        sheet.write(row, 7, Formula::new("=0.1+0.2").set_result("0.30000000000000004"))?;
    }
    workbook.save_to_buffer()
}

#[tokio::test]
async fn a_sheet_reads_as_it_looks() {
    let harness = Harness::new();
    harness.put("a.XLSX", as_people_save_it().unwrap());
    let row = json!({
        "nome": "João",
        "fone": 5511987654321u64,
        "cep": "01310-100",
        "dia": "2018-11-04",
        "quando": "2018-11-04T23:30:00",
        "hora": "08:15:00",
        "total": 0.3,
        "nota": "",
    });
    assert_eq!(harness.pass("read", json!({"path": "a.XLSX"})).await["rows"], json!(vec![&row; 10]));
    assert_eq!(harness.rest(&json!({"path": "a.XLSX", "sheet": "pedidos", "header": 3}), None).await, vec![row; 10]);
    let failure = harness.fail("read", json!({"path": "a.XLSX", "sheet": "Orders"})).await;
    assert_says(&failure, "no sheet `Orders`; its sheets are `Old`, `Pedidos`");
}

#[tokio::test]
async fn a_written_sheet_keeps_formulas_and_long_numbers_as_text() {
    let harness = Harness::new();
    let rows =
        exact(r#"[{"a": "=1+1", "b": -10.5, "c": 7615917337495251231, "d": "01", "e": "2024-03-31", "f": true}]"#);
    harness.pass("write", json!({"path": "a.xlsx", "rows": rows, "sheet": "Result"})).await;
    assert_eq!(
        harness.pass("read", json!({"path": "a.xlsx", "sheet": "Result"})).await["rows"],
        json!([{"a": "=1+1", "b": -10.5, "c": "7615917337495251231", "d": "01", "e": "2024-03-31", "f": true}])
    );
}

#[tokio::test]
async fn a_choice_of_sheet_and_a_column_without_a_name_are_logged() {
    let (harness, mut workbook) = (Harness::new(), Workbook::new());
    workbook.add_worksheet().write_row_matrix(0, 0, [["a", "b", ""], ["1", "2", "3"]]).unwrap();
    workbook.add_worksheet();
    harness.put("a.xlsx", workbook.save_to_buffer().unwrap());
    assert_eq!(harness.rest(&json!({"path": "a.xlsx"}), None).await, [json!({"a": "1", "b": "2", "column_3": "3"})]);
    let logged = harness.logged.lock().unwrap();
    assert!(logged[0].contains("first of the sheets `Sheet1`, `Sheet2`") && logged[1].contains("no name for column 3"));
}

#[tokio::test]
async fn a_page_of_notes_before_the_table_needs_a_choice_of_sheet() {
    let (harness, mut workbook) = (Harness::new(), Workbook::new());
    workbook.add_worksheet().set_name("Leia-me").unwrap().write_column(0, 0, ["Instruções", "Preencha tudo"]).unwrap();
    workbook.add_worksheet().set_name("Dados").unwrap().write_row_matrix(0, 0, [["a", "b"], ["1", "2"]]).unwrap();
    harness.put("a.xlsx", workbook.save_to_buffer().unwrap());
    assert_says(
        &harness.fail("read", json!({"path": "a.xlsx"})).await,
        "`Leia-me`, looks less like a table than `Dados`",
    );
    assert_eq!(harness.rest(&json!({"path": "a.xlsx", "sheet": "Leia-me"}), None).await.len(), 1);
}

#[tokio::test]
async fn merged_cells_hold_for_each_row_and_may_make_a_header_of_two_lines() {
    let (harness, mut workbook, plain) = (Harness::new(), Workbook::new(), Format::new());
    let sheet = workbook.add_worksheet();
    sheet.merge_range(0, 0, 1, 0, "cliente", &plain).unwrap().merge_range(0, 1, 0, 2, "Pedido", &plain).unwrap();
    sheet.write_row_matrix(1, 1, [["item", "cor"], ["a", "azul"], ["b", "verde"], ["c", "azul"]]).unwrap();
    sheet.merge_range(2, 0, 3, 0, "Ana", &plain).unwrap();
    harness.put("a.xlsx", workbook.save_to_buffer().unwrap());
    assert_eq!(
        harness.rest(&json!({"path": "a.xlsx"}), None).await,
        [
            json!({"cliente": "Ana", "item": "a", "cor": "azul"}),
            json!({"cliente": "Ana", "item": "b", "cor": "verde"}),
            json!({"cliente": "", "item": "c", "cor": "azul"}),
        ]
    );
    assert!(harness.logged.lock().unwrap()[1].contains("such as A3, is repeated"));
}

#[tokio::test]
async fn a_formula_that_was_never_computed_is_refused() {
    let harness = Harness::new();
    // Saved by openpyxl, which computes nothing.
    harness.put("a.xlsx", include_bytes!("uncomputed.xlsx"));
    assert_says(&harness.fail("read", json!({"path": "a.xlsx"})).await, "the formula in B2 of the sheet `Sheet`");
}

#[tokio::test]
async fn xls_and_ods_read_as_xlsx_does_whatever_their_extension() {
    let files: [&[u8]; 2] = [include_bytes!("titled.xls"), include_bytes!("titled.ods")];
    for (bytes, name) in files.into_iter().flat_map(|bytes| ["a.XLS", "a.ods", "a.xlsx"].map(|name| (bytes, name))) {
        let harness = Harness::new();
        harness.put(name, bytes);
        let expected = json!([{"nome": "João", "valor": 10.5, "dia": "2024-03-31", "código": "007"}]);
        assert_eq!(harness.pass("read", json!({"path": name})).await["rows"], expected);
        harness.put(name, &bytes[..bytes.len() / 2]);
        assert_says(&harness.fail("read", json!({"path": name})).await, "not a sound workbook");
    }
}
