//! The memory tracker. It has three states to price: compiled out, dormant, and recording.
//!
//! With the `tracking` feature every event goes to the current tracker, which does nothing until recording
//! starts. `TENSOR_TRACKING=record` starts it with the process. Without the feature these functions are empty.

#[cfg(feature = "tracking")]
mod recorder;

use std::panic::Location;

#[cfg(feature = "tracking")]
pub use recorder::{Records, start, stop};

use crate::Buffer;

/// What a buffer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A parameter of a model.
    Weight,
    /// Data that never changes.
    Constant,
    /// What a model is given.
    Input,
    /// The result of an operation.
    Output,
    /// Room that an operation needs while it runs.
    Workspace,
}

/// Something that the tracker is told.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "tracking"), expect(dead_code))]
enum Event {
    Graph(&'static str),
    Task(&'static str, &'static Location<'static>),
    Allocated { address: usize, size: usize },
    Marked { address: usize, kind: Kind },
    Used { address: usize },
    Freed { address: usize },
}

#[inline]
fn tell(event: Event) {
    #[cfg(feature = "tracking")]
    recorder::current().note(event);
    #[cfg(not(feature = "tracking"))]
    let _ = event;
}

/// Names the graph that this thread's next tasks belong to.
#[inline]
pub fn graph(name: &'static str) {
    tell(Event::Graph(name));
}

/// Begins a task on this thread, which uses `inputs` and produces the buffers that the thread allocates next.
#[inline]
#[cfg_attr(feature = "tracking", track_caller)]
pub fn task(operation: &'static str, inputs: &[&Buffer]) {
    tell(Event::Task(operation, Location::caller()));
    inputs.iter().for_each(|input| tell(Event::Used { address: input.start().addr().get() }));
}

/// Says what a buffer is for. Until then it counts as an output.
#[inline]
pub fn mark(buffer: &Buffer, kind: Kind) {
    tell(Event::Marked { address: buffer.start().addr().get(), kind });
}

#[inline]
pub(crate) fn allocated(buffer: &Buffer) {
    tell(Event::Allocated { address: buffer.start().addr().get(), size: buffer.size() });
}

#[inline]
pub(crate) fn freed(buffer: &Buffer) {
    tell(Event::Freed { address: buffer.start().addr().get() });
}
