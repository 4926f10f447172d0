"""What makes a daemon of a watcher: the journal, and the deliveries that read from it."""
