//! Generated files of each dialect and format, as people save them, come back byte for byte.

use std::fs;

use mcp_tether::config::Dialect;
use mcp_tether::config::wrap::{Direction, Editor, Outcome};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom, seq::SliceRandom};
use serde_json::{Value, json};

use super::{PROGRAM, edit, editor};

/// For each dialect and format. Files are slow under Wine.
const FILES: u64 = if cfg!(windows) { 3 } else { 24 };
const NAMES: &[&str] = &["files", "my notes", "données", "a.b"];
const PROGRAMS: &[&str] = &["npx", "./run.sh", r"C:\bin\node.exe", "${HOME}/bin/語", "a,b"];
const ARGUMENTS: &[&str] =
    &["-y", "--", "serve", "${TOKEN}", "two words", "", "# x", "// x", "it's \"so\"", "😀", "]"];

enum Tree {
    Word(&'static str),
    List(Vec<&'static str>),
    Map(Vec<(&'static str, Tree)>),
}

/// Makes each choice of content and layout from one seed.
struct Author {
    rng: StdRng,
    indent: &'static str,
}

impl Author {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.rng).unwrap()
    }

    fn flip(&mut self) -> bool {
        self.rng.random()
    }

    /// The file, and the command line of each of its servers.
    fn file(&mut self, dialect: Dialect) -> (Tree, Vec<Vec<&'static str>>) {
        let (mut servers, mut lines) = (Vec::new(), Vec::new());
        for name in &NAMES[..self.rng.random_range(1..=NAMES.len())] {
            let mut line = vec![self.pick(PROGRAMS)];
            // Zed's shell would expand the reference, so such an entry is left.
            if dialect == Dialect::Zed && line[0].contains('$') {
                line[0] = "npx";
            }
            line.extend((0..self.rng.random_range(0..4)).map(|_| self.pick(ARGUMENTS)));
            servers.push((*name, self.entry(dialect, &line)));
            lines.push(line);
        }
        let root = match dialect {
            Dialect::VsCode => "servers",
            Dialect::Zed => "context_servers",
            Dialect::Opencode | Dialect::Crush => "mcp",
            Dialect::Codex | Dialect::Hermes => "mcp_servers",
            Dialect::Goose => "extensions",
            _ => "mcpServers",
        };
        let mut settings = vec![("theme", Tree::Word("dark")), (root, Tree::Map(servers))];
        settings.shuffle(&mut self.rng);
        (Tree::Map(settings), lines)
    }

    fn entry(&mut self, dialect: Dialect, line: &[&'static str]) -> Tree {
        let nests = matches!(dialect, Dialect::Zed | Dialect::Cline) && self.flip();
        let mut fields = vec![("env", Tree::Map(vec![("KEY", Tree::Word("${KEY}"))]))];
        fields.push(match dialect {
            Dialect::Opencode => ("command", Tree::List(line.into())),
            Dialect::Goose => ("cmd", Tree::Word(line[0])),
            Dialect::Zed if nests => ("path", Tree::Word(line[0])),
            _ => ("command", Tree::Word(line[0])),
        });
        if dialect != Dialect::Opencode && (line.len() > 1 || self.flip()) {
            fields.push(("args", Tree::List(line[1..].into())));
        }
        fields.shuffle(&mut self.rng);
        let outer = if dialect == Dialect::Zed { "command" } else { "transport" };
        Tree::Map(if nests { vec![(outer, Tree::Map(fields))] } else { fields })
    }

    fn quoted(&mut self, word: &str, format: &str) -> String {
        if format != "json" && !word.contains('\'') && self.flip() {
            return format!("'{word}'");
        }
        json!(word).to_string()
    }

    /// Items between brackets or braces, on one line or on a line each.
    fn group(&mut self, ends: &str, items: Vec<String>, format: &str, depth: usize) -> String {
        let (open, close) = ends.split_at(1);
        let may_break = format == "json" || ends == "[]" && depth > 0;
        if !may_break || self.flip() {
            let (pad, comma) = (self.pick(&["", " "]), self.pick(&[", ", ",", " , "]));
            return format!("{open}{pad}{}{pad}{close}", items.join(comma));
        }
        let comments: &[_] =
            if format == "json" { &["", "", " // a, ]", " /* b */"] } else { &["", "", " # a, ]"] };
        let mut text = format!("{open}{}\n", self.pick(comments));
        for (index, item) in items.iter().enumerate() {
            let comma = if index + 1 < items.len() { "," } else { self.pick(&["", ","]) };
            let end = self.pick(comments).to_owned() + self.pick(&["\n", "\n", "\n\n"]);
            text += &format!("{}{item}{comma}{end}", self.indent.repeat(depth + 1));
        }
        text + &self.indent.repeat(depth) + close
    }

    /// A depth of 0 keeps a TOML or YAML value on one line.
    fn inline(&mut self, tree: &Tree, format: &str, depth: usize) -> String {
        match tree {
            Tree::Word(word) => self.quoted(word, format),
            Tree::List(words) => {
                let items = words.iter().map(|word| self.quoted(word, format)).collect();
                self.group("[]", items, format, depth)
            }
            Tree::Map(fields) => {
                let sign = if format == "toml" { self.pick(&[" = ", "="]) } else { ": " };
                let inner = if format == "json" { depth + 1 } else { 0 };
                let items = fields.iter().map(|(key, value)| {
                    format!("{}{sign}{}", json!(key), self.inline(value, format, inner))
                });
                let items = items.collect();
                self.group("{}", items, format, depth)
            }
        }
    }

    /// Gives the table's own lines, and the tables with a header that must follow them.
    fn toml(&mut self, fields: &[(&str, Tree)], path: &str, dotted: &str) -> (String, String) {
        let (mut lines, mut tables) = (String::new(), String::new());
        for (key, value) in fields {
            let is_bare = key.chars().all(|it| it.is_ascii_alphabetic() || it == '_');
            let key = if is_bare { key.to_string() } else { self.quoted(key, "toml") };
            let path = format!("{path}{key}");
            match (value, self.rng.random_range(0..4)) {
                (Tree::Map(fields), 0) => {
                    let inner = self.toml(fields, &format!("{path}."), &format!("{dotted}{key}."));
                    (lines, tables) = (lines + &inner.0, tables + &inner.1);
                }
                (Tree::Map(fields), 1 | 2) => {
                    let inner = self.toml(fields, &format!("{path}."), "");
                    tables += &format!("\n[{path}]\n{}{}", inner.0, inner.1);
                }
                _ => {
                    let (indent, comment) = (self.pick(&["", "\t"]), self.pick(&["", "  # why"]));
                    let value = self.inline(value, "toml", 1);
                    lines += &format!("{indent}{dotted}{key} = {value}{comment}\n");
                }
            }
        }
        (lines, tables)
    }

    fn yaml(&mut self, fields: &[(&str, Tree)], depth: usize) -> String {
        let margin = self.indent.repeat(depth);
        let mut text = String::new();
        for (key, value) in fields {
            let comment = self.pick(&["", "", "  # why"]);
            text += &format!("{margin}{key}:");
            text += &match (value, self.rng.random_range(0..4)) {
                (Tree::Map(fields), 1..) => format!("{comment}\n{}", self.yaml(fields, depth + 1)),
                (Tree::List(words), 2..) if !words.is_empty() => {
                    let lead = margin.clone() + self.pick(&["", self.indent]);
                    let items = words.iter().map(|it| format!("{lead}- {}\n", self.yaml_word(it)));
                    format!("{comment}\n{}", items.collect::<String>())
                }
                (Tree::Word(word), _) => format!(" {}{comment}\n", self.yaml_word(word)),
                _ => format!(" {}{comment}\n", self.inline(value, "yaml", depth + 1)),
            };
        }
        text
    }

    fn yaml_word(&mut self, word: &str) -> String {
        let needs_quotes = word.is_empty() || word.starts_with(['#', ']']);
        if needs_quotes || self.flip() { self.quoted(word, "yaml") } else { word.to_owned() }
    }

    fn text(&mut self, tree: &Tree, format: &str) -> String {
        let Tree::Map(fields) = tree else { unreachable!() };
        self.indent = self.pick(if format == "yaml" { &["  ", "    "] } else { &["  ", "\t"] });
        let text = match format {
            "json" => self.inline(tree, format, 0),
            "toml" => <[_; 2]>::from(self.toml(fields, "", "")).concat(),
            _ => self.yaml(fields, 0),
        };
        text.trim_end().to_owned() + self.pick(&["", "\n", "\n\n"])
    }

    fn saved(&mut self, text: &str) -> Vec<u8> {
        let ends: &[_] = [&["\n"][..], &["\r\n"], &["\n", "\r\n"]].choose(&mut self.rng).unwrap();
        let lines = text.split_inclusive('\n').map(|line| line.replace('\n', self.pick(ends)));
        let text: String = lines.collect();
        let marked = format!("\u{FEFF}{text}");
        match self.rng.random_range(0..4) {
            0 => text.into(),
            1 => marked.into(),
            2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

/// The words of an entry, wherever its dialect keeps them.
fn command_line(entry: &Value) -> Vec<&str> {
    let nested = [&entry["transport"], &entry["command"]].into_iter().find(|it| it.is_object());
    let holder = nested.unwrap_or(entry);
    let values = ["command", "cmd", "path", "args"].map(|key| &holder[key]);
    let words = values.into_iter().flat_map(|it| it.as_array().map_or(vec![it], Vec::from_iter));
    words.filter_map(Value::as_str).collect()
}

fn round_trip(dialect: Dialect, format: &str, seed: u64) {
    let mut author = Author { rng: StdRng::seed_from_u64(seed), indent: "" };
    let (tree, lines) = author.file(dialect);
    let text = author.text(&tree, format);
    let original = author.saved(&text);
    // In memory if possible, since each save waits for the disk.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let path = folder.path().join(format!("config.{format}"));
    fs::write(&path, &original).unwrap();
    let context = format!("{dialect}, seed {seed}:\n{text}");
    let [wrap, unwrap] = [Direction::Wrap, Direction::Unwrap]
        .map(editor)
        .map(|editor| Editor { loader: editor.loader.clone().dialect(dialect), ..editor });

    assert_eq!(edit(&path, &wrap), vec![Outcome::Wrapped; lines.len()], "{context}");
    let config = wrap.loader.load(&path).unwrap();
    for (name, line) in NAMES.iter().zip(&lines) {
        let expected = [&[PROGRAM, "serve", "--name", name, "--"], &line[..]].concat();
        assert_eq!(command_line(config.entry(name).unwrap().raw().unwrap()), expected, "{context}");
    }
    assert_eq!(edit(&path, &wrap), vec![Outcome::Unchanged; lines.len()], "{context}");
    if author.flip() {
        let with_flags = Editor { lazy: true, idle: Some("5m".into()), ..wrap };
        assert_eq!(edit(&path, &with_flags), vec![Outcome::Updated; lines.len()], "{context}");
    }
    assert_eq!(edit(&path, &unwrap), vec![Outcome::Unwrapped; lines.len()], "{context}");
    let result = fs::read(&path).unwrap();
    assert!(result == original, "{context}\nbecame\n{}", String::from_utf8_lossy(&result));
}

fn round_trips(format: &str) {
    for (dialect, first) in Dialect::ALL.iter().zip((0..).step_by(FILES as usize)) {
        (first..first + FILES).for_each(|seed| round_trip(*dialect, format, seed));
    }
}

#[test]
fn json_comes_back_byte_for_byte() {
    round_trips("json");
}

#[test]
fn toml_comes_back_byte_for_byte() {
    round_trips("toml");
}

#[test]
fn yaml_comes_back_byte_for_byte() {
    round_trips("yaml");
}
