"""`types`: the states, events and queries as TypeScript."""

from statekernel_service.catalog.kits import with_kits
from statekernel_service.catalog.loading import load_definitions
from statekernel_service.cli import options
from statekernel_service.cli.selection import authors_code
from statekernel_service.typescript.states import module_for


def types(modules: options.Modules = None, kits: options.Kits = None) -> None:
    """Print TypeScript types for the states, events and queries in some modules."""
    with authors_code():
        text = module_for(load_definitions(with_kits(modules, kits)))
    print(text)
