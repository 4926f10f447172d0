"""Live status for any program, from what it tells its terminal."""

from subwatch.terminal.board import Board
from subwatch.terminal.phrases import describe
from subwatch.terminal.scanner import Scanner

__all__ = ["Board", "Scanner", "describe"]
