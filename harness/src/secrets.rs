//! Keeps passwords and tokens out of all that is saved or printed. CI masks its logs, but not a comment or a page.
//!
//! A secret is the password in a URL, or the value of a variable that is named like one. Each is replaced by a name of its
//! own, so that two things which differ only in their secrets stay apart.

use std::sync::{LazyLock, PoisonError, RwLock};

use anyhow::{Context, Result};
use regex::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A shorter value, such as the `true` of `USE_TOKEN`, would be found in every kind of text.
const SHORTEST: usize = 6;
/// The fields of saved files that hold flagcost's own words, and never a user's.
const OWN_WORDS: [&str; 10] =
    ["caveats", "claim", "claims", "direction", "harness", "kind", "metric", "side", "stage", "verdict"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is well formed")
}

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(token|secret|passw(or)?d|passphrase|apikey|credentials?)([^a-z]|$)|([^a-z]|^)(key|pass|auth|pat)([^a-z]|$)|_pwd$",
    )
});
/// A password may hold a slash, unless what comes before that could be a port.
static IN_URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(://[^/\s:'"]*:)([^/\s"]+|\d*[^\d/\s"][^\s"@]*)@"#));
/// A password in other places: as the long user of a URL, in Go's form of address, or in a header.
static ELSEWHERE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"://([\w-]{20,})@|\w:([^\s"]+)@(?:tcp|unix)\(|\b(?:Bearer|Basic) ([^\s'"]+)"#));
/// A variable, a parameter of a URL or an option, with its value in quotes or bare.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let words = "(?:password|passwd|token|secret|api[_-]?key)";
    pattern(&format!(
        r#"(?:\b([A-Z][A-Z0-9_]*)=|[?&]([A-Za-z_-]+)=|({words})=|--[a-z-]*?({words}) )(?:'([^']*)'|"([^"]*)"|([^\s'"&;]+))"#
    ))
});

/// Each secret, with what stands for it.
static KNOWN: RwLock<Vec<(String, String)>> = RwLock::new(Vec::new());

/// Learns the secrets in a variable.
pub fn learn_variable(name: &str, value: &str) {
    // Such a variable may also say where the secret is.
    if SECRET_NAME.is_match(name) && !(value.starts_with('/') && std::path::Path::new(value).exists()) {
        value.lines().for_each(|line| add(name, line.trim()));
    }
    learn(value);
}

/// Learns the secrets in a command, or in one of its words.
pub fn learn(text: &str) {
    IN_URL.captures_iter(text).for_each(|url| add("password", &url[2]));
    ELSEWHERE
        .captures_iter(text)
        .for_each(|found| found.iter().skip(1).flatten().for_each(|it| add("password", it.as_str())));
    for setting in SETTING.captures_iter(text) {
        if let [name, value] = setting.iter().skip(1).flatten().collect::<Vec<_>>()[..] {
            // A shell will put the value of another variable there.
            learn_variable(name.as_str(), Some(value.as_str()).filter(|it| !it.starts_with('$')).unwrap_or_default());
        }
    }
}

fn add(name: &str, secret: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if secret.len() >= SHORTEST && !secret.starts_with(['$', '{']) && known.iter().all(|(other, _)| other != secret) {
        let masks =
            (1..).map(|number| if number == 1 { format!("{{{name}}}") } else { format!("{{{name}-{number}}}") });
        let mask = masks.into_iter().find(|mask| known.iter().all(|(_, other)| other != mask)).unwrap_or_default();
        // A command that is shown for repeating has it in a shell's quotes.
        let quoted = process::os::quoted(secret);
        known.extend([secret, &quoted[1..quoted.len() - 1]].map(|form| (form.to_owned(), mask.clone())));
        // One secret may be part of another.
        known.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
    }
}

/// `text` without secrets.
pub fn masked(text: &str) -> String {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let text = known.iter().fold(text.to_owned(), |text, (secret, mask)| text.replace(secret, mask));
    let hide = |url: &regex::Captures<'_>| match url[2].starts_with(['{', '$']) {
        true => url[0].to_owned(),
        false => format!("{}{{password}}@", &url[1]),
    };
    IN_URL.replace_all(&text, hide).into_owned()
}

/// `saved` without secrets in any of its texts.
pub fn masked_in<T: Serialize + DeserializeOwned>(saved: T) -> Result<T> {
    let mut value = serde_json::to_value(&saved)?;
    if mask(&mut value) {
        serde_json::from_value(value).context("cannot take the secrets out of the results")
    } else {
        Ok(saved)
    }
}

/// Whether there was anything to mask.
fn mask(value: &mut Value) -> bool {
    match value {
        Value::String(text) => {
            let plain = std::mem::replace(text, masked(text));
            plain != *text
        }
        Value::Array(items) => items.iter_mut().map(mask).filter(|was_masked| *was_masked).count() > 0,
        Value::Object(fields) => {
            fields
                .iter_mut()
                .filter(|(name, _)| !OWN_WORDS.contains(&name.as_str()))
                .filter_map(|(_, value)| mask(value).then_some(()))
                .count()
                > 0
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_known_by_their_names_and_stay_apart() {
        for name in ["API_TOKEN", "PGPASSWORD", "MYSQL_PWD", "aws_secret_access_key", "DEPLOY_KEY", "GH_PAT"] {
            assert!(SECRET_NAME.is_match(name), "{name}");
        }
        for name in ["PWD", "OLDPWD", "PATH", "MAX_TOKENS", "TOKENIZERS_PARALLELISM", "KEYBOARD", "GIT_AUTHOR_NAME"] {
            assert!(!SECRET_NAME.is_match(name), "{name}");
        }
        learn("ONE_KEY='made up 1' ONE_KEY=made-up-2 USE_TOKEN=true ./p 'https://h/?a=1&api_key=made-up-3'");
        assert_eq!(masked("made up 1, made-up-2, made-up-3, true"), "{ONE_KEY}, {ONE_KEY-2}, {api_key}, true");
    }

    #[test]
    fn a_password_is_found_in_each_usual_form() {
        let forms = [
            "db://me:#/a@host",
            "https://#_aaaaaaaaaaaaaaaa@host",
            "me:#@tcp(host)/db",
            "./p --password=#",
            "./p --api-key #",
            "-H 'Authorization: Bearer #'",
        ];
        for (form, number) in forms.into_iter().zip(0..) {
            let text = form.replace('#', &format!("invented{number}"));
            learn(&text);
            assert!(!masked(&text).contains("invented"), "{}", masked(&text));
        }
    }

    #[test]
    fn a_password_in_a_url_goes_however_short_it_is_and_the_rest_stays() {
        assert_eq!(masked("redis://:a@b@host:6379/0"), "redis://:{password}@host:6379/0");
        for kept in ["http://host:80/a@b", "ssh://git@host/a", "db://me:$PASSWORD@host", "db://me:{password}@host"] {
            assert_eq!(masked(kept), kept);
        }
    }
}
