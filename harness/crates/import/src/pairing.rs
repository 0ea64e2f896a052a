//! Pairs what a tool measured into off and on: by name across two files, or by a word in the name within one.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Failure, Metric, OneSided, Side, Sides, Unit};

use super::{FEWEST_VALUES, Hints, Imported, MOST_BENCHMARKS, Measured, Recording};
use judge::{mean, unpaired::Runs};

/// What people call the sides.
pub const SIDE_WORDS: Sides<[&str; 10]> = Sides {
    off: ["off", "flag off", "baseline", "base", "before", "old", "control", "without", "disabled", "false"],
    on: ["on", "flag on", "candidate", "head", "after", "new", "treatment", "with", "enabled", "true"],
};

/// Pairs the benchmarks of two recordings, which the user knows as `names`.
pub fn by_name(mut recordings: Sides<Recording>, names: Sides<String>) -> Result<Imported> {
    let mut imported = Imported { sides: names, ..Imported::default() };
    // A package's name is left out while each side has only one, which may have been renamed.
    let packages =
        recordings.map(|recording| recording.benchmarks.iter().map(|it| &it.package).collect::<HashSet<_>>().len());
    for side in Side::BOTH {
        let Recording { benchmarks, failed, warnings } = &mut recordings[side];
        benchmarks.iter_mut().filter(|_| packages.off.max(packages.on) > 1).for_each(Measured::put_package_in_name);
        check(benchmarks).with_context(|| format!("with the flag {side}"))?;
        imported.failed.extend(failed.drain(..).map(|failure| Failure { side: Some(side), ..failure }));
        imported.warnings.extend(warnings.drain(..).map(|warning| format!("With the flag {side}: {warning}")));
    }
    let places: Sides<HashMap<_, _>> = recordings
        .map(|recording| recording.benchmarks.iter().map(|found| ((&found.name, &found.metric), found)).collect());
    for side in Side::BOTH {
        for found @ Measured { name, metric, unit, values, step, repeat_with, .. } in &recordings[side].benchmarks {
            match places[side.other()].get(&(name, metric)) {
                Some(on) if side == Side::Off => {
                    ensure!(
                        on.unit == *unit,
                        "`{name}` is in `{}` off and in `{}` on. Measure both sides alike",
                        String::from(unit.clone()),
                        String::from(on.unit.clone())
                    );
                    let values = Sides { off: values.clone(), on: on.values.clone() };
                    imported.benchmarks.push(Measured {
                        metric: metric.clone(),
                        step: step.max(on.step),
                        ..Measured::new(name, unit.clone(), values, repeat_with)
                    });
                }
                Some(_) => {}
                None => match metric {
                    Some(metric) => imported.notes.push(format!("`{name}` has {metric} only with the flag {side}.")),
                    None => imported.one_sided.push(one_sided(found, side)),
                },
            }
        }
    }
    ensure!(
        !imported.benchmarks.is_empty() || !imported.failed.is_empty(),
        "the sides have no benchmark's name in common, so there is nothing to compare. Run the same benchmarks on both"
    );
    let varies = |runs: &Runs| runs.iter().flatten().any(|value| Some(value) != runs[0].first());
    let is_copy = imported.benchmarks.iter().all(|found| found.values.off == found.values.on);
    ensure!(
        !(is_copy && imported.benchmarks.iter().any(|found| varies(&found.values.off))),
        "`{}` and `{}` hold the very same values, so one is a copy of the other. Give a measurement of each side",
        imported.sides.off,
        imported.sides.on
    );
    // Counts can repeat exactly, and so can a few coarse times, but no others. A benchmark that did not run leaves its earlier values in place.
    let is_stale = |found: &Measured<Sides<Runs>>| {
        let distinct: HashSet<u64> = found.values.off.iter().flatten().map(|value| value.to_bits()).collect();
        found.unit == Unit::Nanoseconds && found.values.off == found.values.on && distinct.len() > FEWEST_VALUES
    };
    let stale = imported.benchmarks.extract_if(.., |found| is_stale(found)).map(|found| Failure {
        benchmark: Some(found.name),
        reason: "both sides hold the very same times, so one is a copy of the other. Measure it on each side".into(),
        ..Failure::default()
    });
    imported.failed.extend(stale);
    Ok(imported)
}

