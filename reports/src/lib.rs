//! The saved results of flagcost, and the reports drawn from them.
//!
//! This crate decides nothing: every verdict and interval that it shows is read from [`model::Results`].

mod annotations;
mod extent;
mod grid;
mod html;
mod junit;
mod markdown;
pub mod model;
mod numbers;
mod prices;
mod revisions;
mod store;
mod summary;
mod table;
mod terminal;
mod text;
mod words;

pub use annotations::annotations;
pub use html::html;
pub use junit::junit;
pub use markdown::markdown;
pub use store::{StoreError, json, load, save, save_reports, schema, write_atomically};
pub use terminal::{Colour, terminal, terminal_in_full};
pub use text::terminal_text;
pub use words::{row_in_brief, rows_in_brief};
