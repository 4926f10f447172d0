"""Test with no tokens and no waiting: simulated CLI sessions, and a clock to step by hand."""

from subwatch.testing.claude import SimulatedClaude
from subwatch.testing.clock import ManualClock
from subwatch.testing.codex import SimulatedCodex, SimulatedThread
from subwatch.testing.crew import SimulatedWorkflow
from subwatch.testing.session import SimulatedSession
from subwatch.testing.subagent import SimulatedSubagent

__all__ = [
    "ManualClock",
    "SimulatedClaude",
    "SimulatedCodex",
    "SimulatedSession",
    "SimulatedSubagent",
    "SimulatedThread",
    "SimulatedWorkflow",
]
