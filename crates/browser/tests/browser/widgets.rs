//! Third-party widget libraries, served unmodified from `node_modules`.

use crate::harness::{AMPLE, Run};
use crate::site::{Reply, Site, html};
use retoma_model::ErrorKind::Element;
use serde_json::{Value, json};
use std::path::Path;

const JQUERY: &str = "/jquery/dist/jquery.min.js";
const SELECT2: &[&str] = &[JQUERY, "/select2/dist/js/select2.min.js", "/select2/dist/css/select2.min.css"];
/// Chosen calls `$.trim`, which jQuery 4 has only with Migrate.
const CHOSEN: &[&str] =
    &[JQUERY, "/jquery-migrate/dist/jquery-migrate.min.js", "/chosen-js/chosen.jquery.js", "/chosen-js/chosen.css"];
const FLATPICKR: &[&str] = &["/flatpickr/dist/flatpickr.min.js", "/flatpickr/dist/flatpickr.min.css"];
const JQUERY_MASK: &[&str] = &[JQUERY, "/jquery-mask-plugin/dist/jquery.mask.min.js"];
const DATATABLES: &[&str] = &["/datatables.net/js/dataTables.min.js"];
const BOOTSTRAP: &[&str] = &["/bootstrap/dist/js/bootstrap.bundle.min.js", "/bootstrap/dist/css/bootstrap.min.css"];

fn create_reply(content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    Reply { status: 200, body: body.into(), ..Reply::default() }.with(&format!("Content-Type: {content_type}"))
}

/// Serves `body` at `/`, after the tags that load `assets`.
fn serve_page(assets: &[&'static str], body: &str, mut routes: Vec<(&'static str, Reply)>) -> Site {
    let mut head = String::new();
    for &asset in assets {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../node_modules{asset}"));
        let content = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}; run `npm ci`", path.display()));
        let (tag, content_type) = match asset.ends_with(".css") {
            true => (format!("<link rel=stylesheet href={asset}>"), "text/css"),
            false => (format!("<script src={asset}></script>"), "text/javascript; charset=utf-8"),
        };
        head += &tag;
        routes.push((asset, create_reply(content_type, content)));
    }
    routes.extend([("/", html(&format!("{head}<body>{body}"))), ("/saved", html("<h1>Saved</h1>"))]);
    Site::serve(routes)
}

