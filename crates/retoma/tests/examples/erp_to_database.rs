use crate::support::{Output, Sandbox};
use crate::{example, text_of};
use retoma_testkit::{Postgres, Reply, Upstream, wait_until};
use serde_json::json;

struct Job {
    erp: Upstream,
    postgres: Postgres,
    sandbox: Sandbox,
}

impl Job {
    fn new() -> Self {
        let (erp, postgres) = (Upstream::start(), Postgres::start());
        let token = |token: &str| Reply::json(json!({ "access_token": token, "expires_in": 3600 }));
        erp.on("/oauth/token", [token("first-token"), token("second-token")]);
        let sandbox = Sandbox::new().env("ERP_SECRET", "erp-secret").env("DATABASE_URL", postgres.url());
        let flow = text_of(example("erp-to-database/erp-to-database.yaml"));
        sandbox.write("flow.yaml", flow.replace("cooldown: 30s", "cooldown: 100ms"));
        Self { erp, postgres, sandbox }
    }

    fn run(&self, replies: impl IntoIterator<Item = Reply>) -> Output {
        self.erp.on("/orders", replies);
        self.sandbox.retoma(&["run", "flow.yaml", "--json", "--var", &format!("erp={}", self.erp.url(""))])
    }

    fn stored(&self) -> String {
        self.postgres.psql(&self.postgres.url(), "select id, total from orders order by id")
    }

    fn last_query(&self) -> String {
        self.erp.calls().pop().unwrap().target.replace("%3A", ":")
    }
}

/// A page with one order, changed on that day of March.
fn page(id: u32, total: &str, day: u32, next_page: Option<u32>) -> Reply {
    let order = format!(r#"{{"id": {id}, "total": {total}, "updated_at": "2030-03-{day:02}T00:00:00Z"}}"#);
    Reply::status(200)
        .body("application/json", format!(r#"{{"orders": [{order}], "next_page": {}}}"#, json!(next_page)))
}

#[test]
fn rides_out_a_rate_limit_an_outage_and_a_revoked_token() {
    let job = Job::new();
    let outage_of_more_errors_than_attempts = vec![Reply::status(503); 8];
    let replies = [
        vec![Reply::status(429).header("Retry-After", "1"), page(1, "10.10", 1, Some(2))],
        outage_of_more_errors_than_attempts,
        vec![page(2, "90071992547409931.07", 2, Some(3)), Reply::status(401), page(3, "0.30", 3, None)],
    ];
    let ran = job.run(replies.concat());

    assert_eq!(ran.expect(0, &[]).json()["output"]["value"], "2030-03-03T00:00:00Z");
    assert_eq!(job.stored(), "1|10.10\n2|90071992547409931.07\n3|0.30");
    assert_eq!(job.erp.calls().last().unwrap().header("authorization"), Some("Bearer second-token"));
}

#[test]
fn the_next_run_starts_after_the_last_page_that_was_committed() {
    let job = Job::new();
    job.run([page(1, "10.10", 1, Some(2)), page(2, r#""not a number""#, 2, None)]).expect(1, &["upsert"]);
    assert_eq!(job.stored(), "1|10.10");

    job.run([page(1, "11.00", 4, None)]).expect(0, &[]);
    assert_eq!(job.last_query(), "/orders?since=2030-03-01T00:00:00Z&page=1");
    assert_eq!(job.stored(), "1|11.00");
}

#[test]
fn its_cron_starts_it_under_serve() {
    let job = Job::new();
    job.erp.on("/orders", [page(1, "10.10", 1, None)]);
    let flow = text_of(job.sandbox.path("flow.yaml")).replace("https://erp.example.com", &job.erp.url(""));
    job.sandbox.write("flows/erp.yaml", flow.replace("*/15 * * * *", "* * * * * *"));

    let mut server = job.sandbox.spawn(&["serve", "flows", "--listen", "127.0.0.1:0"]);
    wait_until("a second run asks from the first one's watermark", || {
        assert!(!server.has_ended(), "{}", server.stderr());
        job.erp.calls_to("/orders").iter().any(|call| call.target.contains("since=2030-03-01"))
    });
    assert_eq!(job.stored(), "1|10.10");
}
