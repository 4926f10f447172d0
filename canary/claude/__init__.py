"""The real Claude CLI: how to run it offline, and its scenarios."""
