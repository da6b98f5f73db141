"""A kit's numeric settings are checked as it is defined, and every kit refuses them alike."""

import statekernel as sk


def check_counts(most: int | None = None, /, **settings: int) -> None:
    for name, value in settings.items():
        if type(value) is not int or value < 1 or (most is not None and value > most):
            bounds = ", 1 or more" if most is None else f" from 1 to {most}"
            raise sk.InvalidDefinition(f"define({name}=) is a whole number{bounds}")
