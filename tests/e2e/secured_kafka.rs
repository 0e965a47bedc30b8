//! A broker that requires TLS, certificates or passwords, and checks ACLs.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use keylane_harness::{Cluster, Database, Pipeline, Process, Server, service};
use serde_json::{Value, json};

use crate::secured_store::{PASSWORD, certified_folder, expect_error, grant_all, new_user};
use crate::{BINARY, COLUMNS, repository};

const PLAIN_PORT: u16 = 19_220;
const TLS_PORT: u16 = PLAIN_PORT + 2;
const MUTUAL_PORT: u16 = PLAIN_PORT + 3;
const SASL_PORT: u16 = PLAIN_PORT + 4;

fn broker_settings(folder: &Path) -> String {
    let pem = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    std::fs::write(folder.join("broker.pem"), pem("server.key") + &pem("server.pem")).unwrap();
    let listeners =
        [("PLAINTEXT", PLAIN_PORT), ("TLS", TLS_PORT), ("MUTUAL", MUTUAL_PORT), ("SASL", SASL_PORT)];
    let listeners = listeners.map(|(name, port)| format!("{name}://127.0.0.1:{port}")).join(",");
    let folder = folder.display();
    let modules = "org.apache.kafka.common.security";
    format!(
        "listeners={listeners},CONTROLLER://127.0.0.1:{}
         advertised.listeners={listeners}
         listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL
         ssl.keystore.type=PEM
         ssl.keystore.location={folder}/broker.pem
         ssl.truststore.type=PEM
         ssl.truststore.location={folder}/ca.pem
         listener.name.mutual.ssl.client.auth=required
         sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
         listener.name.sasl.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required user_app=\"{PASSWORD}\";
         listener.name.sasl.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
         listener.name.sasl.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
         authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
         super.users=User:ANONYMOUS;User:CN=client",
        PLAIN_PORT + 1
    )
}

