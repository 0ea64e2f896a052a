//! Keeps text from users' projects inert: no escape sequence, no workflow command, nothing that XML forbids.

/// `text` on one line, with control and direction-changing characters written as escapes.
pub(crate) fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let hidden = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        if c.is_control() || hidden {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Like [`line`], but keeps the line breaks.
pub(crate) fn lines(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(|text| line(&text.replace('\t', "    "))).collect();
    lines.join("\n")
}

/// `text` made safe to print to a terminal or a CI log, with its line breaks kept.
pub fn terminal_text(text: &str) -> String {
    let lines: Vec<String> = lines(text).lines().map(without_commands).collect();
    lines.join("\n")
}

/// CI runners obey `::name::` at the start of a line, even an indented one, and `##[name]` anywhere.
pub(crate) fn without_commands(line: &str) -> String {
    let line = line.replace("##[", "##\\[").replace("##vso[", "##vso\\[");
    if line.trim_start().starts_with("::") { line.replacen("::", "\\::", 1) } else { line }
}

/// At most `most` characters of `text`, with the middle left out, since names differ at either end.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    let head: String = text.chars().take(most / 2).collect();
    let tail: String = text.chars().skip(length - (most - 1) / 2).collect();
    format!("{head}…{tail}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_workflow_commands_become_text() {
        assert_eq!(line("a\nb\u{1b}[2J\u{202e}é"), r"a\nb\u{1b}[2J\u{202e}é");
        assert_eq!(terminal_text("ok\n  ::error::x\na ##[group]"), "ok\n  \\::error::x\na ##\\[group]");
    }

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(shortened("abcdefghij", 7), "abc…hij");
        assert_eq!(shortened("abc", 7), "abc");
    }
}
