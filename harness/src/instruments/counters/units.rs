//! The performance units of a processor that has several kinds of core. Each counts only on its own cores.

use std::fs;
use std::path::Path;

/// The type of each core unit among the `devices` of sysfs, if there are several. One unit needs no naming.
pub fn of_hybrid(devices: &Path) -> Vec<u32> {
    // Units outside the cores have a `cpumask` instead.
    let cores = fs::read_dir(devices).into_iter().flatten().flatten().map(|device| device.path());
    let has_cores = |unit: &Path| fs::read_to_string(unit.join("cpus")).is_ok_and(|cpus| !cpus.trim().is_empty());
    let mut types: Vec<u32> = cores
        .filter(|unit| has_cores(unit))
        .filter_map(|unit| fs::read_to_string(unit.join("type")).ok()?.trim().parse().ok())
        .collect();
    types.sort_unstable();
    if types.len() > 1 { types } else { Vec::new() }
}

/// The `config` that opens a generic event on one unit.
pub fn config_on(unit: u32, event: u64) -> u64 {
    u64::from(unit) << 32 | event
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(files: &[(&str, &str)]) -> Vec<u32> {
        let devices = tempfile::tempdir().unwrap();
        for (path, text) in files {
            flagcost_reports::write_atomically(&devices.path().join(path), text.as_bytes()).unwrap();
        }
        of_hybrid(devices.path())
    }

    #[test]
    fn each_kind_of_core_has_a_unit_and_other_devices_have_none() {
        let others = [("software/type", "1\n"), ("uncore_imc/type", "17\n"), ("uncore_imc/cpumask", "0\n")];
        let (big, little) = (
            [("cpu_core/type", "4\n"), ("cpu_core/cpus", "0-15\n")],
            [("cpu_atom/type", "10\n"), ("cpu_atom/cpus", "16-23\n")],
        );
        assert_eq!(found(&[&others[..], &little, &big].concat()), [4, 10]);
        assert_eq!(found(&[&others[..], &big].concat()), [0; 0]);
        assert_eq!(found(&[&big[..], &[("cpu_atom/type", "10\n"), ("cpu_atom/cpus", "\n")]].concat()), [0; 0]);
        assert_eq!(config_on(10, 1), 0xa_0000_0001);
    }
}
