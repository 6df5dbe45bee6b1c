//! The `sql` step.

mod mysql;
mod mysql_connection;
mod mysql_values;
mod parameters;
mod postgres;
mod postgres_pool;
mod postgres_values;
mod query;
mod sink;
mod sqlite;
mod sqlite_values;
mod tokens;

use crate::config::{self, find_url_passwords, output};
use crate::rows::Spool;
use crate::{Call, blocking};
use futures_util::future::BoxFuture;
use query::Query;
use retoma_model::{Effect, ErrorKind, Failure, WorkKind};
use retoma_net::decode_percent;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use sink::Sink;
use tokens::Dialect;

/// For each URL of a server.
const MAX_CONNECTIONS: usize = 16;
const CANCEL_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(700);

/// Runs SQL in one transaction on PostgreSQL, MySQL, MariaDB or SQLite. The output is `{success, rows, count}`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    /// The database URL: `postgres://user:password@host/database`, the same with `mysql://`, or `sqlite:file.db`.
    #[schemars(extend("format" = "url"))]
    url: String,
    /// The SQL statement, with `$1`, `$2`… for the values in `params`. Placeholders in it are not expanded.
    #[schemars(extend("format" = "literal"))]
    query: String,
    /// The values to bind to `$1`, `$2`…, in order.
    #[serde(default)]
    params: Vec<Value>,
}

/// A kind of database. It runs a request as one transaction, stops it at the deadline or when it is dropped, and sets
/// `maybe_done` on a failure that may have taken effect.
trait Driver: Send + Sync {
    fn run<'a>(&'a self, request: Request, sink: Sink, call: &'a Call<'_>) -> BoxFuture<'a, Result<Executed, Failure>>;

    /// Lets abandoned queries be cancelled before the process ends.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

#[derive(Default)]
pub struct Drivers {
    postgres: postgres_pool::Pools,
    mysql: mysql::MySql,
    sqlite: sqlite::Pool,
}

impl Drivers {
    fn get(&self, url: &str) -> &dyn Driver {
        match get_dialect(url) {
            Dialect::MySql => &self.mysql,
            Dialect::Standard if sqlite::file_of(url).is_some() => &self.sqlite,
            Dialect::Standard => &self.postgres,
        }
    }

    pub async fn close(&self) {
        tokio::join!(self.postgres.close(), self.mysql.close());
    }
}

/// A query that has been checked.
struct Request {
    url: String,
    query: Query,
    params: Vec<Value>,
    is_read_only: bool,
}

struct Executed {
    sink: Sink,
    /// The number of rows that were returned or changed.
    count: u64,
    /// What MySQL gave an `AUTO_INCREMENT` column.
    insert_id: Option<u64>,
}

fn get_dialect(url: &str) -> Dialect {
    if url.starts_with("mysql://") || url.starts_with("mariadb://") { Dialect::MySql } else { Dialect::Standard }
}

fn scan_query(config: &Value) -> Option<Query> {
    Some(Query::scan(config["query"].as_str()?, get_dialect(config["url"].as_str().unwrap_or_default())))
}

pub fn kind() -> WorkKind {
    WorkKind {
        check,
        effect: |config| {
            if scan_query(config).is_none_or(|query| query.changes()) { Effect::Write } else { Effect::Read }
        },
        credentials,
        select_input_data: |config| WorkKind::select_fields(config, &["params"]),
        describe: |config| {
            config["query"].as_str().unwrap_or_default().split_whitespace().take(3).collect::<Vec<_>>().join(" ")
        },
        get_pool: |config| {
            Some((config["url"].as_str().filter(|url| sqlite::file_of(url).is_none())?, MAX_CONNECTIONS))
        },
        simulate: |_, reply| output([("rows", reply.rows.into()), ("count", reply.rows.len().into())]),
        error_kind: ErrorKind::Sql,
        portuguese_name: "SQL",
        portuguese: include_str!("portuguese.txt"),
        ..config::kind::<Sql>("sql")
    }
}

fn check(config: &Value) -> Result<(), String> {
    scan_query(config).ok_or("`query` must be text")?.check()
}

/// A loop may ask for its rows again after a crash, which must be harmless.
pub fn check_rows(config: &Value) -> Result<(), String> {
    check(config)?;
    match scan_query(config).is_some_and(|query| query.is_plain()) {
        true => Ok(()),
        false => Err("the query of `rows` must be one statement that changes nothing".into()),
    }
}

pub fn credentials(config: &Value) -> Vec<String> {
    let url = config["url"].as_str().unwrap_or_default();
    let in_query = url.split(['?', '&']).skip(1).filter_map(|pair| pair.strip_prefix("password="));
    let mut found = find_url_passwords(url);
    found.extend(in_query.flat_map(|password| [password.to_owned(), decode_percent(password)]));
    let parsed = url.parse::<tokio_postgres::Config>().ok();
    found.extend(parsed.and_then(|config| Some(String::from_utf8_lossy(config.get_password()?).into())));
    found.retain(|password| !password.is_empty());
    found.dedup();
    found
}

pub async fn perform(config: Sql, call: &Call<'_>) -> Result<Value, Failure> {
    let Executed { sink, count, insert_id } = run(config, Sink::in_memory(), call).await?;
    let mut result = output([("rows", sink.into_rows().into()), ("count", count.into())]);
    insert_id.into_iter().for_each(|id| result["insert_id"] = id.into());
    Ok(result)
}

/// Runs a query to its end, into a snapshot that later changes to its tables cannot touch.
pub async fn snapshot(config: &Value, call: &Call<'_>) -> Result<Spool, Failure> {
    let (sql, run_dir) = (config::parse("rows.sql", config.clone())?, call.run_dir.to_owned());
    check_rows(config).map_err(Failure::expression)?;
    let sink = blocking::run("the query", call.deadline, move |_| Sink::spooling(&run_dir)).await?;
    let Executed { sink, .. } = run(sql, sink, call).await?;
    blocking::run("the query", call.deadline, move |stop| sink.into_spool(stop)).await
}

async fn run(config: Sql, sink: Sink, call: &Call<'_>) -> Result<Executed, Failure> {
    let query = Query::scan(&config.query, get_dialect(&config.url));
    query.check().map_err(Failure::expression)?;
    if query.is_script() && !config.params.is_empty() {
        return Err(Failure::expression("`sql.params` needs a query of one statement"));
    }
    let Sql { url, params, .. } = config;
    let request = Request { is_read_only: call.is_read_only && !query.changes(), url, query, params };
    call.services.databases.get(&request.url).run(request, sink, call).await
}

fn create_params_failure(cause: String) -> Failure {
    Failure::expression(format!("`sql.params`: {cause}"))
}

fn create_count_failure(expected: usize, given: usize) -> Failure {
    Failure::expression(format!("`sql.params`: the query takes {expected}, but the list has {given}"))
}

/// A step that gets this is started again as a write, so only the query of `rows` shows it.
fn create_write_failure() -> Failure {
    let text = "the query of `rows` must change and lock nothing; run it in a `sql` step, and give its rows to `items`";
    Failure { needs_write: true, ..Failure::new(ErrorKind::Sql, text).permanent() }
}

/// A number with exactly these digits. What JSON cannot hold, such as `NaN`, stays text.
fn number(digits: String) -> Value {
    digits.parse().map_or_else(|_| digits.into(), Value::Number)
}
