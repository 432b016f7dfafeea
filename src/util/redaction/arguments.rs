//! Finds the secrets in a command's arguments, also inside a shell script among them.

use std::ffi::OsString;

use super::{
    names::{is_plain, says_secret},
    password_in_url,
};
use crate::util::shell;

/// What looks like a secret in the arguments, each with the index of the one that holds it.
pub(crate) fn secrets_in_args(args: &[OsString]) -> impl Iterator<Item = (usize, &str)> {
    let words: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
    secrets_in(&words).into_iter()
}

fn secrets_in<'a>(words: &[&'a str]) -> Vec<(usize, &'a str)> {
    let mut found = Vec::new();
    for (index, &word) in words.iter().enumerate() {
        let inner: Vec<_> = shell::commands(word).flatten().map(unquoted).collect();
        if inner.len() > 1 {
            // A reference or a substitution is code, which a person who approves it has to see.
            let is_code = |text: &str| text.starts_with('$') || text.contains("$(");
            let secrets = secrets_in(&inner).into_iter().map(|(_, secret)| (index, secret));
            found.extend(secrets.filter(|(_, it)| !is_code(it) && !it.contains('`')));
            if index > 0 && is_script_option(words[index - 1]) {
                continue;
            }
        }
        let (option, holder, value) = match word.split_once('=') {
            Some((option, value)) => (option, index, unquoted(value)),
            None => (word, index + 1, words.get(index + 1).copied().unwrap_or_default()),
        };
        let named = match option {
            "-H" | "--header" => Some(value.split_once(':').unwrap_or((option, value))),
            _ if !option.starts_with('-') && holder != index => None,
            _ if holder != index && value.starts_with("--") => None,
            _ => says_secret(option).then_some((option, value)),
        };
        if let Some((_, value)) = named.filter(|(name, value)| !is_plain(name, value)) {
            // Before its parts, so that it is still whole when it is replaced.
            found.insert(0, (holder, value.trim()));
        }
        found.extend(password_in_url(word).map(|password| (index, password)));
    }
    found.retain(|(_, secret)| !secret.is_empty());
    found
}

/// As in `sh -c`, `bash -lc` and `cmd /c`.
fn is_script_option(word: &str) -> bool {
    word.len() <= 4 && word.starts_with(['-', '/']) && word.ends_with(['c', 'C'])
}

fn unquoted(word: &str) -> &str {
    let inside = |quote| word.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_gives_its_secrets_and_none_of_its_code() {
        let script =
            r#"TOKEN=a&&env "DB_PASSWORD=b c" KEY=$(cat f) x --key "$K" -H 'X: d' --secret='e f'"#;
        assert_eq!(secrets_in(&["-lc", script]), ["e f", "d", "b c", "a", "b"].map(|it| (1, it)));
        let outside = secrets_in(&["-e", "PASSWORD=b c", "--use-token", "true"]);
        assert_eq!(outside, [(1, "b c"), (1, "b")]);
    }

    #[test]
    fn an_option_hides_its_value_unless_it_says_how_a_secret_is_used() {
        let words = "--pat a1 --auth-mode device --no-auth --dsn=b2 --token-file /k";
        assert_eq!(secrets_in(&Vec::from_iter(words.split(' '))), [(5, "b2"), (1, "a1")]);
    }
}
