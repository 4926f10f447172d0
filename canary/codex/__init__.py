"""The real Codex: how to run it offline, and its scenarios."""
