//! A writer with no guard and no Kafka, whose requests are built before the clock starts.

use std::time::Instant;

use crate::data::Record;

/// As many as keylane has by default.
const CONNECTIONS: u64 = 4;

/// Returns records a second. `build` makes a request of up to `size` records, and `send` sends one
/// connection's requests. Each connection has keys of its own, in order.
pub fn rate<Request: Sync>(
    records: &[Record],
    size: usize,
    build: impl Fn(&[Record]) -> Request,
    send: impl Fn(&[Request]) + Sync,
) -> f64 {
    let share = |connection: u64| -> Vec<Request> {
        let own: Vec<Record> =
            records.iter().copied().filter(|(id, _)| id / 4_096 % CONNECTIONS == connection).collect();
        own.chunks(size).map(&build).collect()
    };
    let shares: Vec<Vec<Request>> = (0..CONNECTIONS).map(share).collect();
    let started = Instant::now();
    std::thread::scope(|scope| {
        for requests in &shares {
            scope.spawn(|| send(requests));
        }
    });
    records.len() as f64 / started.elapsed().as_secs_f64()
}