fn open_page(assets: &[&'static str], body: &str) -> (Run, Site) {
    open_site(serve_page(assets, body, vec![]), json!({}))
}

fn open_site(site: Site, options: Value) -> (Run, Site) {
    let run = Run { options: serde_json::from_value(options).unwrap(), ..Run::new() };
    run.ok(json!({"open": site.url("/")}));
    (run, site)
}

fn create_form(fields: &str, script: &str) -> String {
    format!("<form method=post action=/saved>{fields}<p><button>Save</button></form><script>{script}</script>")
}

/// Clicks Save, which an open dropdown or calendar would cover, and returns the body that the server received.
fn submit_form(run: &Run, site: &Site) -> String {
    run.ok(json!({"click": "role=button[name=\"Save\"]"}));
    site.requests().into_iter().rfind(|request| request.line == "POST /saved").expect("no POST arrived").body
}

const SELECTS: &str = r#"<p><label for=state>State</label> <select id=state name=state style="width: 300px">
  <option value="">-<option value=ms>Mato Grosso do Sul<option value=mt>Mato Grosso<option value=sp>São Paulo
  <option value=ac disabled>Acre</select>
  <p><label for=tags>Tags</label> <select id=tags name=tags multiple style="width: 300px">
  <option value=1 selected>Fragile<option value=2>Cold<option value=3>Heavy</select>
  <p><select id=locked disabled style="width: 300px"><option>One<option>Two</select>"#;

/// `rendered` has the selectors of the widget's own text, for the single select and for the multiple one.
fn assert_selects_work(assets: &[&'static str], script: &str, rendered: [&str; 2]) {
    let script = format!("{script}; changes = []; $('#state').on('change', event => changes.push(event.target.value))");
    let (run, site) = open_page(assets, &create_form(SELECTS, &script));
    for (selector, option, expected) in [("#state", "sp", "São Paulo"), ("label=State", "Mato Grosso", "Mato Grosso")]
    {
        run.ok(json!({"select": {selector: option}}));
        assert_eq!([run.read(rendered[0]), run.read("#state")], [expected, expected]);
    }
    assert_eq!(run.eval("changes"), json!(["sp", "mt"]));

    run.ok(json!({"select": {"label=Tags": ["Cold", "Heavy"]}}));
    let tags = run.ok(json!({"eval": "$(args).toArray().map(tag => tag.textContent)", "args": rendered[1]}));
    assert_eq!(tags, json!(["Cold", "Heavy"]));

    run.times_out(json!({"select": {"#state": "Bahia"}}), Element, "none of the options");
    run.times_out(json!({"select": {"#state": "Acre"}}), Element, "disabled");
    run.times_out(json!({"select": {"#locked": "Two"}}), Element, "disabled");
    assert_eq!(submit_form(&run, &site), "state=mt&tags=2&tags=3");
}

#[test]
fn select_updates_select2_and_its_form() {
    let rendered = ["#select2-state-container", ".select2-selection__choice__display"];
    assert_selects_work(SELECT2, "$('select').select2()", rendered);
}

#[test]
fn select_updates_chosen_and_its_form() {
    let rendered = ["#state_chosen .chosen-single span", ".search-choice span"];
    assert_selects_work(CHOSEN, "$('select').chosen()", rendered);
}

#[test]
fn select_triggers_the_select_event_of_select2() {
    let script =
        "selected = []; $('select').select2().on('select2:select', event => selected.push(event.params.data.id))";
    let (run, _site) = open_page(SELECT2, &create_form(SELECTS, script));
    run.ok(json!({"select": {"#state": "São Paulo"}}));
    assert_eq!(run.eval("selected"), json!(["sp"]));
}

#[test]
fn select_works_without_a_search_field_and_with_a_list_that_stays_open() {
    for (assets, script) in [
        (SELECT2, "$('select').select2({minimumResultsForSearch: Infinity, closeOnSelect: false})"),
        (CHOSEN, "$('select').chosen({disable_search: true, hide_results_on_select: false})"),
    ] {
        let (run, site) = open_page(assets, &create_form(SELECTS, script));
        run.ok(json!({"select": {"#state": "Mato Grosso", "#tags": ["Cold", "Heavy"]}}));
        assert_eq!(submit_form(&run, &site), "state=mt&tags=2&tags=3", "{script}");
    }
}

/// The reply is slow, and lists a longer match before the exact one.
fn open_ajax_select2(attributes: &str) -> (Run, Site) {
    let customers = json!([
        {"id": 1, "text": "Silva & Filhos"}, {"id": 2, "text": "Silva"}, {"id": 3, "text": "Padaria D'Ávila"},
    ]);
    let script = "$('select').select2({minimumInputLength: 2, ajax: {url: '/customers', delay: 250,
        processResults: (rows, {term}) => ({results: rows.filter(row => row.text.includes(term))})}})";
    let field =
        format!("<label for=c>Customer</label> <select id=c name=c {attributes} style='width: 300px'></select>");
    let routes = vec![("/customers", create_reply("application/json", customers.to_string()).slow())];
    open_site(serve_page(SELECT2, &create_form(&field, script), routes), json!({}))
}

#[test]
fn select_searches_an_ajax_select2_and_takes_the_exact_match() {
    let (run, site) = open_ajax_select2("");
    for customer in ["Padaria D'Ávila", "Silva"] {
        run.ok(json!({"select": {"label=Customer": customer}}));
        assert_eq!(run.read("#select2-c-container"), customer);
    }
    assert!(site.requests().iter().any(|request| request.line.starts_with("GET /customers?term=Silva")));
    assert_eq!(submit_form(&run, &site), "c=2");
}

