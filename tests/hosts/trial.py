"""One row under one host, directly or through `serve`, in a folder of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty
from threading import Semaphore

from mock_model import MockModel
from model_apis import Json, ToolCall
from real_hosts import SERVER, Entry, Host

# How long a host may take over one step, beyond the time that a tool is told to work.
PATIENCE_SECONDS = 240

# Starting is what costs a host processor time, and its own timeouts run meanwhile. So few may start at once.
STARTING = Semaphore(len(os.sched_getaffinity(0)))


class DidNotRun(Exception):
    """The trial measured nothing."""


class HostRefused(DidNotRun):
    """The host exited because the server did not start. A row that expects this catches it."""


@dataclass(frozen=True)
class Setup:
    node_modules: Path
    mcp_tether: Path
    # The PATH of every host.
    path: str
    long_call_seconds: int


class Trial:
    def __init__(self, setup: Setup, host: Host, through_serve: bool, folder: Path) -> None:
        self.setup = setup
        self.host = host
        self.through_serve = through_serve
        self.folder = folder
        self.home = folder / "home"
        self.project = folder / "project"
        self.output = folder / "host.log"
        for it in (self.home, self.project, folder / "tmp"):
            it.mkdir()
        self.env = {"HOME": str(self.home), "TMPDIR": str(folder / "tmp"), "PATH": setup.path}
        self.model = MockModel(host.api, folder / "model.log")

    def configure(self, entry: Entry, *wrap_flags: str) -> None:
        """Gives the host its server. `wrap` is the only difference between the two trials of a cell."""
        self.env |= self.host.configure(self.home, self.project, self.model.url, entry)
        if self.through_serve and not re.search(rf"{SERVER} +wrapped", self.tether("wrap", "--all", *wrap_flags)):
            raise DidNotRun("`wrap --all` left the server as it was")

    def tether(self, *arguments: str) -> str:
        """Runs `mcp-tether` as the host's user would, in another terminal."""
        done = subprocess.run(
            [self.setup.mcp_tether, *arguments],
            cwd=self.home,
            env=self.env,
            capture_output=True,
            text=True,
            check=False,
            timeout=PATIENCE_SECONDS,
        )
        self.note(f"mcp-tether {' '.join(arguments)}: {done.stdout}{done.stderr}")
        if done.returncode:
            raise DidNotRun(f"`{arguments[0]}` exited with status {done.returncode}")
        return done.stdout

    @contextmanager
    def start_host(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        with self.output.open("ab") as output:
            process = subprocess.Popen(
                [self.setup.node_modules / self.host.program, *arguments],
                cwd=self.project,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def run_host(self, *arguments: str) -> str:
        """Runs a subcommand that needs no model, and returns all that the host has printed."""
        with STARTING, self.start_host(*arguments) as process:
            process.wait(PATIENCE_SECONDS)
        return self.output.read_text()

    @contextmanager
    def converse(self) -> Iterator["Conversation"]:
        with ExitStack() as stack:
            with STARTING:
                process = stack.enter_context(self.start_host(*self.host.headless))
                conversation = Conversation(self, process)
            yield conversation
            self.model.replies.put(None)
            process.wait(PATIENCE_SECONDS)

    def host_log_files(self) -> list[Path]:
        return [file for pattern in self.host.logs for file in self.home.glob(pattern)]

    def host_logs(self) -> str:
        return "".join(file.read_text(errors="replace") for file in [self.output, *self.host_log_files()])

    def keep_logs(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for file in [*self.folder.glob("*.log"), *self.host_log_files()]:
            shutil.copy(file, folder)

    def note(self, text: str) -> None:
        with (self.folder / "trial.log").open("a") as log:
            print(f"{time.time():.2f} {text}", file=log)


class Conversation:
    """The model's side. Except during `call`, the host is waiting for the model's next turn."""

    def __init__(self, trial: Trial, process: subprocess.Popen[bytes]) -> None:
        self.trial = trial
        self.host = trial.host
        self.process = process
        self.calls = 0
        trial.note("the host started")
        self.request = self.next_request(PATIENCE_SECONDS)
        trial.note(f"tools: {self.tools()}")

    def tools(self) -> list[str]:
        """The server's tools that the model is offered in this turn."""
        prefix = self.host.tool_prefix
        return [it.removeprefix(prefix) for it in self.host.api.tools(self.request) if it.startswith(prefix)]

    def call(self, tool: str, **arguments: str | int) -> str:
        """Returns what the host tells the model, as JSON. The tool need not be on offer."""
        self.calls += 1
        call = ToolCall(f"call_{self.calls:03}", self.host.tool_prefix + tool, arguments)
        self.trial.model.replies.put(call)
        self.request = self.next_request(PATIENCE_SECONDS + int(arguments.get("seconds", 0)))
        result = self.host.api.result(self.request, call)
        if result is None:
            raise DidNotRun(f"the host did not report the call of {tool}")
        text = json.dumps(result)
        self.trial.note(f"{tool}: {text}")
        return text

    def next_request(self, seconds: float) -> Json:
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            with suppress(Empty):
                return self.trial.model.requests.get(timeout=0.2)
            if time.monotonic() > deadline:
                raise DidNotRun(f"the model was not asked within {seconds} s")
        if self.host.refusal and self.host.refusal in self.trial.host_logs():
            raise HostRefused(self.host.refusal)
        raise DidNotRun(f"the host exited with status {self.process.returncode} and did not ask the model")
