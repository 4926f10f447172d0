"""Idle sessions, and nothing else."""

import time

from benchmarks.harness import Daemon, Row, simulated

SECONDS = 10


def _counters(daemon: Daemon) -> tuple[int, int, int, int]:
    """Nanoseconds on a processor and wake-ups, of all threads; wake-ups of the event loop's; and reads."""
    threads = {int(path.parent.name): path.read_text().split() for path in daemon.proc("task").glob("*/schedstat")}
    busy, wakeups = (sum(int(fields[column]) for fields in threads.values()) for column in (0, 2))
    return busy, wakeups, int(threads[daemon.process.pid][2]), daemon.process.io_counters().read_count


def measure(size: float) -> list[Row]:
    count = round(50 * size)
    with simulated() as claude, Daemon(claude) as daemon:
        for number in range(count):
            session = claude.start(cwd=f"/project{number % 10}")
            session.prompt()
            session.spawn().answer("Done.")
            session.answer()
        daemon.check_settled(["Done."] * count)
        time.sleep(11)  # The last tick.
        before = _counters(daemon)
        time.sleep(SECONDS)
        busy, wakeups, timers, reads = (after - was for after, was in zip(_counters(daemon), before, strict=True))
    percent = busy / 1e7 / SECONDS
    measured = f"{timers} timers, {reads} reads, {wakeups / SECONDS:.1f} wake-ups a second, {percent:.3f}% of a core"
    met = not timers and not reads and wakeups <= 3 * SECONDS and percent < 0.1
    return [Row(f"At rest, {count} idle sessions", measured, "0, 0, 3, 0.1%", met)]
