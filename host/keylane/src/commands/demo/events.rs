//! The demo's order events, as a producer with retries and no idempotence would send them.

pub const ORDERS: usize = 2_000;

/// An order's statuses, in order. The first has version 1.
pub const STATUSES: [&str; 3] = ["created", "paid", "shipped"];

/// Returns each event with its order's id. Some events are delayed, and some are repeated later.
/// Each `round` uses different order ids.
pub fn generate(round: usize) -> Vec<(usize, String)> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut timed = Vec::new();
    for order in round * ORDERS + 1..=(round + 1) * ORDERS {
        for (version, status) in (1..).zip(STATUSES) {
            let time = order + 100 * version;
            if random.u8(..10) == 0 {
                timed.push((time + random.usize(..400), event(order, version, status)));
            }
            timed.push((
                if random.u8(..10) == 0 { time + random.usize(..400) } else { time },
                event(order, version, status),
            ));
        }
    }
    timed.sort();
    timed.into_iter().map(|(_, event)| event).collect()
}

/// An event that will be held. In even rounds it conflicts with an earlier event, and in odd rounds it has no version.
pub fn bad(round: usize) -> (usize, String) {
    let order = round * ORDERS + 42;
    match round % 2 {
        0 => event(order, STATUSES.len(), "refunded"),
        _ => (order, format!(r#"{{"order_id": {order}, "status": "lost"}}"#)),
    }
}

fn event(order: usize, version: usize, status: &str) -> (usize, String) {
    (order, format!(r#"{{"order_id": {order}, "version": {version}, "status": "{status}"}}"#))
}
