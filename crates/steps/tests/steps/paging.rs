use crate::harness::{Harness, assert_says};
use retoma_testkit::{Reply, Upstream};
use serde_json::{Value, json};

fn create_config(api: &Upstream, paging: Value) -> Value {
    json!({"http": {"url": api.url("/items"), "query": {"key": "k"}}, "paging": paging})
}

fn list_targets(api: &Upstream) -> Vec<String> {
    api.calls().iter().map(|call| call.target.replace("/items?", "")).collect()
}

#[tokio::test]
async fn follows_each_kind_of_paging_from_a_cursor_that_survives_a_restart() {
    let link = |rows: Value, header| Reply::json(rows).header("Link", header);
    let to_replies = |bodies: Value| bodies.as_array().unwrap().iter().cloned().map(Reply::json).collect::<Vec<_>>();
    let cases = [
        (
            json!(null),
            vec![
                link(json!([1, 2]), "</items?p=0>; rel=\"prev\", </items?p=a,b>; rel=\"next last\""),
                link(json!([]), "<?p=3&key=own>; rel=next"),
                link(json!([3]), "</items>; rel=first"),
            ],
            vec!["key=k", "p=a,b&key=k", "p=3&key=own"],
        ),
        (
            json!({"next": "@odata.nextLink"}),
            to_replies(json!([{"value": [1, 2], "@odata.nextLink": "items?p=2"}, {"value": [3]}])),
            vec!["key=k", "p=2&key=k"],
        ),
        (
            json!({"cursor": "meta.next", "param": "after"}),
            to_replies(json!([{"data": [1, 2], "meta": {"next": "a&b"}}, {"data": [3], "meta": {"next": null}}])),
            vec!["key=k", "key=k&after=a%26b"],
        ),
        (
            json!({"cursor": "data.-1", "param": "after"}),
            to_replies(json!([{"data": [1, 2, 3]}, {"data": []}])),
            vec!["key=k", "key=k&after=3"],
        ),
        (json!({"page": "p"}), to_replies(json!([[1, 2], [3], []])), vec!["key=k&p=1", "key=k&p=2", "key=k&p=3"]),
        (
            json!({"page": "p", "first": 0, "page_count": "n"}),
            to_replies(json!([{"n": 2, "rows": [1, 2]}, {"n": 2, "rows": [3]}])),
            vec!["key=k&p=0", "key=k&p=1"],
        ),
        (
            json!({"offset": "skip"}),
            to_replies(json!([[1, 2], [3], []])),
            vec!["key=k&skip=0", "key=k&skip=2", "key=k&skip=3"],
        ),
    ];
    for (paging, replies, targets) in cases {
        let (mut h, api) = (Harness::new(), Upstream::start());
        api.on("/items", replies);
        let config = create_config(&api, paging);
        let first = h.rows(&config, None).await.unwrap();
        h.restart();
        assert_eq!([first.rows.as_array().unwrap().clone(), h.rest(&config, first.cursor).await].concat(), [1, 2, 3]);
        assert_eq!(list_targets(&api), targets);
    }
}

#[tokio::test]
async fn a_parameter_that_the_body_has_goes_there() {
    let (h, api) = (Harness::new(), Upstream::start());
    api.on("/search", [json!({"result": {"hits": [1]}}), json!({"result": {"hits": null}})].map(Reply::json));
    let http = json!({"method": "POST", "url": api.url("/search"), "body": {"param": [{"pagina": 1}]}});
    assert_eq!(
        h.rest(&json!({"http": http, "list": "result.hits", "paging": {"page": "param.0.pagina"}}), None).await,
        [1]
    );
    assert_eq!(api.calls()[1].json(), json!({"param": [{"pagina": 2}]}));
}

#[tokio::test]
async fn what_would_lose_rows_repeat_them_or_leak_credentials_is_an_error() {
    let cases = [
        (json!(null), json!({"data": [1], "has_more": true}), "`has_more` says that more pages follow"),
        (
            json!({"cursor": "nxet", "param": "c"}),
            json!({"data": [1], "next": "x"}),
            "`next` says that more pages follow",
        ),
        (json!(null), json!({"errors": []}), "say where the rows are with `list`"),
        (json!({"next": "next"}), json!({"data": [1], "next": "http://localhost/items"}), "another host"),
        (json!({"page": "ignored"}), json!([1]), "page 2: it repeats the page before it"),
    ];
    for (paging, body, cause) in cases {
        let (h, api) = (Harness::new(), Upstream::start());
        api.on("/items", [Reply::json(body)]);
        let config = create_config(&api, paging);
        let failure = match h.rows(&config, None).await {
            Ok(first) => h.rows(&config, first.cursor.as_ref()).await.unwrap_err(),
            Err(failure) => failure,
        };
        assert_says(&failure, cause);
        assert!(failure.permanent);
    }
}
