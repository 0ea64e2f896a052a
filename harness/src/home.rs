//! flagcost's own folder under the target directory: its lock, its caches and its scratch space.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

/// Before a run, the caches that were used longest ago are removed until the rest fit in this.
const CACHE_LIMIT_GIB: u64 = 10;

/// The folder, locked for as long as this lives.
pub struct Home {
    root: PathBuf,
    _lock: File,
}

impl Home {
    /// Waits for any other run to finish, since two would disturb each other's times. `waiting` is called if it must.
    pub fn lock(target_directory: &Path, waiting: impl FnOnce()) -> Result<Home> {
        let root = root(target_directory)?;
        let lock = File::create(root.join("lock")).with_context(|| cannot_write(&root))?;
        let mut waiting = Some(waiting);
        // A file system without locks gives another error, and then there is nothing to wait for.
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            waiting.take().into_iter().for_each(|tell| tell());
            process::check_interrupt()?;
            std::thread::sleep(process::HEARTBEAT);
        }
        let home = Home { root, _lock: lock };
        home.clear_scratch();
        Ok(home)
    }

    /// A folder that is kept between runs.
    pub fn cache(&self, name: &str) -> Result<PathBuf> {
        let folder = self.root.join("cache").join(name);
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(".used"), name))
            .with_context(|| cannot_write(&folder))?;
        Ok(folder)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// The folder for the points of histories. They are results, and so are never removed.
    pub fn history(&self) -> PathBuf {
        self.root.join("history")
    }

    /// A new folder that is removed after the run.
    pub fn scratch(&self) -> Result<PathBuf> {
        self.scratch_of(4)
    }

    /// The same, with a path as long as that of the cache with this `name`.
    pub fn scratch_like(&self, name: &str) -> Result<PathBuf> {
        self.scratch_of(("cache".len() + name.len()).saturating_sub("scratch".len()))
    }

    /// Names of one length keep the sides' paths alike, and with them the work of starting a program.
    fn scratch_of(&self, digits: usize) -> Result<PathBuf> {
        let parent = self.root.join("scratch");
        let folder = parent.join(format!("{:0digits$}", fs::read_dir(&parent).map_or(0, Iterator::count)));
        fs::create_dir_all(&folder).with_context(|| cannot_write(&folder))?;
        Ok(folder)
    }

    /// Removes the caches used longest ago until the rest fit the limit.
    pub fn trim(&self) -> Result<u64> {
        self.trim_to(CACHE_LIMIT_GIB << 30)
    }

    /// Returns the bytes freed. Results are never removed.
    pub fn trim_to(&self, limit: u64) -> Result<u64> {
        let used = |folder: &Path| {
            folder.join(".used").metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
        };
        let mut caches: Vec<PathBuf> =
            fs::read_dir(self.root.join("cache")).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        caches.sort_by_cached_key(|folder| std::cmp::Reverse(used(folder)));
        let (mut total, mut freed) = (0, 0);
        for folder in caches {
            let size = size(&folder);
            total += size;
            if total > limit {
                fs::remove_dir_all(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
                freed += size;
            }
        }
        Ok(freed)
    }

    fn clear_scratch(&self) {
        let _ = fs::remove_dir_all(self.root.join("scratch"));
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.clear_scratch();
    }
}

/// Makes the folder, which git is told to ignore.
fn root(target_directory: &Path) -> Result<PathBuf> {
    let root = target_directory.join("flagcost");
    let made = fs::create_dir_all(root.join("runs")).and_then(|()| fs::write(root.join(".gitignore"), "*\n"));
    made.with_context(|| format!("cannot write to {}; set CARGO_TARGET_DIR to a folder of yours", root.display()))?;
    Ok(root)
}

/// Makes a new folder for the results of a run that `started` at this time.
pub fn new_run(target_directory: &Path, started: &str) -> Result<PathBuf> {
    let (runs, name) = (root(target_directory)?.join("runs"), started.replace(':', "-"));
    let mut number = 1;
    loop {
        let folder = runs.join(if number == 1 { name.clone() } else { format!("{name}-{number}") });
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => number += 1,
            made => return made.with_context(|| cannot_write(&folder)).map(|()| folder),
        }
    }
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write to {}; check the free space, or run `cargo flagcost clean`", folder.display())
}

fn size(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).filter(|file| !file.is_dir()).map(|file| file.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_used_longest_ago_goes_first_and_results_stay() {
        let target = tempfile::tempdir().unwrap();
        let home = Home::lock(target.path(), || ()).unwrap();
        let [old, new] = ["old", "new"].map(|name| home.cache(name).unwrap());
        let run = new_run(target.path(), "now").unwrap();
        for folder in [&old, &new, &run] {
            flagcost_reports::write_atomically(&folder.join("file"), &[0; 1000]).unwrap();
        }
        File::options().write(true).open(old.join(".used")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        home.trim_to(1500).unwrap();
        assert_eq!([old.exists(), new.exists()], [false, true]);
        home.trim_to(0).unwrap();
        assert_eq!([new.exists(), run.exists()], [false, true]);
    }
}
