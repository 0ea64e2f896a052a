//! Fills `{flag}` and `{dir}` into a user's shell command, so that each stays one piece of text.

use process::{os, shell_line};

/// The command with its placeholders filled, quoted to suit the quotes that they stand in.
pub fn fill(command: &str, placeholders: &[(&str, &str)]) -> String {
    let mut filled = String::new();
    let mut quote = None;
    let mut rest = command;
    while let Some(c) = rest.chars().next() {
        if let Some((name, value)) = placeholders.iter().find(|(name, _)| rest.starts_with(name)) {
            let close_and_open = quote.map(String::from).unwrap_or_default();
            filled += &format!("{close_and_open}{}{close_and_open}", shell_line([value]));
            rest = &rest[name.len()..];
            continue;
        }
        let escapes = cfg!(unix) && c == '\\' && quote != Some('\'');
        let length = rest.chars().take(1 + usize::from(escapes)).map(char::len_utf8).sum();
        match (c, quote) {
            ('"', None) => quote = Some(c),
            ('\'', None) if cfg!(unix) => quote = Some(c),
            (c, Some(open)) if c == open => quote = None,
            _ => {}
        }
        filled += &rest[..length];
        rest = &rest[length..];
    }
    filled
}

/// The words of a command that needs no shell: one without expansions, redirections or further commands.
pub fn plain_words(command: &str) -> Option<Vec<String>> {
    let needs_shell = command.contains(|c| os::SHELL_SYNTAX.contains(c));
    os::words(command).filter(|words| !needs_shell && !words.is_empty())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_text_inside_and_outside_quotes() {
        let value = "a b'$(x)\"";
        let filled = fill(r#"run -D{flag} "x {flag}" 'y {flag}' \"{flag}"#, &[("{flag}", value)]);
        assert_eq!(
            shlex::split(&filled).unwrap(),
            ["run".into(), format!("-D{value}"), format!("x {value}"), format!("y {value}"), format!("\"{value}")]
        );
    }

    #[test]
    fn only_simple_commands_go_without_a_shell() {
        assert_eq!(plain_words("./a 'b c'").unwrap(), ["./a", "b c"]);
        assert_eq!(
            [plain_words("a | b"), plain_words("a; b"), plain_words("a $B"), plain_words("")],
            [None, None, None, None]
        );
    }
}
