//! The demo's order events, as a careless producer stores them.

pub const ORDERS: usize = 2_000;

/// An order's statuses. Each one's version is its place here, from 1.
pub const STATUSES: [&str; 3] = ["created", "paid", "shipped"];

/// JSON Lines in which some events are overtaken, as after a retry, and some come again later.
pub fn generate() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut timed = Vec::new();
    for order in 1..=ORDERS {
        for (version, status) in (1..).zip(STATUSES) {
            let event =
                format!("{{\"order_id\": {order}, \"version\": {version}, \"status\": \"{status}\"}}\n");
            let time = order + 100 * version;
            if random.u8(..10) == 0 {
                timed.push((time + random.usize(..400), event.clone()));
            }
            timed.push((if random.u8(..10) == 0 { time + random.usize(..400) } else { time }, event));
        }
    }
    timed.sort();
    timed.into_iter().map(|(_, event)| event).collect()
}
