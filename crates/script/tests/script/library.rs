//! Decimals, locales, dates and digests.

use crate::support::*;
use retoma_model::Scope;

trials![
    decimals_are_exact_and_keep_their_places,
    numbers_are_read_only_in_their_locale,
    locale_methods_follow_the_locale_or_throw,
    dates_follow_a_pattern_and_a_zone,
    digests_and_encodings_match_published_values,
    totp_matches_rfc_6238,
    months_may_be_portuguese,
    gzip_and_xml_go_both_ways,
];

async fn decimals_are_exact_and_keep_their_places() {
    assert_values(&[
        ("({total: decimal('10.10').plus(0.2)})", r#"{"total":10.30}"#),
        ("[decimal('0.00').plus(1), decimal(1).minus('1.00'), decimal('1.0').times('2.50')]", "[1.00,0.00,2.500]"),
        (
            "[decimal(2).div(3), decimal(-1).div('0.08'), decimal(1000).div(1e-1)]",
            "[0.66666666666666666667,-12.5,10000]",
        ),
        (
            "[decimal(1.005).round(2), decimal('2.5').round(0, 'half-even'), decimal(-1.9).round(0, 'down')]",
            "[1.01,2,-1]",
        ),
        (
            "[decimal(7).round(2), decimal('-0.001').round(2), decimal(1e-7), decimal(-2).abs()]",
            "[7.00,0.00,0.0000001,2]",
        ),
        ("[decimal.sum([0.1, '0.2', 9007199254740993n]), decimal.sum([])]", "[9007199254740993.3,0]"),
        ("[decimal('1.10').cmp(1.1), decimal(9).cmp(10), decimal(1).eq('1.0')]", "[0,-1,true]"),
        ("[`${decimal('1.50')}`, JSON.stringify([decimal('1.50')]), ...['1'].map(decimal)]", r#"["1.50","[1.50]",1]"#),
        ("decimal('1.234,50', 'pt-BR')", "1234.50"),
    ])
    .await;
    assert_refusals(&[
        ("decimal('1,5')", "not a decimal"),
        ("decimal('1_0')", "not a decimal"),
        ("decimal('')", "not a decimal"),
        ("decimal.sum([1, null])", "`null` is not a decimal"),
        ("decimal(1) + 1", "operators do not work"),
        ("decimal(1).round(2, 'near')", "not a rounding"),
    ])
    .await;
}

async fn numbers_are_read_only_in_their_locale() {
    assert_values(&[
        (
            "['1.234,56', ' -1234,5 ', '1.234', 2.5].map(text => parseNumber(text, 'pt-BR'))",
            "[1234.56,-1234.5,1234,2.5]",
        ),
        ("[parseNumber('1,234.56', 'en-US'), parseNumber('1 234,5', 'fr')]", "[1234.56,1234.5]"),
        ("parseNumber('7615917337495251231', 'en-US')", "7615917337495251231"),
        (
            "[formatNumber(-1234567.5, 'pt-BR', 2), formatNumber(decimal('1000.10'), 'en-US')]",
            r#"["-1.234.567,50","1,000.10"]"#,
        ),
    ])
    .await;
    assert_refusals(&[
        ("parseNumber('1.234,56', 'en-US')", "not a number in en-US"),
        ("parseNumber('1234.56', 'pt-BR')", "not a number"),
        ("parseNumber('0.123', 'pt-BR')", "not a number"),
        ("parseNumber('', 'pt-BR')", "not a number"),
        ("parseNumber('1')", "a locale is needed"),
        ("formatNumber(NaN, 'pt-BR')", "not a decimal"),
    ])
    .await;
}

async fn locale_methods_follow_the_locale_or_throw() {
    let date = "new Date('2025-03-05T04:07:09Z')";
    assert_values(&[
        ("(1234.5678).toLocaleString('pt-BR')", r#""1.234,568""#),
        ("(-1234.5).toLocaleString('pt-br', {style: 'currency', currency: 'BRL'})", "\"-R$\u{a0}1.234,50\""),
        ("(1234.5).toLocaleString('en-US', {style: 'currency', currency: 'USD'})", r#""$1,234.50""#),
        ("[(0.256).toLocaleString('en', {style: 'percent'}), 1000n.toLocaleString()]", r#"["26%","1,000"]"#),
        ("[1000, 2.5].toLocaleString('de-DE', {minimumFractionDigits: 2})", r#""1.000,00,2,50""#),
        ("new Float64Array([1.5]).toLocaleString('pt-BR')", r#""1,5""#),
        (&format!("{date}.toLocaleString('pt-BR', {{timeZone: 'America/Sao_Paulo'}})"), r#""05/03/2025, 01:07:09""#),
        (&format!("{date}.toLocaleString('en-US', {{timeZone: 'UTC'}})"), r#""3/5/2025, 4:07:09 AM""#),
        ("['Zé', 'ana', 'Érica'].sort((a, b) => a.localeCompare(b, 'pt-BR'))", r#"["ana","Érica","Zé"]"#),
        (
            "['a'.localeCompare('Á', 'pt', {sensitivity: 'base'}), '9'.localeCompare('10', 'en', {numeric: true})]",
            "[0,-1]",
        ),
    ])
    .await;
    assert_refusals(&[
        ("(1).toLocaleString('pt-PT')", "`pt-PT` is not supported"),
        ("(1).toLocaleString('en-US', {notation: 'compact'})", "`notation` is not supported"),
        ("(1).toLocaleString('en-US', {style: 'currency', currency: 'JPY'})", "`JPY` is not supported"),
        ("new Date().toLocaleDateString('pt-BR', {month: 'long'})", "use formatDate"),
        ("'i'.toLocaleUpperCase('tr')", "`tr` is not supported"),
    ])
    .await;
}

async fn dates_follow_a_pattern_and_a_zone() {
    assert_values(&[
        ("parseDate('31/12/2025 22:00', '%d/%m/%Y %H:%M', 'America/Sao_Paulo')", r#""2026-01-01T01:00:00.000Z""#),
        ("parseDate('2025-01-01 00:00 +0100', '%F %R %z', 'UTC')", r#""2024-12-31T23:00:00.000Z""#),
        ("formatDate('2026-01-01T01:00:00Z', '%d/%m/%Y %H:%M', 'America/Sao_Paulo')", r#""31/12/2025 22:00""#),
        ("formatDate('2025-12-31', '%d/%m/%Y', 'America/Sao_Paulo')", r#""31/12/2025""#),
        ("formatDate(parseDate('31/12/2025', '%d/%m/%Y'), '%F')", r#""2025-12-31""#),
    ])
    .await;
    assert_refusals(&[
        ("parseDate('30/02/2025', '%d/%m/%Y')", "is not a date"),
        ("parseDate('01/02/25', '%d/%m/%Y')", "is not a date"),
        ("formatDate(0, 'dd/MM/yyyy')", "a pattern looks like"),
        ("formatDate(0, '%F', 'Mars/Olympus')", "Mars/Olympus"),
        ("formatDate(new Date(NaN), '%F')", "invalid"),
    ])
    .await;
}

async fn digests_and_encodings_match_published_values() {
    assert_values(&[
        ("sha256('abc')", r#""ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad""#),
        ("sha1(new Uint8Array([97, 98, 99]), 'base64')", r#""qZk+NkcGgWq6PiVxeFDCbJzQ2J0=""#),
        ("[md5('abc'), sha512('abc', 'bytes').length]", r#"["900150983cd24fb0d6963f7d28e17f72",64]"#),
        (
            "hmac('sha256', 'Jefe', 'what do ya want for nothing?')",
            r#""5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843""#,
        ),
        (
            "[base64.encode('ação'), base64.decode('YcOnw6Nv'), base64.decode('_w', 'hex')]",
            r#"["YcOnw6Nv","ação","ff"]"#,
        ),
        (r"/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(uuid())", "true"),
    ])
    .await;
    assert_ne!(returned("return uuid()", &Scope::default()).await, returned("return uuid()", &Scope::default()).await);
    assert_refusals(&[
        ("base64.decode('*')", "not base64"),
        ("sha256({})", "expected text"),
        ("hmac('sha256', undefined, 'a')", "needs a key"),
        ("totp('0189')", "not base32"),
    ])
    .await;
}

async fn totp_matches_rfc_6238() {
    let ten_digits = "GEZDGNBVGY3TQOJQ";
    let secrets = [
        ("sha1", ten_digits.repeat(2)),
        ("sha256", ten_digits.repeat(3) + "GEZA"),
        ("sha512", ten_digits.repeat(6) + "GEZDGNA="),
    ];
    for (seconds, codes) in [
        (59u64, ["94287082", "46119246", "90693936"]),
        (1111111109, ["07081804", "68084774", "25091201"]),
        (1111111111, ["14050471", "67062674", "99943326"]),
        (1234567890, ["89005924", "91819424", "93441116"]),
        (2000000000, ["69279037", "90698825", "38618901"]),
        (20000000000, ["65353130", "77737706", "47863826"]),
    ] {
        for ((algorithm, secret), code) in secrets.iter().zip(codes) {
            let source =
                format!("return totp('{secret}', {{algorithm: '{algorithm}', digits: 8, time: {seconds}000}})");
            assert_eq!(returned(&source, &Scope::default()).await, code);
        }
    }
    assert_values(&[("totp('gezd gnbv gy3t qojq gezd gnbv gy3t qojq', {time: new Date(59000)})", r#""287082""#)]).await;
}

async fn months_may_be_portuguese() {
    assert_values(&[
        ("parseDate('5 de Março de 2026', '%d de %B de %Y', 'UTC')", r#""2026-03-05T00:00:00.000Z""#),
        ("['05/FEV/2026', '05/feb/2026'].map(text => parseDate(text, '%d/%b/%Y', 'UTC').getUTCMonth())", "[1,1]"),
        ("formatDate('2026-03-05', '%d de %B, %b', 'UTC', 'pt-BR')", r#""05 de março, mar""#),
    ])
    .await;
    assert_refusals(&[("parseDate('05/xyz/2026', '%d/%b/%Y')", "xyz")]).await;
}

async fn gzip_and_xml_go_both_ways() {
    assert_values(&[
        ("parseXml(gunzip('H4sIAAAAAAACA7NJtDN0tNFPtAMAOv3PVAkAAAA='))", r#"{"a":"1A"}"#),
        ("gunzip(gzip('ação'))", r#""ação""#),
        ("parseXml('<n:a xmlns:n=\"u\"><b>1</b></n:a>', {lists: 'b'})", r#"{"a":{"b":["1"]}}"#),
        (
            "formatXml(parseXml('<n:a xmlns:n=\"u\"><n:b c=\"&lt;\">1</n:b></n:a>', {namespaces: true}))",
            r#""<n:a xmlns:n=\"u\"><n:b c=\"&lt;\">1</n:b></n:a>""#,
        ),
    ])
    .await;
    assert_refusals(&[("gunzip('AAAA')", "gzip"), ("parseXml('<a>')", "XML"), ("formatXml({'n:a': 1})", "prefix")])
        .await;
}
