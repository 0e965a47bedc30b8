//! `--admin`: metrics, health, Kafka Connect's routes, the page, and access control. Also logs and
//! completions.

use std::io::Read;
use std::net::TcpStream;
use std::process::Command;

use keylane_harness::{
    AdminInstance, Browser, Endpoint, Event, Process, Reply, Server, Topic, request, until,
};
use serde_json::{Value, json};

use crate::{BINARY, COLUMNS, appending, calling, record, records, repository, table};

fn promtool(words: &str, stdin: &str) {
    Process::start(Command::new("promtool").args(words.split(' ')).current_dir(repository("ops")), stdin)
        .wait()
        .expect(0, "");
}

#[test]
fn metrics_show_held_orders_while_lag_is_zero_and_promtool_accepts_them_and_the_alerts() {
    let topic = Topic::new(1);
    let (_database, pipeline) = appending(Server::usual(), "sequence");
    topic.send(records("a1 a1 a3 b1!").into_iter().map(Event::new));
    let served = AdminInstance::start(&pipeline.reading(&topic));
    topic.await_committed();
    served.await_ready();
    until("the gauges are current", || {
        served.metric("held_records", "") == Some(2.0) && served.metric("lag_records", "") == Some(0.0)
    });
    let counts = [
        ("records_total", "applied"),
        ("records_total", "duplicate"),
        ("held_records", "early"),
        ("pipeline_state", "running"),
        ("plugin_info", ""),
    ];
    assert_eq!(counts.map(|(name, label)| served.metric(name, label)), [Some(1.0); 5]);
    assert!(
        served.metric("oldest_held_seconds", "") > Some(0.0)
            && served.metric("rebalances_total", "") >= Some(1.0)
    );
    assert_eq!(served.metric("record_latency_seconds_count", ""), Some(4.0));

    let metrics = served.ask("GET /metrics").body;
    promtool("check metrics", &metrics);
    promtool("check rules alerts.yml", "");
    promtool("test rules alerts.test.yml", "");
    for file in ["ops/alerts.yml", "ops/dashboard.json", "docs/reference/metrics.md"] {
        let text = std::fs::read_to_string(repository(file)).unwrap();
        for name in text
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| word.starts_with("keylane_"))
        {
            assert!(
                metrics.contains(&format!("\n{name}{{")) || metrics.contains(&format!("TYPE {name} ")),
                "{file} names {name}"
            );
        }
    }
}

#[test]
fn a_pipeline_is_paused_resumed_and_restarted_as_a_connector_is() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let served = AdminInstance::start(&pipeline.reading(&topic));
    served.await_state("RUNNING");
    assert_eq!(served.ask("GET /connectors").json(), json!([database.name]));
    assert_eq!(served.ask("GET /connectors?expand=status").json()[&database.name]["status"]["type"], "sink");
    assert_eq!(served.ask("GET /connectors/other/status").json()["error_code"], 404);
    topic.send([Event::tombstone(record(1, 5)), Event::new(record(1, 1))]);
    let committed = json!({ "offsets": [{ "partition": { "kafka_topic": topic.name, "kafka_partition": 0 }, "offset": { "kafka_offset": 2 } }] });
    until("the offsets show", || served.ask("GET /connectors/{}/offsets").json() == committed);
    assert_eq!(served.metric("stale_after_delete_total", ""), Some(1.0));

    assert_eq!(served.ask("PUT /connectors/{}/pause").status, 202);
    served.await_state("PAUSED");
    topic.send((2..9).map(|id| Event::new(record(id, 1))));
    assert_eq!(served.ask("POST /connectors/{}/restart").status, 204);
    until("it has started again", || {
        served.metric("rebalances_total", "") >= Some(2.0) && served.metric("lag_records", "") == Some(7.0)
    });
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), 0);
    assert_eq!(served.ask("PUT /connectors/{}/resume").status, 202);
    topic.await_committed();
    assert_eq!(served.process.terminate().outcomes(), "8 applied, 1 stale");
}