#[test]
fn select_replaces_the_selection_of_a_multiple_ajax_select2() {
    let (run, site) = open_ajax_select2("multiple");
    run.ok(json!({"select": {"#c": ["Silva & Filhos", "Silva"]}}));
    run.ok(json!({"select": {"#c": ["Silva", "Padaria D'Ávila"]}}));
    assert_eq!(submit_form(&run, &site), "c=2&c=3");
}

#[test]
fn select_never_takes_a_partial_match_from_an_ajax_select2() {
    let (run, site) = open_ajax_select2("");
    run.ok(json!({"select": {"#c": "Silva"}}));
    assert!(!run.times_out(json!({"select": {"#c": "Padaria"}}), Element, "none of").text.contains("Padaria"));
    assert_eq!(submit_form(&run, &site), "c=2");
}

fn open_flatpickr(options: &str) -> (Run, Site) {
    let script =
        format!("changes = []; picker = flatpickr('#due', {{onChange: (_, text) => changes.push(text), {options}}})");
    open_page(FLATPICKR, &create_form("<label for=due>Due</label> <input id=due name=due>", &script))
}

#[test]
fn fill_sets_a_read_only_flatpickr_input() {
    let (run, site) = open_flatpickr("");
    run.ok(json!({"fill": {"label=Due": "2025-12-31"}}));
    assert_eq!(
        run.eval("[picker.selectedDates[0].toDateString(), changes]"),
        json!(["Wed Dec 31 2025", ["2025-12-31"]])
    );
    run.ok(json!({"fill": {"#due": ""}}));
    assert_eq!(run.eval("[picker.selectedDates, due.value]"), json!([[], ""]));
    run.ok(json!({"fill": {"#due": "2024-02-29"}}));
    assert_eq!(submit_form(&run, &site), "due=2024-02-29");
}

#[test]
fn fill_takes_the_displayed_format_of_flatpickr_or_iso() {
    for (options, expected_body) in [
        ("altInput: true, altFormat: 'd/m/Y'", "due=2025-04-03"),
        ("dateFormat: 'd/m/Y'", "due=03%2F04%2F2025"),
        ("dateFormat: 'd/m/Y', allowInput: true", "due=03%2F04%2F2025"),
    ] {
        let (run, site) = open_flatpickr(options);
        for (selector, value, expected) in [
            ("#due", "01/02/2025", "01/02/2025"),
            ("label=Due", "2025-12-31", "31/12/2025"),
            ("role=textbox", "2025-04-03", "03/04/2025"),
        ] {
            run.ok(json!({"fill": {selector: value}}));
            assert_eq!(run.read("input:not([type=hidden], .numInput)"), expected, "{options}");
        }
        assert_eq!(submit_form(&run, &site), expected_body);
    }
}

#[test]
fn fill_sets_the_time_and_the_range_of_flatpickr() {
    for (options, value, expected) in [
        ("enableTime: true, dateFormat: 'd/m/Y H:i'", "2025-12-31T23:59", "31/12/2025 23:59"),
        ("enableTime: true, noCalendar: true, dateFormat: 'H:i'", "08:30", "08:30"),
        ("mode: 'range', dateFormat: 'd/m/Y'", "01/02/2025 to 05/02/2025", "01/02/2025 to 05/02/2025"),
    ] {
        let (run, _site) = open_flatpickr(options);
        run.ok(json!({"fill": {"#due": value}}));
        assert_eq!(run.read("#due"), expected);
    }
}

