//! `retoma run --debug` and `--item`.

use crate::pages::html;
use crate::support::{Process, Sandbox};
use crate::{paths, using};
use retoma_testkit::{Reply, Upstream, wait_until};
use std::io::{PipeWriter, Write};

fn start_debugging(sandbox: &Sandbox, flow: &str, flags: &[&str]) -> (Process, PipeWriter) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command =
        sandbox.write("flow.yaml", flow).command(&[&["run", "flow.yaml", "--json", "--debug"], flags].concat());
    command.stdin(reader);
    (Process::start(command), writer)
}

#[test]
fn at_an_error_the_page_stays_open_and_the_run_goes_on_in_the_edited_file() {
    let (sandbox, portal) = (Sandbox::new().env("PASSWORD", "Canary-8841"), Upstream::start());
    portal
        .on("/", [html("<form method=post action=/save><input name=a><button>Gravar</button></form>")])
        .on("/save", [html("<p>saved")]);
    let flow = using(
        &portal,
        "secrets: [PASSWORD]\nsteps:
  - {browser: {open: '{api}/'}}
  - block: [{id: save, browser: {click: text=Salvar}}, {browser: {read: p}}]
    effect: write
    timeout: 2s",
    );
    let (process, mut input) = start_debugging(&sandbox, &flow, &[]);
    let mut send = |command: &str, reply: &str| {
        writeln!(input, "{command}").unwrap();
        wait_until(reply, || process.stderr().contains(reply));
    };
    send("find button", "it matches:");
    send("try fill: {input: '{{ secrets.PASSWORD }}'}", "ok: null");
    send("try read: input", "ok: \"•••\"");
    send("page", "button: Gravar");
    send("vars", "\"api\":");
    sandbox.write("flow.yaml", format!("{flow}\n  - log: added"));
    send("continue", "cannot take the edit");
    sandbox.write("flow.yaml", flow.replace("Salvar", "Gravar"));
    send("continue", "going on in the edited flow");
    let output = process.wait();
    assert_eq!(
        output.expect(0, &["paused, since step `save` (flow.yaml:5) failed"]).json()["output"]["value"],
        "saved"
    );
    assert_eq!((paths(&portal), portal.calls_to("/save")[0].text()), ("/ /save".into(), "a=Canary-8841".into()));
    assert!(!output.stderr.contains("Canary"));
}

#[test]
fn a_pause_can_skip_a_step_hand_an_error_to_its_policy_or_cancel_and_never_repeats_a_write_in_doubt() {
    let flow = "steps:
  - {id: first, http: '{api}/first'}
  - {id: pay, http: {method: POST, url: '{api}/pay'}}";
    for (commands, code, expected) in
        [("skip\ncontinue\npolicy\n", 1, "/pay"), ("c\nskip\n", 0, "/first /pay"), ("", 130, "")]
    {
        let (sandbox, api) = (Sandbox::new(), Upstream::start());
        api.on("/first", [Reply::status(200)]).on("/pay", [Reply::drop_connection()]);
        let (process, mut input) = start_debugging(&sandbox, &using(&api, flow), &["--break", "first"]);
        input.write_all(commands.as_bytes()).unwrap();
        drop(input);
        process.wait().expect(code, &["paused before step `first`"]);
        assert_eq!(paths(&api), expected);
    }
}

#[test]
fn item_runs_one_row_also_after_a_resume_and_leaves_the_other_keys_for_a_later_run() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/b", [Reply::status(422), Reply::status(200)]).handle_others(|_| Reply::status(200));
    let flow = "steps: [{for_each: {items: [a, b, c], key: '{item}', deduplicate: true, steps: [{http: {method: POST, url: '{api}/{item}'}}]}}]";
    sandbox.write("flow.yaml", using(&api, flow)).retoma(&["run", "flow.yaml", "--item", "b"]).expect(1, &[]);
    sandbox.resume(&[]).expect(0, &[]);
    sandbox.retoma(&["run", "flow.yaml", "--item", "z"]).expect(1, &["no such key"]);
    sandbox.retoma(&["run", "flow.yaml"]).expect(0, &[]);
    assert_eq!(paths(&api), "/b /b /a /c");
}
