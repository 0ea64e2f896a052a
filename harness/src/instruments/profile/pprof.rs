//! Both sides' profiles as one file in pprof's format, with their difference as the default view.

use std::collections::HashMap;

use flagcost_reports::model::{Metric, Side, Sides};
use prost::Message;

use super::lines::Matching;
use super::{Line, Profile};

/// The format has whole numbers only, so work that costs less than this is shown for this many iterations.
const SMALL: f64 = 1000.0;

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    columns: Vec<Column>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

#[derive(Message)]
struct Column {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// The innermost comes first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "4")]
    place: Option<Place>,
}

#[derive(Message)]
struct Place {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

impl File {
    /// Adds `text`, and gives the number by which the format refers to it.
    fn string(&mut self, text: &str) -> u64 {
        self.strings.push(text.to_owned());
        self.strings.len() as u64 - 1
    }

    /// Adds a location with a function of its own. pprof joins those of one name.
    fn location(&mut self, function: &str, line: Option<&Line>) -> u64 {
        let id = self.locations.len() as u64 + 1;
        let (name, file) = (self.string(function), line.map_or(0, |line| self.string(&line.file)));
        self.functions.push(Function { id, name, file });
        let place = Place { function: id, line: line.map_or(0, |line| line.number.into()) };
        self.locations.push(Location { id, place: Some(place) });
        id
    }
}

/// The file's bytes. `metric` is time or instructions.
pub fn encode(sides: &Sides<Profile>, matching: &Matching, metric: &Metric) -> Vec<u8> {
    let (mut file, mut known) = (File { strings: vec![String::new()], ..File::default() }, HashMap::new());
    let unit = file.string(if *metric == Metric::Time { "nanoseconds" } else { "count" });
    file.columns = ["off", "on", "difference"].map(|name| Column { name: file.string(name), unit }).into();
    let iterations = if sides.off.total().max(sides.on.total()) < SMALL { SMALL } else { 1.0 };
    file.comments = vec![file.string(&format!("Iterations: {iterations}"))];
    for side in Side::BOTH {
        for ((stack, line), cost) in &sides[side].stacks {
            let line = line.as_ref().and_then(|line| matching.place(side, line));
            let lines = [line].into_iter().chain(std::iter::repeat(None));
            let frames = stack.lines().rev().zip(lines);
            let locations = frames.map(|at| *known.entry(at).or_insert_with(|| file.location(at.0, at.1))).collect();
            let cost = (cost * iterations).round() as i64;
            let values = if side == Side::Off { vec![cost, 0, -cost] } else { vec![0, cost, cost] };
            file.samples.push(Sample { locations, values });
        }
    }
    file.encode_to_vec()
}
