//! `table_case`.

use keylane_harness::{Server, on_servers};
use serde_json::json;

use super::{NONE, Setup, change};

on_servers!(all: a_table_belongs_to_the_first_spelling_of_its_name);

fn a_table_belongs_to_the_first_spelling_of_its_name(server: Server) {
    let setup = Setup::new(server, "id INT PRIMARY KEY, x VARCHAR(9)").replicating("debezium");
    let setup = setup.config("table_case", "lower");
    let create = |table: &str, id: u32| change(table, "c", NONE, json!({ "id": id, "x": table }));
    assert_eq!(setup.apply([create("T", 1), create("T", 2)]), "2 applied");
    // This is another process, so only the store remembers the spelling.
    assert_eq!(setup.apply([create("t", 1), create("T", 3)]), "1 applied, 1 held");
    setup.pipeline.expect_held(&[("failed shop.t:1", r#"which has those of "T""#)]);
    assert_eq!(setup.rows("*"), ["1|T", "2|T", "3|T"]);
    assert_eq!(setup.verify(""), "4 keys");
}

#[test]
fn only_the_parts_in_braces_change_their_case() {
    let setup = Setup::new(Server::usual(), "id INT").replicating("debezium");
    let name = if Server::usual() == Server::Postgres { r#""copy_ORDERS""# } else { "copy_ORDERS" };
    setup.database.run(&format!("CREATE TABLE {name} (id INT PRIMARY KEY)"));
    let setup = setup.config("table", "copy_{source.table}").config("table_case", "upper");
    assert_eq!(setup.apply([change("Orders", "c", NONE, json!({ "id": 1 }))]), "1 applied");
    assert_eq!(setup.database.rows(&format!("SELECT id FROM {name}")), ["1"]);
}

#[test]
fn a_route_step_separates_or_merges_two_spellings() {
    let setup = Setup::new(Server::Sqlite, "id INT PRIMARY KEY, x VARCHAR(9)").replicating("debezium");
    let setup = setup.config("table_case", "lower").config("schema", "create");
    let create = |table: &str, id: u32| change(table, "c", NONE, json!({ "id": id, "x": table }));
    setup.apply([create("Orders", 1)]);
    assert_eq!(setup.apply([create("orders", 1), create("ORDERS", 2)]), "2 held");

    let route =
        |from: &str, to: &str| json!({ "route": { "from": "source.table", "match": from, "to": to } });
    let setup = setup.set("transform", json!([route("orders", "t"), route("ORDERS", "Orders")]));
    setup.pipeline.command("guard reset {} --yes").expect(0, "");
    setup.pipeline.catch_up();
    assert_eq!(setup.retry("failed"), "2 applied");
    assert_eq!(setup.rows("*"), ["1|orders"]);
    assert_eq!(setup.database.rows("SELECT id, x FROM orders ORDER BY id"), ["1|Orders", "2|ORDERS"]);
}
