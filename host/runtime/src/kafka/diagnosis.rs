//! Why Kafka doesn't answer, since a request that fails says only that it timed out.

use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

/// All that a broker does about the wrong protocol is to hang up, as a proxy does while it is away.
const HANG_UP_HINT: &str =
    "if that goes on, see that `security.protocol` has TLS and SASL just as this port does";

/// Keeps the last of librdkafka's most telling explanations.
#[derive(Default)]
pub(super) struct Diagnosis(Mutex<Option<(Cause, String)>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    AllDown,
    Other,
    /// A password, a certificate or an ACL, which no wait will cure.
    Refused,
}

impl Diagnosis {
    pub fn explain(&self, error: &KafkaError) -> String {
        match self.0.lock().take().filter(|_| !error.rdkafka_error_code().is_some_and(is_denial)) {
            Some((_, reason)) if reason.contains("Disconnected") => format!("{reason}; {HANG_UP_HINT}"),
            Some((_, reason)) => reason,
            None => error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string()),
        }
    }

    /// Kafka has answered since, so what is known explains no later failure.
    pub fn forget(&self) {
        *self.0.lock() = None;
    }

    pub fn was_refused(&self) -> bool {
        matches!(*self.0.lock(), Some((Cause::Refused, _)))
    }

    /// If a broker has hung up on plain text, looks whether it speaks TLS. Nothing is sent but the handshake.
    pub fn look_for_tls(&self) {
        let reason = self.0.lock().as_ref().map(|(_, reason)| reason.clone()).unwrap_or_default();
        let plain = reason.trim_start_matches("sasl_plaintext://").split_once("/bootstrap: Disconnected");
        if let Some((broker, _)) =
            plain.filter(|(broker, _)| !broker.contains("://") && shakes_hands(broker).is_some())
        {
            self.note(
                Cause::Refused,
                &format!("{broker} speaks TLS; set `security.protocol` to ssl or sasl_ssl"),
            );
        }
    }

    fn note(&self, cause: Cause, reason: &str) {
        // The end of a reason is timings, which would make every repeat look new.
        let reason = match reason.split(" (after ").next().unwrap_or(reason) {
            reason if reason.contains("certificate verify failed") => {
                format!("{reason}, and that the certificate is for that host name")
            }
            reason => reason.to_owned(),
        };
        let is_refusal =
            ["certificate verify failed", "SSL alert number"].iter().any(|sign| reason.contains(sign));
        let (cause, mut last) = (if is_refusal { Cause::Refused } else { cause }, self.0.lock());
        if last.as_ref().is_none_or(|(known, _)| *known <= cause) {
            *last = Some((cause, reason));
        }
    }
}

/// Whether an ACL is missing.
pub(super) fn is_denial(code: RDKafkaErrorCode) -> bool {
    matches!(code, RDKafkaErrorCode::TopicAuthorizationFailed | RDKafkaErrorCode::GroupAuthorizationFailed)
}

fn shakes_hands(broker: &str) -> Option<()> {
    let connect = |address| TcpStream::connect_timeout(&address, PROBE_TIMEOUT).ok();
    let stream = broker.to_socket_addrs().ok()?.find_map(connect)?;
    stream.set_read_timeout(Some(PROBE_TIMEOUT)).ok()?;
    let connector = native_tls::TlsConnector::builder().danger_accept_invalid_certs(true).build().ok()?;
    let shaken = connector.connect(broker.rsplit_once(':')?.0, stream);
    shaken.map_or_else(|error| error.to_string().contains("alert"), |_| true).then_some(())
}

impl ClientContext for Diagnosis {
    /// A connection that is closed is only logged.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
        if let Some((_thread, reason)) = message.split_once("]: ").filter(|_| facility == "FAIL") {
            self.note(Cause::Other, reason);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let cause = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown) => Cause::AllDown,
            Some(code) if is_denial(code) => Cause::Refused,
            Some(RDKafkaErrorCode::Authentication) if !reason.contains("Broker transport failure") => {
                Cause::Refused
            }
            _ => Cause::Other,
        };
        self.note(cause, reason);
    }
}

impl ConsumerContext for Diagnosis {}
