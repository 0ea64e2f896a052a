//! Reads and writes a run's folder. A file is replaced whole or not at all.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{FORMAT, Results};

const RESULTS: &str = "results.json";
const LARGEST_RESULTS_MIB: u64 = 512;

/// Why a run's folder could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The file could not be read.
    #[error("cannot read {0}: {1}. Give the folder that a run wrote with --out")]
    Read(PathBuf, std::io::Error),
    /// The file could not be written.
    #[error("cannot write {0}: {1}. Check the free space and permissions, or choose another --out")]
    Write(PathBuf, std::io::Error),
    /// The file is beyond the size limit.
    #[error("{0} is larger than the limit of {LARGEST_RESULTS_MIB} MiB. Split the run with --filter")]
    TooLarge(PathBuf),
    /// The file is not a flagcost result.
    #[error("{0} is not a flagcost result: {1}. Give the folder that a run wrote with --out")]
    Malformed(PathBuf, serde_json::Error),
    /// The file has a format that this version does not know.
    #[error("{0} has results format {1}, and this flagcost reads format {FORMAT}. Install a newer flagcost")]
    Format(PathBuf, u64),
}

/// Reads the results in a run's folder, or in the file itself if `path` names one.
pub fn load(path: &Path) -> Result<Results, StoreError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }

    let path = if path.is_file() { path.to_owned() } else { path.join(RESULTS) };
    let unread = |error| StoreError::Read(path.clone(), error);
    let mut file = std::fs::File::open(&path).map_err(unread)?;
    if file.metadata().map_err(unread)?.len() > LARGEST_RESULTS_MIB << 20 {
        return Err(StoreError::TooLarge(path));
    }
    let mut text = String::new();
    file.read_to_string(&mut text).map_err(unread)?;
    let text = text.trim_start_matches('\u{feff}');
    let malformed = |error| StoreError::Malformed(path.clone(), error);
    let Versioned { format } = serde_json::from_str(text).map_err(malformed)?;
    if format != u64::from(FORMAT) {
        return Err(StoreError::Format(path, format));
    }
    serde_json::from_str(text).map_err(malformed)
}

/// Everything that one run of flagcost found.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Results")]
struct Saved<'a> {
    #[serde(flatten)]
    results: &'a Results,
    /// The full hash of the one commit that `bisect` found. Null if there is none, or more than one.
    culprit: Option<&'a str>,
}

/// The text of `results.json`.
pub fn json(results: &Results) -> String {
    let culprit = results.run.bisection.as_ref().and_then(|found| Some(found.culprit()?.hash.as_str()));
    serde_json::to_string_pretty(&Saved { results, culprit }).expect("the model has only string keys") + "\n"
}

/// The JSON schema of `results.json`.
pub fn schema() -> String {
    format!("{:#}\n", schemars::schema_for!(Saved<'_>).as_value())
}

/// Writes `results.json` into `folder`.
pub fn save(folder: &Path, results: &Results) -> Result<(), StoreError> {
    write_atomically(&folder.join(RESULTS), json(results).as_bytes())
}

/// Writes `report.html`, `summary.md`, `annotations.txt` and `junit.xml` into `folder`, and for a sweep `prices.md`.
pub fn save_reports(folder: &Path, results: &Results) -> Result<(), StoreError> {
    write_atomically(&folder.join("report.html"), crate::html(results).as_bytes())?;
    if let Some(prices) = crate::markdown::price_list(results) {
        write_atomically(&folder.join("prices.md"), prices.as_bytes())?;
    }
    write_atomically(&folder.join("summary.md"), crate::markdown(results).as_bytes())?;
    write_atomically(&folder.join("annotations.txt"), crate::annotations(results).as_bytes())?;
    write_atomically(&folder.join("junit.xml"), crate::junit(results).as_bytes())
}

/// Replaces the file at `path`, so that a reader sees the old contents or the new and never a part.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<(), StoreError> {
    let write = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        // `File::create_new` leaves the mode to the umask, where a temporary file would be private.
        let mut file =
            tempfile::Builder::new().prefix(".writing-").make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(contents)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| StoreError::Write(path.to_owned(), error))
}
