//! Puts a layout where its side loads the file from, for as long as it is in use.
//!
//! A library is found by a run path, a variable or a name that is made up as the program runs, and a script starts its
//! programs by their paths. Only taking the file's own place works for all of them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result};

use crate::executable::COPY_MARK;

/// How many are in use of each file that is set aside.
static IN_USE: LazyLock<Mutex<HashMap<PathBuf, usize>>> = LazyLock::new(Mutex::default);

/// A file's stand-in. The file itself comes back, untouched, when the last is dropped or flagcost is killed.
#[derive(Debug)]
pub struct InPlace(PathBuf);

fn aside(file: &Path) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(format!("{COPY_MARK}built"));
    name.into()
}

impl InPlace {
    pub fn new(file: &Path, layout: &Path) -> Result<InPlace> {
        {
            let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
            let count = in_use.entry(file.to_owned()).or_default();
            if *count == 0 {
                #[cfg(unix)]
                process::reaper::restore_if_killed(file, process::reaper::Restore::MoveFrom(aside(file)));
                fs::rename(file, aside(file)).with_context(|| format!("cannot replace {}", file.display()))?;
            }
            *count += 1;
        }
        let in_place = InPlace(file.to_owned());
        crate::build::link_or_copy(layout, file).map(|()| in_place)
    }
}

impl Drop for InPlace {
    fn drop(&mut self) {
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        let count = in_use.entry(self.0.clone()).or_insert(1);
        *count -= 1;
        if *count == 0 {
            let _ = fs::rename(aside(&self.0), &self.0);
        }
    }
}
