//! The pages in Chromium, at the widths of a phone and of a desktop.

use std::process::Command;

use flagcost_reports::html;

use super::{HOSTILE, runs, saved, with_all_text};

/// Lists each page that is wider than its frame, and each verdict or change that is cut off or lies outside it.
const FAULTS: &str = "onload = () => document.body.textContent = 'faults: [' + Array.from(frames).flatMap(({document: page, name}) => {
    page.querySelectorAll('details').forEach(part => part.open = true);
    const width = page.documentElement.clientWidth;
    const isClipped = part => {
        const box = part.getBoundingClientRect(), card = (part.closest('.card') ?? page.body).getBoundingClientRect();
        return box.left < 0 || box.right > Math.min(width, card.right) || (part.clientWidth > 0 && part.scrollWidth > part.clientWidth + 1);
    };
    const verdicts = Array.from(page.querySelectorAll('h1, .badge, .judgement, .change, .grid td'));
    const clipped = verdicts.filter(isClipped).slice(0, 3).map(part => name + ': ' + part.textContent);
    return page.documentElement.scrollWidth > width || verdicts.length < 2 ? [name, ...clipped] : clipped;
}) + ']'";

/// A page's own policy blocks any request, and Chromium logs each that it blocks.
#[test]
fn no_page_asks_for_anything_logs_anything_or_clips_a_verdict() {
    if Command::new("chromium").arg("--version").output().is_err() {
        assert!(std::env::var_os("FLAGCOST_REQUIRE_TOOLS").is_none(), "chromium is missing");
        return eprintln!("skipped: chromium is missing");
    }
    let folder = tempfile::tempdir().unwrap();
    let more = [
        ("saved", saved()),
        ("500-rows", runs::check(500)),
        ("long", with_all_text(&"w".repeat(300))),
        ("hostile", with_all_text(HOSTILE)),
    ];
    let mut frames = String::new();
    for (name, results) in runs::all().into_iter().chain(more) {
        let page = html(&results);
        assert!(page.contains("default-src 'none'") && !page.contains("url(") && !page.contains(" src="));
        std::fs::write(folder.path().join(format!("{name}.html")), page).unwrap();
        frames
            .extend([390, 1200].map(|width| {
                format!("<iframe name={name}-{width} width={width} height=800 src={name}.html></iframe>")
            }));
    }
    std::fs::write(folder.path().join("all.html"), format!("<!doctype html>{frames}<script>{FAULTS}</script>"))
        .unwrap();
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let output = Command::new("chromium")
        .args(quiet.split(' ').chain(is_root.then_some("--no-sandbox")))
        .args(["--headless", "--allow-file-access-from-files", "--enable-logging=stderr", "--dump-dom"])
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(folder.path().join("all.html"))
        .output()
        .unwrap();
    let (page, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(page.contains("faults: []"), "{page}");
    assert!(!log.contains("CONSOLE"), "{log}");
}
