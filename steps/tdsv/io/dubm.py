"""Diagonal GMMs in the files that Kaldi's gmm-global-* programs read and write."""

import re
import struct
from pathlib import Path

import numpy as np

from tdsv.errors import TdsvError
from tdsv.io.files import written_whole

FIELDS = b"<WEIGHTS>", b"<MEANS_INVVARS>", b"<INV_VARS>"


def read_dubm(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """weights: (components,), means and variances: (components, dimensions); float64, from binary or text."""
    try:
        content = Path(path).read_bytes()
        weights, scaled_means, precisions = _binary(content) if content.startswith(b"\0B") else _text(content)
        if not (precisions.shape == scaled_means.shape and precisions.shape[:-1] == weights.shape and precisions.size):
            raise ValueError("its shapes disagree")
        finite = all(np.isfinite(field).all() for field in (weights, scaled_means, precisions))
        if not (finite and precisions.min() > 0 and weights.min() >= 0):
            raise ValueError("it holds a NaN, or a negative weight or variance")
    except (OSError, ValueError, OverflowError, struct.error) as error:
        raise TdsvError(f"{path}: is no readable diagonal GMM ({error}); train or copy the UBM again") from None
    return weights, scaled_means / precisions, 1 / precisions


def write_dubm(path: Path, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
    """Write Kaldi's binary form, which holds float32."""
    with np.errstate(divide="ignore"):
        constants = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=1)
    fields = zip((b"<GCONSTS>", *FIELDS), (constants, weights, means / variances, 1 / variances), strict=True)
    with written_whole(path, "wb") as stream:
        stream.write(b"\0B<DiagGMM> ")
        for token, array in fields:
            shape = b"".join(struct.pack("<bi", 4, length) for length in array.shape)
            stream.write(token + (b" FV " if array.ndim == 1 else b" FM ") + shape + array.astype("<f4").tobytes())
        stream.write(b"</DiagGMM> ")


def _binary(content: bytes) -> list[np.ndarray]:
    arrays, position = [], 0
    for token in FIELDS:
        found = re.compile(token + rb" ([FD])([VM]) ").search(content, position)
        if not found:
            raise ValueError(f"it lacks {token.decode()}")
        layout = struct.Struct("<xI" if found[2] == b"V" else "<xIxI")
        shape, start = layout.unpack_from(content, found.end()), found.end() + layout.size
        array = np.frombuffer(content, "<f4" if found[1] == b"F" else "<f8", int(np.prod(shape, dtype=object)), start)
        arrays.append(array.reshape(shape).astype(np.float64))
        position = start + array.nbytes
    return arrays


def _text(content: bytes) -> list[np.ndarray]:
    arrays = []
    for token in FIELDS:
        found = re.search(token + rb"\s*\[([^]]*)\]", content)
        if not found:
            raise ValueError(f"it lacks {token.decode()}")
        arrays.append(np.array(found[1].split(), np.float64))
    return [arrays[0], *(array.reshape(len(arrays[0]), -1) for array in arrays[1:])]
