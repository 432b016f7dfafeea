"""The rows of the table. Each plays one trial, and says how it went for the host's user."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from real_hosts import SERVER, Entry
from trial import Conversation, DidNotRun, HostRefused, Trial

SLOW_START_SECONDS = 20
CRASHES = 7
RESTARTS = 3
# Not every host reaps a dead server at once.
REAPING_SECONDS = 2
# A real model is slower than the mock, whose first call could overtake the roots even directly.
ROOTS_SECONDS = 2
UNUSED_SECONDS = 5


class Grade(IntEnum):
    # A wrong answer, such as "connected" or "access denied", is worse than a plain failure.
    MISLEADING = 0
    BAD = 1
    LATE = 2
    GOOD = 3


@dataclass(frozen=True)
class Outcome:
    grade: Grade
    words: str


@dataclass(frozen=True)
class Row:
    title: str
    play: Callable[[Trial], Outcome]
    # Every host manages this directly. If one does not, the row is broken and its comparison says nothing.
    good_directly: bool = False
    # What `serve` is for. To fail as the host does by itself is not enough.
    good_through_serve: bool = False
    # It uses a command that only `serve` answers, so it has no direct trial.
    only_through_serve: bool = False


def good_if(condition: bool, good: str, bad: str) -> Outcome:
    return Outcome(Grade.GOOD, good) if condition else Outcome(Grade.BAD, bad)


def troubled(trial: Trial, *options: str) -> list[str]:
    server = Path(__file__).with_name("troubled_server.py")
    return [sys.executable, str(server), str(trial.folder / "server.log"), *options]


def killable(trial: Trial, command: list[str]) -> list[str]:
    return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(trial.folder / "server.pid"), *command]


def server_pid(trial: Trial) -> int:
    return int((trial.folder / "server.pid").read_text())


def starts(trial: Trial) -> int:
    journal = trial.folder / "server.log"
    return journal.read_text().count(" started\n") if journal.exists() else 0


def kill_server(trial: Trial) -> None:
    pid = server_pid(trial)
    os.kill(pid, signal.SIGKILL)
    trial.note("killed the server")
    # A call that reached the dying process would rightly fail, so wait until its parent has seen it go.
    deadline = time.monotonic() + REAPING_SECONDS
    while Path(f"/proc/{pid}").exists() and time.monotonic() < deadline:
        time.sleep(0.05)


def greets(talk: Conversation) -> bool:
    return "greet" in talk.tools() and "greet succeeded" in talk.call("greet")


def expect_working(talk: Conversation) -> None:
    if not greets(talk):
        raise DidNotRun("the server did not work before its trouble began")


def token(trial: Trial) -> Outcome:
    trial.configure(Entry(troubled(trial), env={"SERVICE_TOKEN": "open-sesame"}))
    with trial.converse() as talk:
        expect_working(talk)
        return good_if("open-sesame" in talk.call("show_token"), "gets it", "does not")


def shown_status(trial: Trial, command: list[str]) -> Outcome:
    trial.configure(Entry(command))
    if trial.host.status_words is None:
        try:
            with trial.converse():
                return Outcome(Grade.MISLEADING, "goes on")
        except HostRefused:
            return Outcome(Grade.GOOD, "aborts")
    connected, failed = trial.host.status_words
    lines = [line for line in trial.run_host("mcp", "list").splitlines() if SERVER in line]
    if any(failed in line for line in lines):
        return Outcome(Grade.GOOD, "failed")
    if any(connected in line for line in lines):
        return Outcome(Grade.MISLEADING, '"connected"')
    raise DidNotRun("the host showed no status")


def missing(trial: Trial) -> Outcome:
    return shown_status(trial, [str(trial.folder / "no-such-program")])


def exits(trial: Trial) -> Outcome:
    outcome = shown_status(trial, troubled(trial, "--failed-starts", "inf"))
    expect_started(trial)
    return outcome


def expect_started(trial: Trial) -> None:
    if not starts(trial):
        raise DidNotRun("the server was never started")


def tools_arrive(trial: Trial, *options: str) -> Outcome:
    trial.configure(Entry(troubled(trial, *options)))
    try:
        with trial.converse() as talk:
            if greets(talk):
                return Outcome(Grade.GOOD, "works")
            time.sleep(SLOW_START_SECONDS + 5)
            # Only a new turn shows whether the host has the tools by now.
            talk.call("greet")
            return Outcome(Grade.LATE, "tools come late") if greets(talk) else Outcome(Grade.BAD, "no tools")
    except HostRefused:
        return Outcome(Grade.BAD, "aborts")
    finally:
        expect_started(trial)


def slow(trial: Trial) -> Outcome:
    return tools_arrive(trial, "--start-seconds", str(SLOW_START_SECONDS))


def fails_once(trial: Trial) -> Outcome:
    return tools_arrive(trial, "--failed-starts", "1")


def configure_filesystem(trial: Trial) -> None:
    (trial.project / "notes.txt").write_text("the project's notes")
    # Where the host has roots, they are the only way into the project.
    allowed = trial.home if trial.host.gives_roots else trial.project
    server = trial.setup.node_modules / ".bin/mcp-server-filesystem"
    trial.configure(Entry(killable(trial, [str(server), str(allowed)])))


def read_project(trial: Trial, talk: Conversation) -> Outcome:
    result = talk.call("read_text_file", path=str(trial.project / "notes.txt"))
    if "Access denied" in result:
        return Outcome(Grade.MISLEADING, "denied")
    return good_if("the project's notes" in result, "reads", "lost")


def filesystem(trial: Trial) -> Outcome:
    configure_filesystem(trial)
    with trial.converse() as talk:
        time.sleep(ROOTS_SECONDS)
        return read_project(trial, talk)


def filesystem_restarted(trial: Trial) -> Outcome:
    configure_filesystem(trial)
    with trial.converse() as talk:
        time.sleep(ROOTS_SECONDS)
        outcome = read_project(trial, talk)
        # The call races with the roots, so one success proves little.
        for _ in range(RESTARTS):
            if outcome.grade == Grade.GOOD:
                kill_server(trial)
                outcome = read_project(trial, talk)
        return outcome


def crashing_tool(trial: Trial) -> Outcome:
    trial.configure(Entry(troubled(trial)))
    with trial.converse() as talk:
        expect_working(talk)
        for _ in range(CRASHES):
            talk.call("crash")
        return good_if(greets(talk), "others work", "lost")


def long_call(trial: Trial) -> Outcome:
    seconds = trial.setup.long_call_seconds
    trial.configure(Entry(troubled(trial), call_seconds=seconds + 60))
    with trial.converse() as talk:
        expect_working(talk)
        return good_if("work succeeded" in talk.call("work", seconds=seconds), "succeeds", "cut")


def sampling(trial: Trial) -> Outcome:
    trial.configure(Entry(troubled(trial)))
    with trial.converse() as talk:
        expect_working(talk)
        # None of the hosts can sample, which `good_directly` checks.
        return good_if("sample" not in talk.tools(), "not offered", "offered")


def stderr(trial: Trial) -> Outcome:
    line = "a line for the log"
    trial.configure(Entry(troubled(trial)))
    with trial.converse() as talk:
        expect_working(talk)
        talk.call("log", text=line[::-1])
        # Another turn, so that the line does not race with the host's exit.
        talk.call("work", seconds=1)
    return good_if(line in trial.host_logs(), "kept", "dropped")


def killed(trial: Trial) -> Outcome:
    trial.configure(Entry(killable(trial, troubled(trial))))
    with trial.converse() as talk:
        expect_working(talk)
        kill_server(trial)
        return good_if(greets(talk), "next call works", "lost")


def denied(trial: Trial) -> Outcome:
    trial.configure(Entry(troubled(trial), denied=("show_token",)))
    with trial.converse() as talk:
        expect_working(talk)
        talk.call("show_token")
    return good_if("show_token" not in (trial.folder / "server.log").read_text(), "blocked", "runs")


def status_and_restart(trial: Trial) -> Outcome:
    trial.configure(Entry(killable(trial, troubled(trial))))

    def shown(restarts: int) -> bool:
        servers = json.loads(trial.tether("status", "--json"))["servers"]
        expected = {"server": SERVER, "state": "connected", "pid": server_pid(trial), "restarts": restarts}
        return any(it["host"] and expected.items() <= it.items() for it in servers)

    with trial.converse() as talk:
        expect_working(talk)
        if not shown(restarts=0):
            return Outcome(Grade.BAD, "not shown")
        old = server_pid(trial)
        trial.tether("restart", SERVER)
        if server_pid(trial) == old or not shown(restarts=1):
            return Outcome(Grade.MISLEADING, "not restarted")
        return good_if(greets(talk), "next call works", "lost")


def unused(trial: Trial) -> Outcome:
    trial.configure(Entry(troubled(trial)), "--lazy")
    with trial.converse() as talk:
        expect_working(talk)
    before = starts(trial)
    with trial.converse() as talk:
        # For whatever the host asks of a server in the background.
        time.sleep(UNUSED_SECONDS)
        started = starts(trial) > before
        if not greets(talk):
            return Outcome(Grade.MISLEADING, "lost")
        return good_if(not started, "starts at the first call", "starts at once")


ROWS = {
    "token": Row("Needs a token from the entry's `env`", token, good_directly=True),
    "missing": Row("Is not installed", missing, good_directly=True),
    "exits": Row("Exits at every start", exits, good_directly=True),
    "slow": Row(f"Takes {SLOW_START_SECONDS} s to start", slow, good_directly=True),
    "fails-once": Row("Fails its first start", fails_once, good_through_serve=True),
    "filesystem": Row("Is the official filesystem server", filesystem, good_directly=True),
    "filesystem-restarted": Row("Is that server, just killed", filesystem_restarted, good_through_serve=True),
    "crashing-tool": Row(f"Has a tool that crashes it, called {CRASHES} times", crashing_tool, good_through_serve=True),
    "long-call": Row("Works silently for {long_call_seconds} s", long_call, good_directly=True),
    "sampling": Row("Has a tool only for hosts that can sample", sampling, good_directly=True),
    "stderr": Row("Logs on stderr", stderr),
    "killed": Row("Is killed between calls", killed, good_through_serve=True),
    "denied": Row("Has a tool that a rule of the host denies", denied, good_directly=True),
    "restart": Row(
        "Is found by `status`, then given `restart`", status_and_restart, good_through_serve=True, only_through_serve=True
    ),
    "lazy": Row("Is wrapped with `--lazy`, in a second session", unused, good_through_serve=True),
}
