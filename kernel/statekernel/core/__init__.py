"""The rules, free of I/O: given a head, some writes and the time, what is to be appended."""
