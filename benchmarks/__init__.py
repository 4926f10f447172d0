"""`make bench`: generated data, and the daemon as a separate process. Linux only, since it reads /proc."""
