"""Has this ruling held for long enough, and through a last look? Only the `stability` clock declares an ending."""
