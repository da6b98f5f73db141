"""`types`: the states, events and queries as TypeScript."""

from statekernel_service.catalog.kits import with_kits
from statekernel_service.catalog.loading import load_definitions
from statekernel_service.cli import options
from statekernel_service.cli.selection import authors_code
from statekernel_service.typescript.states import module_for


def types(modules: options.Modules = None, kits: options.Kits = None) -> None:
    """Print TypeScript types for the states, events and queries in some modules.

    Each class is exported under its own name. In what you send, a field with a default is optional,
    and a class that is also read gets a second type, such as IssueInput. Times, UUIDs and bytes are
    strings. Any and a receipt's reply are unknown. Only the worker checks limits on length or size.
    """
    with authors_code():
        text = module_for(load_definitions(with_kits(modules, kits)))
    print(text)
