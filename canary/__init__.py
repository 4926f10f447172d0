"""Checks against the real Claude CLI, so that a change in the CLI reads as a change in the CLI."""
