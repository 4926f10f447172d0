"""A simulated session: what a person, the model and the CLI do in it."""

import json
from pathlib import Path

from subwatch.testing.crew import PaneTeammate, SimulatedWorkflow, Teammate, TypedSkill
from subwatch.testing.disk import Disk, Json
from subwatch.testing.process import Process, as_copy
from subwatch.testing.subagent import SKILL_PROMPT, SimulatedSubagent, skill_meta

_CAVEAT = "<local-command-caveat>The command below was run directly in Claude Code.</local-command-caveat>"


class SimulatedSession(Process):
    """Made by `SimulatedClaude`."""

    def __init__(self, folder: Path, disk: Disk, session_id: str, cwd: str, fields: Json, states_status: bool) -> None:
        super().__init__(folder, disk, session_id, cwd, fields, states_status)
        self._prompts: list[str] = []
        """Those that wait for the turn to end."""

    # What a person or a host does

    def prompt(self, text: str = "Go.", *, image_size: int = 0) -> None:
        """With `image_size`, a screenshot of that many bytes is pasted after the text."""
        self._submit(text)
        self._close_cut_off_turn()
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * image_size}}
        self._hear_prompt([{"type": "text", "text": text}, image] if image_size else text, "typed")

    def queue_prompt(self, text: str = "And then.") -> None:
        """Type ahead in mid-turn. The prompt begins a turn as soon as this one ends."""
        self._queue_operation("enqueue", content=text)
        self._prompts.append(text)

    def refuse_prompt(self, text: str = "Go.", reason: str = "No secrets, please.") -> None:
        """A prompt comes, and a hook turns it away."""
        self._submit(text)
        self._close_cut_off_turn()
        content = f"UserPromptSubmit operation blocked by hook:\n[check]: {reason}\n\nOriginal prompt: {text}"
        ending = {"ending": {"kind": "blocked_by_hook", "reason": reason}, "promptKept": False}
        self._system("informational", content=content, preventContinuation=True, promptSubmitEnding=ending)
        self._update_status()

    def interrupt(self) -> None:
        """It stops the turn and its foreground subagents; in a terminal a wake-up too, and elsewhere all subagents."""
        for subagent in self._subagents:
            if subagent._in_turn and not (subagent._background and self._is_terminal):
                subagent._interrupt()
                subagent._in_turn = False
                if subagent._parent._tasks.pop(subagent.agent_id, None):  # The notice waits, and wakes nobody.
                    subagent._write_meta(stoppedByUser=True)
                    summary = subagent._summary("was stopped by the user")
                    self._queued.append(self._enqueue_notice([subagent.agent_id], status="killed", summary=summary))
        if self._in_turn:
            self._interrupt()
        if self._is_terminal and "wakeup" in self._tasks.values():
            self._tasks = {task: kind for task, kind in self._tasks.items() if kind != "wakeup"}
            self._attach("session_cron_carry", tasks=[])
        self._end_turn()

    def command(self, name: str = "/compact") -> None:
        """A command that the CLI deals with itself, with no turn."""
        typed_at = self._disk.timestamp()
        if name == "/compact":
            self.set_status("busy")
            self._system("compact_boundary", content="Conversation compacted")
            self._user("This session is being continued from a previous conversation.", isCompactSummary=True)
        self._write_command(name, typed_at)
        self._user("<local-command-stdout>Done</local-command-stdout>")
        self._update_status()

    def run_skill(self, name: str = "audit") -> SimulatedSubagent:
        """Type `/name`, for a skill that runs as a subagent. Only a terminal runs it in the background."""
        self._submit(f"/{name}")
        if not self._is_terminal:
            skill: SimulatedSubagent = TypedSkill(self, lambda result: self._skill_returned(name, result))
        else:
            skill = SimulatedSubagent(self, skill_meta(name, True), True)
            launch = json.dumps({"agentId": skill.agent_id, "skillName": name, "description": f"/{name}"})
            self._user(_CAVEAT, isMeta=True)
            self._user(f"/{name}", origin={"kind": "human"})
            tag = f"\n<forked-skill-launch>{launch}</forked-skill-launch>"
            self._local_output(f"Running in the background as @{name}", tag)
        skill._begin(SKILL_PROMPT.format(name=name), isMeta=True)
        return skill

    # Switches to another session id

    def clear(self) -> None:
        """`/clear`: the process gets a new session id, and running subagents go on in new files."""
        typed_at = self._disk.timestamp()
        self._start_afresh()
        self._write_command("/clear", typed_at)
        self._local_output("", commandRun={"command": "clear", "args": ""})

    def branch(self) -> None:
        """`/branch`: the process gets a new session id, with a copy of the history and of the subagents' files."""
        old_id = self.session_id
        new_id = self._disk.uuid()
        new_transcript = self.transcript.with_stem(new_id)
        for line in self._disk.lines(self.transcript):
            if "uuid" in line:
                origin = {"sessionId": old_id, "messageUuid": line["uuid"]}
                self._disk.append(new_transcript, as_copy(line) | {"sessionId": new_id, "forkedFrom": origin})
        for path in sorted(self.transcript.with_suffix("").glob("subagents/agent-*")):
            self._disk.copy(path, new_transcript.with_suffix("") / "subagents" / path.name)
        self._switch_to(new_id)
        self._system("local_command", content=_command_text("/branch"))
        way_back = f"Back to the original: /resume {old_id}, or `claude -r {old_id}` in a new terminal."
        output = f"Branched session. You're now in the new one ({new_id}). {way_back}"
        self._local_output(output, commandRun={"command": "branch", "args": ""})

    def accept_plan(self, plan: str = "Add the column.") -> None:
        """In mid-turn the model offers a plan, and a person accepts it with a cleared context. The turn goes on."""
        old_transcript = self.transcript
        self._close_calls()
        self.ask_permission("ExitPlanMode", plan=plan)
        self._calls.clear()  # The call never gets a result.
        self._asking = None
        self._start_afresh()
        details = "If you need specific details from before exiting plan mode, read the full transcript at:"
        text = f"Implement the following plan:\n\n{plan}\n\n{details} {old_transcript}"
        self._hear(text, origin={"kind": "auto-continuation"}, planContent=plan)

    def switch_to(self, session_id: str) -> None:
        """`/resume ID`: the process takes up an earlier session. No line names the switch."""
        holders = [other for other in self._others if other.session_id == session_id]
        self._switch_to(session_id)
        if holders:
            self._resume_from(max(holders, key=lambda holder: holder._since))
        for subagent in self._subagents:
            subagent._has_meta = subagent.transcript.with_suffix(".meta.json").exists()

    def _start_afresh(self) -> None:
        self._switch_to(self._disk.uuid())
        for subagent in self._subagents:
            if subagent._in_turn:
                subagent._has_meta = True
                subagent._write_meta()

    # How a turn ends

    def answer(self, text: str = "Done.") -> None:
        """End the turn. Each background task that ends begins another, which needs its own answer."""
        self._final_text(text)
        self._write_turn_duration()
        self._end_turn()

    def answer_with(self, value: Json) -> None:
        """End the turn on structured output, as `--json-schema` asks for."""
        self._structured_output(value)
        self._write_turn_duration()
        self._end_turn()

    def fail(self, kind: str = "rate_limit") -> None:
        """End the turn on an API error."""
        self._api_error(kind)
        self._end_turn()

    def hit_turn_limit(self) -> None:
        """End the turn at `--max-turns`."""
        self.call("Read")
        self._close_calls()
        self._attach("max_turns_reached", maxTurns=2)
        self._end_turn()

    def hit_usage_limit(self, resets_in: float = 3600, *, continues: bool = True) -> None:
        """End the turn on a plan's limit. If the CLI `continues` by itself, `reset_usage_limit` follows."""
        resets_at = int(self._disk.milliseconds() / 1000 + resets_in)
        self._api_error("rate_limit", quotaLimits={"status": "rejected", "resetsAt": resets_at})
        if continues:
            self._system("informational", content="Usage limit reached · set to continue automatically at 3:14pm")
        self._end_turn()

    # What begins a turn with no prompt

    def reset_usage_limit(self) -> None:
        self._system("informational", content="Usage limit reset · Continuing automatically")
        self._hear("Your usage limit has reset.", isMeta=True, origin={"kind": "auto-continuation"})

    def schedule_wakeup(self, seconds: float = 60, reason: str = "Wait for the build") -> str:
        """Call ScheduleWakeup. Returns the id for `fire` and `cancel`."""
        call_id = self.call("ScheduleWakeup", delaySeconds=seconds, reason=reason, prompt="Look again.")
        details = {"scheduledFor": self._in(seconds), "endsTurnWhenAlone": False}
        self._result(call_id, f"Next wakeup scheduled (in {seconds:g}s).", details)
        return self._new_task("", "wakeup")

    def schedule(self, seconds: float = 60, prompt: str = "Look again.", *, recurring: bool = False) -> str:
        """Call CronCreate. Returns the id for `fire` and `cancel`."""
        task = self._new_task("", "recurring" if recurring else "once")
        call_id = self.call("CronCreate", cron="5 * * * *", prompt=prompt, recurring=recurring)
        details = {"id": task, "recurring": recurring, "durable": False, "nextFireAt": self._in(seconds)}
        self._result(call_id, f"Scheduled task {task}.", details)
        return task

    def fire(self, task: str) -> None:
        """The time of a wake-up or a schedule has come."""
        kind = self._tasks[task] if self._tasks[task] == "recurring" else self._tasks.pop(task)
        loop = {"taskKind": "loop", "cronKind": "loop"} if kind == "wakeup" else {}
        self._queue_operation("enqueue", content="Look again.")
        self._queue_operation("dequeue")
        self._system("scheduled_task_fire", content="Claude resumed as scheduled", taskId=task, **loop)
        self._hear("Look again.", isMeta=True, promptSource="system", scheduledTaskId=task, turnOrigin="scheduled")

    def cancel(self, task: str) -> None:
        """The model calls a wake-up or a schedule off."""
        if self._tasks.pop(task) == "wakeup":
            self._result(self.call("ScheduleWakeup", stop=True), "Loop stopped.", {"scheduledFor": 0, "stopped": True})
        else:
            self._result(self.call("CronDelete", id=task), f"Cancelled job {task}.", {"id": task})

    def rewake(self, feedback: str = "Run the checks first.") -> None:
        """An `asyncRewake` hook objects to the last answer, in a notification that names no task."""
        notice = "<task-notification>\n<summary>Stop hook feedback</summary>\n</task-notification>\n"
        notice += f"<system-reminder>\n{feedback}\n</system-reminder>"
        self._queue_operation("enqueue", content=notice)
        self._deliver(notice)

    # Other kinds of subagent

    def teammate(self, name: str, description: str = "Job", *, pane: bool = False) -> SimulatedSubagent:
        """With `pane`, it runs in a tmux pane of its own."""
        call_id = self.call("Agent", description=description, name=name)
        details: Json = {"status": "teammate_spawned", "name": name}
        if pane:
            teammate: Teammate = (in_pane := PaneTeammate(self, name))
            details |= {"agentId": in_pane.agent_id, "team_name": in_pane.team, "tmux_pane_id": "%0"}
            self._tasks[in_pane.team] = "team"
        else:
            meta = {"agentType": name, "description": description, "name": name, "taskKind": "in_process_teammate"}
            teammate = Teammate(self, meta, True, agent_id=f"a{name}-{self._disk.hex(16)}")
        teammate._begin(description)
        self._result(call_id, "Spawned successfully.", details)
        return teammate

    def workflow(self) -> SimulatedWorkflow:
        return SimulatedWorkflow(self)

    def _end_without_answer(self) -> None:
        self._write_turn_duration()
        self._end_turn()

    def _write_turn_duration(self) -> None:
        """A terminal writes this after each turn, but not after an error or an interrupt."""
        if self._is_terminal:
            agents = sum(subagent._background and subagent._is_running for subagent in self._subagents)
            workflows = list(self._tasks.values()).count("workflow")
            pending = {"pendingBackgroundAgentCount": agents, "pendingWorkflowCount": workflows}
            self._system("turn_duration", **{name: count for name, count in pending.items() if count})

    def _end_turn(self) -> None:
        self._in_turn = False
        if self._prompts:
            self._queue_operation("dequeue")
            self._hear_prompt(self._prompts.pop(0), "queued")
        self._update_status()

    def _submit(self, text: str) -> None:
        if self._record.get("status") != "busy":
            self.set_status("busy")
        if self._is_terminal:
            self._save(promptedAt=self._disk.milliseconds())
        else:
            self._queue_operation("enqueue", content=text)
            self._queue_operation("dequeue")

    def _hear_prompt(self, text: str | list[Json], source: str) -> None:
        if self._is_terminal:
            self._hear(text, origin={"kind": "human"}, promptSource=source, turnOrigin="human")
        else:
            self._hear(text, promptSource="sdk", turnOrigin="sdk")

    def _skill_returned(self, name: str, result: str) -> None:
        self._user(_CAVEAT, isMeta=True)
        self._user(f"/{name}")
        self._local_output(result)
        self._update_status()

    def _write_command(self, name: str, typed_at: str) -> None:
        self._user(_CAVEAT, isMeta=True)
        self._user(_command_text(name), timestamp=typed_at)

    def _local_output(self, text: str, more: str = "", **fields: object) -> None:
        self._system("local_command", content=f"<local-command-stdout>{text}</local-command-stdout>{more}", **fields)

    def _system(self, subtype: str, **fields: object) -> None:
        self._write("system", subtype=subtype, isMeta=False, **fields)

    def _in(self, seconds: float) -> int:
        return self._disk.milliseconds() + round(seconds * 1000)


def _command_text(name: str) -> str:
    return f"<command-name>{name}</command-name>\n<command-message>{name[1:]}</command-message>"
