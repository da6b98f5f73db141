"""A tool call in the same terms on every host: its kind, the files that it names, its result."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec

from statekernel.hooks.formats.hosts import AFTER_TOOL, Origin
from statekernel.hooks.projects import on_disk

ToolKind = Literal["shell", "read", "edit", "search", "mcp", "agent", "other"]

# No two hosts use one name for different kinds.
_TOOLS: dict[ToolKind, str] = {
    "shell": "Bash PowerShell Shell bash powershell run_in_terminal run_shell_command",
    "read": "Read read_file read_many_files view view_image",
    "edit": "Delete Edit MultiEdit NotebookEdit Write apply_patch create createFile create_file "
    "edit editFiles edit_notebook_file insert_edit_into_file multi_replace_string_in_file replace "
    "replace_string_in_file str_replace_editor write_file",
    "search": "Glob Grep LS file_search glob grep grep_search list_dir list_directory rg "
    "search_file_content semantic_search",
    "agent": "Agent Task invoke_agent runSubagent spawn_agent task",
}
_PATH_MEMBERS = (
    *("file_path", "notebook_path", "absolute_path", "dir_path", "path", "paths"),
    *("filePath", "filePaths", "dirPath", "files", "replacements"),
)
_PATCH_HEADER = r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)"
_RESULT_MEMBERS = (
    *("tool_response", "tool_result", "toolResult", "tool_output", "result_json", "output"),
    *("error", "error_message"),
)
_TEXT_MEMBERS = (
    *("llmContent", "text_result_for_llm", "textResultForLlm"),
    *("stdout", "stderr", "output", "content", "text", "file"),
)
_COPILOT_STATUS = r"<[^<>\n]* with exit code (-?\d+)>\s*\Z"
_GEMINI_STATUS = r"\n(Exit Code|Signal): \w+(?=(?:\n(?:Signal|Process Group PGID): \w+)*\Z)"


def tool_kind(origin: Origin, name: str | None) -> ToolKind | None:
    if name is None:
        return None
    if name.startswith(("mcp_", "MCP:")) or origin.native_event.endswith("MCPExecution"):
        return "mcp"
    if origin.host == "copilot" and "-" in name:  # It names them SERVER-TOOL.
        return "mcp"
    return next((kind for kind, names in _TOOLS.items() if name in names.split()), "other")


def tool_result(origin: Origin, raw: Mapping[str, Any]) -> Any:
    """What the tool gave, or the host's account of its failure."""
    if origin.event not in AFTER_TOOL:
        return None
    result = next((raw[member] for member in _RESULT_MEMBERS if member in raw), None)
    if isinstance(result, str) and ("tool_output" in raw or "result_json" in raw):
        with suppress(msgspec.DecodeError, RecursionError):  # Cursor sends JSON in a string.
            return msgspec.json.decode(result)
    return result


def result_text(result: Any) -> str | None:
    """The text in a result, or its JSON if it has none."""
    if result is None:
        return None
    texts = list(_texts(result, depth=4))
    return "\n".join(filter(None, texts)) if texts else msgspec.json.encode(result).decode()


def _texts(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    elif depth and isinstance(value, list | dict):
        for part in value if isinstance(value, list) else map(value.get, _TEXT_MEMBERS):
            yield from _texts(part, depth - 1)


def has_failed(origin: Origin, kind: ToolKind | None, result: Any) -> bool | None:
    if origin.event != "PostToolUse":
        return True if origin.event == "PostToolUseFailure" else None
    members = result if isinstance(result, dict) else {}
    if kind == "mcp" and members.get("isError") is True:
        return True
    if origin.host == "codex":
        if kind == "edit" and (status := re.match(r"Exit code: (\d+)\n", str(result))):
            return status[1] != "0"
        return False if kind == "mcp" and members else None
    if origin.host == "vscode":
        return None
    if origin.host == "claude" or kind != "shell":
        return False
    if origin.host == "cursor":
        status = members.get("exitCode")
        return status != 0 if isinstance(status, int) else None
    text = result_text(result) or ""
    if origin.host == "copilot":
        ending = re.search(_COPILOT_STATUS, text[-200:])
        return ending[1] != "0" if ending else None
    return _gemini_command_failed(text, str(members.get("returnDisplay")))


def _gemini_command_failed(text: str, printed: str) -> bool | None:
    """Gemini CLI adds a line to a failed command's output. A command can print one too."""
    if not text.startswith("Output: "):  # It was cancelled, or runs in the background.
        return None
    if ending := re.search(_GEMINI_STATUS, text[-200:]):
        return None if printed.rstrip().endswith(ending[0].strip()) else True
    return False


def named_paths(tool_input: dict[str, Any], cwd: str, worktree: str) -> tuple[str, ...]:
    real = (os.path.realpath(os.path.join(cwd, on_disk(name))) for name in file_names(tool_input))
    top = _in_stored_case(worktree)
    relative = (os.fsencode(os.path.relpath(_in_stored_case(path), top)) for path in real)
    return tuple(dict.fromkeys(path.decode(errors="replace") for path in relative))


def file_names(tool_input: dict[str, Any]) -> Iterator[str]:
    for member in _PATH_MEMBERS:
        value = tool_input.get(member)
        for each in value if isinstance(value, list) else [value]:
            name = each.get("filePath") if isinstance(each, dict) else each
            if isinstance(name, str) and name and "\0" not in name:
                yield name
    for member in ("command", "input", "patch"):
        patch = tool_input.get(member)
        if isinstance(patch, str) and "*** Begin Patch" in patch:
            yield from (name.strip() for name in re.findall(_PATCH_HEADER, patch.replace("\0", "")))


def _in_stored_case(path: str) -> str:
    """A disk that ignores case opens `.ENV` for `.env`, and `realpath` keeps the caller's case."""
    folder = "/"
    for name in path.split("/"):
        stored = name
        if name != name.swapcase() and os.path.lexists(os.path.join(folder, name.swapcase())):
            with suppress(OSError):
                alike = [each for each in os.listdir(folder) if each.casefold() == name.casefold()]
                if name not in alike and os.path.lexists(os.path.join(folder, name)):
                    stored = next(iter(alike), name)
        folder = os.path.join(folder, stored)
    return folder
