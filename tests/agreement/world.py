"""What people and models do to the simulated CLI, and the endings that must follow.

This is the truth that watchers are held to. It comes from the steps alone, and not from the files.
Each kind of step is a method, and `can_NAME` says when the real CLI could take it.
"""

from dataclasses import dataclass, field
from typing import NamedTuple


class Verdict(NamedTuple):
    outcome: str
    cause: str
    result: str | None = None


API_ERROR = Verdict("error", "api_error")
INTERRUPTED = Verdict("stopped", "interrupted")
HALTED = Verdict("stopped", "hook")
EXITED = Verdict("stopped", "exited")
DIED = Verdict("lost", "died")

START_UP = 0.3
"""The real CLI takes at least this long to start."""
HANDOVER = 10
"""A process that starts this soon after a move to the background may be taken for the one that the session moved to."""


@dataclass(eq=False)
class Speaker:
    name: str
    sim: object
    in_turn: bool = False
    children: list = field(default_factory=list)
    """Its subagents that have yet to end."""

    @property
    def can_speak(self):
        return self.in_turn and all(child.background for child in self.children)


@dataclass(eq=False)
class Cli(Speaker):
    entrypoint: str = "cli"
    alive: bool = True
    ids: list = field(default_factory=list)
    """The session ids that it has had."""
    stretch: str | None = None
    """The prompt that began its open stretch of work."""
    shell: str | None = None
    shell_holds: str | None = None
    """The stretch that started that shell."""
    interim: Verdict | None = None
    """How its last turn ended."""
    successor: "Cli | None" = None
    """The process that goes on from it in the background."""
    overlaps: list = field(default_factory=list)
    """The processes that were ever alive beside it on one id."""
    is_first: bool = False
    """It took up no earlier process's session."""
    only_looks: bool = False
    """It opened beside a lookalike at work or a process with subagents, or saw a lookalike cut off."""
    log: list = field(default_factory=list)
    """In order: the prompt of each stretch that has ended, and the name of each local command."""

    @property
    def session_id(self):
        return self.ids[-1]

    @property
    def has_transcript(self):
        return self.has_written('"type":"user"')

    @property
    def lookalikes(self):
        """Those that were alive beside it on one id, and whose lines look just like its own."""
        return [other for other in self.overlaps if other.entrypoint == self.entrypoint]

    @property
    def wrote_last(self):
        return self.sim.transcript.read_text().rpartition('"entrypoint":')[2].startswith(f'"{self.entrypoint}"')

    @property
    def seems_to_exit(self):
        """A second CLI has closed since the last reply. A stop, a kill or a new turn now looks like this one's exit."""
        after_last_reply = self.sim.transcript.read_text().rpartition('"assistant"')[2] if self.overlaps else ""
        return "cost-state" in after_last_reply

    def has_written(self, *texts):
        lines = self.sim.transcript.read_text().splitlines() if self.sim.transcript.exists() else []
        return any(all(text in line for text in texts) for line in lines)

    @property
    def at_prompt(self):
        return self.alive and not self.in_turn


@dataclass(eq=False)
class Agent(Speaker):
    parent: Speaker = None
    background: bool = True
    run: int = 1
    ended_under: str | None = None
    """The session id under which its last run ended."""

    @property
    def cli(self):
        return self.parent if isinstance(self.parent, Cli) else self.parent.cli

    @property
    def running(self):
        return self in self.parent.children


