//! What is sent to OSV is a registry's name with an exact version, and no argument hides it.
//!
//! Input: one argument on each line. Nothing is launched.
#![no_main]

use mcp_tether::testkit::fuzzing::packages;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let lines: Vec<_> = input.split('\n').map(str::to_owned).collect();
    for command in ["sh", "npm", "uv"] {
        packages(command, &lines).iter().for_each(|(name, _)| assert_registry_name(name));
    }
    for (launcher, start, pinned) in [
        ("npx", &[][..], "server@1.2.3"),
        ("cmd", &["/c", "npx"], "server@1.2.3"),
        ("pnpm", &["dlx"], "server@1.2.3"),
        ("uvx", &[], "server==1.2.3"),
        ("uv", &["tool", "run"], "server==1.2.3"),
        ("pipx", &["run"], "server==1.2.3"),
    ] {
        let found_after = |first: &[&str]| {
            let args = start.iter().chain(first).copied().chain(input.split('\n'));
            packages(launcher, &args.map(str::to_owned).collect::<Vec<_>>())
        };
        let found = found_after(&[]);
        for (index, (name, version)) in found.iter().enumerate() {
            assert!(!found[..index].contains(&found[index]));
            assert_registry_name(name);
            version.iter().for_each(|version| assert_exact(version, input));
        }
        assert_eq!(found_after(&["--quiet"]), found, "a flag changes nothing");

        let expected = [("server".to_owned(), Some("1.2.3".to_owned()))];
        assert_eq!(found_after(&[pinned]), expected, "what follows belongs to the server");
    }
});

/// An npm name is also joined to the path of npx's cache.
fn assert_registry_name(name: &str) {
    let parts: Vec<_> = name.strip_prefix('@').unwrap_or(name).split('/').collect();
    assert_eq!(parts.len(), if name.starts_with('@') { 2 } else { 1 }, "{name:?}");
    for part in parts {
        assert!(!part.is_empty() && !part.starts_with('.'), "{name:?}");
        assert!(part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~".contains(c)), "{name:?}");
    }
}

fn assert_exact(version: &str, arguments: &str) {
    assert!(arguments.contains(version) && version.starts_with(|c: char| c.is_ascii_digit()));
    assert!(!version.contains(['*', '^', '~', '<', '>', '|', ',', ' ']), "{version:?}");
}
