//! Shares a block's benchmarks out among the cores. A lane is one pair of processes, on a core of its own.
//!
//! Both sides of a pair meet the same neighbours, so lanes add no bias, unless copies compete for a cache or a file.
//! Every block of a round uses the same lanes, which keeps the strata from differing by their cores.

use std::collections::HashMap;

use crate::process::system::SHARED_CACHE;

/// What a benchmark's first block showed of its fitness for lanes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// The most bytes of data that either side held.
    pub data: f64,
    /// Whether a side's process had written to anything but its standard streams.
    pub writes: bool,
    pub threaded: bool,
    pub has_fine_batches: bool,
}

/// The benchmarks of one lane.
#[derive(Debug, PartialEq)]
pub struct Share {
    pub benchmarks: Vec<String>,
    /// 0 for the first lane that has these benchmarks. Lanes that would stand idle launch them once more.
    pub copy: usize,
}

/// Takes from `waiting` the benchmarks that can be measured side by side, and gives a share to each of up to `lanes`.
pub fn share_out(
    waiting: &mut Vec<String>,
    footprints: &HashMap<String, Footprint>,
    lanes: usize,
    is_long: bool,
) -> Vec<Share> {
    // A lane passes through all benchmarks on its way, so one that writes could clash with itself.
    if lanes < 2 || footprints.values().any(|footprint| footprint.writes) {
        return Vec::new();
    }
    let fits = |footprint: &Footprint| {
        // A long block is held against its own start, so a crowded cache cancels in it.
        let is_cancelled = is_long && footprint.has_fine_batches;
        !footprint.threaded && (is_cancelled || footprint.data * (2 * lanes) as f64 <= SHARED_CACHE)
    };
    let taken: Vec<String> = waiting.extract_if(.., |name| footprints.get(name).is_some_and(fits)).collect();
    let groups = taken.len().min(lanes);
    let share = |lane: usize| Share {
        benchmarks: taken.iter().skip(lane % groups).step_by(groups).cloned().collect(),
        copy: lane / groups,
    };
    (0..lanes.checked_div(groups).unwrap_or(0) * groups).map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Footprint = Footprint { data: 1e6, writes: false, threaded: false, has_fine_batches: true };

    /// Each lane's benchmarks with its copy's number, and then those that are left. Their names are `a`, `b` and so on.
    fn shared(footprints: &[Footprint], lanes: usize, is_long: bool) -> String {
        let mut waiting: Vec<String> = ('a'..).take(footprints.len()).map(String::from).collect();
        let footprints = waiting.iter().cloned().zip(footprints.iter().copied()).collect();
        let shares = share_out(&mut waiting, &footprints, lanes, is_long);
        let shares: String =
            shares.iter().map(|share| format!("{}{} ", share.benchmarks.concat(), share.copy)).collect();
        format!("{shares}| {}", waiting.concat())
    }

    #[test]
    fn lanes_split_the_benchmarks_and_idle_ones_launch_them_again() {
        assert_eq!(shared(&[SMALL; 5], 2, false), "ace0 bd0 | ");
        assert_eq!(shared(&[SMALL; 2], 4, false), "a0 b0 a1 b1 | ");
        assert_eq!(shared(&[SMALL; 3], 4, false), "a0 b0 c0 | ");
        assert_eq!(shared(&[SMALL; 2], 1, false), "| ab");
    }

    #[test]
    fn threads_and_large_data_keep_a_benchmark_out_of_lanes_and_a_file_keeps_all_out() {
        let (large, threaded) = (Footprint { data: 16e6, ..SMALL }, Footprint { threaded: true, ..SMALL });
        assert_eq!(shared(&[SMALL, large, threaded, SMALL], 2, false), "a0 d0 | bc");
        assert_eq!(shared(&[large, Footprint { has_fine_batches: false, ..large }], 2, true), "a0 a1 | b");
        assert_eq!(shared(&[large], 2, false), "| a");
        assert_eq!(shared(&[SMALL, SMALL, Footprint { writes: true, ..SMALL }], 2, true), "| abc");
    }
}
