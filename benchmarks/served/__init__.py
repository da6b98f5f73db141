"""One definition a module, so that a worker or a command builds only those that it uses."""
