use super::*;

const CONFLUENT_HTTP: &str = "name=hook
    connector.class=io.confluent.connect.http.HttpSinkConnector
    topics=orders
    value.converter=org.apache.kafka.connect.storage.StringConverter
    http.api.url=https://api.example.com/orders
";

const AIVEN_HTTP: &str = "name=hook
    connector.class=io.aiven.kafka.connect.http.HttpSinkConnector
    topics=orders
    http.url=https://api.example.com/orders
";

const LENSES_HTTP: &str = "name=hook
    connector.class=io.lenses.streamreactor.connect.http.sink.HttpSinkConnector
    topics=orders
    value.converter=org.apache.kafka.connect.storage.StringConverter
    connect.http.endpoint=https://api.example.com/{{topic}}/{{key}}
    connect.http.request.content={{value}}
";

const JSON: &str =
    "value.converter=JsonConverter\nvalue.converter.schemas.enable=false\nrequest.body.format=json";

#[test]
fn bodies_keep_their_form() {
    translate(CONFLUENT_HTTP, "")
        .expect(&["format: raw", "tombstones: ignore", "method: POST"])
        .expect_no("batch:");
    translate(CONFLUENT_HTTP, JSON).expect(&[
        "format: json",
        "format: array",
        "item: value",
        "max_records: 1",
    ]);
    translate(CONFLUENT_HTTP, &format!("{JSON}\nbatch.json.as.array=false"))
        .expect(&["format: json"])
        .expect_no("batch:");
    translate(AIVEN_HTTP, "batching.enabled=true").expect(&["format: lines", "max_records: 500"]);
    translate(
        AIVEN_HTTP,
        "batching.enabled=true\nbatch.prefix={\"all\": [\nbatch.separator=,\nbatch.suffix=]}",
    )
    .expect(&["format: array", r#"prefix: '{"all": ['"#, "separator: ','", "suffix: ']}'"]);
    translate(CONFLUENT_HTTP, &format!("{JSON}\nbatch.json.as.array=false\nbatch.max.size=10")).expect(&[
        "prefix: ''",
        "separator: ','",
        "suffix: ''",
        "max_records: 10",
    ]);
}

#[test]
fn a_text_that_may_have_the_separator_is_sent_alone() {
    translate(CONFLUENT_HTTP, "batch.max.size=10").expect(&["format: raw"]).expect_no("batch:");
    translate(CONFLUENT_HTTP, "batch.max.size=10\nbatch.prefix=<a>\nbatch.suffix=</a>").expect(&[
        "format: lines",
        "prefix: '<a>'",
        "separator: ''",
        "suffix: '</a>'",
        "max_records: 1",
    ]);
}

#[test]
fn placeholders_become_selectors() {
    translate(
        CONFLUENT_HTTP,
        &format!("{JSON}\nhttp.api.url=https://a.example.com/${{topic}}/${{key}}?n=${{user.id}}"),
    )
    .expect(&["url: 'https://a.example.com/{topic}/{key}?n={value.user.id}'", "key: [key]"]);
    translate(CONFLUENT_HTTP, "behavior.on.null.values=delete").expect(&[
        "key: [key]",
        "delete:",
        "url: 'https://api.example.com/orders/{key}'",
    ]);
    translate(LENSES_HTTP, "connect.http.request.headers=X-Tenant:{{header.tenant}}")
        .expect(&["url: 'https://api.example.com/{topic}/{key}'", "X-Tenant: '{header.tenant}'"]);
}

#[test]
fn secrets_become_variables() {
    let more = "http.api.url=https://api.example.com/hooks/T0hunter2B00XXXX?api_key=hunter2&v=2
        headers=Authorization: Bearer hunter2|X-Api-Key:hunter2|X-Source:kafka
        sensitive.headers=X-Team:hunter2
        auth.type=OAUTH2
        oauth2.token.url=https://login.example.com/token?secret=hunter2
        oauth2.client.id=app
        oauth2.client.secret=hunter2
        http.proxy.host=proxy
        http.proxy.port=3128
        http.proxy.user=me
        http.proxy.password=hunter2";
    translate(CONFLUENT_HTTP, more)
        .expect(&[
            "url: 'https://api.example.com/hooks/${URL_TOKEN}?api_key=${URL_API_KEY}&v=2'",
            "Authorization: 'Bearer ${HTTP_AUTHORIZATION}'",
            "X-Source: kafka",
            "client_secret: '${OAUTH_CLIENT_SECRET}'",
            "url: 'http://proxy:3128'",
        ])
        .expect_no("hunter2");
    translate(CONFLUENT_HTTP, "auth.type=BASIC\nconnection.user=app\nconnection.password=hunter2")
        .expect(&["basic_auth:", "username: app", "password: '${HTTP_PASSWORD}'"])
        .expect_no("hunter2");
    let more = "http.api.url=https://a.example.com/oauth2?t=swordfish&n=10&o=${topic}&swordfish
        headers=X-Team:swordfish|X-Env:prod|X-Source:hunter2|X-Key-Type:swordfish";
    translate(CONFLUENT_HTTP, more)
        .expect(&[
            "url: 'https://a.example.com/oauth2?t=${URL_T}&n=10&o={topic}&${URL_}'",
            "X-Team: '${HTTP_X_TEAM}'",
            "X-Env: prod",
        ])
        .expect_no("swordfish")
        .expect_no("hunter2");
    for url in ["https://app:hunter2@example.com/", "https://app:hunter2/x@example.com/"] {
        translate(AIVEN_HTTP, &format!("http.url={url}")).expect_no("hunter2");
    }
}

#[test]
fn what_would_send_another_request_is_refused() {
    expect_refused(
        CONFLUENT_HTTP,
        &[
            ("value.converter=JsonConverter", "request.body.format"),
            ("regex.patterns=a\nregex.replacements=b", "regex.patterns"),
            ("batch.prefix=<\nbatch.separator=", "batch.separator"),
            ("http.api.url=https://${key}.example.com/", "http.api.url"),
            ("headers=X-Note:{value.id}", "headers"),
        ],
    );
    expect_refused(
        LENSES_HTTP,
        &[("connect.http.request.content=<id>{{key}}</id>", "connect.http.request.content")],
    );
}
