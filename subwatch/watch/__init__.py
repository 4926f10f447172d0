"""The loop that joins the parts: triggers, the rescan queue, the scan, the clock and the subscribers."""
