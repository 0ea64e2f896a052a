//! The differential flame graph. A frame is as wide as its larger side, so one that exists on one side only still shows.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::model::{Share, Unit};
use crate::numbers;
use crate::text::{line, shortened};

const DEEPEST: usize = 24;
/// Frames narrower than this share of the graph are left out, unless they changed.
const NARROWEST: f64 = 0.004;
/// A changed frame is never drawn narrower than this share, since a small change is what the reader looks for.
const NARROWEST_CHANGED: f64 = 0.03;

#[derive(Default)]
struct Frame<'a> {
    off: f64,
    on: f64,
    /// Off and on in the frame itself, without its callees.
    own: [f64; 2],
    callees: BTreeMap<&'a str, Frame<'a>>,
}

impl Frame<'_> {
    fn own_width(&self, total: f64) -> f64 {
        let [off, on] = self.own;
        off.max(on).max(if off == on { 0.0 } else { total * NARROWEST_CHANGED })
    }

    fn width(&self, total: f64) -> f64 {
        self.own_width(total) + self.callees.values().map(|callee| callee.width(total)).sum::<f64>()
    }

    fn class(&self) -> &'static str {
        match self.own[1] - self.own[0] {
            _ if self.off == 0.0 && self.on > 0.0 => "new",
            _ if self.on == 0.0 && self.off > 0.0 => "gone",
            difference if difference > 0.0 => "grew",
            difference if difference < 0.0 => "shrank",
            _ => "same",
        }
    }
}

pub(super) fn graph(stacks: &[Share], sides: &[String; 2]) -> Markup {
    let [only_off, only_on] = sides.each_ref().map(|side| format!("only {side}"));
    let mut root = Frame::default();
    let mut total = 0.0;
    for stack in stacks {
        let [off, on] = [stack.off, stack.on].map(|value| value.unwrap_or(0.0).max(0.0));
        total += off.max(on);
        let mut frame = &mut root;
        for name in stack.name.lines().take(DEEPEST) {
            frame = frame.callees.entry(name).or_default();
            frame.off += off;
            frame.on += on;
        }
        frame.own = [frame.own[0] + off, frame.own[1] + on];
    }
    html! {
        figure {
            figcaption {
                "Instructions by call stack, callers on top "
                @for (class, meaning) in [("grew", "more"), ("shrank", "fewer"), ("new", &only_on), ("gone", &only_off)] {
                    span { i class={ "key " (class) } {} (meaning) } " "
                }
            }
            div.flame { (callees(&root, total)) }
            p.legend { "A frame is as wide as its larger side. Small frames that changed are widened to stay visible." }
        }
    }
}

fn callees(frame: &Frame<'_>, total: f64) -> Markup {
    let whole = frame.width(total);
    html! {
        div.callees {
            @for (name, callee) in &frame.callees {
                @let width = callee.width(total);
                @if width > total * NARROWEST {
                    @let name = shortened(&line(name), 200);
                    @let [off, on] = [callee.off, callee.on].map(|value| numbers::amount(&Unit::Count, value));
                    div style=(format!("width:{:.2}%", width / whole * 100.0)) {
                        span class=(callee.class()) title={ (name) ": " (off) " → " (on) } { (name) }
                        @if !callee.callees.is_empty() { (callees(callee, total)) }
                    }
                }
            }
        }
    }
}
