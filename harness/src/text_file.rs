//! Reads a text file as an editor or a spreadsheet may have saved it.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// The file's text, with plain line feeds. A file beyond the limit is refused without being read.
pub fn read(path: &Path, limit_mib: u64) -> Result<String> {
    let unreadable = || format!("cannot read {}; check the path", path.display());
    let too_large = format!("{} is larger than the limit of {limit_mib} MiB. Cut it down or split it", path.display());
    let file = std::fs::File::open(path).with_context(unreadable)?;
    let length = file.metadata().with_context(unreadable)?.len();
    ensure!(length <= limit_mib << 20, too_large);
    let mut bytes = Vec::with_capacity(length as usize);
    // A pipe has no length to check beforehand.
    file.take((limit_mib << 20) + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() as u64 <= limit_mib << 20, too_large);
    ensure!(
        !bytes.starts_with(b"PK\x03\x04"),
        "{} is a workbook or an archive. Save it as plain text, such as CSV",
        path.display()
    );
    Ok(decode(bytes))
}

fn decode(bytes: Vec<u8>) -> String {
    let unmarked = match bytes[..] {
        [1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    };
    let text = match Encoding::for_bom(&bytes).map(|(encoding, _)| encoding).or(unmarked) {
        Some(encoding) => encoding.decode(&bytes).0.into_owned(),
        None => String::from_utf8(bytes).unwrap_or_else(|error| WINDOWS_1252.decode(error.as_bytes()).0.into_owned()),
    };
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
    // Some programs end a file with Ctrl-Z.
    if text.ends_with('\u{1a}') { text.trim_end_matches('\u{1a}').to_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let wide: Vec<u8> = "5 µs\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms = [
            b"5 \xc2\xb5s\n".to_vec(),
            b"\xef\xbb\xbf5 \xc2\xb5s\r\n".to_vec(),
            b"5 \xb5s\r".to_vec(),
            [&[0xff, 0xfe], &wide[..]].concat(),
            wide,
        ];
        assert_eq!(forms.map(decode), ["5 µs\n"; 5]);
    }
}
