"""The worker and the command line. Routes and commands only translate; the kernel decides."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from statekernel_service.embedding.app import App, create_app
else:
    # Imported on first use, as FastAPI takes longer to import than most commands take to run.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.embedding.app"), name)


__all__ = ["App", "create_app"]
