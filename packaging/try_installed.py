"""Uses the `mcp-tether` on the PATH as a person and a host would: `wrap`, `serve` and `status`.

Usage: python3 packaging/try_installed.py COMMAND_OF_THE_EVERYTHING_SERVER...

It writes `mcp.json` in the working directory. `scripts/package` runs it.
"""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

# Turns a hang into a failure.
LIMIT_SECONDS = 120


def run(*arguments: str) -> bytes:
    return subprocess.check_output(["mcp-tether", *arguments])


def send(serve: subprocess.Popen[bytes], **message: object) -> None:
    assert serve.stdin
    serve.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    serve.stdin.flush()


def ask(serve: subprocess.Popen[bytes], method: str, **params: object) -> dict[str, Any]:
    assert serve.stdout
    send(serve, id=method, method=method, params=params)
    replies = (it for it in map(json.loads, serve.stdout) if it.get("id") == method)
    return next(replies)["result"]


def act_as_host(entry: dict[str, Any]) -> None:
    # A graphical host's PATH leads to neither the command nor Node.
    environment = {"HOME": str(Path.home()), "PATH": "/nowhere"}
    command = [entry["command"], *entry["args"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as serve:
        host = {"name": "trial", "version": "1"}
        ask(serve, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=host)
        send(serve, method="notifications/initialized")
        result = ask(serve, "tools/call", name="echo", arguments={"message": "hi"})
        assert result["content"][0]["text"] == "Echo: hi", result

        (row,) = json.loads(run("status", "--json"))["servers"]
        assert (row["server"], row["host"], row["state"]) == ("everything", "trial", "connected"), row
        resident = Path(f"/proc/{serve.pid}/exe").resolve()
        assert resident.name == "mcp-tether", f"{resident} stays in front of the server"
    assert serve.returncode == 0, serve.returncode


def main() -> None:
    signal.alarm(LIMIT_SECONDS)
    assert not shutil.which("cargo") and not shutil.which("rustc"), "Rust is on the PATH"
    config = Path("mcp.json")
    original = json.dumps({"mcpServers": {"everything": {"command": sys.argv[1], "args": sys.argv[2:]}}})
    config.write_text(original)

    run("wrap", "--config", str(config))
    entry = json.loads(config.read_text())["mcpServers"]["everything"]
    act_as_host(entry)
    run("unwrap", "--config", str(config))
    assert config.read_text() == original
    print(f"wrap, serve and status work, with {entry['command']}")


if __name__ == "__main__":
    main()
