//! The name of a tool in the catalog: a pure function of its server's name and its own.

use sha2::{Digest as _, Sha256};

const SEPARATOR: &str = "__";
/// 48 bits: among a million tools that all needed it, one fleet in 500 would see two agree.
const HASH_DIGITS: usize = 12;
/// What a long tool name leaves of its server's. The tool's says more to a model.
const SERVER_SHARE: usize = 14;

/// 64 characters are what the strictest model providers accept.
pub(super) const CATALOG: Naming = Naming { prefix: "mcp__", longest: 64 };

pub(crate) struct Naming {
    pub prefix: &'static str,
    pub longest: usize,
}

impl Naming {
    pub fn name(&self, server: &str, tool: &str) -> String {
        let prefix = self.prefix;
        let plain = format!("{prefix}{server}{SEPARATOR}{tool}");
        if self.read_plain(&plain) == Some((server, tool)) {
            return plain;
        }
        // What the two names share when a hash follows them.
        let room = self.longest - prefix.len() - SEPARATOR.len() - 1 - HASH_DIGITS;
        let whole_tool = cleaned(tool, room);
        let short_server = cleaned(server, (room - whole_tool.len()).max(SERVER_SHARE));
        let short_tool = cleaned(tool, room - short_server.len());
        format!("{prefix}{short_server}{SEPARATOR}{short_tool}_{}", hash(server, tool))
    }

    /// The server and the tool of a name without a hash.
    ///
    /// A name is plain only if it reads back as its own pair, so no two pairs share one. One that
    /// merely ends like a hash is not plain, so no server can pose as another's hashed tool.
    pub fn read_plain<'a>(&self, name: &'a str) -> Option<(&'a str, &'a str)> {
        if name.len() > self.longest || !name.chars().all(is_allowed) || ends_like_a_hash(name) {
            return None;
        }
        name.strip_prefix(self.prefix)?.split_once(SEPARATOR)
    }
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn ends_like_a_hash(name: &str) -> bool {
    name.rsplit_once('_').is_some_and(|(_, end)| {
        end.len() == HASH_DIGITS
            && end.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}

fn cleaned(name: &str, longest: usize) -> String {
    name.chars().take(longest).map(|c| if is_allowed(c) { c } else { '_' }).collect()
}

/// Prompt caches and saved permissions hold these names, so this must never change.
fn hash(server: &str, tool: &str) -> String {
    let digest = Sha256::digest(format!("{}:{server}{tool}", server.len()).as_bytes());
    digest[..HASH_DIGITS / 2].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_name_that_fits_is_left_alone() {
        assert_eq!(CATALOG.name("my-files", "read_file"), "mcp__my-files__read_file");
        assert_eq!(CATALOG.name("a", "b__c"), "mcp__a__b__c");
        assert_eq!(CATALOG.name("a", &"x".repeat(56)).len(), 64);
    }

    /// The digits are those of `printf '8:my filesread.file' | sha256sum`.
    #[test]
    fn a_hashed_name_is_the_same_in_every_release() {
        assert_eq!(CATALOG.name("my files", "read.file"), "mcp__my_files__read_file_1d5a53bcf98b");
    }

    #[test]
    fn a_long_name_keeps_more_of_the_tool_than_of_the_server() {
        let name = CATALOG.name(&"s".repeat(60), "create_pull_request_review");
        assert!(name.contains("s__create_pull_request_review_"), "{name}");
        assert_eq!(name.len(), 64);
    }

    #[test]
    fn a_tool_cannot_pose_as_the_hashed_name_of_another() {
        let victim = CATALOG.name("a__b", "c");
        assert_ne!(CATALOG.name("a", victim.strip_prefix("mcp__a__").unwrap()), victim);
    }

    #[test]
    fn no_two_pairs_of_short_awkward_names_collide() {
        let mut words = vec![String::new()];
        for at in 0..40 {
            let longer = ['a', '_', '.'].map(|letter| format!("{}{letter}", words[at]));
            words.extend(longer);
        }
        let mut seen = HashMap::new();
        for pair in words.iter().flat_map(|server| words.iter().map(move |tool| (server, tool))) {
            assert_eq!(seen.insert(CATALOG.name(pair.0, pair.1), pair), None, "{pair:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_name_is_acceptable_and_never_reads_as_another_pair(
            server in "[a-c_é .-]{0,70}",
            tool in "[a-c_語/-]{0,70}",
        ) {
            let name = CATALOG.name(&server, &tool);
            prop_assert!(name.len() <= 64 && name.chars().all(is_allowed));
            prop_assert!(CATALOG.read_plain(&name).is_none_or(|pair| pair == (&server, &tool)));
        }
    }
}
