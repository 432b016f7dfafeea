"""Makes the npm packages from the wheels in a folder, so that both hold the same programs.

Usage: python3 packaging/npm/pack.py FOLDER

Each wheel gives a package for its platform, which can be installed alone. The package
`mcp-tether` is for a registry: it depends on all of those, and npm picks the one that fits.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CRATE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
THIRD_PARTY = "LICENSE-THIRD-PARTY"

# A part of a wheel's platform tag, and Node's word for it.
SYSTEMS = {"linux": "linux", "macosx": "darwin", "win_": "win32"}
PROCESSORS = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}


def node_word(words: dict[str, str], wheel: Path) -> str:
    tag = wheel.stem.rpartition("-")[2]
    for part, word in words.items():
        if part in tag:
            return word
    sys.exit(f"{wheel} is for an unknown platform")


def pack(manifest: dict[str, object], files: dict[str, bytes], folder: Path) -> None:
    shared = {key: CRATE[key] for key in ("version", "description", "keywords")}
    manifest = manifest | shared | {"license": f"({CRATE['license']})"}
    with tempfile.TemporaryDirectory() as directory:
        package = Path(directory)
        (package / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
        (package / "bin").mkdir()
        for name, contents in files.items():
            (package / name).write_bytes(contents)
            (package / name).chmod(0o755 if name.startswith("bin/") else 0o644)
        for document in ("README.md", "LICENSE-APACHE", "LICENSE-MIT"):
            shutil.copy(ROOT / document, package)
        command = ["npm", "pack", "--loglevel", "error", "--pack-destination", str(folder)]
        subprocess.run(command, cwd=package, check=True)


def pack_platform(wheel: Path) -> str:
    """Returns the package's name."""
    system, processor = node_word(SYSTEMS, wheel), node_word(PROCESSORS, wheel)
    name = f"mcp-tether-{system}-{processor}"
    file = "mcp-tether.exe" if system == "win32" else "mcp-tether"
    with zipfile.ZipFile(wheel) as archive:
        (member,) = (it for it in archive.namelist() if it.endswith(f".data/scripts/{file}"))
        (licences,) = (it for it in archive.namelist() if it.endswith(f"/{THIRD_PARTY}"))
        files = {f"bin/{file}": archive.read(member), THIRD_PARTY: archive.read(licences)}
    manifest: dict[str, object] = {
        "name": name,
        "os": [system],
        "cpu": [processor],
        "bin": {"mcp-tether": f"bin/{file}"},
        # Yarn would otherwise keep the program in an archive.
        "preferUnplugged": True,
    }
    pack(manifest, files, wheel.parent)
    return name


def pack_main(platforms: list[str], folder: Path) -> None:
    manifest: dict[str, object] = {
        "name": "mcp-tether",
        "bin": {"mcp-tether": "bin/mcp-tether"},
        "scripts": {"postinstall": "node install.cjs"},
        "engines": {"node": ">=16"},
        "optionalDependencies": dict.fromkeys(platforms, CRATE["version"]),
    }
    files = {name: (HERE / name).read_bytes() for name in ("install.cjs", "program.cjs")}
    pack(manifest, files | {"bin/mcp-tether": (HERE / "launch.cjs").read_bytes()}, folder)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).resolve()
    wheels = sorted(folder.glob(f"mcp_tether-{CRATE['version']}-*.whl"))
    if not wheels:
        sys.exit(f"{folder} holds no wheel of version {CRATE['version']}")
    pack_main([pack_platform(wheel) for wheel in wheels], folder)


if __name__ == "__main__":
    main()
