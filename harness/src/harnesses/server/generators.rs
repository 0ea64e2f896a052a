//! Reads the reports of the load generators wrk and oha.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use flagcost_reports::model::Unit;
use regex::Regex;
use serde_json::Value;

use crate::instruments::figures::Figure;
use import::quantity;

const PERCENTILES: [u32; 3] = [50, 90, 99];

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// The requests that were answered well.
    pub served: f64,
    /// Those that got no answer, or one that says that they failed.
    pub failed: f64,
    /// Those that were answered well, a second. Failing is quicker than answering, and would hide a cost.
    pub throughput: f64,
    /// Nanoseconds, by percentile.
    pub latencies: BTreeMap<u32, f64>,
}

impl Report {
    /// `None` if `text` is from no generator that is known.
    pub fn read(text: &str) -> Option<Report> {
        let text = anstream::adapter::strip_str(text).to_string();
        serde_json::from_str(&text).ok().and_then(|json| Report::from_json(&json)).or_else(|| Report::from_text(&text))
    }

    /// How many reports `text` holds. Their sum would let a quick load hide the cost of a slow one.
    pub fn count(text: &str) -> usize {
        text.matches("Requests/sec:").count() + text.matches("\"statusCodeDistribution\"").count()
    }

    fn from_json(json: &Value) -> Option<Report> {
        let counts = |key: &str| {
            json[key].as_object().into_iter().flatten().filter_map(|(what, count)| Some((what, count.as_f64()?)))
        };
        let latency =
            |percentile| Some((percentile, json["latencyPercentiles"][format!("p{percentile}")].as_f64()? * 1e9));
        let refused = counts("statusCodeDistribution").filter(|(status, _)| status.starts_with(['4', '5']));
        let served = total(counts("statusCodeDistribution")) - total(refused.clone());
        Some(Report {
            served,
            failed: total(refused) + total(counts("errorDistribution").filter(|(error, _)| !is_cut_off(error))),
            throughput: served / json["summary"]["total"].as_f64()?,
            latencies: PERCENTILES.into_iter().filter_map(latency).collect(),
        })
    }

    fn from_text(text: &str) -> Option<Report> {
        static PATTERNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
            [
                r"^Requests/sec:\s*(\S+)$",
                r"^(?:(\d+) requests in |\[\d{3}\]\s+(\d+) responses$)",
                r"^(?:Non-2xx or 3xx responses: (\d+)|\[[45]\d\d\]\s+(\d+) responses)$",
                r"^Socket errors: connect (\d+), read (\d+), write (\d+), timeout (\d+)$",
                r"^\[(\d+)\] \D",
                r"^([\d.]+)%\s+(?:in )?(.+)$",
            ]
            .map(|pattern| Regex::new(pattern).expect("the patterns are well formed"))
        });
        let [throughput, answered, refused, lost, erred, latency] = &*PATTERNS;
        let lines = || text.lines().map(str::trim).filter(|line| !is_cut_off(line));
        let numbers = |pattern: &Regex| -> Vec<f64> {
            let found = lines().filter_map(|line| pattern.captures(line));
            found
                .flat_map(|found| {
                    found.iter().skip(1).filter_map(|part| part?.as_str().parse().ok()).collect::<Vec<_>>()
                })
                .collect()
        };
        let mut latencies = BTreeMap::new();
        for found in lines().filter_map(|line| latency.captures(line)) {
            let percentile = PERCENTILES.into_iter().find(|wanted| found[1].parse() == Ok(f64::from(*wanted)));
            let time =
                quantity::split(&found[2]).and_then(|(value, unit)| Some(value * quantity::nanoseconds_in(unit)?));
            // oha may go on to the same percentiles of only some of the requests.
            percentile
                .zip(time)
                .into_iter()
                .for_each(|(percentile, time)| _ = latencies.entry(percentile).or_insert(time));
        }
        let rate = numbers(throughput).into_iter().find(|rate| rate.is_finite())?;
        let has_answers = !numbers(answered).is_empty();
        let [answered, refused, lost, erred] =
            [answered, refused, lost, erred].map(|it| numbers(it).iter().sum::<f64>());
        // oha's rate is of its errors too, even of those that its deadline made. wrk's is of its answers.
        let cut_off = text.lines().filter(|line| is_cut_off(line));
        let cut_off: f64 = cut_off.filter_map(|line| line.split(['[', ']']).nth(1)?.parse::<f64>().ok()).sum();
        let (served, failed) = (answered - refused, refused + lost + erred);
        let throughput = rate * served / (answered + erred + cut_off).max(1.0);
        (has_answers || failed > 0.0).then_some(Report { served, failed, throughput, latencies })
    }

    /// Whether so many requests failed that they could make up a percentile that is read.
    pub fn is_failing(&self) -> bool {
        let beyond = f64::from(100 - PERCENTILES[PERCENTILES.len() - 1]) / 100.0;
        self.failed > beyond * (self.served + self.failed)
    }

    pub fn figures(&self) -> impl Iterator<Item = (String, Figure)> {
        let rate = Figure {
            values: vec![self.throughput],
            unit: Unit::Other("req/s".into()),
            higher_is_better: true,
            step: 0.0,
        };
        let latency = |(percentile, time): (&u32, &f64)| {
            (
                format!("p{percentile}"),
                Figure { values: vec![*time], unit: Unit::Nanoseconds, higher_is_better: false, step: 0.0 },
            )
        };
        [("throughput".to_owned(), rate)]
            .into_iter()
            .chain(self.latencies.iter().filter(|_| !self.is_failing()).map(latency))
    }
}

fn total<'a>(counts: impl Iterator<Item = (&'a String, f64)>) -> f64 {
    counts.map(|(_, count)| count).sum()
}

/// oha counts the requests that were under way when its time ran out as errors.
fn is_cut_off(error: &str) -> bool {
    error.contains("aborted due to deadline")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrk_and_both_forms_of_oha_give_one_report() {
        let wrk = "  Latency  1.00ms  2.00ms  9.00ms  75.00%\n  Latency Distribution\n  50%  500.00us\n  75%  1.00ms\n  99%  1.25s\n  900 requests in 2.00s, 1MB read\n  Socket errors: connect 1, read 0, write 0, timeout 2\n  Non-2xx or 3xx responses: 4\nRequests/sec:   450.00\n";
        let oha = "  Requests/sec:\t455.5000\n  0.001 [7] |\n  50.00% in 0.5000 ms\n  \u{1b}[31m99.00% in 1.2500 secs\u{1b}[0m\n  99.90% in 2.0 secs\n  99.00% in 1.0 secs\n  [200] 896 responses\n  [503] 4 responses\n  [3] connection closed\n  [8] aborted due to deadline\n";
        let json = r#"{"summary": {"total": 2.0, "requestsPerSec": 455.5}, "latencyPercentiles": {"p50": 0.0005, "p90": null, "p99": 1.25},
            "statusCodeDistribution": {"200": 896, "503": 4}, "errorDistribution": {"closed": 3, "aborted due to deadline": 8}}"#;
        for text in [wrk, oha, json] {
            let report =
                Report { served: 896.0, failed: 7.0, throughput: 448.0, latencies: [(50, 5e5), (99, 1.25e9)].into() };
            assert_eq!(Report::read(text), Some(report), "{text}");
            assert_eq!([text, &text.repeat(2)].map(Report::count), [1, 2]);
        }
        assert_eq!(
            [Report::read("done in 3 s"), Report::read("Requests/sec: 5"), Report::read("{}")],
            [None, None, None]
        );
    }
}
