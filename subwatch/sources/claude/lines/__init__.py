"""What the lines of Claude's files mean: bytes in, `evidence` out."""
