"""The official Python client in front of server-everything, which it kills between rounds.

Usage: client.py MODE PID_FILE URL, or client.py MODE PID_FILE COMMAND ARGS...
MODE is `legacy` or `auto`. With `replicas` it is stateless, and does what needs no sticky routing.
"""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path

from mcp import Client, StdioServerParameters, types

MODE, PID_FILE, COMMAND, *ARGUMENTS = sys.argv[1:]


def kill_server() -> None:
    pid = Path(PID_FILE).read_text()
    os.kill(int(pid), signal.SIGKILL)
    while Path(PID_FILE).read_text() == pid:
        time.sleep(0.02)


async def fill_in(_context: object, _form: object) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def exercise(client: Client) -> None:
    assert "Echo: héllo ✓" in str(await client.call_tool("echo", {"message": "héllo ✓"}))
    assert "get-sum" in [tool.name for tool in (await client.list_tools()).tools]
    resources = (await client.list_resources()).resources
    assert len((await client.read_resource(resources[0].uri)).contents) == 1
    assert "Oslo" in str(await client.get_prompt("args-prompt", {"city": "Oslo"}))
    # On HTTP each stateless request is a host of its own, and a server that they share may ask none of them.
    if ARGUMENTS or MODE == "legacy":
        assert "Ada" in str(await client.call_tool("trigger-elicitation-request", {}))


async def main() -> None:
    server = StdioServerParameters(command=COMMAND, args=ARGUMENTS, env=dict(os.environ)) if ARGUMENTS else COMMAND
    async with Client(server, mode="legacy" if MODE == "legacy" else "auto", elicitation_callback=fill_in) as client:
        print(client.protocol_version)
        await exercise(client)
        await asyncio.to_thread(kill_server)
        await exercise(client)


asyncio.run(main())
