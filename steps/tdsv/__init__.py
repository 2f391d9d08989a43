"""Text-dependent speaker verification: `Verifier` enrols and verifies with an exported model."""

from typing import TYPE_CHECKING, Any

from tdsv.errors import TdsvError

if TYPE_CHECKING:
    from tdsv.inference.decision import Decision
    from tdsv.inference.speaker import Speaker
    from tdsv.inference.verifier import Verifier

__version__ = "0.3.0"
__all__ = ["Decision", "Speaker", "TdsvError", "Verifier"]


def __getattr__(name: str) -> Any:
    """The verifier is imported on first use, so that scripts which need no numba start at once."""
    if name not in __all__:
        raise AttributeError(f"module 'tdsv' has no attribute {name!r}")
    from tdsv.inference import verifier

    return getattr(verifier, name)
