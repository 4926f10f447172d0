"""Which CLI processes are there, and which lines of which files are whose?

`records` is the session watcher. `registry` makes and removes each `process`, and gives it its part of the files by
`ownership`. `unseen` works out the processes of which only files are left, and `sweep` finds those files.
"""
