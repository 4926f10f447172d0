"""What has been decided? The `publisher` deduplicates findings, commits them, adds them to the `index`, then tells.

Queries read verdicts from the index, and from nowhere else.
"""
