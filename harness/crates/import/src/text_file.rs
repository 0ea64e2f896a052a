//! Reads a text file of a limited size.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The file's text: UTF-8, unless a byte order mark says otherwise. A file beyond the limit is refused.
pub fn read(path: &Path, limit_mib: u64) -> Result<String> {
    let (limit, mut bytes) = (limit_mib << 20, Vec::new());
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}; check the path", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is larger than the limit of {limit_mib} MiB. Cut it down or split it",
        path.display()
    );
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}
