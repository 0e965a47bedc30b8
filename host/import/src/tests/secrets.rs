//! Secrets that have only letters, in places where no setting says that a value is secret.

use super::*;

const HTTP: &str = "name=hook
    connector.class=io.confluent.connect.http.HttpSinkConnector
    topics=orders
    value.converter=org.apache.kafka.connect.storage.StringConverter
    http.api.url=https://api.example.com/orders
";

const GENERATED: [&str; 5] =
    ["kdhwgrtplmao", "aBcDeFgHiJkL", "zuxoqevaki", "correcthorsebattery", "mySecretValue"];

#[test]
fn a_path_keeps_its_words_and_loses_its_secrets() {
    let import = |path: &str| translate(HTTP, &format!("http.api.url=https://example.com/{path}"));
    for secret in GENERATED {
        import(&format!("hooks/{secret}"))
            .expect(&["url: 'https://example.com/hooks/${URL_TOKEN}'"])
            .expect_no(secret);
    }
    import("api-key/swordfish/send").expect(&["url: 'https://example.com/api-key/${URL_TOKEN}/send'"]);
    for path in
        ["v1/notifications/healthchecks", "auth/realms/createPurchaseOrder", "keys/organizations/token"]
    {
        import(path).expect(&[&format!("url: 'https://example.com/{path}'")]);
    }
}

#[test]
fn a_usual_header_is_printed_only_with_a_usual_value() {
    for name in ["Accept", "Accept-Language", "Content-Encoding", "Content-Type", "User-Agent", "X-Source"] {
        for value in ["swordfish", "text/plain; token=swordfish"] {
            translate(HTTP, &format!("headers={name}:{value}")).expect(&["headers:"]).expect_no("swordfish");
        }
    }
    for (name, value) in [
        ("Content-Type", "application/vnd.api+json; charset=UTF-8"),
        ("Content-Type", "application/x-www-form-urlencoded;v=1"),
        ("Accept-Language", "de-CH, en;q=0.8"),
        ("Accept-Encoding", "gzip, br"),
        ("User-Agent", "kafka-connect/3.9"),
    ] {
        let import = translate(HTTP, &format!("headers={name}:{value}"));
        assert!(import.yaml.unwrap().contains(value), "{value}");
    }
}

#[test]
fn an_inserted_constant_is_hidden_by_its_name_or_its_form() {
    let insert = |name: &str, value: &str| {
        let transform =
            "transforms=a\ntransforms.a.type=org.apache.kafka.connect.transforms.InsertField$Value";
        translate(
            CONFLUENT,
            &format!("{transform}\ntransforms.a.static.field={name}\ntransforms.a.static.value={value}"),
        )
    };
    for name in ["api_key", "dbPassword", "auth"] {
        insert(name, "swordfish").expect(&["transform:"]).expect_no("swordfish");
    }
    for secret in GENERATED {
        insert("origin", secret).expect(&["- set: { origin: { value: '${ORIGIN}' } }"]);
    }
    for (name, value) in [("origin", "warehouse"), ("partition_key", "eu"), ("author", "crm")] {
        insert(name, value).expect(&[&format!("- set: {{ {name}: {{ value: {value} }} }}")]);
    }
}
