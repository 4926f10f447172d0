"""The operating system: file events, file tails, process probes and time. Knows nothing of Claude."""
