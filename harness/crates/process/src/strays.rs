//! The processes that measured work starts, and that leave its group and even its family, as daemons do.
//!
//! They are found by a variable that they inherit. Builds do not get it, since a compiler's cache may serve others too.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::{accounts, os};

/// The variable that marks the measured processes of one run.
pub const VARIABLE: &str = "FLAGCOST_RUN";
/// Its value in this run.
pub static MARK: LazyLock<String> = LazyLock::new(|| format!("{:016x}", RandomState::new().hash_one(())));

/// Kills every measured process of this run.
pub fn kill() {
    kill_marked(&MARK);
}

/// A child may have overwritten its variables with a title, so whole families go.
pub(crate) fn kill_marked(mark: &str) {
    let families: Vec<i32> = accounts::with_variable(VARIABLE, mark).into_iter().flat_map(accounts::family).collect();
    families.into_iter().for_each(os::kill);
}
