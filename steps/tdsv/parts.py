"""How a configurable part declares its settings and what it learns."""

from dataclasses import field
from typing import Any

MAIN = "main"  # the name of the front end and of the UBM that parts use unless they name another
STEPS_PER_UNIT = 256  # of rounded features


def setting(default: float | None, least: float, most: float = float("inf")) -> Any:
    """A numeric setting, and the range outside which it is refused."""
    return field(default=default, metadata={"range": (least, most)})


def learned() -> Any:
    """A field that training fills. It is no setting, and it is stored with the model."""
    return field(init=False, repr=False, compare=False)
