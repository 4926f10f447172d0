"""One session that goes on and on: what a turn costs early, and what it costs after many runs."""

from benchmarks.harness import NOISE, Daemon, Row, Verdict, simulated, success
from benchmarks.stencils import Runs
from subwatch.testing import SimulatedSession

_EARLY = 200
_TURNS = 15
"""At 0.3 s each to settle, about enough to take in one settle tick."""


class _Marathon:
    def __init__(self, session: SimulatedSession, daemon: Daemon) -> None:
        self.session, self.daemon = session, daemon
        self.runs: dict[str, Verdict] = {}
        self._answers: list[str] = []

    def run_up_to(self, total: int) -> None:
        """In turns of up to 2,000 runs, and no faster than the daemon reads them."""
        while (missing := total - len(self.runs)) > 0:
            self.session.prompt()
            runs, end = Runs(self.session, self.runs), total - max(0, missing - 2000)
            while len(self.runs) < end:
                runs.write(min(200, end - len(self.runs)))
                self.daemon.expect("subagent.completed", len(self.runs))
            self._end_turn()

    def cost_of_a_turn(self) -> float:
        """The mean CPU-seconds of a prompt, one subagent and an answer."""
        self.daemon.wait_until_quiet()
        cpu = self.daemon.cpu_seconds()
        for _ in range(_TURNS):
            self.session.prompt()
            agent = self.session.spawn()
            self.runs[agent.agent_id] = success("Done.")
            agent.answer("Done.")
            self._end_turn()
        return (self.daemon.cpu_seconds() - cpu) / _TURNS

    def _end_turn(self) -> None:
        self._answers.append(f"Turn {len(self._answers)}")
        self.session.answer(self._answers[-1])
        self.daemon.check_settled(self._answers)


def measure(size: float) -> list[Row]:
    total = round(20_000 * size)
    with simulated() as claude, Daemon(claude) as daemon:
        marathon = _Marathon(claude.start(), daemon)
        marathon.run_up_to(_EARLY)
        early = marathon.cost_of_a_turn()
        marathon.run_up_to(total)
        late, peak = marathon.cost_of_a_turn(), daemon.megabytes()
        daemon.check(marathon.runs)
    return [
        Row(
            f"One session that has had {total:,} runs",
            f"{late * 1000:.1f} ms of CPU a turn (after {_EARLY} runs: {early * 1000:.1f} ms), {peak:.0f} MB",
            "the same, 250 MB",
            late <= early * NOISE and peak <= 250,
        )
    ]
