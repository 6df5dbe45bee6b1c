//! The settings file of an environment.

use crate::support::Sandbox;
use retoma_testkit::{Reply, Upstream};

#[test]
fn an_environment_gives_variables_and_default_alerts_and_a_run_keeps_them() {
    let (sandbox, receiver) = (Sandbox::new(), Upstream::start());
    receiver.on("/alerts", [Reply::status(200)]).on("/production", [Reply::status(400), Reply::status(200)]);
    let environment = |path| {
        format!(
            "vars: {{api: '{}', site: far}}\nalerts: {{webhook: '{}', when: [failed]}}",
            receiver.url(path),
            receiver.url("/alerts")
        )
    };
    sandbox.write("environments/production.yaml", environment("/production"));
    sandbox.write("flows/call.yaml", "vars: {site: near}\nsteps: [http: '{api}', message: '{site}']");
    sandbox.retoma(&["check", "flows/call.yaml", "--deny-warnings", "--env", "production"]).expect(0, &[]);
    sandbox.retoma(&["run", "flows/call.yaml", "--env", "production"]).expect(1, &[]);
    assert_eq!(receiver.calls_to("/alerts").pop().unwrap().json()["occasion"], "failed");

    sandbox.write("environments/production.yaml", environment("/moved"));
    assert_eq!(sandbox.resume(&[]).json()["output"], "far");
    sandbox.write("flows/site.yaml", "vars: {site: near}\nsteps: [message: '{site}']");
    let sandbox = sandbox.env("RETOMA_ENV", "environments/production.yaml");
    let run = |flags: &[&str]| {
        sandbox.retoma(&[&["run", "flows/site.yaml", "--json"], flags].concat()).json()["output"].take()
    };
    assert_eq!([run(&[]), run(&["--var", "site=given"])], ["far", "given"]);
}

#[test]
fn a_mistake_in_an_environment_names_its_file_and_line() {
    let sandbox = Sandbox::new();
    sandbox.write("flow.yaml", "steps: []").write("environments/test.yaml", "vars: {}\ngaets: {}");
    sandbox.retoma(&["run", "flow.yaml", "--env", "test"]).expect(2, &["test.yaml:2", "gates"]);
    sandbox.retoma(&["run", "flow.yaml", "--env", "missing"]).expect(2, &["environments/missing.yaml"]);
}
