//! Puts each benchmark's change on the project's lines, and saves its profiles.

use anyhow::Result;
use flagcost_reports::model::{Direction, Metric, PLACES_TIME, Row, Share, Sides};

use super::folder::Folder;
use super::record::Record;
use crate::instruments::profile::lines::{Follower, Matching};
use crate::instruments::profile::{Code, Profile, excerpt, pprof};
use crate::instruments::{attribution, sampling};

/// Disassembling takes a while, so only a target's largest changes get an excerpt.
const MOST_EXCERPTS: usize = 12;

/// Adds lines to the evidence in `record`. `rows` are those of its target.
pub fn add_lines(record: &mut Record, rows: &[&Row], code: &Sides<Code>, follower: &mut Follower<'_>) {
    let mut placed: Vec<(&Row, &Sides<Profile>, Vec<Share>, Matching)> = Vec::new();
    for name in record.evidence.keys() {
        let changed = |metric: Metric| {
            let row = rows.iter().find(|row| row.benchmark == *name && row.metric == metric)?;
            Some((*row, record.profiles.get(&(name.clone(), metric))?)).filter(|_| row.direction != Direction::None)
        };
        let (counted, sampled) = (changed(Metric::Instructions), changed(Metric::Time));
        // Counts are exact, and samples often fall on the line after the slow one.
        let share = counted.zip(sampled).and_then(|((counted, _), (time, _))| Some(counted.change? / time.change?));
        let sources =
            if share.is_some_and(|share| share >= PLACES_TIME) { [counted, sampled] } else { [sampled, counted] };
        placed.extend(sources.into_iter().flatten().find_map(|(row, profiles)| {
            let costs = profiles.map(|profile| &profile.lines);
            let matching = follower.matching(costs);
            let lines = sampling::clearly_changed(&matching.named(costs), profiles.on.grain);
            let leading = lines.iter().find(|line| line.difference() * row.difference > 0.0)?;
            (!matching.may_have_moved(leading, &lines)).then_some((row, profiles, lines, matching))
        }));
    }
    let size = |row: &Row| row.change.unwrap_or(f64::INFINITY).abs();
    placed.sort_by(|a, b| size(b.0).total_cmp(&size(a.0)).then(a.0.benchmark.cmp(&b.0.benchmark)));
    for (rank, (row, profiles, lines, matching)) in placed.into_iter().enumerate() {
        let Some(evidence) = record.evidence.get_mut(&row.benchmark) else { continue };
        let leading =
            lines.iter().find(|line| line.difference() * row.difference > 0.0).filter(|_| rank < MOST_EXCERPTS);
        evidence.excerpt = leading.and_then(|line| excerpt::of(&line.name, code, profiles, &matching)).map(Box::new);
        evidence.findings.splice(..0, attribution::line_sentence(&lines, row.difference, &row.metric));
        (evidence.lines, evidence.lines_metric) = (lines, Some(row.metric.clone()));
    }
}

/// Takes the profiles out of `record`.
pub fn save_profiles(record: &mut Record, folder: &mut Folder, flag: &str, follower: &mut Follower<'_>) -> Result<()> {
    for ((benchmark, metric), profiles) in std::mem::take(&mut record.profiles) {
        if metric == Metric::Instructions {
            folder.add_stacks(flag, &benchmark, &attribution::matched(&profiles.map(Profile::by_stack)))?;
        }
        let matching = follower.matching(profiles.map(|profile| &profile.lines));
        folder.add_profiles(&format!("{flag}-{benchmark}"), &metric, pprof::encode(&profiles, &matching, &metric))?;
    }
    Ok(())
}
