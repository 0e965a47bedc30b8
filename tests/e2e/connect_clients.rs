//! The read-only routes of Kafka Connect's REST API, by hand and through a real client.

use std::process::Command;

use keylane_harness::{AdminInstance, Database, Process, Server, Topic, request, service, until};
use serde_json::{Value, json};

use crate::{COLUMNS, repository, table};

fn serve(topic: &Topic) -> (Database, AdminInstance) {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let served = AdminInstance::start(&pipeline.reading(topic).set("source/kafka/sasl.password", "hunter2"));
    served.await_state("RUNNING");
    (database, served)
}

fn has_class(plugins: &Value, class: &str) -> bool {
    plugins.as_array().unwrap().iter().any(|plugin| plugin["class"] == class)
}

#[test]
fn each_route_has_the_shape_of_kafka_connect_and_no_secret() {
    let topic = Topic::new(1);
    let (_database, served) = serve(&topic);
    let name = served.name.as_str();
    let get = |path: &str| {
        let response = served.ask(&format!("GET {path}"));
        assert!(response.status == 200 && !response.body.contains("hunter2"), "{path}: {response:?}");
        response.json()
    };
    let root = |accept| request(&served.address, "GET /", &[("Accept", accept)], "");
    until("the cluster's id is known", || root("application/json").json()["kafka_cluster_id"].is_string());
    assert!(root("application/json").json()["version"].as_str().unwrap().starts_with("3.6.0-keylane-"));
    assert!(
        ["*/*", "text/html, application/json"]
            .into_iter()
            .all(|accept| root(accept).head.contains("text/html"))
    );

    let config = get("/connectors/{}/config/");
    assert_eq!(get("/connectors/"), json!([name]));
    assert_eq!(get("/connectors/?expand=info")[name]["info"]["config"], config);
    assert_eq!(
        get("/connectors/{}/tasks"),
        json!([{ "id": { "connector": name, "task": 0 }, "config": config }])
    );
    assert_eq!(get("/connectors/{}/tasks-config"), json!({ format!("{name}-0"): config }));
    assert_eq!(get("/connectors/{}/tasks/0/status")["worker_id"], served.address);
    assert_eq!(get("/connectors/{}/topics"), json!({ name: { "topics": [topic.name] } }));
    assert!(has_class(&get("/connector-plugins?connectorsOnly=false"), "table"));
    assert_eq!(get("/connector-plugins/webhook/config")[0]["name"], "connector.class");
    assert_eq!(served.ask("PUT /connector-plugins/table/config/validate").json()["error_count"], 1);
    assert_eq!(get("/health")["status"], "healthy");
    assert_eq!(get("/admin/loggers/")["root"], get("/admin/loggers/root"));

    for (line, status) in [
        ("GET /connectors/other/topics", 404),
        ("GET /connectors/{}/tasks/1/status", 404),
        ("POST /connectors/{}/tasks/x/restart", 404),
        ("GET /connector-plugins/other/config", 404),
        ("DELETE /connectors/{}", 405),
    ] {
        let response = served.ask(line);
        assert_eq!(
            (response.status, response.json()["error_code"].as_u64()),
            (status, Some(status.into())),
            "{line}"
        );
    }
    // Python writes `True`. Without the flag, the answer is 204.
    assert_eq!(served.ask("POST /connectors/{}/restart?includeTasks=False&onlyFailed=True").status, 202);

    assert_eq!(served.ask("PUT /connectors/{}/stop").status, 204);
    until("it has no task", || get("/connectors/{}/tasks") == json!([]));
    assert_eq!(served.ask("GET /connectors/{}/tasks/0/status").status, 404);
}

#[test]
fn kafka_connect_py_reads_and_controls_a_pipeline() {
    let topic = Topic::new(1);
    let (_database, served) = serve(&topic);
    let name = served.name.as_str();
    let call = |calls: Value| {
        let mut python = Command::new(service("CONNECT_CLIENT_PYTHON"));
        python
            .arg("-B")
            .arg(repository("tests/connect-client/call.py"))
            .arg(format!("http://{}", served.address));
        Process::start(&mut python, &calls.to_string()).wait().json()
    };
    let results = call(json!([
        ["list_connectors", null, null, "running"],
        ["get_connector", name],
        ["get_connector_config", name],
        ["list_connector_tasks", name],
        ["get_connector_task_status", name, 0],
        ["list_connector_topics", name],
        ["list_connector_plugins"],
        ["restart_connector", name, true, true],
        ["pause_connector", name],
    ]));
    assert_eq!(results[0], json!([name]));
    assert_eq!([&results[1]["config"], &results[3][0]["config"]], [&results[2]; 2]);
    assert_eq!(results[4]["id"], 0);
    assert_eq!(results[5][name]["topics"], json!([topic.name]));
    assert!(has_class(&results[6], "webhook"));
    assert_eq!(results[7]["name"], name);
    served.await_state("PAUSED");
    call(json!([["resume_connector", name]]));
    served.await_state("RUNNING");
}
