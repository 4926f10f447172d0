"""The hooks that scenarios can name. Both CLIs take them in this form, though Codex has fewer events."""

import json
from pathlib import Path
from typing import NamedTuple

from canary.replies import Json


def _hook(command: str, *events: str, **options: object) -> Json:
    return {event: [{"hooks": [{"type": "command", "command": command, **options}]}] for event in events}


# An answer of "Draft GATE." stands at that gate, and is then turned down.
_REVIEW = (
    r"""gate=$(sed -n 's/.*"last_assistant_message":"Draft \([a-z0-9]*\).*/\1/p'); [ -z "$gate" ] && exit 0; """
    """hold "$gate"; echo 'Try again.' >&2; exit 2"""
)

HOOKS = {
    "halt": _hook("""! grep -q 'echo halt' || echo '{"continue": false, "stopReason": "Halted."}'""", "PostToolUse"),
    "halt-at-end": _hook("""echo '{"continue": false, "stopReason": "Halted."}'""", "SubagentStop"),
    "refuse": _hook("! grep -q '@@refused' || { echo 'Not that.' >&2; exit 2; }", "UserPromptSubmit"),
    "defer": _hook(
        """echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}}'""",
        "PreToolUse",
    ),
    "never-content": _hook("echo 'Try again.' >&2; exit 2", "Stop"),
    "hold-compaction": _hook("hold compaction", "PreCompact"),
    "record": _hook('cat > "$(mktemp "$HOME/fired.XXXXXX")"', "Stop", "SubagentStop"),
    "review": _hook(_REVIEW, "Stop", "SubagentStop"),
    "review-later": _hook(_REVIEW, "Stop", asyncRewake=True),
}


def hooks_named(names: tuple[str, ...]) -> Json:
    """The value of the setting `hooks`."""
    setting: Json = {}
    for name in names:
        for event, groups in HOOKS[name].items():
            setting[event] = [*setting.get(event, []), *groups]
    return setting


class Firing(NamedTuple):
    time: float
    agent_id: str | None
    """None for the session's own `Stop`."""


def firings(home: Path) -> list[Firing]:
    """Each time that the hook `record` ran. One that was killed before it had read its input does not count."""
    kept = (path for path in home.glob("fired.*") if path.stat().st_size)
    return [Firing(path.stat().st_mtime, json.loads(path.read_text()).get("agent_id")) for path in kept]