/// flatpickr by itself clears the field for a disabled date, and turns 31 February into 3 March.
#[test]
fn a_disabled_or_impossible_date_fails_and_leaves_flatpickr_unchanged() {
    let (run, site) =
        open_flatpickr("altInput: true, altFormat: 'd/m/Y', disable: ['2025-12-25'], minDate: '2025-01-01'");
    run.ok(json!({"fill": {"#due": "24/12/2025"}}));
    for value in ["25/12/2025", "2025-12-25", "31/12/2024", "31/02/2025", "2025-02-31", "12/31/2025", "tomorrow"] {
        assert!(!run.fails(json!({"fill": {"#due": value}}), Element, "date").text.contains(value));
    }
    assert_eq!(run.eval("changes"), json!(["2025-12-24"]));
    assert_eq!(submit_form(&run, &site), "due=2025-12-24");
}

/// The phone's mask is the library's documented one for Brazil, which is replaced as the number grows.
const MASKED_FIELDS: &str = r"<input id=cpf><input id=phone><input id=money><script>
  const getPhoneMask = value => value.replace(/\D/g, '').length === 11 ? '(00) 00000-0000' : '(00) 0000-00009';
  $('#cpf').mask('000.000.000-00');
  $('#phone').mask(getPhoneMask, {onKeyPress: (value, _, field, options) => field.mask(getPhoneMask(value), options)});
  $('#money').mask('#.##0,00', {reverse: true});
</script>";

/// jquery-mask moves the caret 10 ms after each input, which reorders the digits of a driver that races with it.
fn assert_masked_fields_keep_values(action: &str, repeat_count: u64) {
    let (run, _site) = open_page(JQUERY_MASK, MASKED_FIELDS);
    for index in 0..repeat_count {
        let digits = (12_345_678_909 + index * 790_123_457).to_string();
        let (phone, amount) = (&digits[index as usize % 2..], &digits[..6]);
        run.ok(
            json!({action: {"#cpf": digits, "#phone": phone, "#money": format!("{},{}", &amount[..4], &amount[4..])}}),
        );
        let suffix_index = phone.len() - 4;
        let expected = json!([
            format!("{}.{}.{}-{}", &digits[..3], &digits[3..6], &digits[6..9], &digits[9..]),
            format!("({}) {}-{}", &phone[..2], &phone[2..suffix_index], &phone[suffix_index..]),
            format!("{}.{},{}", &amount[..1], &amount[1..4], &amount[4..]),
        ]);
        assert_eq!(run.eval("[cpf.value, phone.value, money.value]"), expected, "repeat {index}");
    }
}

#[test]
fn fill_does_not_race_with_jquery_mask() {
    assert_masked_fields_keep_values("fill", 100);
}

#[test]
fn type_does_not_race_with_jquery_mask() {
    assert_masked_fields_keep_values("type", 25);
}

#[test]
fn a_value_that_jquery_mask_would_change_fails() {
    let (run, _site) = open_page(JQUERY_MASK, MASKED_FIELDS);
    for action in ["fill", "type"] {
        for (selector, value) in [("#money", "100"), ("#cpf", "123456789091"), ("#phone", "11 CALL-NOW")] {
            run.fails(json!({action: {selector: value}}), Element, "did not keep");
        }
    }
}

fn open_datatable(options: &str) -> (Run, Site) {
    let body = format!(
        "<table id=orders><thead><tr><th>Number<th>City<th>Invoice</thead></table><script>
        const data = Array.from({{length: 25}}, (_, index) =>
          [101 + index, index % 10 == 3 ? 'Niterói' : 'Recife', `<a href=/invoices/${{101 + index}}>PDF</a>`]);
        new DataTable('#orders', {{data, {options}}})</script>"
    );
    open_page(DATATABLES, &body)
}

