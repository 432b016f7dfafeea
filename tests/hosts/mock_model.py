"""A model on loopback that decides nothing: it queues each request, and sends the reply that it is given."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from threading import Thread

from model_apis import Api, Json, ToolCall


class MockModel(ThreadingHTTPServer):
    def __init__(self, api: Api, journal: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.api = api
        self.journal = journal
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: Queue[Json] = Queue()
        self.replies: Queue[ToolCall | None] = Queue()
        Thread(target=self.serve_forever, daemon=True).start()

    def take_turn(self, request: Json) -> list[Json]:
        with self.journal.open("a") as journal:
            print(json.dumps(request), file=journal)
        # A request with no tools is a chore of the host's, such as a title, and not part of the conversation.
        if not self.api.tools(request):
            return self.api.reply(None)
        self.requests.put(request)
        return self.api.reply(self.replies.get())

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: MockModel

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.api.path not in self.path:
            self.send_error(404)
            return
        events = self.server.take_turn(json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