fn one_sided(found: &Measured<Runs>, side: Side) -> OneSided {
    let time = (found.unit == Unit::Nanoseconds).then(|| mean(&found.values.concat()));
    OneSided { target: String::new(), benchmark: found.name.clone(), side, time, interval: None }
}

/// Refuses what cannot be one side's measurements, and tells benchmarks of one name apart, as `name` and `name #2`.
pub fn check(benchmarks: &mut [Measured<Runs>]) -> Result<()> {
    ensure!(
        benchmarks.len() <= MOST_BENCHMARKS,
        "it has more than the limit of {MOST_BENCHMARKS} benchmarks. Split it"
    );
    let mut seen: HashMap<(String, Option<Metric>), usize> = HashMap::new();
    for measured in benchmarks {
        let times =
            seen.entry((measured.name.clone(), measured.metric.clone())).and_modify(|times| *times += 1).or_insert(1);
        if *times > 1 {
            measured.name += &format!(" #{times}");
        }
        let values = measured.values.concat();
        if values.is_empty() || !values.iter().all(|value| (0.0..1e100).contains(value)) {
            bail!("`{}` has no value, or one that is negative or beyond belief. Measure it again", measured.name);
        }
    }
    Ok(())
}

/// Splits one recording by the word for a side that each name holds. In the pair's name, `*` stands for the word.
pub fn by_words(recording: Recording, hints: &Hints) -> Result<Imported> {
    let mut recordings: Sides<Recording> = Sides::default();
    let mut neither = Vec::new();
    for measured in recording.benchmarks {
        match side_in(&measured.name, hints) {
            Some((side, name)) => recordings[side].benchmarks.push(Measured { name, ..measured }),
            None => neither.push(measured.name),
        }
    }
    ensure!(
        !recordings.off.benchmarks.is_empty() && !recordings.on.benchmarks.is_empty(),
        "it does not say which of its benchmarks are off and which are on. Give two files, off and then on, or give the words that set their names apart with --off and --on"
    );
    let mut imported =
        by_name(recordings, Sides::new(|side| hints.sides[side].clone().unwrap_or_else(|| side.to_string())))?;
    neither.dedup();
    imported
        .warnings
        .extend(neither.iter().map(|name| format!("`{name}` was left out: its name has the word for neither side.")));
    imported.warnings.extend(recording.warnings);
    imported.failed.extend(recording.failed);
    Ok(imported)
}

/// The side whose word `name` holds, and the name without it. The last word counts, and of two there the longer.
pub fn side_in(name: &str, hints: &Hints) -> Option<(Side, String)> {
    let lower = name.to_ascii_lowercase();
    let is_edge = |at: usize| match (name[..at].chars().next_back(), name[at..].chars().next()) {
        (Some(before), Some(after)) => {
            !before.is_alphanumeric() || !after.is_alphanumeric() || (before.is_lowercase() && after.is_uppercase())
        }
        _ => true,
    };
    let mut found = Vec::new();
    for side in Side::BOTH {
        let words = hints.sides[side]
            .as_ref()
            .map_or(SIDE_WORDS[side].map(String::from).to_vec(), |word| vec![word.to_ascii_lowercase()]);
        for word in words.iter().filter(|word| !word.is_empty()) {
            let places = lower.match_indices(word.as_str()).map(|(start, _)| (start + word.len(), word.len(), side));
            found.extend(places.filter(|(end, length, _)| is_edge(end - length) && is_edge(*end)));
        }
    }
    let (end, length, side) = found.into_iter().max()?;
    Some((side, format!("{}*{}", &name[..end - length], &name[end..])))
}
