use retoma_script::Syntax;

trials![
    good_source_passes_without_being_run,
    an_error_has_its_line,
    source_cannot_leave_its_wrapper,
    deep_or_huge_source_is_refused,
];

async fn good_source_passes_without_being_run() {
    for source in ["", "for (;;);", "return /a}/.test(`${1}`) // note", "const message = 1; with ({}) x = 010"] {
        assert_eq!(Syntax::new().check_script(source), Ok(()), "{source}");
    }
    for source in ["{a: 1}", "a, b // note", "(() => { throw 1 })()"] {
        assert_eq!(Syntax::new().check_expression(source), Ok(()), "{source}");
    }
}

async fn an_error_has_its_line() {
    for (source, line) in
        [("a b", 1), ("1;\n\nconst = 2;\n3", 3), ("if (a) {\n  b();\n", 2), ("{\n/(/;\n}\n1", 2), ("\n\0\n1", 2)]
    {
        assert_eq!(Syntax::new().check_script(source).unwrap_err().line, line, "{source}");
    }
    let error = Syntax::new().check_expression("1 +").unwrap_err();
    assert_eq!(error.text, "the source is incomplete, or a bracket has no partner");
}

async fn source_cannot_leave_its_wrapper() {
    for source in ["}); (function(){", "}, function(){", "} + function(){", "})(), (function(){", "}/*"] {
        assert!(Syntax::new().check_script(source).is_err(), "{source}");
    }
    for source in ["", "1), (2", "1); x(2", "1)}); (function(){(2", "a) => (b", "1; 2", "...a"] {
        assert!(Syntax::new().check_expression(source).is_err(), "{source}");
    }
}

async fn deep_or_huge_source_is_refused() {
    for opening in ["(", "[", "({a:", "!", "a=>", "`${", "function f(){", "class A extends ", "a?", "new "] {
        let source = opening.repeat(8000);
        assert!(Syntax::new().check_script(&source).is_err(), "{opening}");
        assert!(Syntax::new().check_expression(&source).is_err(), "{opening}");
    }
    let balanced = "[".repeat(50_000) + &"]".repeat(50_000);
    assert_eq!(Syntax::new().check_expression(&balanced).unwrap_err().text, "the source is nested too deeply");
    assert!(Syntax::new().check_expression(&format!("/{}/", "(".repeat(50_000))).is_err());
    assert!(
        Syntax::new().check_script(&";".repeat(2 << 20)).unwrap_err().text.contains("RETOMA_MAX_SCRIPT_SOURCE_BYTES")
    );
}