#[test]
fn table_reads_every_page_of_datatables() {
    // With `scrollY`, DataTables moves the visible header into a second table.
    for options in ["", "scrollY: 120"] {
        let (run, _site) = open_datatable(options);
        let mut rows = Vec::new();
        for _ in 0..3 {
            rows.extend(run.ok(json!({"table": "#orders"})).as_array().unwrap().clone());
            if run.ok(json!({"exists": ".dt-paging .next:not(.disabled)"})) == true {
                run.ok(json!({"click": "role=link[name=\"Next\"]"}));
            }
        }
        let create_row = |number: u32| {
            let city = if number % 10 == 4 { "Niterói" } else { "Recife" };
            json!({"Number": number.to_string(), "City": city, "Invoice": "PDF"})
        };
        assert_eq!(rows, (101..=125).map(create_row).collect::<Vec<_>>(), "{options}");
        run.times_out(json!({"click": "role=link[name=\"Next\"]"}), Element, "disabled");
    }
}

#[test]
fn extract_reads_the_rows_that_a_datatables_search_leaves() {
    let (run, _site) = open_datatable("");
    run.ok(json!({"fill": {"role=searchbox": "Niterói"}}));
    run.ok(json!({"wait_for": ".dt-info:has-text(\"of 3 entries\")"}));
    let fields = json!({"number": "td >> nth=0", "invoice": {"selector": "a", "attribute": "href"}});
    let expected =
        ["104", "114", "124"].map(|number| json!({"number": number, "invoice": format!("/invoices/{number}")}));
    assert_eq!(run.ok(json!({"extract": "#orders tbody tr", "fields": fields})), json!(expected));
    assert_eq!(run.read("#orders tr:has-text(\"114\") >> td >> nth=1"), "Niterói");

    run.ok(json!({"type": {"role=searchbox": "Manaus"}}));
    run.ok(json!({"wait_for": "text=No matching records found"}));
    assert_eq!(run.ok(json!({"table": "#orders"})), json!([]));
}

/// Bootstrap ignores a dismissal while the modal fades in, and its backdrop outlasts the modal.
const MODAL: &str = r#"<input id=item><select id=size><option>S<option>L</select>
<button id=add onclick="added.push(item.value + size.value)">Add</button>
<button data-bs-toggle=modal data-bs-target=#survey>Feedback</button>
<div class="modal fade" id=survey tabindex=-1 data-bs-backdrop=static><div class=modal-dialog><div class=modal-content>
  <div class=modal-body><label>Comment <input id=comment></label></div>
  <div class=modal-footer><button data-bs-dismiss=modal>Not now</button></div>
</div></div></div><script>
  added = []; dismissalCount = 0;
  survey.addEventListener('hide.bs.modal', () => dismissalCount++);
  showSurvey = () => bootstrap.Modal.getOrCreateInstance(survey).show();
  showSurveyFully = () => new Promise(resolve => { survey.addEventListener('shown.bs.modal', () => resolve()); showSurvey() });
</script>"#;

#[test]
fn steps_wait_for_the_transitions_of_a_bootstrap_modal() {
    let (run, _site) = open_page(BOOTSTRAP, MODAL);
    for comment in ["first", "second", "third"] {
        run.ok(json!({"click": "role=button[name=\"Feedback\"]"}));
        run.ok(json!({"fill": {"role=dialog >> label=Comment": comment}}));
        run.ok(json!({"click": "role=dialog >> role=button[name=\"Not now\"]"}));
        run.ok(json!({"wait_for": "#survey", "state": "hidden"}));
        assert_eq!(run.eval("[comment.value, survey.checkVisibility()]"), json!([comment, false]));
    }
    assert_eq!(run.eval("dismissalCount"), 3);
}

#[test]
fn the_name_of_a_bootstrap_button_leaves_out_undisplayed_text() {
    let body =
        "<button id=send><span class=visually-hidden>Send</span><span class=d-none>Sending</span> order</button>";
    let (run, _site) = open_page(BOOTSTRAP, body);
    let step = json!({"extract": "role=button[name=\"Send order\"]", "fields": {"id": {"selector": ":scope", "attribute": "id"}}});
    assert_eq!(run.ok(step), json!([{"id": "send"}]));
}

