//! Numbers with units, as people write them.

use std::time::Duration;

/// The finite number that `text` starts with, and the unit after it.
pub fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let candidate = text.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(text.len());
    // A unit may itself begin with an e.
    let number = text[..candidate].trim_end_matches(['e', 'E']);
    let unit = text[number.len()..].trim_start();
    let value = number.parse::<f64>().ok().filter(|value| value.is_finite());
    value.filter(|_| !unit.starts_with(|c: char| c.is_ascii_digit() || c == ',' || c == ':')).map(|value| (value, unit))
}

/// What one in the last digit of `number` is worth, such as 0.01 for `1.50`.
pub fn step(number: &str) -> f64 {
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    10f64.powf(exponent.parse().unwrap_or(0.0) - places as f64)
}

/// The nanoseconds in a unit of time, such as `ms`.
pub fn nanoseconds_in(unit: &str) -> Option<f64> {
    Some(match unit.to_lowercase().as_str() {
        "ps" => 1e-3,
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => 1.0,
        "us" | "µs" | "μs" | "usec" | "microsecond" | "microseconds" => 1e3,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e6,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e9,
        "m" | "min" | "mins" | "minute" | "minutes" => 60e9,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600e9,
        "day" | "days" => 86400e9,
        _ => return None,
    })
}

/// The bytes in a unit of size, such as `KiB`.
pub fn bytes_in(unit: &str) -> Option<f64> {
    let unit = unit.to_lowercase().replace("bytes", "b").replace("byte", "b");
    // Without the b, `m` would be a size as well as a time.
    let is_unit = unit.ends_with('b') && unit.chars().all(char::is_alphabetic);
    parse_size::parse_size(format!("1{unit}")).ok().filter(|_| is_unit).map(|bytes| bytes as f64)
}

/// A length of time such as `90s`, `1m 30s` or `90`, which is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let simple = split(text)
        .and_then(|(value, unit)| Some(value * if unit.is_empty() { 1e9 } else { nanoseconds_in(unit)? } / 1e9));
    let seconds = simple.or_else(|| humantime::parse_duration(text).ok().map(|duration| duration.as_secs_f64()));
    let sound = seconds.filter(|seconds| *seconds > 0.0 && *seconds < 1e7);
    sound
        .map(Duration::from_secs_f64)
        .ok_or_else(|| format!("`{text}` is not a length of time; write it as `60s` or `5m`"))
}

/// A positive percentage, as a share.
pub fn percentage(text: &str) -> Result<f64, String> {
    match split(text) {
        Some((value, "%")) if value > 0.0 => Ok(value / 100.0),
        _ => Err(format!("`{text}` is not a percentage above 0; write it as `0.5%`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_told_from_its_unit() {
        assert_eq!(split(" 1.5e3ms "), Some((1500.0, "ms")));
        assert_eq!(split("3 epochs"), Some((3.0, "epochs")));
        assert_eq!(split("3epochs"), Some((3.0, "epochs")));
        assert_eq!(["NaN", "inf", "1e999", "1,5%", "1 000", "1:30", ""].map(split), [None; 7]);
    }

    #[test]
    fn lengths_of_time_are_read_or_refused() {
        assert_eq!(["90", "90s", "1.5 min", "1m 30s"].map(duration), [(); 4].map(|()| Ok(Duration::from_secs(90))));
        assert!(["0", "-1s", "soon", "1e30s"].map(duration).iter().all(Result::is_err));
    }
}
