"""OpenAI's Codex CLI. A *thread* is a session or a subagent, a *turn* one spell of its work, a *rollout* its file."""
