//! Finds out whether a source tests a cfg, as opposed to mentioning its name in a comment or as another word.

use proc_macro2::{TokenStream, TokenTree};

/// A cfg as `name` or `name="value"`.
pub struct Cfg<'a> {
    pub name: &'a str,
    /// With its quotes.
    value: Option<&'a str>,
}

/// How a source uses a cfg.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Use {
    pub is_tested: bool,
    /// Its name is handed to a macro, which tests it if there is a macro that `builds_tests`.
    pub is_passed_to_a_macro: bool,
    /// A macro here makes a `cfg(...)` out of its arguments.
    pub builds_tests: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Code,
    Macro,
    Predicate,
}

impl<'a> Cfg<'a> {
    pub fn new(text: &'a str) -> Cfg<'a> {
        text.split_once('=').map_or(Cfg { name: text, value: None }, |(name, value)| Cfg { name, value: Some(value) })
    }

    /// The variable through which a build script sees it.
    pub fn variable(&self) -> String {
        format!("CARGO_CFG_{}", self.name.to_uppercase())
    }

    /// Adds what `source` does with it to `found`. Text that is not Rust tests nothing.
    pub fn scan(&self, source: &str, found: &mut Use) {
        self.scan_tokens(source.parse().unwrap_or_default(), Within::Code, found);
    }

    fn scan_tokens(&self, tokens: TokenStream, within: Within, found: &mut Use) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let text = |at: Option<usize>| {
            at.and_then(|at| tokens.get(at))
                .filter(|token| !matches!(token, TokenTree::Group(_)))
                .map(ToString::to_string)
                .unwrap_or_default()
        };
        for (at, token) in tokens.iter().enumerate() {
            let before = |distance: usize| text(at.checked_sub(distance));
            match token {
                TokenTree::Group(group) => {
                    let is_macro = before(1) == "!";
                    let name = before(if is_macro { 2 } else { 1 });
                    let inner = match within {
                        _ if name == "cfg"
                            || name == "cfg_attr"
                            || (is_macro && name.starts_with("cfg_") && name != "cfg_if") =>
                        {
                            Within::Predicate
                        }
                        Within::Code if is_macro => Within::Macro,
                        outer => outer,
                    };
                    self.scan_tokens(group.stream(), inner, found);
                }
                TokenTree::Ident(name) if name == self.name => {
                    let value = (text(Some(at + 1)) == "=").then(|| text(Some(at + 2)));
                    let fits =
                        value.as_deref() == self.value || (self.value.is_some() && value.as_deref() == Some("$"));
                    found.is_tested |= fits && within == Within::Predicate;
                    found.is_passed_to_a_macro |= fits && within == Within::Macro;
                }
                TokenTree::Punct(mark) => found.builds_tests |= within == Within::Predicate && mark.as_char() == '$',
                // Doc comments become strings too.
                TokenTree::Literal(literal) if before(2) != "doc" => {
                    found.is_tested |= literal.to_string().contains(&self.variable())
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_used(cfg: &str, source: &str) -> bool {
        let mut found = Use::default();
        Cfg::new(cfg).scan(source, &mut found);
        found.is_tested || (found.is_passed_to_a_macro && found.builds_tests)
    }

    #[test]
    fn every_way_of_testing_a_cfg_counts() {
        for source in [
            "#[cfg(fast)] fn f() {}",
            "fn f() -> bool { cfg!(all(unix, not(fast))) }",
            "#![cfg_attr(fast, no_std)]",
            "cfg_if! { if #[cfg(any(fast))] {} }",
            "macro_rules! when { ($c:meta) => { #[cfg($c)] fn f() {} } } when!(fast);",
            "fn main() { std::env::var(\"CARGO_CFG_FAST\"); }",
        ] {
            assert!(is_used("fast", source), "{source}");
        }
        assert!(is_used("mode=\"a\"", "#[cfg(mode = \"a\")] fn f() {}"));
    }

    #[test]
    fn a_mention_does_not() {
        for source in [
            "// Tuned to be fast.",
            "/// Try `#[cfg(fast)]`, or CARGO_CFG_FAST.\nfn f() {}",
            "/* #[cfg(fast)] */ fn fast() { let fast = 1; println!(\"{}\", fast); }",
            "#[cfg(feature = \"fast\")] fn f() {}",
            "#[cfg(fast = \"very\")] fn f() {}",
        ] {
            assert!(!is_used("fast", source), "{source}");
        }
        assert!(!is_used("mode=\"b\"", "#[cfg(mode = \"a\")] fn f() {}"));
    }
}
