"""A kit's numeric settings: every kit refuses bad ones alike, and makes budgets of good ones."""

import statekernel as sk

_NO_LIMIT = 2**53 - 1  # The largest whole number that every reader of JSON keeps exact.


def check_counts(most: int | None = None, /, **settings: int) -> None:
    for name, value in settings.items():
        if type(value) is not int or value < 1 or (most is not None and value > most):
            bounds = ", 1 or more" if most is None else f" from 1 to {most}"
            raise sk.InvalidDefinition(f"define({name}=) is a whole number{bounds}")


def self_limiting(full_bytes: int) -> sk.Budgets:
    """For a kit whose reducer refuses new items at its own limits, and then holds `full_bytes`.

    Leasing an item enlarges it, and earlier limits may have let in any amount. So a budget on the
    state's size could only ever stop it from draining.
    """
    return sk.Budgets(state_bytes=_NO_LIMIT, body_bytes=full_bytes)
