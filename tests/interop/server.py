"""A small server on the official Python SDK, of either major version.

Usage: server.py [PORT]. With a port it serves Streamable HTTP, and otherwise stdio.
"""

import importlib
import importlib.metadata
import sys

HANDSHAKE_ONLY = importlib.metadata.version("mcp").startswith("1.")
PORT = int(sys.argv[1]) if len(sys.argv) > 1 else None

sdk = importlib.import_module("mcp.server")
if HANDSHAKE_ONLY:
    server = sdk.FastMCP("python", log_level="ERROR", port=PORT or 0)
else:
    server = sdk.MCPServer("python", log_level="ERROR")


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def motto() -> str:
    return "hold fast"


def greet(name: str) -> str:
    return f"Say hello to {name}."


server.tool()(add)
server.resource("note://motto")(motto)
server.prompt()(greet)

if PORT is None:
    server.run("stdio")
elif HANDSHAKE_ONLY:
    server.run("streamable-http")
else:
    server.run("streamable-http", port=PORT)