class World:
    def __init__(self, claude, clock):
        self.claude = claude
        self.clock = clock
        self.named = {}
        self.verdicts = {}
        """By a session's prompt, or by a subagent's id and run."""
        self.label = None
        """The name of the step at hand. It names what the step makes, and makes each text unique."""

    @property
    def clis(self):
        return [one for one in self.named.values() if isinstance(one, Cli)]

    @property
    def agents(self):
        return [one for one in self.named.values() if isinstance(one, Agent)]

    def twins(self, cli):
        """The other live processes on its session id."""
        return [other for other in self.clis if other is not cli and other.alive and other.session_id == cli.session_id]

    # Processes

    def can_start(self, _):
        return sum(cli.alive for cli in self.clis) < 2

    def start(self, _, entrypoint):
        self._add(self.claude.start(entrypoint=entrypoint), entrypoint).is_first = True

    def can_resume(self, cli):
        is_last = cli is [other for other in self.clis if cli.session_id in other.ids][-1]
        return is_last and not self.twins(cli) and cli.has_transcript and (cli.alive or not cli.successor)

    def resume(self, cli, entrypoint):
        """Beside a live process, this is a second one on the same id."""
        self.clock.stall(START_UP + HANDOVER * any(other.successor is cli for other in self.clis))
        resumed = self._add(self.claude.resume(cli.sim, entrypoint=entrypoint), entrypoint)
        for twin in self.twins(resumed):
            twin.overlaps.append(resumed)
            resumed.overlaps.append(twin)
        resumed.only_looks = any(
            twin.children or (twin.stretch and twin in resumed.lookalikes) for twin in resumed.overlaps
        )
        for agent in self.agents:
            if agent.parent is cli and not cli.alive:
                agent.parent = resumed

    def can_fork(self, cli):
        """Only a reply names the session that it was copied from."""
        return cli.has_written('"model":"claude', f'"session_id":"{cli.session_id}"')

    def fork(self, cli):
        self._add(self.claude.fork(cli.sim), cli.entrypoint)

    def can_background(self, cli):
        return self.can_clear(cli) and not cli.shell

    def background(self, cli):
        cli.alive = False
        cli.successor = successor = self._add(self.claude.send_to_background(cli.sim), "cli")
        successor.stretch, successor.children = cli.stretch, cli.children
        cli.stretch, cli.children = None, []
        for agent in successor.children:
            agent.parent = successor

    def can_clear(self, cli):
        """No line says which of two processes on one id left it, and an id with no transcript leaves no trace."""
        shared = any(cli.session_id in other.ids for other in cli.overlaps)
        return cli.at_prompt and cli.entrypoint == "cli" and cli.has_transcript and not shared

    def clear(self, cli):
        cli.sim.clear()
        cli.ids.append(cli.sim.session_id)
        cli.log.append("/clear")

    def can_exit(self, cli):
        """An exit takes the record along, and its line names no writer. It goes with the entrypoint that wrote last."""
        is_told_apart = not cli.overlaps or (cli.wrote_last and not cli.lookalikes)
        return cli.alive and (not cli.stretch or is_told_apart)

    def exit(self, cli):
        cli.sim.exit()
        self._gone(cli, EXITED)

    def can_kill(self, cli):
        """Where two take turns, no line says whose turn was cut off."""
        takes_turns = any(other.log for other in cli.lookalikes) or (cli.overlaps and not cli.wrote_last)
        return cli.alive and not (cli.stretch and (cli.seems_to_exit or takes_turns))

    def kill(self, cli):
        cli.sim.kill()
        self._gone(cli, DIED)

    # A person

    def can_prompt(self, cli):
        """While work is open, no line says which of two with one entrypoint was given a prompt."""
        if (
            cli.only_looks
            or (cli.stretch and cli.seems_to_exit)
            or any(twin.children or twin.shell for twin in self.twins(cli))
        ):
            return False
        return cli.at_prompt and not any(other.alive and (other.stretch or cli.stretch) for other in cli.lookalikes)

    def prompt(self, cli):
        if cli.stretch and not cli.children:  # Only its shell held it.
            self._settle(cli, cli.interim)
        cli.sim.prompt(text := f"Prompt {self.label}.")
        cli.in_turn = True
        cli.stretch = cli.stretch or text

    def can_refuse_prompt(self, cli):
        return self.can_prompt(cli) and not cli.stretch

    def refuse_prompt(self, cli):
        cli.stretch = f"Prompt {self.label}."
        cli.sim.refuse_prompt(cli.stretch)
        self._settle(cli, HALTED)

    def can_compact(self, cli):
        return self.can_prompt(cli) and cli.has_transcript

    def compact(self, cli):
        cli.sim.command("/compact")
        cli.log.append("/compact")

    def can_interrupt(self, cli):
        stops_subagents = cli.children and cli.entrypoint != "cli"
        is_flat = not any(child.children for child in cli.children)
        return cli.in_turn and is_flat and not (stops_subagents and cli.seems_to_exit)

    def interrupt(self, cli):
        cli.sim.interrupt()
        for child in list(cli.children):
            if not child.background or cli.entrypoint != "cli":
                self._end_run(child, INTERRUPTED)
        self._end_turn(cli, INTERRUPTED)

    # A session or a subagent

    def can_work(self, speaker):
        return speaker.can_speak

    def work(self, speaker):
        speaker.sim.say("Looking.")
        speaker.sim.call()

    can_answer = can_work

    def answer(self, speaker):
        speaker.sim.answer(text := f"Answer {self.label}.")
        self._end_turn(speaker, Verdict("success", "answered", text))

    def can_fail(self, speaker):
        """A subagent that ends for good while its children run leaves them with nobody to wake."""
        return speaker.can_speak and (isinstance(speaker, Cli) or not speaker.children)

    def fail(self, speaker):
        speaker.sim.fail("server_error")
        self._end_turn(speaker, API_ERROR)

    can_halt = can_fail

    def halt(self, speaker):
        speaker.sim.say("Deploying.")
        speaker.sim.halt()
        self._end_turn(speaker, HALTED)

    def can_spawn(self, speaker):
        """Only in a terminal does a child's end wake the subagent that launched it."""
        if isinstance(speaker, Agent):
            return speaker.can_speak and speaker.cli.entrypoint == "cli"
        # A notice names no entrypoint, so it does not say which of two processes at work it is for.
        return speaker.can_speak and not any(twin.stretch for twin in self.twins(speaker))

    def spawn(self, speaker, background=True):
        child = Agent(self.label, speaker.sim.spawn(self.label, background=background), True, [], speaker, background)
        speaker.children.append(child)
        self.named[self.label] = child

    # A session

    can_spawn_in_foreground = can_spawn

    def spawn_in_foreground(self, cli):
        self.spawn(cli, background=False)

    def can_start_shell(self, cli):
        return self.can_spawn(cli) and not cli.shell

    def start_shell(self, cli):
        cli.shell = cli.sim.start_shell()
        cli.shell_holds = cli.stretch

    def can_end_shell(self, cli):
        """Stretches are known here by their prompts, so it must not begin one."""
        return cli.shell and cli.stretch and not cli.seems_to_exit

    def end_shell(self, cli):
        cli.sim.end_shell(cli.shell)
        cli.shell, cli.in_turn = None, True

    # A subagent

    def can_stop(self, agent):
        return agent.in_turn and agent.background and not agent.children and not agent.cli.seems_to_exit

    def stop(self, agent):
        agent.sim.stop()
        self._end_turn(agent, INTERRUPTED)

    def can_send_message(self, agent):
        """A model knows only the subagents of its own conversation."""
        return not agent.running and self.can_spawn(agent.parent) and agent.ended_under == agent.cli.session_id

    def send_message(self, agent):
        agent.sim.resume()
        agent.in_turn = agent.background = True
        agent.run += 1
        agent.parent.children.append(agent)

    # What follows

    def _add(self, sim, entrypoint):
        self.named[self.label] = cli = Cli(self.label, sim, entrypoint=entrypoint, ids=[sim.session_id])
        return cli

    def _end_turn(self, speaker, verdict):
        speaker.in_turn = False
        if isinstance(speaker, Cli):
            speaker.interim = verdict
            if not speaker.children and not (speaker.shell and speaker.shell_holds == speaker.stretch):
                self._settle(speaker, verdict)
        elif not speaker.children:
            self._end_run(speaker, verdict)
            speaker.parent.in_turn = True

    def _end_run(self, agent, verdict):
        self.verdicts[agent.sim.agent_id, agent.run] = verdict
        agent.in_turn = False
        agent.ended_under = agent.cli.session_id
        agent.parent.children.remove(agent)

    def _settle(self, cli, verdict):
        self.verdicts[cli.stretch] = verdict
        cli.log.append(cli.stretch)
        cli.stretch = None

    def _gone(self, cli, verdict):
        for agent in self.agents:
            if agent.running and agent.cli is cli:
                self._end_run(agent, verdict)
        cli.alive, cli.in_turn, cli.shell = False, False, None
        for other in cli.lookalikes:
            other.only_looks |= bool(cli.stretch)
        if cli.stretch:
            self._settle(cli, verdict)
