//! Which values of variables, options, headers and cookies are worth hiding.

/// The value of a name that ends like this is a secret, whatever it looks like.
const SECRET_ENDINGS: &str = "key token secret password passwd _pass _pwd _pin authorization";
/// A name that ends like this, such as `AUTH_URL`, says how or where a secret is used.
#[cfg(feature = "stdio")]
const SETTING_ENDINGS: &str = "url uri endpoint type mode flow method sock file path dir";
const SWITCHES: &str = "true false none null";
/// Common settings, which are also common words in an error.
const PLAIN_WORDS: &str = "auto always never default disabled enabled \
    trace debug info warn warning error fatal silent verbose quiet \
    development production prod staging test local localhost 127.0.0.1 0.0.0.0 \
    http https stdio json text utf-8 utf8";
/// Those of a port, or of a timeout in milliseconds.
const MAX_PLAIN_DIGITS: usize = 5;

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_ENDINGS.split(' ').any(|ending| name.ends_with(ending))
}

/// Whether the name of a variable or an option has such a word anywhere, as `SECRET_KEY_BASE` and `GITHUB_PAT` do.
#[cfg(feature = "stdio")]
pub(crate) fn says_secret(name: &str) -> bool {
    let is_secret =
        |word| is_secret_name(word) || is_among("pat auth credentials cookie dsn", word);
    let mut words = name.split(['_', '-']);
    let is_setting = words.clone().next_back().is_some_and(|last| is_among(SETTING_ENDINGS, last));
    is_secret_name(name) || (!is_setting && words.any(is_secret))
}

/// Whether hiding this value would only make errors unreadable.
pub(crate) fn is_plain(name: &str, value: &str) -> bool {
    let value = value.trim();
    let is_number = value.len() <= MAX_PLAIN_DIGITS && value.bytes().all(|it| it.is_ascii_digit());
    is_switch(value) || ((is_number || is_among(PLAIN_WORDS, value)) && !is_secret_name(name))
}

pub(super) fn is_switch(value: &str) -> bool {
    is_among(SWITCHES, value)
}

fn is_among(words: &str, value: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(value))
}

/// The values in a list such as `a=1; b="2"`: a `Cookie`, or a connection string.
pub(super) fn values_of_pairs(list: &str) -> impl Iterator<Item = &str> {
    let pairs = list.split(';').filter_map(|pair| pair.split_once('='));
    pairs.filter_map(|(name, value)| {
        let value = value.trim().trim_matches(['"', '\'']);
        (!is_plain(name.trim(), value)).then_some(value)
    })
}
