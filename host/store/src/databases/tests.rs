//! How each database reads its URLs.

use std::path::Path;

use proptest::prelude::*;

use crate::Address;

const PUNCTUATION: &str = r"[1a/?#@:%=&\[\]\\é ]{0,4}";

fn shown(url: &str) -> Result<String, String> {
    Address::parse(url, Path::new("/etc/pipelines")).map(|address| address.to_string())
}

#[test]
fn addresses_are_read_as_people_write_them() {
    assert_eq!(shown("MariaDB://app:hunter2@db/shop\n").unwrap(), "mysql://db:3306/shop");
    assert_eq!(shown("PostgreSQL://app:a@b@db/shop?sslmode=verify-full").unwrap(), "postgres://db:5432/shop");
    assert_eq!(
        shown("postgres:///shop?host=/run/pg&options=-c%20a=b").unwrap(),
        "postgres:///run/pg:5432/shop"
    );
    assert_eq!(shown("sqlite://state.db").unwrap(), "sqlite:///etc/pipelines/state.db");
    assert_eq!(shown("sqlite:///var/state.db").unwrap(), "sqlite:///var/state.db");
}

#[test]
fn addresses_are_equal_if_they_connect_in_the_same_way() {
    let address = |url| Address::parse(url, Path::new("")).unwrap();
    assert_eq!(address("mariadb://app:a@db/shop"), address("mysql://app:a@db/shop"));
    assert_ne!(address("mysql://app:a@db/shop"), address("mysql://app:b@db/shop"));
    assert_ne!(address("postgres://app:a@db/shop"), address("postgres://app:a@db/shop?sslmode=require"));
    assert_ne!(address("mysql://app:a@db/shop"), address("postgres://app:a@db/shop"));
}

#[test]
fn an_unknown_scheme_gets_an_example_of_each_database() {
    let error = shown("oracle://db/shop").unwrap_err();
    for database in super::ALL {
        assert!(error.contains(database.example_url), "{error}");
        assert!(shown(database.example_url).is_ok(), "{}", database.example_url);
    }
}

#[test]
fn no_error_shows_the_password() {
    for url in [
        "app:hunter2@db/shop",
        "jdbc:mysql://app:hunter2@db/shop",
        "mysql://app:hunter2@db",
        "mysql://app:12/hunter2@db/shop",
        "mysql://app:hunter2#1@db/shop",
        "mysql://db/shop?password=hunter2",
        "mysql://app:hunter2@db/shop?ssl-mode=hunter2",
        "postgres://app:12/hunter2@db/shop",
        "postgres://db/shop?passwd=hunter2",
        "postgres://db/shop&password=hunter2",
        "postgres://db/shop?password=a#hunter2&sslmode=require",
        "postgres://db/shop?password=hunter2&port=hunter2",
        "postgres://db/shop?password:hunter2",
        "mysql://db/shop?password:hunter2",
        "mysql://db/shop?hunter2",
        "mysql://app;hunter2@db/shop",
        "sqlite://app:hunter2@db/shop",
        "sqlite://shop.db?password=hunter2",
    ] {
        assert!(!shown(url).unwrap_err().contains("hunter2"), "{url}");
    }
}

proptest! {
    #![proptest_config(keylane_core::fixtures::seeded())]

    #[test]
    fn a_password_with_unescaped_characters_is_never_shown(
        scheme in "mysql|postgres", before in PUNCTUATION, after in PUNCTUATION
    ) {
        let password = format!("{before}hunter2{after}");
        for rest in [format!("app:{password}@db/shop"), format!("db/shop?password={password}")] {
            let (Ok(text) | Err(text)) = shown(&format!("{scheme}://{rest}"));
            prop_assert!(!text.contains("hunter2"), "{}", text);
        }
    }
}