/// This is one test, because a broker is slow to start.
#[test]
fn tls_certificates_and_passwords_work_and_each_error_is_named() {
    let folder = certified_folder("secured-kafka");
    let variables = [
        ("KEYLANE_CERTIFICATES", folder.to_str().unwrap()),
        ("KEYLANE_KAFKA_SETTINGS", &broker_settings(&folder)),
    ];
    let cluster = Cluster::start(&folder, PLAIN_PORT, &["kafka", "postgres"], &variables);
    // The first three are what docs/how-to/security.md lists.
    let acls = [
        "READ:TOPIC:events",
        "READ:GROUP:allowed",
        "WRITE:TOPIC:letters",
        "DESCRIBE:TOPIC:unread",
        "DESCRIBE:GROUP:seen",
    ];
    let mut java = Command::new("java");
    java.args(["-cp", &format!("{}/*", service("CONNECT_SOURCE_JARS"))])
        .arg(repository("tests/e2e/Grants.java"));
    Process::start(java.args([&cluster.address("KAFKA_BROKERS"), PASSWORD]).args(acls), "")
        .wait()
        .expect(0, "");

    let database = Database::at(Server::Postgres, &cluster.address("POSTGRES_URL"));
    database.run(&format!("CREATE TABLE t ({COLUMNS})"));
    let store =
        format!("{}?sslmode=verify-full&sslrootcert={}/ca.pem", new_user(&database, "app"), folder.display());
    grant_all(&database, "app");
    let at = |port: u16, settings: &[&Value]| {
        let settings = settings.iter().flat_map(|more| more.as_object().unwrap().clone());
        let name = format!("allowed-{}", fastrand::u64(..));
        (Pipeline::new(BINARY, &database).set("name", name).set("store/url", store.as_str()))
            .set("source", json!({ "brokers": format!("127.0.0.1:{port}"), "topics": "events" }))
            .set("source/kafka", settings.collect::<Value>())
    };
    let tls = json!({ "security.protocol": "ssl", "ssl.ca.location": folder.join("ca.pem") });
    let identity = |folder: &Path| json!({ "ssl.certificate.location": folder.join("client.pem"), "ssl.key.location": folder.join("client.key") });
    let sasl = |mechanism: &str, password: &str| json!({ "security.protocol": "sasl_ssl", "sasl.mechanism": mechanism, "sasl.username": "app", "sasl.password": password });
    let scram = || at(SASL_PORT, &[&tls, &sasl("SCRAM-SHA-512", PASSWORD)]);

    at(TLS_PORT, &[&tls])
        .spawn("produce {} -", r#"{"id": 1, "v": 1, "x": "far too long for its column"}"#)
        .wait()
        .expect(0, "");
    at(MUTUAL_PORT, &[&tls, &identity(&folder)])
        .spawn("produce {} -", r#"{"id": 2, "v": 1}"#)
        .wait()
        .expect(0, "");
    for pipeline in [
        at(TLS_PORT, &[&tls]),
        at(MUTUAL_PORT, &[&tls, &identity(&folder)]),
        at(SASL_PORT, &[&tls, &sasl("PLAIN", PASSWORD)]),
        at(SASL_PORT, &[&tls, &sasl("SCRAM-SHA-256", PASSWORD)]),
        scram().set("errors/dead_letter_topic", "letters"),
    ] {
        pipeline.command("validate {}").expect(0, "");
        assert_eq!(pipeline.catch_up(), "1 applied, 1 held");
    }
    assert_eq!(database.rows("SELECT id FROM t"), ["2"]);
    scram().command("audit {}").expect(0, "");
    let settings = [tls.clone(), sasl("SCRAM-SHA-512", PASSWORD)];
    let settings = settings.iter().flat_map(|more| more.as_object().unwrap());
    let flags: String = settings
        .collect::<BTreeMap<_, _>>()
        .iter()
        .map(|(name, value)| format!(" --kafka {name}={}", value.as_str().unwrap()))
        .collect();
    let proposed = scram().command(&format!(
        "init --brokers 127.0.0.1:{SASL_PORT} --topic events --table t --store {store}{flags}"
    ));
    let yaml = proposed.expect(0, "").stdout;
    assert!(
        yaml.contains("last 2 messages")
            && yaml.contains("${KAFKA_SASL_PASSWORD}")
            && !yaml.contains(PASSWORD),
        "{yaml}"
    );

    let untrusted = json!({ "ssl.ca.location": folder.join("other/ca.pem") });
    // With these settings a broker only closes the connection, as it might in an outage. So `run` logs the
    // likely cause and waits.
    let suspected = [PLAIN_PORT, SASL_PORT].map(|port| at(port, &[&tls]));
    let suspecting =
        suspected.each_ref().map(|pipeline| (pipeline.spawn("validate {}", ""), pipeline.start()));
    for (pipeline, cause) in [
        (at(SASL_PORT, &[&tls, &sasl("SCRAM-SHA-512", "hunter2")]), "invalid credentials"),
        (at(SASL_PORT, &[&tls, &sasl("PLAIN", "hunter2")]), "Invalid username or password"),
        (at(TLS_PORT, &[&tls, &untrusted]), "certificate verify failed"),
        (
            at(TLS_PORT, &[&tls]).set("source/brokers", format!("localhost:{TLS_PORT}")),
            "certificate verify failed",
        ),
        (at(MUTUAL_PORT, &[&tls]), "certificate"),
        (at(MUTUAL_PORT, &[&tls, &identity(&folder.join("other"))]), "certificate"),
        (at(TLS_PORT, &[]), "speaks TLS; set `security.protocol`"),
        (at(MUTUAL_PORT, &[]), "speaks TLS; set `security.protocol`"),
        (at(TLS_PORT, &[&tls, &sasl("PLAIN", PASSWORD)]), "SASL"),
        (scram().set("source/topics", "secret"), "Topic authorization failed"),
        (scram().set("source/topics", "unread"), "Topic authorization failed"),
        (scram().set("source/group", "secret"), "Group authorization failed"),
    ] {
        expect_error(&pipeline, cause);
    }
    for (validating, mut running) in suspecting {
        validating.wait().expect(2, "`security.protocol` matches the port's TLS and SASL");
        running.await_log("`security.protocol` matches the port's TLS and SASL");
    }
    // Only an attempt to join shows that the ACLs allow describing the group but not joining it.
    for start in ["earliest", "latest"] {
        let pipeline = scram().set("source/group", "seen").set("source/start", start);
        pipeline.start().wait().expect(1, "Group authorization failed");
    }
}
