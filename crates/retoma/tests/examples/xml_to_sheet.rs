use crate::support::Sandbox;
use crate::{example, text_of};

const FLOW: &str = "xml-to-sheet/xml-to-sheet.yaml";

#[test]
fn writes_exact_sums_for_excel_in_brazil() {
    let sandbox = Sandbox::new();
    let output = &sandbox.retoma(&["run", &example(FLOW), "--json"]).expect(0, &[]).json()["output"];
    assert_eq!(output["total"].to_string(), "1234.80");
    let expected = [
        "\u{feff}Chave;Emissão;Emitente;Valor",
        "NFe35300300000000000000550010000001011000001010;01/03/2030;Padaria Exemplo & Cia;0,30",
        "NFe35300311111111111111550010000001021000001020;02/03/2030;Fictícia Confecções;1234,50",
    ];
    assert_eq!(Vec::from_iter(text_of(output["file"].as_str().unwrap()).lines()), expected);
}

#[test]
fn a_later_run_takes_only_new_keys_and_sets_a_damaged_file_aside() {
    let sandbox = Sandbox::new();
    let nota = text_of(example("xml-to-sheet/inbox/101.xml"));
    let inbox = format!("inbox={}", sandbox.path("inbox").display());
    let run = || sandbox.retoma(&["run", &example(FLOW), "--json", "--var", &inbox]);
    sandbox.write("inbox/old.xml", &nota);
    assert_eq!(run().expect(0, &[]).json()["output"]["notas"], 1);
    assert_eq!(run().expect(0, &[]).json()["output"]["notas"], 0);

    let new = text_of(example("xml-to-sheet/inbox/102.xml"));
    sandbox.write("inbox/new.xml", &new).write("inbox/new copy.xml", &new).write("inbox/cut.xml", &nota[..200]);
    let output = &run().expect(4, &["cut.xml"]).json()["output"];
    assert_eq!((output["notas"].as_u64(), output["total"].to_string()), (Some(1), "1234.50".into()));
}
