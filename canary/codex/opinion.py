"""What Codex itself says, as a second opinion on what subwatch said."""

from canary.codex.modes import Exec
from canary.judge import Faults
from canary.play import Play

TURN_STATUSES = {"completed": ("success", "incomplete"), "failed": ("error",), "interrupted": ("stopped",)}
"""The outcomes that each of Codex's words for a turn allows. It calls a turn with no answer complete."""


def second_opinion(play: Play) -> Faults:
    """Codex speaks only of a thread's own turns, so it is asked about stretches in which no other work ran."""
    if play.scenario.script.keys() & {getattr(truth.step, "part", None) for truth in play.truths}:
        return
    for cli in play.box.clis:
        endings = [live for truth, live in play.pairs(None) if truth.cli is cli]
        if not endings or len(endings) != len(cli.results):
            continue
        for ending, result in zip(endings, cli.results, strict=True):
            status = result["type"].removeprefix("turn.") if isinstance(cli, Exec) else result["status"]
            if ending.cause != "failed" and ending.outcome not in TURN_STATUSES[status]:
                yield f"Codex's own word: the turn is {status}, and subwatch has {ending.outcome}"
