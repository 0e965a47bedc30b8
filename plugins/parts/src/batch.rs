//! The limits in the mapping `batch`.

use std::time::Duration;

use bytesize::ByteSize;
use keylane_sdk::Settings;

/// `max_records`: the most records in one call.
pub fn max_records(batch: &mut Settings) -> Option<u32> {
    batch.parse("max_records", |text| {
        let count = text.parse().ok().filter(|count| (1..=4_096).contains(count));
        count.ok_or("must be a whole number from 1 to 4096")
    })
}

/// `max_bytes`: the most bytes in one request.
pub fn max_bytes(batch: &mut Settings) -> Option<usize> {
    batch.parse("max_bytes", |text| {
        let bytes = text.parse::<ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
        bytes
            .filter(|bytes| (1..=32 << 20).contains(bytes))
            .ok_or("must be a size up to 32MiB, such as 512KiB")
    })
}

/// `linger`: how long a record may wait for others.
pub fn linger(batch: &mut Settings) -> Option<Duration> {
    batch.parse("linger", |text| {
        let linger = humantime::parse_duration(&text.to_lowercase()).ok();
        let linger = linger.filter(|linger| *linger <= Duration::from_secs(60));
        linger.ok_or("must be a time up to 60s with its unit, such as 100ms")
    })
}
