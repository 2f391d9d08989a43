"""Find the training utterances that do not say their text, as when the lines of a table have slipped by a row.

Small word HMMs are trained on the texts as given, which works while most are right. A text is doubted when some other
string of words explains its audio far better. The HMMs have partly learned the wrong texts, so they are trained again
without the doubted ones, which then stand out more clearly or are cleared.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tdsv.core.utterance import TrainingData, Utterance
from tdsv.core.workload import spread
from tdsv.kernels.viterbi import best_string_score
from tdsv.models.aligner import BLOCK
from tdsv.models.garbage import Garbage
from tdsv.models.word_hmm import WordHmm

ROUNDS = 3
WORD_COST = 100.0  # a log-likelihood, lest every breath be heard as one more word
DOUBTFUL, WRONG = 0.5, 1.2  # shortfalls, in units of what one wrong word usually costs
MAX_SAMPLED = 60  # utterances that measure that unit


def mistranscribed(training: TrainingData) -> list[Utterance]:
    hmm = WordHmm(gaussians=1, iterations=5, most_utterances=300, garbage=Garbage(inner_cost=0))
    fitting = [item for item in training.utterances if 0 < len(item.words) * hmm.states <= item.voiced().sum()]
    trusted, doubted, wrong = fitting, fitting, list[Utterance]()
    for _ in range(ROUNDS):
        if not (trusted and doubted):
            break
        hmm.train(replace(training, utterances=trusted))
        unit = _cost_of_a_wrong_word(hmm, spread(trusted, MAX_SAMPLED), training.vocabulary_size)
        blocks = training.workload(doubted, BLOCK).map(partial(_shortfalls, hmm))
        judged = list(zip(doubted, np.concatenate(blocks) / unit, strict=True))
        # A text of one word cannot be wrong by more than one.
        wrong = [item for item, words in judged if words > WRONG * min(len(item.words) / 2, 1)]
        doubted = [item for item, words in judged if words > DOUBTFUL]
        if len(doubted) + len(trusted) == len(fitting):
            break
        left_out = set(doubted)
        trusted = [item for item in fitting if item not in left_out]
    return wrong


def _cost_of_a_wrong_word(hmm: WordHmm, utterances: Sequence[Utterance], vocabulary_size: int) -> float:
    shifted = [replace(item, words=tuple((word + 1) % vocabulary_size for word in item.words)) for item in utterances]
    return max(float(np.median(_shortfalls(hmm, shifted) / [len(item.words) for item in shifted])), WORD_COST)


def _shortfalls(hmm: WordHmm, utterances: Sequence[Utterance]) -> np.ndarray:
    """How far each text's log-likelihood lies below that of the best string of any words."""
    shortfalls = np.empty(len(utterances))
    for number, item in enumerate(utterances):
        loglikes = hmm.with_gaps(hmm.loglikes(hmm.frames(item), item.voiced()))
        own = hmm.path(loglikes, item.words).loglikes.sum(dtype=float) - WORD_COST * len(item.words)
        shortfalls[number] = best_string_score(np.ascontiguousarray(loglikes[:-1].T), hmm.states, WORD_COST) - own
    return shortfalls
