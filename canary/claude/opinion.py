"""What the Claude CLI itself says, as a second opinion on what subwatch said."""

from canary.judge import Faults
from canary.play import Play
from canary.replies import Json
from subwatch import Ending, SessionSettled, Usage
from subwatch.sources.claude.lines.tools import leaves_work

COST_TOLERANCE = 0.01


def second_opinion(play: Play) -> Faults:
    yield from (f"the CLI's `result`: {fault}" for fault in _against_results(play))
    if unknown := sorted(tool for tool in play.box.model.tools if leaves_work(tool) is None):
        yield f"the CLI offers {', '.join(unknown)}, which {leaves_work.__module__} has not classed"


def _against_results(play: Play) -> Faults:
    """A headless CLI's last `result` is about its last settling, unless it was stopped after that `result`."""
    for cli in play.box.clis:
        pairs = [(truth, live) for truth, live in play.pairs(None) if truth.cli is cli]
        if not (pairs and cli.results):
            continue
        (truth, ending), result = pairs[-1], cli.results[-1]
        assert isinstance(ending, SessionSettled)
        opinion: Json = {}
        if truth.step.cause == "answered":
            opinion["outcome"] = "error" if result["is_error"] else "success"
            if "--brief" not in play.scenario.flags:  # There the answer is a call, which the CLI's `result` leaves out.
                opinion["structured" if ending.structured else "result"] = _answer(cli.results, ending)
        elif truth.step.cause in ("api_error", "turn_limit"):
            opinion["cause"] = {"api_error": "api_error", "max_turns": "turn_limit"}.get(result["terminal_reason"])
        if play.mode == "print" and truth.step.cause in ("answered", "api_error", "turn_limit"):
            opinion |= _totals(cli.results, first=cli is play.box.clis[0])
            if any(getattr(sent.reply, "tool", None) == "Skill" for sent in truth.replies):
                del opinion["denials"]  # The CLI leaves out those of a skill that forks.
            if ending.model and ending.model not in {name.partition("[")[0] for name in result["modelUsage"]}:
                yield f"it used {list(result['modelUsage'])}, not {ending.model}"
            if cli is play.box.clis[0]:  # A later process's cost includes the earlier ones'.
                yield from _against_cost(ending, result["total_cost_usd"])
        for name, value in opinion.items():
            if value != (given := getattr(ending, name)):
                yield f"it has {name} {value!r}, and subwatch {given!r}"


def _against_cost(ending: Ending, cost: float) -> Faults:
    estimate = ending.estimated_cost_usd
    if estimate is None or abs(estimate - cost) > cost * COST_TOLERANCE:
        yield f"it cost {cost}, and subwatch estimates {estimate}"


def _answer(results: list[Json], ending: Ending) -> object:
    if ending.structured:
        return [result["structured_output"] for result in results if "structured_output" in result][-1]
    return results[-1]["result"]


def _totals(results: list[Json], *, first: bool) -> Json:
    """Cost and usage run on from one `result` to the next, and across a resume."""
    totals = {
        "cost_usd": results[-1]["total_cost_usd"],
        "denials": sum(len(result["permission_denials"]) for result in results),
    }
    if first:
        names = ("inputTokens", "outputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
        totals["usage"] = Usage(*(sum(used[name] for used in results[-1]["modelUsage"].values()) for name in names))
    return totals
