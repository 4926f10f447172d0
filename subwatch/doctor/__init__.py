"""What makes a watcher miss things: a change in the CLI (`audit`), its surroundings (`checks`), its `state`."""
