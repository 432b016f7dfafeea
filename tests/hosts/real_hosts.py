"""How to configure each host and run it headless, with its telemetry and update checks off.

Left alone, Claude Code and Codex begin their first turn after a second or two, with or without the server. They are
told to wait here, or the machine's load would decide each row.
"""

import json
import platform
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from model_apis import Api, ChatCompletions, GenerateContent, Json, Messages, Responses

SERVER = "subject"
PROMPT = "Use the tools."
DUMMY_KEY = "dummy"
# As npm spells it. The script runs no package's install step, which is what would link these binaries.
PLATFORM = "linux-arm64" if platform.machine() == "aarch64" else "linux-x64"


@dataclass(frozen=True)
class Entry:
    """The one server in a host's config."""

    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # Raises the host's own limit on a call, where that could be lower.
    call_seconds: int | None = None
    # Tools that a rule of the host's forbids.
    denied: tuple[str, ...] = ()

    def as_json(self) -> Json:
        return {"command": self.command[0], "args": self.command[1:], "env": self.env}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Host(ABC):
    title: str
    api: Api
    # Under node_modules.
    program: str
    # The arguments for one conversation.
    headless: tuple[str, ...]
    # What the model sees before the name of each of the server's tools.
    tool_prefix: str
    # Patterns for the host's own log files, under its home.
    logs: tuple[str, ...] = ()
    gives_roots = True
    # The words of `mcp list` for a server that works and one that does not, if that command starts servers.
    status_words: tuple[str, str] | None
    # What the host prints if it exits because the server did not start.
    refusal: str | None = None

    @abstractmethod
    def configure(self, home: Path, project: Path, model_url: str, entry: Entry) -> dict[str, str]:
        """Writes the config, and returns the variables that the host needs."""


class ClaudeCode(Host):
    title = "Claude Code"
    api = Messages()
    program = f"@anthropic-ai/claude-code-{PLATFORM}/claude"
    headless = ("--print", PROMPT, "--allowed-tools", f"mcp__{SERVER}", "--debug")
    tool_prefix = f"mcp__{SERVER}__"
    logs = (".claude/debug/*.txt", ".cache/claude-cli-nodejs/*/mcp-logs-*/*")
    status_words = ("Connected", "Failed to connect")

    def configure(self, home: Path, project: Path, model_url: str, entry: Entry) -> dict[str, str]:
        # `mcp list` starts no server in a folder that is not trusted.
        config = {"mcpServers": {SERVER: entry.as_json()}, "projects": {str(project): {"hasTrustDialogAccepted": True}}}
        write(home / ".claude.json", json.dumps(config))
        permissions = {"deny": [self.tool_prefix + it for it in entry.denied]}
        write(home / ".claude/settings.json", json.dumps({"permissions": permissions}))
        return {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "60000",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            # Or the request leaves out the server's tools until the model searches for them.
            "ENABLE_TOOL_SEARCH": "false",
        }


class Codex(Host):
    title = "Codex"
    api = Responses()
    program = ".bin/codex"
    headless = ("exec", "--strict-config", "--skip-git-repo-check", PROMPT)
    tool_prefix = f"mcp__{SERVER}."
    gives_roots = False
    status_words = None
    refusal = "required MCP servers failed to initialize"

    def configure(self, home: Path, project: Path, model_url: str, entry: Entry) -> dict[str, str]:
        env = ", ".join(f"{name} = {json.dumps(value)}" for name, value in entry.env.items())
        config = f"""
            model = "mock"
            model_provider = "mock"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false

            [features]
            apps = false
            plugins = false
            daemon_auto_start = false
            daemon_updates = false
            shell_snapshot = false

            [model_providers.mock]
            name = "mock"
            base_url = "{model_url}/v1"
            env_key = "MOCK_KEY"

            [mcp_servers.{SERVER}]
            command = {json.dumps(entry.command[0])}
            args = {json.dumps(entry.command[1:])}
            env = {{ {env} }}
            required = true
            disabled_tools = {json.dumps(entry.denied)}
            default_tools_approval_mode = "approve"
            {f"tool_timeout_sec = {entry.call_seconds}" if entry.call_seconds else ""}
        """
        write(home / ".codex/config.toml", config)
        # It logs a server's stderr at this level.
        return {"MOCK_KEY": DUMMY_KEY, "RUST_LOG": "error,codex_rmcp_client=info"}


class GeminiCli(Host):
    title = "Gemini CLI"
    api = GenerateContent()
    program = ".bin/gemini"
    headless = ("--prompt", PROMPT, "--model", "gemini-2.5-flash", "--debug")
    tool_prefix = f"mcp_{SERVER}_"
    status_words = ("Connected", "Disconnected")

    def configure(self, home: Path, project: Path, model_url: str, entry: Entry) -> dict[str, str]:
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            # Some rows repeat a call on purpose.
            "model": {"disableLoopDetection": True},
            "tools": {"useRipgrep": False},
            "mcpServers": {SERVER: {**entry.as_json(), "trust": True, "excludeTools": entry.denied}},
        }
        write(home / ".gemini/settings.json", json.dumps(settings))
        return {
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_API_KEY": DUMMY_KEY,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }


class Opencode(Host):
    title = "opencode"
    api = ChatCompletions()
    program = f"opencode-{PLATFORM}/bin/opencode"
    headless = ("run", "--title", "Trial", "--log-level", "DEBUG", PROMPT)
    tool_prefix = f"{SERVER}_"
    logs = (".local/share/opencode/log/*",)
    status_words = ("connected", "failed")

    def configure(self, home: Path, project: Path, model_url: str, entry: Entry) -> dict[str, str]:
        options = {"baseURL": f"{model_url}/v1", "apiKey": DUMMY_KEY}
        timeout = {"timeout": entry.call_seconds * 1000} if entry.call_seconds else {}
        config = {
            "model": "mock/mock",
            "provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": {}}}},
            "enabled_providers": ["mock"],
            "share": "disabled",
            "snapshot": False,
            # Some rows repeat a call on purpose.
            "permission": {"doom_loop": "allow"} | {self.tool_prefix + it: "deny" for it in entry.denied},
            "mcp": {SERVER: {"type": "local", "command": entry.command, "environment": entry.env, **timeout}},
        }
        write(home / ".config/opencode/opencode.json", json.dumps(config))
        switched_off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        # Offline, or it tries to install its plugin library at each first start.
        return {f"OPENCODE_DISABLE_{it}": "1" for it in switched_off} | {"OPENCODE_PURE": "1", "npm_config_offline": "true"}


HOSTS: dict[str, Host] = {"claude": ClaudeCode(), "codex": Codex(), "gemini": GeminiCli(), "opencode": Opencode()}
