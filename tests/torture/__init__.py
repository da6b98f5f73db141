"""Real processes on one store under random faults, and a check of what they were told.

A server is killed but never paused, failed over or short of disk. A full disk is `RLIMIT_FSIZE`,
which fails writes with EFBIG and never fails a sync. Timers are judged by their commit times, so
how soon they fire is not checked.

All writers share one instance of each state, and the one with work is never migrated. The instance
that is forked is not written meanwhile. The worker is never started on a full disk.
"""
