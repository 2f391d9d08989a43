"""The scores of all the word strings that are one edit away from a prompt.

loglikes is (frames, states + 1). State 0 is the gap between words, and word w owns the `size` states after w * size.
The last column is the gap before and after the string, and is nowhere below state 0. An *edge* holds the best score
of a part of the string after each number of frames, from 0 to all of them.

Against numpy, this saves over a third of stage 6 with the default digit settings.
"""

import numpy as np

from tdsv.kernels import kernel

NO_WORD = -1


@kernel
def _extend(
    loglikes: np.ndarray, edge: np.ndarray, word: int, backwards: bool, best: np.ndarray, extended: np.ndarray
) -> None:
    """Write the edge after one more word and optional silence. `best` has room for the states of both."""
    frames, size = len(loglikes), len(best) - 1
    best.fill(-np.inf)
    extended[0] = -np.inf
    first, step = ((word + 1) * size, -1) if backwards else (word * size + 1, 1)
    for t in range(frames):
        row = loglikes[frames - 1 - t if backwards else t]
        best[size] = max(best[size], best[size - 1]) + row[0]
        for s in range(size - 1, 0, -1):
            best[s] = max(best[s], best[s - 1]) + row[first + step * s]
        best[0] = max(best[0], edge[t]) + row[first]
        extended[t + 1] = max(best[size], best[size - 1])


@kernel
def _joined(head: np.ndarray, tail: np.ndarray) -> float:
    best = -np.inf
    for t in range(len(head)):
        best = max(best, head[t] + tail[len(head) - 1 - t])
    return best


def near_misses(loglikes: np.ndarray, prompt: np.ndarray, size: int) -> list[tuple[float, int, int, int, int]]:
    """(score, i, j, a, b) for each string in which prompt[i:j] becomes the words a and b.

    The edits are: a word replaced, two neighbours swapped, a word left out, and a word put in.
    """
    length, words = len(prompt), (loglikes.shape[1] - 2) // size
    heads, tails = np.zeros((2, length + 1, len(loglikes) + 1))
    found = np.empty(((length + 1) * (2 * words + 2), 5))
    count = _near_misses(
        loglikes, prompt, words, heads, tails, np.empty((2, len(loglikes) + 1)), np.empty(size + 1), found
    )
    scores, edits = found[: int(count), 0], found[: int(count), 1:].astype(int)
    return list(zip(scores.tolist(), *edits.T.tolist(), strict=True))


@kernel
def _listed(found: np.ndarray, count: int, score: float, edit: tuple[int, int, int, int]) -> int:
    found[count, 0] = score
    found[count, 1], found[count, 2], found[count, 3], found[count, 4] = edit
    return count + 1


@kernel
def _near_misses(
    loglikes: np.ndarray,
    prompt: np.ndarray,
    words: int,
    heads: np.ndarray,
    tails: np.ndarray,
    edges: np.ndarray,
    best: np.ndarray,
    found: np.ndarray,
) -> int:
    frames, length, head, swapped, count = len(loglikes), len(prompt), edges[0], edges[1], 0
    for t in range(frames):
        heads[0, t + 1] = heads[0, t] + loglikes[t, -1]
        tails[length, t + 1] = tails[length, t] + loglikes[frames - 1 - t, -1]
    for i in range(length):
        _extend(loglikes, heads[i], prompt[i], False, best, heads[i + 1])
        _extend(loglikes, tails[length - i], prompt[length - 1 - i], True, best, tails[length - 1 - i])
    for i in range(length + 1):
        for word in range(words):
            _extend(loglikes, heads[i], word, False, best, head)
            count = _listed(found, count, _joined(head, tails[i]), (i, i, word, NO_WORD))
            if i < length and word != prompt[i]:
                count = _listed(found, count, _joined(head, tails[i + 1]), (i, i + 1, word, NO_WORD))
                if i + 1 < length and word == prompt[i + 1]:
                    _extend(loglikes, head, prompt[i], False, best, swapped)
                    count = _listed(found, count, _joined(swapped, tails[i + 2]), (i, i + 2, word, prompt[i]))
        if i < length:
            count = _listed(found, count, _joined(heads[i], tails[i + 1]), (i, i + 1, NO_WORD, NO_WORD))
    return count
