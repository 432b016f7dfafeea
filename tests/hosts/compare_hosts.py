"""Plays each row under each host, directly and through `serve`, and prints the table. `scripts/hosts` runs this.

A row (rows.py) scripts a trial (trial.py), in which a real host (real_hosts.py) has one server and talks to a mock model
(mock_model.py, model_apis.py). The model makes the calls that the row asks for, and the row grades what comes back.
"""

import argparse
import os
import shutil
import signal
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import TimeoutExpired

from real_hosts import HOSTS
from rows import ROWS, Grade, Outcome, Row
from trial import DidNotRun, Setup, Trial
from unused_servers import compare_memory

# More than there are cores, since a trial mostly waits once its host has started.
TRIALS_AT_ONCE = 16


@dataclass(frozen=True)
class Cell:
    """A trial that measured nothing has its exception in place of an outcome."""

    row: Row
    direct: Outcome | Exception
    served: Outcome | Exception

    def fault(self) -> str | None:
        if isinstance(self.direct, Exception) or isinstance(self.served, Exception):
            return "error"
        if self.row.good_directly and self.direct.grade < Grade.GOOD:
            return "error: it should work directly"
        if self.served.grade < self.direct.grade:
            return "worse"
        if self.row.good_through_serve and self.served.grade < Grade.GOOD:
            return "not rescued"
        return None

    def __str__(self) -> str:
        words = " / ".join(it.words if isinstance(it, Outcome) else "did not run" for it in (self.direct, self.served))
        return f"**{words} ({self.fault()})**" if self.fault() else words


def play(setup: Setup, kept: Path, row: str, host: str, through_serve: bool) -> Outcome | Exception:
    if ROWS[row].only_through_serve and not through_serve:
        return Outcome(Grade.BAD, "n/a")
    name = f"{row}.{host}.{'serve' if through_serve else 'direct'}"
    outcome: Outcome | Exception
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        trial = Trial(setup, HOSTS[host], through_serve, Path(folder).resolve())
        try:
            outcome = ROWS[row].play(trial)
        except (DidNotRun, OSError, TimeoutExpired) as error:
            outcome = error
        trial.model.close()
        shutil.rmtree(kept / name, ignore_errors=True)
        trial.keep_logs(kept / name)
    words = outcome.words if isinstance(outcome, Outcome) else repr(outcome)
    sys.stderr.write(f"{name}: {words}\n")
    return outcome


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/hosts")
    names = [*HOSTS, *ROWS, "memory"]
    parser.add_argument("names", nargs="*", default=names, metavar="HOST|ROW|memory", help=f"default: {' '.join(names)}")
    # Past 60 s, which is a common default timeout. A higher limit shows only in a longer run.
    parser.add_argument("--long-call", type=int, default=70, metavar="SECONDS", help="default: %(default)s")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no such host or row: {', '.join(sorted(unknown))}")
    return options


def compare_hosts(setup: Setup, logs: Path, names: list[str]) -> bool:
    """Prints the table, and says whether every cell holds."""
    hosts = [it for it in HOSTS if it in names] or list(HOSTS)
    rows = [it for it in ROWS if it in names] or list(ROWS)
    with ThreadPoolExecutor(TRIALS_AT_ONCE) as pool:
        trials = {
            (row, host): [pool.submit(play, setup, logs, row, host, served) for served in (False, True)]
            for row in rows
            for host in hosts
        }
    cells = {key: Cell(ROWS[key[0]], direct.result(), served.result()) for key, (direct, served) in trials.items()}

    table = [["The server (direct / through `serve`)", *(HOSTS[host].title for host in hosts)], ["---"] * (len(hosts) + 1)]
    for row in rows:
        table.append([ROWS[row].title.format(**vars(setup)), *(str(cells[row, host]) for host in hosts)])
    for line in table:
        print(f"| {' | '.join(line)} |")
    faults = sum(cell.fault() is not None for cell in cells.values())
    print(f"{faults} of {len(cells)} cells failed; the logs are in {logs}", file=sys.stderr)
    return not faults


def main() -> int:
    options = parse_arguments()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        print("the hosts must have no network but loopback: run scripts/hosts", file=sys.stderr)
        return 2
    # Do not wait for the trials: the end of this process ends the namespace, and every host with it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    work = Path(os.environ["HOSTS_DIR"])
    setup = Setup(work / "npm/node_modules", Path(os.environ["MCP_TETHER"]), os.environ["PATH"], options.long_call)

    held = True
    # First, so that no process that a real host leaves behind shares pages with the servers.
    if "memory" in options.names:
        held &= compare_memory(setup, work / "python/bin")
        print(flush=True)
    if set(options.names) != {"memory"}:
        held &= compare_hosts(setup, work / "logs", options.names)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
