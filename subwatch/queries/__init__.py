"""Which results does this target mean, and do they end this wait? Waits, snapshots, explanations and history."""