#[test]
fn a_bootstrap_modal_without_a_handler_is_named_in_the_error() {
    let (run, _site) = open_page(BOOTSTRAP, MODAL);
    run.eval("showSurveyFully()");
    run.times_out(json!({"click": "#add"}), Element, "covered by <div id=\"survey\"");
    assert_eq!(run.eval("[added, dismissalCount]"), json!([[], 0]));
}

#[test]
fn a_handler_dismisses_a_bootstrap_modal_before_each_blocked_action() {
    let options = json!({"handlers": [{"when": "#survey", "click": "role=button[name=\"Not now\"]"}]});
    let (run, _site) = open_site(serve_page(BOOTSTRAP, MODAL, vec![]), options);
    // The modal is first still fading in, and then at rest.
    for (source, item, size) in [("showSurvey()", "a", "L"), ("showSurveyFully()", "b", "S")] {
        for step in [json!({"fill": {"#item": item}}), json!({"select": {"#size": size}}), json!({"click": "#add"})] {
            run.eval(source);
            run.ok(step);
        }
    }
    assert_eq!(run.eval("[added, dismissalCount, comment.value]"), json!([["aL", "bS"], 6, ""]));
}

#[test]
fn a_failed_select_closes_select2_but_not_the_modal_around_it() {
    let body = MODAL.replace("<div class=modal-body>", &format!("<div class=modal-body>{SELECTS}"));
    let (run, _site) = open_page(&[SELECT2, BOOTSTRAP].concat(), &body);
    run.eval("$('#state').select2({dropdownParent: $('#survey')}); await showSurveyFully()");
    run.times_out(json!({"select": {"#state": "Bahia"}}), Element, "none of the options");
    run.ok(json!({"wait_for": ".select2-dropdown", "state": "hidden"}));
    run.ok(json!({"select": {"#state": "São Paulo"}}));
    assert_eq!(run.eval("[state.value, dismissalCount]"), json!(["sp", 0]));
}

#[test]
fn input_on_widgets_is_recorded_as_their_values_and_replays() {
    let fields = format!("{SELECTS}<p><label for=due>Due</label> <input id=due name=due> <input id=cpf name=cpf>");
    let script = "$('#state').chosen(); $('#tags').select2(); $('#cpf').mask('000.000.000-00');
        flatpickr('#due', {altInput: true, altFormat: 'd/m/Y', defaultDate: '2025-12-01'})";
    let assets = [CHOSEN, &SELECT2[1..], &JQUERY_MASK[1..], FLATPICKR].concat();
    let (run, site) = (Run::new(), serve_page(&assets, &create_form(&fields, script), vec![]));
    let recording = run.with_context(AMPLE, async |context| run.session.record(&site.url("/"), context).await).unwrap();
    for selector in [
        ".chosen-single",
        ".active-result:has-text(\"São Paulo\")",
        ".select2-search__field",
        ".select2-results__option:has-text(\"Heavy\")",
        "#due + input",
        "[aria-label=\"December 24, 2025\"]",
    ] {
        run.ok(json!({"click": selector}));
    }
    run.ok(json!({"type": {"#cpf": "12345678909"}}));
    let expected_body = "state=sp&tags=1&tags=3&due=2025-12-24&cpf=123.456.789-09";
    assert_eq!(submit_form(&run, &site), expected_body);

    let steps = recording.get_steps();
    let actions: Vec<_> = steps.iter().flat_map(|step| step.as_object().unwrap().keys()).collect();
    assert_eq!(actions, ["open", "select", "fill", "click"], "{}", recording.to_yaml());
    let replay = Run::new();
    for step in steps {
        replay.ok(step);
    }
    let posts = site.requests().into_iter().filter(|request| request.line == "POST /saved");
    assert_eq!(posts.map(|request| request.body).collect::<Vec<_>>(), [expected_body; 2]);
}
