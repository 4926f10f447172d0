"""What the rules ask about work that came from other conversations."""

from typing import Protocol

from subwatch.sources.claude.lines.evidence import Place, Prompt


class Inheritance(Protocol):
    def began_in(self, first: Place, last: Place) -> tuple[str, ...]:
        """The conversations that have handed on the stretch with these first and last lines."""

    def own_since(self, agent_id: str) -> float:
        """This subagent's runs from before this time are another conversation's."""

    def was_given_here(self, task: Prompt) -> bool:
        """Does a subagent's task name this conversation? One that /branch has copied still names the original."""

    def is_linked(self, agent_id: str) -> bool:
        """Did it come along when the session went to the background?"""

    def is_borrowed(self, agent_id: str) -> bool:
        """Has it a file in another session's folder?"""

    def is_left_behind(self, agent_id: str, place: Place) -> bool:
        """Was this line written in that file after the work had come here?"""
