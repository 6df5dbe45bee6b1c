//! Every route, with every role.

use crate::client::Client;
use crate::harness::{Server, on_both_stores, on_sqlite};
use crate::support::Sandbox;
use retoma_model::Role;
use retoma_server::{PERMISSIONS, Permission};
use serde_json::json;

on_both_stores!(a_limited_role_sees_nothing_of_other_flows);

/// The method and the path of a request for `route` that names `flow` and `run`.
fn create_request(route: &str, flow: &str, run: &str) -> (String, String) {
    let (methods, path) = route.split_once(' ').unwrap();
    let fill = |part: &str| match part {
        "{name}" => flow.to_owned(),
        "{id}" => run.to_owned(),
        "{format}" | "{extension}" => "csv".into(),
        _ if part.starts_with('{') => "1".into(),
        _ => part.into(),
    };
    (methods.split(',').next().unwrap().replace("ANY", "POST"), path.split('/').map(fill).collect::<Vec<_>>().join("/"))
}

fn is_refused(client: &Client, (method, path): &(String, String)) -> bool {
    let answer = client.request(method, path, "");
    assert!(answer.status != 405 && !answer.body.contains("nothing at this path"), "{method} {path}: {answer:?}");
    let leads_to_sign_in = answer.header("location").is_some_and(|location| location.starts_with("/sign-in?"));
    matches!(answer.status, 401 | 403) || leads_to_sign_in || answer.status == 404 && answer.body.contains("no run")
}

#[test]
fn every_route_admits_exactly_the_roles_and_flows_that_the_table_states() {
    let sandbox = on_sqlite();
    let server = Server::start(sandbox.write("flows/other.yaml", "steps: []"));
    let runs = ["echo", "other"].map(|flow| (flow, server.run_to_end(flow, "").id(200)));
    let unlimited = Role::ALL.map(|role| (role, server.create_token(role.as_str(), role.as_str(), &[])));
    let limited = [Role::Viewer, Role::Operator, Role::Editor]
        .map(|role| (role, server.create_token(&format!("limited-{role}"), role.as_str(), &["echo"])));
    for (route, permission) in PERMISSIONS {
        let [own, other] = runs.each_ref().map(|(flow, run)| create_request(route, flow, run));
        let Some(required) = permission.get_role() else {
            assert!(!route.contains(" /api/") && !route.contains(" /runs"), "{route}");
            continue;
        };
        assert!(is_refused(&server.anonymous(), &own) && is_refused(&server.bearer("retoma_wrong"), &own), "{route}");
        for (role, client) in &unlimited {
            assert_eq!(is_refused(client, &own), *role < required, "{route} as {role}");
        }
        for (role, client) in &limited {
            let (needs_all, names_flow) =
                (matches!(permission, Permission::All(_)), !matches!(permission, Permission::Any(_)));
            assert_eq!(is_refused(client, &own), *role < required || needs_all, "{route} as a limited {role}");
            assert_eq!(is_refused(client, &other), *role < required || names_flow, "{route} of another flow as {role}");
        }
    }
}

#[test]
fn no_viewer_can_change_anything_but_their_own_account() {
    let open_to_viewers = PERMISSIONS.iter().filter(|(_, permission)| permission.get_role() == Some(Role::Viewer));
    let changes: Vec<_> = open_to_viewers.map(|(route, _)| *route).filter(|route| !route.starts_with("GET ")).collect();
    assert_eq!(changes, ["POST /account", "POST /sign-out"]);
}

fn a_limited_role_sees_nothing_of_other_flows(sandbox: Sandbox) {
    let flow = "labels: {who: '{{ input }}'}\nsteps: [for_each: {items: [1], key: '{item}', steps: [assert: input != 'bad']}, ask: 'Go?']";
    let server = Server::start(sandbox.write("flows/own.yaml", flow).write("flows/payroll.yaml", flow));
    let mut hidden = vec!["payroll".to_owned()];
    for (flow, input) in [("own", "bad"), ("own", "good"), ("payroll", "bad"), ("payroll", "good")] {
        let id = server.post(&format!("/api/flows/{flow}/runs"), &json!(input).to_string()).id(202);
        server.wait_for(&id, if input == "bad" { "FAILED" } else { "WAITING" });
        hidden.extend((flow == "payroll").then_some(id));
    }
    let limited = server.create_token("limited", "editor", &["own"]);
    let queries = ["", "?status=FAILED", "?label=bad", "?key=1"].map(|query| format!("/api/runs{query}"));
    let lists = ["/api/flows", "/api/questions", "/", "/runs", "/attention"];
    for path in queries.iter().map(String::as_str).chain(lists) {
        let [all, own] = [&*server, &limited].map(|client| client.get(path).body);
        assert!(all.contains("payroll") && own.contains("own"), "{path}: {all}\n{own}");
        assert!(hidden.iter().all(|text| !own.contains(text)), "{path}: {own}");
    }
    assert!(limited.runs("flow=payroll").is_empty());
}
