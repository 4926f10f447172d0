"""What is due? One turn of the `loop` takes the `triggers`, rescans each `follower` that is queued, and publishes."""
