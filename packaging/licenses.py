"""Writes LICENSE-THIRD-PARTY: the licence texts of the crates that the command is built from.

Usage: python3 packaging/licenses.py

It covers every platform. maturin puts the file into the wheel, where npm/pack.py finds it.
"""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTICES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE")
# The platforms of .github/workflows/release.yml, whose processors all need the same crates.
TARGETS = ("x86_64-unknown-linux-musl", "aarch64-apple-darwin", "x86_64-pc-windows-msvc")


def cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked", "--features", "cli"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked() -> set[str]:
    """`name vVERSION` of each crate. Unlike the metadata, the tree leaves out what only tests use."""
    targets = [f"--target={target}" for target in TARGETS]
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", *targets)
    return {" ".join(line.split()[:2]) for line in tree.splitlines() if line}


def main() -> None:
    if len(sys.argv) != 1:
        sys.exit(__doc__)
    crates = linked()
    users: dict[str, list[str]] = {}
    for package in json.loads(cargo("metadata", "--format-version=1"))["packages"]:
        name = f"{package['name']} v{package['version']}"
        if name not in crates or package["source"] is None:
            continue
        files = sorted(Path(package["manifest_path"]).parent.rglob("*"))
        notices = [it for it in files if it.name.upper().startswith(NOTICES) and it.is_file()]
        texts = [it.read_text(encoding="utf-8").strip() for it in notices]
        for text in dict.fromkeys(texts or [f"{package['license']}; see {package['repository']}"]):
            users.setdefault(text, []).append(name)
    sections = (f"{'=' * 79}\n{', '.join(names)}\n\n{text}\n" for text, names in users.items())
    (ROOT / "LICENSE-THIRD-PARTY").write_text("\n".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
