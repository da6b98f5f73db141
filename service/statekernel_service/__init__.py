"""The worker and the command line. Routes and commands only translate; the kernel decides."""
