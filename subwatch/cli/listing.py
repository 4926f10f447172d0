"""A snapshot as lines for a person, with what needs them first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, get_args

from rich.cells import cell_len
from rich.text import Text

from subwatch.cli import render
from subwatch.events import Outcome
from subwatch.signals import Terminal
from subwatch.terminal import describe
from subwatch.text import age
from subwatch.views import MachineView, SessionView, Snapshot, SubagentView, WorkView

_BLOCKED, _IN_TROUBLE, _AT_WORK, _AT_REST = range(4)
_LEAST_NAME = 8
_LEAST_FOLDER = 10
_WIDEST_CALL = 48
_WIDEST_DESCRIPTION = 40


@dataclass(frozen=True)
class _Entry:
    kind: Literal["session", "terminal", "machine"]
    rank: int
    lines: list[Text]
    subagents: Sequence[SubagentView] = ()


def lines(snapshot: Snapshot, width: int, height: int | None = None) -> list[Text]:
    """At most `height` of them. If that leaves any out, the last says what is hidden."""
    entries = [_session(session, snapshot.time, width) for session in snapshot.sessions]
    entries += [_terminal(terminal, snapshot.time, width) for terminal in snapshot.terminals]
    entries += [_machine(each, snapshot.time) for each in snapshot.machines if each.daemon == "silent"]
    entries.sort(key=lambda entry: entry.rank)
    if not entries:
        return [Text("Nothing is running.")]
    foldable = _in_folding_order(entries)
    total = sum(len(entry.lines) for entry in entries) + len(foldable)
    room = total if height is None or total <= height else max(height - 1, 0)
    folded = foldable[: total - room]
    hidden = set(map(id, folded))
    shown: list[Text] = []
    unseen: list[_Entry] = []
    for entry in entries:
        if len(shown) >= room:
            unseen.append(entry)
        shown += [*entry.lines, *_tree(entry.subagents, hidden, "", width)]
    return shown if room == total else [*shown[:room], _hidden(total - room, unseen, folded)]


# Sessions


def _session(session: SessionView, now: datetime, width: int) -> _Entry:
    label = render.session_label(session.key, session.name, session.session_id)
    held = f" {age((now - session.status_since).total_seconds())}" if session.status_since else ""
    machine = render.on_machine(session.machine, before=" ")
    standing = Text.assemble(machine, "  ", (session.cli, "dim"), "  ", render.state(session.status), held)
    head = Text.assemble((render.short(label, max(width - standing.cell_len, _LEAST_NAME)), "bold"), standing)
    details = list(_details(session, now, width - 2))
    extras = [_context(session), render.estimate(session.estimated_cost_usd)]
    if label != render.short_id(session.session_id):
        extras.insert(0, render.short_id(session.session_id))

    # A call's input gets only the room that nothing else on the line needs.
    spare = width - head.cell_len - _where(session.cwd, extras, width).cell_len - len(" · ")
    if note := _note(session, spare):
        if head.cell_len + note.cell_len + 3 + _LEAST_FOLDER <= width:
            head = Text.assemble(head, " ", note)
        else:
            details.insert(0, note[2:] if note.plain.startswith("· ") else note)

    rows = [render.one_line(head, _where(session.cwd, extras, width - head.cell_len))]
    rows += [render.one_line("  ", line) for line in details]
    if session.terminal:
        # The session's own status already takes the terminal's into account.
        rows += _phrases("  ", replace(session.terminal, signal=None), now, width)
    return _Entry("session", _rank(session), rows, session.subagents)


def _where(cwd: str | None, extras: list[str], width: int) -> Text:
    """The folder, and then as many of the extras as leave it enough room."""
    room = width - 2
    if room < _LEAST_FOLDER // 2:
        return Text()
    enough = min(cell_len(render.home_as_tilde(cwd or "")), 2 * _LEAST_FOLDER)
    after = ""
    for extra in filter(None, extras):
        if room - len(after) - len(extra) - 2 < enough:
            break
        after += f"  {extra}"
    return Text.assemble("  ", render.folder(cwd, room - len(after)), (after, "dim"))


def _context(work: WorkView) -> str:
    return f"{render.rounded(work.context_tokens)} context" if work.context_tokens else ""


def _rank(session: SessionView) -> int:
    if session.status == "blocked":
        return _BLOCKED
    is_unheard = session.status == "unknown" and session.reason
    if is_unheard or any(agent.state == "stalled" for agent in _all(session.subagents)):
        return _IN_TROUBLE
    if not _is_at_rest(session):
        return _AT_WORK
    went_wrong = session.last and (session.last.outcome != "success" or session.last.denials)
    return _IN_TROUBLE if went_wrong else _AT_REST


def _is_at_rest(session: SessionView) -> bool:
    if session.status != "unknown" or session.reason:
        return session.status == "idle"
    # An older headless CLI states no status, at work or not.
    at_work = session.tool or session.pending or not all(map(_is_finished, _all(session.subagents)))
    return session.last is not None and not at_work


def _note(session: SessionView, spare: int) -> Text | None:
    """What follows the status: why it is blocked, how its last turn went, or the call that it is making."""
    if session.reason:
        return Text(f"({render.short(session.reason, 24)})")
    if _is_at_rest(session):
        return Text.assemble("· last turn: ", render.outcome(session.last)) if session.last else None
    if not session.tool:
        return None
    tool = render.short(session.tool, 24)
    if session.call and spare >= cell_len(tool) + 8:
        return Text(f"· {render.call_words(session.call, min(spare, _WIDEST_CALL))}")
    return Text(f"· {tool}")


def _details(session: SessionView, now: datetime, width: int) -> Iterator[Text]:
    if session.status == "blocked":
        yield from (Text(asked, "yellow") for asked in render.first_few(render.questions(session.calls, width)))
        if session.tmux:
            yield Text(f"in tmux {render.short(session.tmux, width)}")
    yield from map(Text, render.first_few([f"waiting for {render.held_by(work, now)}" for work in session.pending]))
    if session.last and _is_at_rest(session):
        trouble = (render.limit_resets(session.last, now), render.error_message(session.last))
        if any(trouble):
            yield Text(render.short(" · ".join(filter(None, trouble)), width))
        if said := render.quoted(render.last_words(session.last), width):
            yield Text(said)
    elif session.status != "blocked" and (said := render.quoted(session.last_text, width)):
        yield Text(said, "dim")


def _machine(machine: MachineView, now: datetime) -> _Entry:
    silence = f"  its daemon has been silent for {age((now - machine.heard_at).total_seconds())}"
    return _Entry("machine", _IN_TROUBLE, [render.one_line((f"@{render.short(machine.machine, 24)}", "bold"), silence)])


# Subagents


def _tree(subagents: Sequence[SubagentView], hidden: set[int], indent: str, width: int) -> Iterator[Text]:
    shown = [agent for agent in subagents if id(agent) not in hidden]
    for agent in shown:
        last = agent is shown[-1]
        yield _subagent(agent, indent + ("└─ " if last else "├─ "), width)
        yield from _tree(agent.children, hidden, indent + ("   " if last else "│  "), width)


def _subagent(agent: SubagentView, branch: str, width: int) -> Text:
    """Columns go as the terminal narrows: first the context, then the cost, then the call."""
    state = Text.assemble(" ", render.state(agent.state), " " * (10 - len(agent.state)))
    numbers = Text(f" {age(agent.elapsed):>6}")
    if width >= 80:
        numbers.append(f" {_context(agent):>12}", "dim")
    if width >= 68:
        numbers.append(f" {render.estimate(agent.estimated_cost_usd):>7}", "dim")
    room = width - state.cell_len - numbers.cell_len
    for_call = min(room // 2, _WIDEST_CALL) if width >= 56 else 0
    for_name = max(min(room - for_call, _WIDEST_DESCRIPTION), _LEAST_NAME)
    name = render.short(agent.description or agent.agent_type or agent.agent_id, for_name)
    call = _padded(Text.assemble(" ", _doing(agent, for_call - 1)), for_call) if for_call else ""
    return render.one_line(_padded(Text.assemble((branch, "dim"), name), for_name), state, call, numbers)


def _doing(agent: SubagentView, width: int) -> Text:
    """The call that it is making, or else the last thing that it said."""
    if agent.call:
        return Text(render.call_words(agent.call, width))
    if agent.tool:
        return Text(render.short(agent.tool, width))
    return Text(render.quoted(agent.last_text, width), "dim")


def _padded(text: Text, width: int) -> Text:
    text.truncate(width, overflow="ellipsis", pad=True)
    return text


def _all(subagents: Sequence[SubagentView]) -> Iterator[SubagentView]:
    """Each comes after its children."""
    for agent in subagents:
        yield from _all(agent.children)
        yield agent


def _is_finished(agent: SubagentView) -> bool:
    return agent.state in get_args(Outcome)


# Fitting a screen


def _in_folding_order(entries: list[_Entry]) -> list[SubagentView]:
    """Successes, other finished ones, those at work, then the stalled. A parent stays for as long as any child."""

    def worth(agent: SubagentView) -> int:
        own = (agent.state != "success") + (not _is_finished(agent)) + (agent.state == "stalled")
        return max([own, *map(worth, agent.children)])

    return sorted((agent for entry in reversed(entries) for agent in _all(entry.subagents)), key=worth)


def _hidden(rows: int, entries: list[_Entry], subagents: list[SubagentView]) -> Text:
    """What is hidden, with what matters most first, since a narrow screen cuts this line too."""
    counts = Counter(f"blocked {entry.kind}" if entry.rank == _BLOCKED else entry.kind for entry in entries)
    finished = [agent for agent in subagents if _is_finished(agent)]
    counts += Counter({"unfinished subagent": len(subagents) - len(finished), "finished subagent": len(finished)})
    what = ", ".join(render.count(number, noun) for noun, number in counts.items())
    if failed := sum(agent.state != "success" for agent in finished):
        what += f" ({failed} with no success)"
    return render.one_line((f"{render.count(rows, 'row')} hidden{': ' * bool(what)}{what}", "dim"))


# Terminals


def _terminal(terminal: Terminal, now: datetime, width: int) -> _Entry:
    signal = terminal.signal
    if terminal.exit_status is not None or terminal.command is None:
        rank = _IN_TROUBLE if terminal.exit_status or terminal.last_exit else _AT_REST
    elif signal and signal.status == "blocked":
        rank = _BLOCKED
    elif signal and signal.status == "idle":
        rank = _IN_TROUBLE if signal.reason else _AT_REST
    else:
        rank = _AT_WORK
    return _Entry("terminal", rank, list(_phrases(f"terminal {terminal.pid}  ", terminal, now, width)))


def _phrases(label: str, terminal: Terminal, now: datetime, width: int) -> Iterator[Text]:
    """On as many lines as they need."""
    line = Text(label, "bold")
    empty = True
    for phrase in describe(terminal, now.timestamp()):
        if not empty and line.cell_len + 3 + cell_len(phrase) > width:
            yield render.one_line(line)
            line = Text("  ")
            empty = True
        style = "yellow" if phrase.startswith(("needs ", "blocked")) else ""
        line = Text.assemble(line, "" if empty else " · ", (phrase, style))
        empty = False
    yield render.one_line(line)
