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