#[test]
fn a_failed_pipeline_shows_its_error_shows_no_secret_and_can_be_restarted() {
    let endpoint = Endpoint::new(|call| Reply::status(if call.repeats == 0 { 401 } else { 200 }));
    let topic = Topic::new(1);
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = (pipeline.reading(&topic).config("url", format!("{}?hunter2", endpoint.url)))
        .config("headers", json!({ "Authorization": "hunter2" }))
        .set("source/kafka/sasl.password", "hunter2");
    let served = AdminInstance::start(&pipeline);
    let health = || ["GET /healthz", "GET /readyz"].map(|line| served.ask(line).status);
    until("it is ready", || health() == [200, 200]);
    topic.send([Event::new(record(1, 1))]);
    served.await_state("FAILED");
    assert_eq!(health(), [503, 503]);
    assert!(
        served.ask("GET /connectors/{}/status").json()["connector"]["trace"]
            .as_str()
            .unwrap()
            .contains("401")
    );
    assert_eq!(served.ask("GET /connectors/{}/config").json()["source.kafka.session.timeout.ms"], "6000");
    for line in ["GET /connectors?expand=info&expand=status", "GET /page/pipelines", "GET /metrics"] {
        let shown = served.ask(line).body;
        assert!(!shown.contains("hunter2") && !shown.contains("keylane-dev"), "{shown}");
    }
    assert_eq!(served.ask("POST /connectors/{}/restart?includeTasks=true&onlyFailed=true").status, 202);
    topic.await_committed();
    served.await_ready();
    assert_eq!((health(), endpoint.accepted().len()), ([200, 200], 1));
}

#[test]
fn other_sites_clients_without_the_token_and_large_or_slow_requests_are_refused() {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    pipeline.command("run {} --admin 0.0.0.0:0").expect(2, "needs a token");
    let served = AdminInstance::start(&pipeline);
    let mut silent = TcpStream::connect(&served.address).unwrap();
    let pause = format!("PUT /connectors/{}/pause", database.name);
    let large = "x".repeat(33_000);
    for (header, status) in [
        (("Origin", "https://other.example"), 403),
        (("Origin", "null"), 403),
        (("Sec-Fetch-Site", "same-site"), 403),
        (("Host", "other.example:80"), 403),
        (("Content-Length", "99999999"), 413),
        (("Cookie", &large), 431),
    ] {
        assert_eq!(request(&served.address, &pause, &[header], "").status, status, "{}", header.0);
    }
    assert_eq!(served.ask("GET /connectors/{}/pause").status, 405);
    assert_eq!(served.metric("pipeline_state", "paused"), Some(0.0));
    silent.read_to_end(&mut Vec::new()).unwrap();

    let mut command = Command::new(BINARY);
    command.arg("run").arg(&pipeline.file).args(["--admin", "0"]).env("KEYLANE_ADMIN_TOKEN", "s3cret");
    let served = AdminInstance::of(Process::start(&mut command, ""), &database.name);
    let status = |given| request(&served.address, "GET /metrics", &[("Authorization", given)], "").status;
    assert_eq!(
        ["", "Bearer s3cre", "Bearer s3cret", "Basic YW55OnMzY3JldA=="].map(status),
        [401, 401, 200, 200]
    );
    assert_eq!(served.ask("GET /healthz").status, 200);
}

