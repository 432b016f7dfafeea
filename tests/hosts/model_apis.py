"""Reads the requests and writes the streamed replies of the four model APIs."""

import json
from dataclasses import dataclass
from typing import Any, Protocol

Json = dict[str, Any]

LAST_WORDS = "Finished."


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json


class Api(Protocol):
    # What the path of a request for the model's next turn contains.
    path: str

    def tools(self, request: Json) -> list[str]:
        """The names of all the tools on offer."""

    def result(self, request: Json, call: ToolCall) -> object:
        """What the host reports of the call, or None if the request does not have it."""

    def reply(self, call: ToolCall | None) -> list[Json]:
        """The events of a turn that makes the call, or that ends the conversation."""


class Messages:
    """Anthropic's."""

    path = "/v1/messages?"

    def tools(self, request: Json) -> list[str]:
        return [tool["name"] for tool in request.get("tools", [])]

    def result(self, request: Json, call: ToolCall) -> object:
        blocks = [block for it in request["messages"] if isinstance(it["content"], list) for block in it["content"]]
        return next((it["content"] for it in blocks if it.get("tool_use_id") == call.id), None)

    def reply(self, call: ToolCall | None) -> list[Json]:
        block: Json = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": LAST_WORDS}
        if call:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call.id if call else 'last'}", "type": "message", "role": "assistant", "model": "mock"}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    """OpenAI's newer one. A tool in a namespace is named NAMESPACE.TOOL here."""

    path = "/v1/responses"

    def tools(self, request: Json) -> list[str]:
        names = []
        for tool in request.get("tools", []):
            if tool["type"] == "namespace":
                names += [f"{tool['name']}.{member['name']}" for member in tool["tools"]]
            else:
                names.append(tool.get("name", tool["type"]))
        return names

    def result(self, request: Json, call: ToolCall) -> object:
        return next((it["output"] for it in request["input"] if it.get("call_id") == call.id and "output" in it), None)

    def reply(self, call: ToolCall | None) -> list[Json]:
        item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
        if call:
            namespace, _, name = call.name.rpartition(".")
            item = {"type": "function_call", "call_id": call.id, "namespace": namespace, "name": name}
            item["arguments"] = json.dumps(call.arguments)
        response = {"id": f"resp_{call.id if call else 'last'}"}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]


class ChatCompletions:
    """OpenAI's older one."""

    path = "/v1/chat/completions"

    def tools(self, request: Json) -> list[str]:
        return [tool["function"]["name"] for tool in request.get("tools", [])]

    def result(self, request: Json, call: ToolCall) -> object:
        return next((it["content"] for it in request["messages"] if it.get("tool_call_id") == call.id), None)

    def reply(self, call: ToolCall | None) -> list[Json]:
        delta: Json = {"content": LAST_WORDS}
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            delta = {"tool_calls": [{"index": 0, "id": call.id, "type": "function", "function": function}]}
        return [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]},
        ]


class GenerateContent:
    """Google's."""

    path = ":streamGenerateContent"

    def tools(self, request: Json) -> list[str]:
        return [it["name"] for group in request.get("tools", []) for it in group.get("functionDeclarations", [])]

    def result(self, request: Json, call: ToolCall) -> object:
        results = [part.get("functionResponse", {}) for it in request["contents"] for part in it["parts"]]
        return next((it["response"] for it in results if it.get("id", "").endswith(call.id)), None)

    def reply(self, call: ToolCall | None) -> list[Json]:
        part: Json = {"text": LAST_WORDS}
        if call:
            part = {"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
