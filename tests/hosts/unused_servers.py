"""Measures how much memory `wrap --lazy` saves hosts that each use one of their five servers.

The hosts are scripted, so that every other process here is a server or one of ours.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Timer

from model_apis import Json
from real_hosts import write
from trial import PATIENCE_SECONDS, DidNotRun, Setup

HOSTS = 8
TARGET = 0.3
# Node gives back the memory of its start only after it has been idle for a while.
SETTLING_SECONDS = 30

THOUGHT = {"thought": "Begin.", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False}
# Each server's command, and the call that uses it. With no `npx` or `uvx` in front, there is less to save.
SERVERS: dict[str, tuple[list[str], Json]] = {
    "filesystem": (["mcp-server-filesystem", "."], {"name": "list_directory", "arguments": {"path": "."}}),
    "git": (["mcp-server-git"], {"name": "git_status", "arguments": {"repo_path": "."}}),
    "memory": (["mcp-server-memory"], {"name": "read_graph", "arguments": {}}),
    "time": (["mcp-server-time"], {"name": "get_current_time", "arguments": {"timezone": "UTC"}}),
    "thinking": (["mcp-server-sequential-thinking"], {"name": "sequentialthinking", "arguments": THOUGHT}),
}


class Connection:
    """A scripted host's session with one server. It opens as Claude Code does, less the `server/discover`."""

    def __init__(self, entry: Json, project: Path, env: dict[str, str]) -> None:
        self.project = project
        self.requests = 0
        with (project.parent / "stderr.log").open("ab") as log:
            command = [entry["command"], *entry["args"]]
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(command, cwd=project, env=env, stdin=pipe, stdout=pipe, stderr=log)
        client = {"name": "scripted", "version": "1"}
        opening = {"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}, "clientInfo": client}
        offered = self.request("initialize", opening)["capabilities"]
        self.send(method="notifications/initialized")
        self.lists = [self.request(f"{it}/list", {}) for it in ("tools", "prompts", "resources") if it in offered]

    def send(self, **message: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method: str, params: Json) -> Json:
        assert self.process.stdout
        self.requests += 1
        self.send(id=self.requests, method=method, params=params)
        deadline = Timer(PATIENCE_SECONDS, self.process.kill)
        deadline.start()
        try:
            for message in map(json.loads, self.process.stdout):
                if message.get("method") == "roots/list":
                    self.send(id=message["id"], result={"roots": [{"uri": self.project.as_uri()}]})
                elif "method" not in message:
                    if "error" in message or message["result"].get("isError"):
                        raise DidNotRun(f"{self.process.args!r} answered {method} with {message}")
                    return message["result"]
        finally:
            deadline.cancel()
        raise DidNotRun(f"{self.process.args!r} did not answer {method}")

    def close(self) -> None:
        self.process.communicate(timeout=PATIENCE_SECONDS)


def processes() -> set[Path]:
    """All in the namespace, since a watchdog need not be a descendant of its host."""
    return set(Path("/proc").glob("[0-9]*"))


def settled_mib(others: set[Path]) -> float:
    """Sums the PSS of all processes but these, and gives each program's part on stderr."""
    time.sleep(SETTLING_SECONDS)
    programs = defaultdict(list)
    for process in processes() - others:
        kib = int((process / "smaps_rollup").read_text().split("\nPss:")[1].split()[0])
        programs[(process / "exe").readlink().name].append(kib / 1024)
    print(", ".join(f"{len(it)} of {name}: {sum(it):.0f} MiB" for name, it in sorted(programs.items())), file=sys.stderr)
    return sum(map(sum, programs.values()))


@contextmanager
def running_hosts(config: Path, projects: list[Path], env: dict[str, str]) -> Iterator[object]:
    """Gives the lists that the hosts got, once each has made its call."""
    entries = json.loads(config.read_text())["mcpServers"]
    with ExitStack() as stack:

        def run_host(number: int) -> object:
            connections = {name: Connection(entry, projects[number], env) for name, entry in entries.items()}
            for connection in connections.values():
                stack.callback(connection.close)
            used = list(SERVERS)[number % len(SERVERS)]
            connections[used].request("tools/call", SERVERS[used][1])
            return [it.lists for it in connections.values()]

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            lists = list(pool.map(run_host, range(HOSTS)))
        yield lists


def compare_memory(setup: Setup, python_servers: Path) -> bool:
    """Prints the figures, and says whether they meet the target."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        env = {"HOME": str(home), "PATH": f"{setup.node_modules / '.bin'}:{python_servers}:{setup.path}"}
        projects = [home / f"project-{number}" for number in range(HOSTS)]
        for project in projects:
            subprocess.run(["git", "init", "--quiet", project], env=env, check=True)
        config = home / ".claude.json"
        entries = {name: {"command": command[0], "args": command[1:]} for name, (command, _) in SERVERS.items()}
        write(config, json.dumps({"mcpServers": entries}))

        others = processes()
        with running_hosts(config, projects, env) as expected:
            unwrapped = settled_mib(others)
        subprocess.run([setup.mcp_tether, "wrap", "--all", "--lazy"], cwd=home, env=env, stdout=sys.stderr, check=True)
        # A lazy server answers from its last run, so it needs one.
        with running_hosts(config, projects, env):
            pass
        with running_hosts(config, projects, env) as lists:
            wrapped = settled_mib(others)
    if lists != expected:
        raise DidNotRun("the hosts got other lists from the wrapped servers")
    ratio = wrapped / unwrapped
    print(f"| {HOSTS} scripted hosts, each using 1 of its {len(SERVERS)} servers | Unwrapped | `--lazy` | Result | Target |")
    print("| --- | --- | --- | --- | --- |")
    target = f"At most {TARGET:.0%}{'' if ratio <= TARGET else ': **missed**'}"
    print(f"| PSS of the servers and `mcp-tether`: MiB | {unwrapped:.0f} | {wrapped:.0f} | {ratio:.1%} | {target} |")
    return ratio <= TARGET
