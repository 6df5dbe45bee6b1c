use retoma_browser::kind;
use retoma_model::Effect;
use serde_json::json;

#[test]
fn a_step_has_exactly_one_action() {
    let check = kind().check;
    assert_eq!(check(&json!({"click": "#a", "dialog": "accept"})), Ok(()));
    for (config, says) in [
        (json!({"dialog": "accept"}), "needs one of: open, click"),
        (json!({"click": "#a", "read": "#b"}), "`click` and `read`"),
        (json!({"click": "#a", "to": "x"}), "`to` belongs to `download`"),
        (json!({"click": null}), "needs quotes"),
        (json!({"close": false}), "must be true"),
        (json!({"fill": {}}), "needs a selector"),
    ] {
        assert!(check(&config).unwrap_err().contains(says), "{config}");
    }
}

#[test]
fn effects_say_what_may_be_repeated() {
    for (effect, actions) in [
        (Effect::Write, "click press download eval"),
        (Effect::Idempotent, "open fill select check uncheck upload hover focus screenshot pdf close"),
        (Effect::Read, "wait_for exists read table"),
    ] {
        for action in actions.split(' ') {
            assert_eq!((kind().effect)(&json!({action: "x"})), effect, "{action}");
            assert!(kind().schema["properties"][action]["description"].is_string(), "{action}");
        }
    }
}

#[test]
fn the_schema_says_how_placeholders_go_in() {
    let schema = kind().schema;
    assert!(!schema.to_string().contains("$ref"));
    assert_eq!(schema["additionalProperties"], false);
    for (field, format) in
        [("open", "url"), ("to", "path"), ("screenshot", "path"), ("pdf", "path"), ("eval", "literal")]
    {
        assert_eq!(schema["properties"][field]["format"], format);
    }
    assert_eq!(schema["properties"]["upload"]["additionalProperties"]["format"], "path");
}
