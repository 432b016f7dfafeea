//! The host's variables that every child gets.

use std::ffi::OsStr;

const INHERITED: [&str; 8] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "TERM", "SHELL", "TMPDIR"];
const INHERITED_PREFIXES: [&str; 2] = ["LC_", "XDG_"];
/// To open a browser, and to reach the keyring.
const DESKTOP: &str = "DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS";
/// To get through a company's proxy: whom to trust, and whether to use it.
const NETWORK: &str = "SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE \
    GIT_SSL_CAINFO PIP_CERT NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA NODE_USE_ENV_PROXY UV_NATIVE_TLS UV_SYSTEM_CERTS";
/// Programs read these in either case.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
/// Without these, Windows programs cannot find their libraries, the network or the user's files.
const INHERITED_ON_WINDOWS: &str = "ALLUSERSPROFILE APPDATA COMMONPROGRAMFILES COMMONPROGRAMFILES(X86) \
    COMMONPROGRAMW6432 COMPUTERNAME COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA NUMBER_OF_PROCESSORS OS PATHEXT \
    PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 PSMODULEPATH PUBLIC \
    SYSTEMDRIVE SYSTEMROOT TEMP TMP USERDOMAIN USERNAME USERPROFILE WINDIR";

/// Whether every child gets this variable, which is therefore no secret.
pub(crate) fn is_inherited(name: &str, value: impl AsRef<OsStr>) -> bool {
    let name = normalize_name(name);
    let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
    // A user name, a password or a query.
    let has_credentials = || value.as_ref().as_encoded_bytes().iter().any(|it| b"@?".contains(it));
    INHERITED.contains(&name.as_str())
        || INHERITED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || is_in(DESKTOP)
        || is_in(NETWORK)
        || (is_proxy(&name) && !has_credentials())
        || (cfg!(windows) && is_in(INHERITED_ON_WINDOWS))
}

pub(crate) fn is_proxy(name: &str) -> bool {
    PROXIES.iter().any(|proxy| proxy.eq_ignore_ascii_case(name))
}

/// To Windows, `Path` and `PATH` are one variable.
pub(crate) fn normalize_name(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}
