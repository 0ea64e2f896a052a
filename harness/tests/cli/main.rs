//! The command, run as a user would run it, on small real projects.
//!
//! No test depends on how fast the machine is. Where one needs a verdict, its benchmarks report scripted times, or
//! have a cost that is far larger than any noise.

mod action;
mod as_written;
mod benchmarks;
mod build;
mod conditions;
mod faults;
mod flag;
mod gate;
mod google;
mod harnesses;
mod layouts;
mod leaks;
mod lines;
mod manual;
mod memory;
mod method;
mod metrics;
mod other_projects;
mod prices;
mod programs;
mod project;
mod pytest;
mod revisions;
mod same_work;
mod servers;
mod sides;
mod stacks;
mod unmeasured;
mod used;