#[test]
fn the_page_shows_html_as_text_resolves_held_records_and_obeys_no_other_site() {
    let html = r#"<img src=x onerror="document.title='run'">"#;
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), "id VARCHAR(99) PRIMARY KEY, v BIGINT, x INT");
    topic.send(
        [json!({ "id": html, "v": 1, "x": html }), json!({ "id": "b" }), record("c", 1)].map(Event::new),
    );
    let served = AdminInstance::start(&pipeline.reading(&topic));
    let browser = Browser::open(&format!("http://{}/", served.address));
    browser.await_text("#state", "running");
    browser.await_text("#held-count", "2");
    browser.await_text("#showing", "1–2 of 2");
    browser.click("#refresh");
    browser.await_text("#held:not([inert]) tr td:nth-child(2)", html);
    browser.type_into("#key", &format!("{html}\n"));
    browser.await_text("#explanation", "has been held as `failed`");
    let outside =
        "performance.getEntriesByType('resource').filter((entry) => !entry.name.startsWith(origin)).length";
    let seen = browser.run(&format!("return [document.title, document.images.length, {outside}, document.querySelectorAll('polygon').length]"));
    assert_eq!(seen, json!(["keylane", 0, 0, 7]));

    database.run("ALTER TABLE t MODIFY x TEXT");
    browser.click("#held tr [data-action=retry]");
    browser.await_text("#held tr", "no longer held");
    browser.click("#held tr:nth-child(2) [data-action=skip]");
    browser.confirm();
    browser.await_text("#held-count", "0");
    assert_eq!(database.rows("SELECT x FROM t WHERE x IS NOT NULL"), [html]);
    browser.click("#pause");
    browser.await_text("#state", "paused");

    let other = Endpoint::new(|_| Reply::with_body(200, "<title>other</title>"));
    browser.visit(&other.url);
    let connector = format!("http://{}/connectors/{}", served.address, database.name);
    let restarts = || served.process.log().matches("restarting").count();
    let tries = format!(
        "[['/restart', {{ method: 'POST', mode: 'no-cors' }}], ['/config', {{}}]].map(([path, how]) => fetch('{connector}' + path, how).then((answer) => answer.text()).catch(() => ''))"
    );
    assert_eq!((browser.run(&format!("return Promise.all({tries})")), restarts()), (json!(["", ""]), 0));
}

#[test]
fn the_demo_keeps_traffic_flowing_and_prints_its_page() {
    let mut demo =
        Process::start(Command::new("sh").args(["-c", r#"exec "$0" demo --watch --json >&2"#, BINARY]), "");
    demo.await_log("}");
    let page: Value = serde_json::from_str(&demo.log()).unwrap();
    let served = AdminInstance {
        process: demo,
        address: page["page"].as_str().unwrap()[7..].trim_end_matches('/').into(),
        name: "orders".into(),
    };
    until("orders are applied and skipped", || {
        served.metric("records_total", "applied") > Some(100.0)
            && served.metric("records_total", "stale") > Some(0.0)
    });
    served.process.terminate().expect(0, "");
}

#[test]
fn signals_are_handled_as_soon_as_a_command_logs_that_it_is_up() {
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    for (words, sign) in [("demo --watch", "Ctrl-C"), ("run \"$1\" --admin 0", "the admin server is at")] {
        let script = format!(r#"exec "$0" {words} >&2"#);
        let mut process =
            Process::start(Command::new("sh").args(["-c", &script, BINARY]).arg(&pipeline.file), "");
        process.await_log(sign);
        process.signal("HUP");
        process.terminate().expect(0, "");
    }
}

#[test]
fn logs_can_be_json_and_have_no_line_for_each_record() {
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    let run = pipeline
        .spawn("run {} --input - --log-format json", &"{\"id\":\"\\n\"}\n".repeat(1_000))
        .wait()
        .expect(1, "in a row");
    let lines: Vec<Value> = run.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.len() < 30 && lines.last().unwrap()["level"] == "ERROR", "{}", run.stderr);
    assert!(lines[0]["span"]["pipeline"].is_string() && lines[0]["message"].is_string(), "{}", lines[0]);

    let completions = pipeline.command("completions bash").expect(0, "").stdout;
    let complete =
        "COMP_WORDS=(keylane rep); COMP_CWORD=1; _keylane keylane rep keylane; echo \"${COMPREPLY[@]}\"";
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, completions + complete).unwrap();
    assert_eq!(Process::start(Command::new("bash").arg(script.path()), "").wait().stdout, "replay\n");
}
