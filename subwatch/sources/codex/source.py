"""One Codex folder, behind the seam. It turns locks into witnesses, and file events into rescans."""

import contextlib
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from subwatch.events import Cli
from subwatch.signals import Terminal
from subwatch.sources.codex.conversation import CodexConversation
from subwatch.sources.codex.locks import Hold, Locks, program_of
from subwatch.sources.codex.paths import THREAD_ID, Names, Rollouts, created_at, thread_of
from subwatch.sources.codex.terminals import terminal_of
from subwatch.sources.seam import Surroundings
from subwatch.sources.witness import Sighting, Witness
from subwatch.system import notify
from subwatch.system.appends import Appends
from subwatch.system.files import folders_to_watch, signature, stat_of
from subwatch.system.process import ancestors, folder_of, is_running, pid_namespace
from subwatch.system.tail import Tail


class CodexSource:
    cli: Cli = "codex"
    is_behind = False

    def __init__(self, folder: str, surroundings: Surroundings) -> None:
        self.folder = folder
        self._surroundings = surroundings
        self._witnesses = surroundings.witnesses
        self._rollouts = Rollouts(folder, surroundings.clock, surroundings.warnings)
        self._names = Names(folder)
        self._locks = Locks(folder, self._rollouts, surroundings, self._hold_changed)
        self._appends = Appends(self._on_appends)
        self._conversations: dict[str, CodexConversation] = {}
        self._present: dict[str, Witness] = {}
        """By session, the witness of its current hold."""
        self._folders: dict[str, int] | None = None
        self._locks_seen: object = None
        """The state of the locks' folder when we last knew of all that had happened in it."""
        self._has_looked = False
        self._pid_domain = ":".join(pid_namespace() or ()) or None

    # Who is there

    @property
    def folders(self) -> dict[str, int]:
        """A lock is taken before anything is written, so at rest only the folder of the locks is watched."""
        if self._folders is None:
            # To wait for a folder that may never come, a recursive watch would take in the user's whole home.
            wanted = set() if notify.RECURSIVE and not os.path.isdir(self.folder) else {self._locks.folder}
            if self._locks.holds:  # Their subagents and reverts will be put there.
                wanted.update(self._rollouts.days_around(self._surroundings.clock.wall()))
            for thread_id in (*self._locks.holds, *self._locks.stale):
                paths = self._rollouts.of(thread_id)
                wanted.update(
                    map(os.path.dirname, paths) if paths else self._rollouts.days_around(created_at(thread_id))
                )
            self._folders = folders_to_watch(wanted)
            self._appends.watch([path for thread_id in self._locks.holds for path in self._rollouts.of(thread_id)[-1:]])
        return self._folders

    @property
    def locks_are_in_use(self) -> bool:
        return self._locks.are_in_use

    def restore(self, witness: Witness) -> None:
        seen = witness.sighting
        self._add(witness)
        is_visible = seen.pid and seen.proc_start and seen.pid_domain == self._pid_domain
        if is_visible and not is_running(seen.pid or 0, seen.proc_start or ""):
            self._locks.note_gone(seen.session_id)
            self._witnesses.lose(witness, "vanished", is_seen=False)
        elif witness.gone is None:
            witness.lineage = ancestors(seen.pid or 0) if is_visible else ()
            self._present[seen.session_id] = witness
            self._locks.check([seen.session_id])
            if seen.session_id not in self._locks.holds:
                self._witnesses.lose(self._present.pop(seen.session_id), "vanished", is_seen=False)

    def look(self) -> None:
        if self._has_looked and not self.has_seen_all():
            self._surroundings.sweep()
        self._has_looked = True
        self._locks_seen = self._locks_state()
        self._locks.check_all()
        self._look_for_rollouts()
        if self._present:
            self._names.read()
        for session_id, witness in self._present.items():
            if witness.sighting.name != self._names.by_thread.get(session_id):
                self._surroundings.rescan(session_id, is_routine=True)

    def changed(self, paths: Sequence[str]) -> bool:
        own = [path for path in paths if self._is_own(path)]
        locked = set(filter(None, map(self._locks.thread_of, own)))
        if locked:
            self._locks_seen = self._locks_state()
            self._locks.check(locked, may_put_off=True)
            self._folders = None
        # A thread whose lock has come and gone by now may still have done a turn.
        for thread_id in locked | set(filter(None, map(self._note_rollout, own))):
            self._touch(thread_id)
        if any(not path.endswith((".lock", ".jsonl")) for path in own):  # A folder has come, gone or been armed.
            self.look()
            for thread_id in list(self._locks.holds):
                self._touch(thread_id)
        return bool(own)

    def has_seen_all(self) -> bool:
        return self._locks_state() == self._locks_seen

    def left_behind(self) -> Iterable[Sighting]:
        sessions = [thread_id for thread_id in self._locks.stale if self.has(thread_id)]
        if sessions:
            self._names.read()
        return [Sighting(session_id=each, name=self._names.by_thread.get(each)) for each in sessions]

    def terminal_of(self, witness: Witness, terminals: Mapping[int, Terminal]) -> Terminal | None:
        return terminal_of(witness, self._present.values(), terminals)

    def stop(self) -> None:
        self._appends.watch(())

    def _is_own(self, path: str) -> bool:
        inside = (self._locks.folder, self._rollouts.sessions, self._rollouts.archive)
        return path.startswith(inside) or self._locks.folder.startswith(path.rstrip("/") + "/")

    def _locks_state(self) -> object:
        found = stat_of(self._locks.folder)
        return found and signature(found)

    def _look_for_rollouts(self) -> None:
        self._folders = None
        for thread_id in (*self._locks.holds, *self._locks.stale):
            if not self._rollouts.of(thread_id) and self._rollouts.find(thread_id) and thread_id in self._locks.holds:
                self._touch(thread_id)

    def _note_rollout(self, path: str) -> str | None:
        thread_id = thread_of(path)
        if thread_id and path not in self._rollouts.of(thread_id):
            self._rollouts.note(path)
            self._folders = None
            self._locks.check([thread_id])  # We may have asked between the making of its lock file and the locking.
        elif thread_id in self._locks.stale:
            self._locks.check([thread_id])
        return thread_id

    def _on_appends(self, paths: list[str]) -> None:
        self.changed(paths)
        self._surroundings.wake()

    def _hold_changed(self, thread_id: str) -> None:
        self._folders = None
        if thread_id in self._locks.holds:
            self._rollouts.find(thread_id)
        elif witness := self._present.pop(thread_id, None):
            self._witnesses.lose(witness, "killed" if thread_id in self._locks.stale else "exited")
        self._touch(thread_id)

    def _touch(self, thread_id: str) -> None:
        """Something has happened to this thread. Have its session rescanned."""
        meta = self._rollouts.meta(thread_id)
        hold = self._locks.holds.get(thread_id)
        # `codex exec` writes its first line at once, so its start can wait for the facts in that.
        if hold and (meta.role == "session" if meta else hold.is_first and program_of(hold.holder.pid) != "exec"):
            self._witness(thread_id, hold)
        if meta and meta.role == "helper":
            return
        session_id = meta.session_id if meta else thread_id
        if conversation := self._conversations.get(session_id):
            conversation.changed(thread_id)
        if meta or conversation:
            self._surroundings.rescan(session_id)

    def _witness(self, session_id: str, hold: Hold) -> None:
        pid = hold.process.pid if hold.process else None
        start = hold.process.start if hold.process else None
        if known := self._present.get(session_id):
            if (known.sighting.pid, known.sighting.proc_start) == (pid, start):
                return
            self._witnesses.lose(known, "vanished", is_seen=False)
        sighting = Sighting(
            session_id=session_id,
            pid=pid,
            proc_start=start,
            pid_domain=self._pid_domain,
            started_at=hold.since,
            cwd=folder_of(pid) if pid and program_of(hold.holder.pid) == "terminal" else None,
        )
        witness_id = f"codex:{session_id}:{pid}:{start}:{hold.file_time}"
        witness = Witness(witness_id, sighting, self._surroundings.clock, ancestors(pid or 0))
        self._present[session_id] = witness
        self._add(witness)

    def _add(self, witness: Witness) -> None:
        witness.hides_approvals = True
        # `codex exec resume` always has a prompt. A terminal or an editor also loads a thread only to show it.
        has_prompt = program_of(witness.sighting.pid) == "exec"
        self._witnesses.add(witness, prompts_within=math.inf if has_prompt else self._surroundings.windows.handover)

    # Which conversations there are

    def has(self, session_id: str) -> bool:
        if not THREAD_ID.fullmatch(session_id):
            return False
        meta = self._rollouts.meta(session_id)
        return meta.role == "session" if meta else session_id in self._present

    def written_since(self, at: float) -> Iterator[str | None]:
        found: set[str] = set()
        for thread_id in self._rollouts.written_since(at):
            meta = self._rollouts.meta(thread_id) if thread_id else None
            if meta and meta.role != "helper" and meta.session_id not in found:
                found.add(meta.session_id)
                yield meta.session_id
            else:
                yield None

    def past_names(self) -> Iterator[tuple[str, str] | None]:
        self._names.read()
        for thread_id, name in reversed(list(self._names.by_thread.items())):
            yield name, thread_id

    def could_be_agent(self, text: str) -> bool:
        return text.startswith("call_") or (THREAD_ID.fullmatch(text) is not None and text[14] == "7")

    def find_agents(self, targets: Collection[str]) -> Iterator[tuple[str, str] | None]:
        for target in filter(THREAD_ID.fullmatch, targets):
            meta = self._rollouts.meta(target)
            yield (target, meta.session_id) if meta and meta.role == "subagent" else None
        if calls := [target for target in targets if target.startswith("call_") and target.isascii()]:
            for thread_id in self._rollouts.written_since(0):
                yield from self._find_calls(thread_id, calls) if thread_id else [None]

    def _find_calls(self, thread_id: str, calls: list[str]) -> Iterator[tuple[str, str] | None]:
        """Only the parent's lines name the call that launched a subagent."""
        with contextlib.suppress(OSError):
            for chunk in (chunk for path in self._rollouts.of(thread_id) for chunk in Tail(path).chunks()):
                for call in calls:
                    if f'"{call}"'.encode() in chunk.data and (meta := self._rollouts.meta(thread_id)):
                        yield call, meta.session_id
                yield None

    def kinship(self, session_id: str) -> Collection[str]:
        meta = self._rollouts.meta(session_id) if THREAD_ID.fullmatch(session_id) else None
        return tuple(filter(None, (meta.id, meta.forked_from_id))) if meta else ()

    def itinerary(self, session_id: str, since: float | None) -> Iterator[str | None]:
        """A rollout does not say which other threads its process held."""
        return iter(())

    def open(self, session_id: str) -> CodexConversation:
        conversation = CodexConversation(session_id, self._rollouts, self._locks, self._names, self._surroundings)
        self._conversations[session_id] = conversation
        return conversation

    def close(self, session_id: str) -> None:
        if conversation := self._conversations.pop(session_id, None):
            for thread_id in conversation.readers:
                self._rollouts.forget(thread_id)
