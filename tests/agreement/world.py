"""What people and models do to the simulated CLI, and the endings that must follow.

Each kind of step is a method. `can_NAME` says when the real CLI could take it, and never what is hard to judge.
"""

import math

from tests.agreement.truth import (
    API_ERROR,
    CUT_OFF,
    DIED,
    EXITED,
    HALTED,
    INTERRUPTED,
    Agent,
    Cli,
    Conversation,
    Standing,
    Verdict,
    Work,
)

START_UP = 0.3
"""The real CLI takes at least this long to start."""
A_MOMENT = 0.02
"""No two processes leave a session in the very same milliseconds."""
TYPING = 1


class World:
    def __init__(self, claude, clock, most_at_once):
        self.claude = claude
        self.clock = clock
        self.most_at_once = most_at_once
        self.named = {}
        """Each process and subagent, by the label of the step that made it."""
        self.conversations = []
        self.all_work = {}
        self.stretch_of = {}
        """For each prompt, the stretch that it began or joined."""
        self.label = None
        """Of the step at hand. It names what the step makes, and makes each text unique."""

    @property
    def clis(self):
        return [one for one in self.named.values() if isinstance(one, Cli)]

    @property
    def agents(self):
        return [one for one in self.named.values() if isinstance(one, Agent)]

    def holders(self, conversation):
        return [cli for cli in self.clis if cli.alive and cli.conversation is conversation]

    def take(self, label, kind, subject, *arguments):
        self.label = label
        getattr(self, kind)(subject, *arguments)
        if isinstance(subject, Agent) and kind != "send_message":
            subject.cli.untraced_from = None

    # Processes

    def can_start(self, _):
        return sum(cli.alive for cli in self.clis) < self.most_at_once

    def start(self, _, entrypoint):
        self._add(self.claude.start(entrypoint=entrypoint), entrypoint)

    def can_resume(self, cli):
        """The simulator takes a session up from where its latest process left it."""
        is_latest = cli is [other for other in self.clis if other.conversation is cli.conversation][-1]
        return is_latest and self.can_fork(cli)

    def resume(self, cli, entrypoint):
        """Beside a live process, this is a second one on the same id."""
        self.clock.stall(START_UP)
        self._take_up(self._add(self.claude.resume(cli.sim, entrypoint=entrypoint), entrypoint, cli.conversation))

    def can_fork(self, cli):
        return cli.conversation.has_lines and self.can_start(cli)

    def fork(self, cli):
        self.clock.stall(START_UP)
        fork = self._add(self.claude.fork(cli.sim), cli.entrypoint)
        lines = self.claude.disk.lines(cli.sim.transcript)
        # Only a reply of its own, or the /branch that made it, says which of the two is the copy.
        has_reply = any(line["type"] == "assistant" and "requestSessionId" not in line for line in lines)
        if not (has_reply or any("commandRun" in line and cli.conversation.id in line["content"] for line in lines)):
            cli.conversation.is_unclear = fork.conversation.is_unclear = True

    def can_exit(self, cli):
        return cli.alive

    def exit(self, cli):
        self.clock.stall(A_MOMENT)
        cli.sim.exit()
        self._gone(cli, EXITED)

    can_kill = can_exit

    def kill(self, cli):
        cli.sim.kill()
        self._gone(cli, DIED)

    # Switches

    def can_clear(self, cli):
        return cli.at_prompt and cli.is_terminal

    def clear(self, cli):
        self.clock.stall(A_MOMENT)
        cli.sim.clear()
        self._switch(cli, self._conversation(cli.sim, has_lines=True), is_unnamed=True)

    def can_branch(self, cli):
        return self.can_clear(cli) and cli.conversation.has_lines

    def branch(self, cli):
        self.clock.stall(A_MOMENT)
        cli.sim.branch()
        self._switch(cli, self._conversation(cli.sim, has_lines=True))

    def can_accept_plan(self, cli):
        return cli.can_speak and cli.is_terminal

    def accept_plan(self, cli):
        self.clock.stall(A_MOMENT)
        cli.sim.accept_plan()
        self._switch(cli, self._conversation(cli.sim, has_lines=True))
        cli.conversation.has_turns = True

    def can_switch_back(self, cli):
        return self.can_clear(cli) and self._others_than(cli.conversation)

    def switch_back(self, cli):
        """`/resume`, to the newest other session."""
        conversation = self._others_than(cli.conversation)[-1]
        self.clock.stall(TYPING)
        if cli.children and any(cli.work.began_at < (work.ended_at or math.inf) for work in conversation.stretches):
            # Only their times say whose a subagent's lines are, and here those of two stretches overlap.
            conversation.is_unclear |= cli.work not in conversation.stretches
        cli.sim.switch_to(conversation.id)
        left = cli.conversation
        self._switch(cli, conversation, is_unnamed=True)
        cli.untraced_from = left if cli.work else None
        self._take_up(cli)

    can_background = can_branch

    def background(self, cli):
        successor = self._add(self.claude.send_to_background(cli.sim), "cli")
        self._switch(cli, successor.conversation, stays=True)
        for part in ("work", "children", "standing", "last_turn"):
            theirs = getattr(successor, part)
            setattr(successor, part, getattr(cli, part))
            setattr(cli, part, theirs)
        for agent in successor.children:
            agent.parent = successor
        cli.alive = False

    # A person

    def can_prompt(self, cli):
        return cli.at_prompt

    def prompt(self, cli, image_size=0):
        text = self._begin_prompt(cli)
        cli.sim.prompt(text, image_size=image_size)
        cli.in_turn = True

    can_paste = can_refuse_prompt = can_prompt
    paste = prompt

    def refuse_prompt(self, cli):
        cli.sim.refuse_prompt(self._begin_prompt(cli))
        self._end_turn(cli, HALTED)

    def can_compact(self, cli):
        return cli.at_prompt and cli.conversation.has_lines

    def compact(self, cli):
        cli.sim.command("/compact")
        cli.conversation.breaks.append(self.clock.wall())

    def can_interrupt(self, cli):
        return cli.in_turn and not any(child.children for child in self._interruptible(cli))

    def interrupt(self, cli):
        cli.sim.interrupt()
        for child in self._interruptible(cli):
            self._end_run(child, INTERRUPTED)
        self._end_turn(cli, INTERRUPTED)

    # A session or a subagent

    def can_work(self, speaker):
        return speaker.can_speak

    def work(self, speaker):
        speaker.sim.say("Looking.")
        speaker.sim.call()

    can_break_off = can_read = can_answer = can_work

    def break_off(self, speaker):
        speaker.sim.break_off()

    def read(self, speaker, size):
        speaker.sim.read_files(size)

    def answer(self, speaker):
        speaker.sim.answer(text := f"Answer {self.label}.")
        self._end_turn(speaker, Verdict("success", "answered", text))

    def can_fail(self, speaker):
        """The simulator does not know whom a child wakes once its parent has ended for good."""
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
        return speaker.can_speak and (isinstance(speaker, Cli) or speaker.cli.is_terminal)

    def spawn(self, speaker, background=True):
        sim = speaker.sim.spawn(self.label, background=background)
        self.named[self.label] = Agent(name=self.label, sim=sim, parent=speaker, background=background)
        self._begin_run(self.named[self.label])

    # A session

    can_spawn_in_foreground = can_start_shell = can_start_monitor = can_work

    def spawn_in_foreground(self, cli):
        self.spawn(cli, background=False)

    def start_shell(self, cli):
        cli.standing.append(Standing("shell", cli.sim.start_shell(), cli.work))

    def start_monitor(self, cli):
        cli.standing.append(Standing("monitor", cli.sim.start_monitor(), cli.work))

    def can_end_shell(self, cli):
        return self._standing(cli, "shell")

    def end_shell(self, cli):
        cli.standing.remove(shell := self._standing(cli, "shell"))
        self._wake_by(cli, shell)
        cli.sim.end_shell(shell.id)

    def can_monitor_event(self, cli):
        return self._standing(cli, "monitor")

    def monitor_event(self, cli):
        self._wake_by(cli, monitor := self._standing(cli, "monitor"))
        cli.sim.monitor_event(monitor.id)

    # A subagent

    def can_stop(self, agent):
        return agent.in_turn and agent.background and not agent.children

    def stop(self, agent):
        agent.sim.stop()
        self._end_turn(agent, INTERRUPTED)

    def can_send_message(self, agent):
        """A model knows only the subagents of its own conversation."""
        is_known = agent.runs[-1].conversations[-1] is agent.cli.conversation
        return is_known and not agent.work and self.can_spawn(agent.parent)

    def send_message(self, agent):
        agent.background = True
        self._begin_run(agent)
        agent.sim.resume()

    # What follows for processes and conversations

    def _add(self, sim, entrypoint, conversation=None):
        conversation = conversation or self._conversation(sim)
        cli = Cli(
            name=self.label, sim=sim, entrypoint=entrypoint, conversation=conversation, began_at=self.clock.wall()
        )
        self.named[self.label] = cli
        return cli

    def _conversation(self, sim, has_lines=False):
        name = f"the id of {self.label}"
        self.conversations.append(Conversation(name, sim.session_id, has_lines))
        return self.conversations[-1]

    def _others_than(self, conversation):
        return [other for other in self.conversations if other.has_lines and other is not conversation]

    def _take_up(self, cli):
        """It has come to a conversation that has a past."""
        if len(self.holders(cli.conversation)) > 1:
            cli.conversation.is_unclear = True
        for agent in self.agents:
            if agent.sim._parent is cli.sim:
                agent.parent = cli

    def _switch(self, cli, conversation, *, stays=False, is_unnamed=False):
        """If it `stays`, another process goes on in its place. One that `is_unnamed` can look just like an exit."""
        self._leave(cli)
        if cli.is_only_held:
            cli.work.doubts = (EXITED,) if is_unnamed else ()
            self._settle(cli, *cli.last_turn)
        for speaker in (cli, *cli.descendants):
            if speaker.work:
                speaker.work.conversations.append(conversation)
        if cli.work:
            conversation.stretches.append(cli.work)
        conversation.is_unclear |= cli.conversation.is_unclear  # No line says who left, or with what work.
        for side in (cli.conversation, conversation):
            side.breaks.append(self.clock.wall())
        if not stays:
            cli.conversation = conversation

    def _leave(self, cli):
        """If no line shows that it brought work here, then none ever will."""
        if cli.untraced_from:
            cli.untraced_from.is_unclear = cli.conversation.is_unclear = True
            cli.untraced_from = None

    def _gone(self, cli, verdict):
        self._leave(cli)
        for agent in cli.descendants:
            agent.work.doubts = CUT_OFF
            self._end_run(agent, verdict)
        if cli.work:
            # If only standing work was open, a later prompt may be all that follows the answer in the files.
            cli.work.doubts = (*CUT_OFF, cli.last_turn[0]) if cli.is_only_held else CUT_OFF
            self._settle(cli, verdict, self.clock.wall())
        cli.conversation.breaks.append(self.clock.wall())
        cli.alive = cli.in_turn = False
        cli.standing = []

    # What follows for stretches and runs

    def _begin_prompt(self, cli):
        text = f"Prompt {self.label}."
        if cli.is_only_held:
            self._settle(cli, *cli.last_turn)
        self._begin_stretch(cli, text)
        self.stretch_of[text] = cli.work
        return text

    def _wake_by(self, cli, standing):
        if cli.is_only_held and standing.stretch is not cli.work:
            self._settle(cli, *cli.last_turn)
        self._wake(cli)

    def _wake(self, cli):
        self._begin_stretch(cli, self.label)
        cli.in_turn = True

    def _begin_stretch(self, cli, key):
        """Unless one is open."""
        cli.conversation.has_lines = cli.conversation.has_turns = True
        if not cli.work:
            self.all_work[key] = cli.work = Work(
                key, f"the stretch of {self.label}", self.clock.wall(), [cli.conversation]
            )
            cli.conversation.stretches.append(cli.work)

    def _begin_run(self, agent):
        run = len(agent.runs) + 1
        agent.work = Work(
            (agent.sim.agent_id, run), f"{agent.name} run {run}", self.clock.wall(), [agent.cli.conversation]
        )
        self.all_work[agent.work.key] = agent.work
        agent.runs.append(agent.work)
        agent.parent.children.append(agent)
        agent.in_turn = True

    def _end_turn(self, speaker, verdict):
        speaker.in_turn = False
        if isinstance(speaker, Cli):
            speaker.last_turn = verdict, self.clock.wall()
            if not speaker.children and not any(one.stretch is speaker.work for one in speaker.standing):
                self._settle(speaker, *speaker.last_turn)
        elif not speaker.children:
            self._end_run(speaker, verdict)
            if isinstance(speaker.parent, Cli):
                self._wake(speaker.parent)
            speaker.parent.in_turn = True

    def _end_run(self, agent, verdict):
        self._settle(agent, verdict, self.clock.wall())
        agent.in_turn = False
        agent.parent.children.remove(agent)

    def _settle(self, speaker, verdict, at):
        speaker.work.verdict = verdict
        speaker.work.ended_at = at
        speaker.work = None

    def _interruptible(self, cli):
        return [child for child in cli.children if not (child.background and cli.is_terminal)]

    def _standing(self, cli, kind):
        return next((one for one in cli.standing if one.kind == kind), None)
