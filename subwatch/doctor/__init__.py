"""What makes a watcher go deaf: a change in the CLI (`audit`), or in its surroundings (`checks`)."""
