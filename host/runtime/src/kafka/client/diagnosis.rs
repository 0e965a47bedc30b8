//! Finds out why Kafka doesn't answer. A failed request itself only reports a timeout.

use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use keylane_core::secret::MASK;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// A broker answers the wrong protocol only by closing the connection. So does a proxy whose broker is down.
const DISCONNECT_HINT: &str =
    "if this continues, check that `security.protocol` matches the port's TLS and SASL settings";

/// A client context that keeps librdkafka's latest error message of the highest severity.
#[derive(Default)]
pub struct Diagnosis(Mutex<Option<(Severity, String)>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    AllDown,
    Other,
    /// A wrong password or certificate, or a missing ACL. Waiting doesn't fix these.
    Refused,
}

impl Diagnosis {
    pub fn explain(&self, error: &KafkaError) -> String {
        match self.0.lock().take().filter(|_| !error.rdkafka_error_code().is_some_and(is_denial)) {
            Some((_, reason)) if reason.contains("Disconnected") => format!("{reason}; {DISCONNECT_HINT}"),
            Some((_, reason)) => reason,
            None => error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string()),
        }
    }

    /// Call this when Kafka has answered, because earlier errors don't explain a later failure.
    pub fn clear(&self) {
        *self.0.lock() = None;
    }

    pub fn was_refused(&self) -> bool {
        matches!(*self.0.lock(), Some((Severity::Refused, _)))
    }

    /// If a broker closed a plain-text connection, checks whether it speaks TLS. Only a handshake is sent.
    pub fn probe_for_tls(&self) {
        let reason = self.0.lock().as_ref().map(|(_, reason)| reason.clone()).unwrap_or_default();
        let plain = reason.trim_start_matches("sasl_plaintext://").split_once("/bootstrap: Disconnected");
        if let Some((broker, _)) =
            plain.filter(|(broker, _)| !broker.contains("://") && tls_handshake(broker).is_some())
        {
            self.note(
                Severity::Refused,
                &format!("{broker} speaks TLS; set `security.protocol` to ssl or sasl_ssl"),
            );
        }
    }

    fn note(&self, severity: Severity, reason: &str) {
        // A reason ends with timings, which would make each repeat look like a new error.
        let reason = match reason.split(" (after ").next().unwrap_or(reason) {
            reason if reason.contains("certificate verify failed") => {
                format!("{reason}, and that the certificate is for that host name")
            }
            reason => reason.to_owned(),
        };
        let is_refusal =
            ["certificate verify failed", "SSL alert number"].iter().any(|sign| reason.contains(sign));
        let severity = if is_refusal { Severity::Refused } else { severity };
        let mut last = self.0.lock();
        if last.as_ref().is_none_or(|(known, _)| *known <= severity) {
            *last = Some((severity, reason));
        }
    }
}

/// Whether an ACL is missing.
pub fn is_denial(code: RDKafkaErrorCode) -> bool {
    matches!(code, RDKafkaErrorCode::TopicAuthorizationFailed | RDKafkaErrorCode::GroupAuthorizationFailed)
}

fn tls_handshake(broker: &str) -> Option<()> {
    let connect = |address| TcpStream::connect_timeout(&address, PROBE_TIMEOUT).ok();
    let stream = broker.to_socket_addrs().ok()?.find_map(connect)?;
    stream.set_read_timeout(Some(PROBE_TIMEOUT)).ok()?;
    let connector = native_tls::TlsConnector::builder().danger_accept_invalid_certs(true).build().ok()?;
    let handshake = connector.connect(broker.rsplit_once(':')?.0, stream);
    handshake.map_or_else(|error| error.to_string().contains("alert"), |_| true).then_some(())
}

impl ClientContext for Diagnosis {
    /// librdkafka reports a closed connection only in its log.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        // A warning about a setting quotes its value, which may be a secret under a wrong key.
        match message.split_once(" set to `").filter(|_| facility == "CONFWARN") {
            Some((before, rest)) => {
                let after = rest.rsplit_once("` but ").map_or("", |(_, after)| after);
                tracing::debug!("librdkafka: {facility}: {before} set to `{MASK}` but {after}");
            }
            None => tracing::debug!("librdkafka: {facility}: {message}"),
        }
        if let Some((_thread, reason)) = message.split_once("]: ").filter(|_| facility == "FAIL") {
            self.note(Severity::Other, reason);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let severity = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown) => Severity::AllDown,
            Some(code) if is_denial(code) => Severity::Refused,
            Some(RDKafkaErrorCode::Authentication) if !reason.contains("Broker transport failure") => {
                Severity::Refused
            }
            _ => Severity::Other,
        };
        self.note(severity, reason);
    }
}

impl ConsumerContext for Diagnosis {}
