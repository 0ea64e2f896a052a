//! Reads a text file as an editor or a spreadsheet may have saved it.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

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
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes, true);
    // The domain tells the detector to prefer Western text, in which `µs` is as common as it is here.
    let (text, ..) = detector.guess(Some(b"fr"), Utf8Detection::Allow).decode(&bytes);
    // NUL and Ctrl-Z are padding that some programs write.
    text.replace(['\0', '\u{1a}'], "").replace("\r\n", "\n").replace('\r', "\n")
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
