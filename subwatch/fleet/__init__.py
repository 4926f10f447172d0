"""Many machines: read the stream that their daemons publish to, and answer as a local watcher would."""
