//! The units of imported values: which are times or sizes, and which are rates.

use flagcost_reports::model::Unit;

use crate::quantity;

/// Units of speed that have no slash in them, with or without a prefix such as k or M.
const RATES: [&str; 13] =
    ["hz", "ops", "iops", "flops", "fps", "qps", "rps", "tps", "pps", "ips", "bps", "rpm", "throughput"];

/// The factor to a base unit, and that unit. Times become nanoseconds and sizes bytes, so that a file may mix them.
pub fn base(unit: &str) -> (f64, Unit) {
    let bytes_a_second = || {
        let (amount, time) = per_time(unit)?;
        Some((quantity::bytes_in(amount)? / 1e6 * 1e9 / time, Unit::Other("MB/s".into())))
    };
    let time = quantity::nanoseconds_in(unit).map(|factor| (factor, Unit::Nanoseconds));
    let size = || quantity::bytes_in(unit).map(|factor| (factor, Unit::Bytes));
    // A small b is a bit.
    let rate = || bytes_a_second().filter(|_| unit.contains('B'));
    time.or_else(size).or_else(rate).unwrap_or_else(|| (1.0, Unit::Other(unit.to_owned())))
}

/// What is counted in a unit such as `ops/s` or `requests per minute`, and the nanoseconds that it is counted over.
pub fn per_time(unit: &str) -> Option<(&str, f64)> {
    let (amount, time) = ["/", " per ", "_per_", "-per-"].into_iter().find_map(|mark| unit.rsplit_once(mark))?;
    // Time per time, as in ms/s, is a share of the time and so a cost.
    quantity::nanoseconds_in(time.trim().trim_end_matches('.'))
        .filter(|_| amount.len() < 2 || quantity::nanoseconds_in(amount.trim()).is_none())
        .map(|time| (amount.trim(), time))
}

pub fn is_rate(unit: &str) -> bool {
    let lower = unit.to_lowercase();
    let plain = lower.strip_prefix(['k', 'm', 'g', 't']).map(str::trim_start);
    let is_per_time = |unit: &str| per_time(unit).is_some();
    // A rate may be per thread or per core too.
    let has_time_below = is_per_time(&lower) || lower.rsplit_once('/').is_some_and(|(rate, _)| is_per_time(rate));
    has_time_below || RATES.iter().any(|rate| *rate == lower || Some(*rate) == plain)
}
