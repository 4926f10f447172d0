"""What is new in these files? Spans go in, and evidence comes out. Nothing here judges, or calls back."""
