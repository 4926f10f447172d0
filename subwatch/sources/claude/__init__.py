"""Claude Code: who is there (`processes`), where `files` lie, what their `lines` mean, and the `rules`."""
