//! The demo's order events, as a careless producer stores them.

pub const ORDERS: usize = 2_000;

/// An order's statuses. Each one's version is its place here, from 1.
pub const STATUSES: [&str; 3] = ["created", "paid", "shipped"];

/// Events, each with its order, of which some are overtaken, as after a retry, and some come again later.
/// Each `round` has orders of its own.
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

/// In turns, an event that conflicts with one from early in the round, and one that has no version.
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
