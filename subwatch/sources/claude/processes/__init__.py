"""Which Claude processes are there, by the records that they keep."""
