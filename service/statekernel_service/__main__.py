"""`python -m statekernel_service` is the `statekernel` command."""

from statekernel_service.cli import main

main()
