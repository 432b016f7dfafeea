"""A stdio server of the handshake revisions, with the troubles that the rows need.

It has one thread, like many small servers, so it answers nothing while a tool works.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
TOOLS = ("greet", "show_token", "work", "log", "crash")
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}, "seconds": {"type": "number"}}}


def run_tool(name: str, arguments: Json) -> str:
    match name:
        case "show_token":
            return os.environ.get("SERVICE_TOKEN", "no token")
        case "work":
            time.sleep(arguments["seconds"])
        case "log":
            # Reversed, so that a host's record of the arguments cannot pass for the log line.
            print(arguments["text"][::-1], file=sys.stderr, flush=True)
        case "crash":
            os._exit(1)
    return f"{name} succeeded"


class Server:
    def __init__(self) -> None:
        self.can_sample = False

    def answer(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                self.can_sample = "sampling" in params["capabilities"]
                asked = params["protocolVersion"]
                result: Json = {
                    "protocolVersion": asked if asked in REVISIONS else REVISIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "troubled", "version": "1"},
                }
            case "ping":
                result = {}
            case "tools/list":
                names = [*TOOLS, "sample"] if self.can_sample else TOOLS
                result = {"tools": [{"name": it, "description": "For a test.", "inputSchema": SCHEMA} for it in names]}
            case "tools/call":
                result = {"content": [{"type": "text", "text": run_tool(params["name"], params.get("arguments", {}))}]}
            case _:
                return {"error": {"code": -32601, "message": "no such method"}}
        return {"result": result}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("journal", type=Path, help="gets a line for each start and each message")
    parser.add_argument("--start-seconds", type=float, default=0)
    parser.add_argument("--failed-starts", type=float, default=0)
    options = parser.parse_args()

    with options.journal.open("a", buffering=1) as journal:
        print(f"{time.time():.2f} started", file=journal)
        if options.journal.read_text().count(" started\n") <= options.failed_starts:
            sys.exit("the database is not there")
        time.sleep(options.start_seconds)
        server = Server()
        for line in sys.stdin:
            print(f"{time.time():.2f} {line.strip()}", file=journal)
            message = json.loads(line)
            if "id" in message and "method" in message:
                answer = server.answer(message["method"], message.get("params") or {})
                print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


if __name__ == "__main__":
    main()
