"""Systems on a pretrained encoder's rows: pooled over the attempt, pooled by word, or warped onto a template."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tdsv.core.utterance import Enrolment, TrainingData, Utterance
from tdsv.core.workload import grouped, spread
from tdsv.frontend import vad
from tdsv.frontend.encoder import ROW_FRAMES, SOUND, SOUND_COLUMNS, VOICE
from tdsv.kernels.warping import best_path, two_way_scores
from tdsv.models.repeats import unit
from tdsv.parts import learned, setting
from tdsv.systems.base import Enrolled, Probe, System

MAX_SPEAKERS, MAX_UTTERANCES = 1000, 6000  # that training samples
MARGIN = 4  # frames beside the attempt, whose rows still hold its weak sounds
MAX_ROWS = 1000  # longer speech is thinned, since warping takes the square of its length
VARIANCE_FLOOR = 0.05  # of the mean variance, in LDA
MIN_MARGIN, MAX_MARGIN = -0.5, 0.1  # of a word's cosine. Clear words must not make up for an extra one


@dataclass
class EncoderSystem(System):
    """Compares embeddings by their cosine, centred on train and whitened by how much one speaker's vary there."""

    normalise: bool = False
    frontend: str = "encoder"
    alignment: str | None = None  # says which frames are the attempt; without one, the VAD does
    shrinkage: float = setting(0.8, 1e-3, 1)  # of the covariance, toward the identity
    centre: np.ndarray = learned()  # (dimension,)
    whitener: np.ndarray = learned()  # (dimension, dimension)

    @property
    def min_frames(self) -> int:
        return ROW_FRAMES + 1  # shorter audio has no row

    def train(self, training: TrainingData) -> None:
        groups = spread(list(grouped(training.utterances, lambda item: item.speaker).values()), MAX_SPEAKERS)
        sample = [spread(group, MAX_UTTERANCES // len(groups)) for group in groups]
        self._learn([np.array([*map(self._embedding, group)], float) for group in sample])

    def _learn(self, speakers: list[np.ndarray]) -> None:
        """From each speaker's embeddings."""
        deviations = np.vstack([own - own.mean(axis=0) for own in speakers])
        variances, axes = np.linalg.eigh(deviations.T @ deviations)
        shrunk = (1 - self.shrinkage) * variances / (variances.mean() + 1e-12) + self.shrinkage
        self.centre = np.vstack(speakers).mean(axis=0).astype(np.float32)
        self.whitener = (axes / np.sqrt(shrunk) @ axes.T).astype(np.float32)

    def _attempt(self, utterance: Utterance) -> np.ndarray:
        """The rows that lie in the attempt, so that other sounds in the recording count for less."""
        rows = utterance.features(self.frontend)
        frames = utterance.alignment(self.alignment) != 0 if self.alignment else utterance.voiced()
        encoded, wanted = rows.any(axis=1), np.zeros(len(rows), bool)
        wanted[_row_of_frame(len(frames), len(rows))[vad.spread(frames, MARGIN, MARGIN)]] = True
        return rows[next((kept for kept in (encoded & wanted, encoded) if kept.any()), slice(None))]

    def _embedding(self, utterance: Utterance) -> np.ndarray:
        return self._attempt(utterance)[VOICE].mean(axis=0)

    def _whitened(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self.centre) @ self.whitener


@dataclass
class Embedding(EncoderSystem):
    """One embedding for a test, and the mean of its takes' for a model. They are stored as Kaldi's i-vectors are."""

    pool_phrases: bool = True  # whether a model also takes in the speaker's other pass-phrases

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [*map(self._embedding, utterances)]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        groups = (item.speaker_takes if self.pool_phrases else item.takes for item in enrolments)
        return [np.mean(self.extract(takes), axis=0) for takes in groups]

    def stack(self, models: Sequence[Enrolled]) -> np.ndarray:
        return unit(self._whitened(np.vstack([model.matrix for model in models])))

    def score(self, models: np.ndarray, tests: Sequence[Probe]) -> np.ndarray:
        return (models @ unit(self._whitened(np.vstack([test.matrix for test in tests]))).T)[None]


@dataclass
class Rarity(Embedding):
    """How far both sides lie from their nearest train speakers. A match between common voices is weaker evidence."""

    neighbours: int = setting(10, 1)
    voices: np.ndarray = learned()  # (speakers, dimension)
    is_evidence: ClassVar[bool] = False

    def _learn(self, speakers: list[np.ndarray]) -> None:
        super()._learn(speakers)
        self.voices = unit(self._whitened(np.array([own.mean(axis=0) for own in speakers], np.float32)))

    def score(self, models: np.ndarray, tests: Sequence[Probe]) -> np.ndarray:
        sides = models, unit(self._whitened(np.vstack([test.matrix for test in tests])))
        one, other = (np.sort(side @ self.voices.T)[:, -self.neighbours :].mean(axis=1) for side in sides)
        return 1 - np.add.outer(one, other)[None] / 2


@dataclass
class WordEmbeddings(EncoderSystem):
    """The digit paper's local vectors, from the encoder: each part of a word is compared with the same part.

    A matrix has a row for each part that was said: its number, then a unit vector.
    """

    alignment: str = "forced"
    states: int = setting(4, 1)  # of the alignment, that make one part

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [self._parts([utterance]) for utterance in utterances]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        return [self._parts(enrolment.takes) for enrolment in enrolments]

    def stack(self, models: Sequence[Enrolled]) -> np.ndarray:
        return _by_part(models, 1 + max(int(model.matrix[:, 0].max(initial=0)) for model in models))

    def score(self, models: np.ndarray, tests: Sequence[Probe]) -> np.ndarray:
        """The mean cosine over the test's parts. A part that the enrolment lacks adds nothing."""
        sums = models.reshape(len(models), -1) @ _by_part(tests, models.shape[1]).reshape(len(tests), -1).T
        return sums[None] / np.array([max(len(test.matrix), 1) for test in tests], np.float32)

    def _parts(self, takes: Sequence[Utterance]) -> np.ndarray:
        aligned = [_aligned_rows(take, self.frontend, self.alignment) for take in takes]
        return _pooled([(states // self.states, self._whitened(rows[VOICE])[row]) for rows, row, states in aligned])


@dataclass
class WordSounds(System):
    """Checks a prompt word by word: is each nearer to that word in the enrolment than to any other?

    It compares the two halves of each word, in an LDA space of the encoder's sounds. The score is the worst word's
    margin. A test's matrix is as in WordEmbeddings, and a model has a row for each word of the vocabulary.
    """

    normalise: bool = False
    frontend: str = "encoder"
    alignment: str = "forced"
    own_weight: float = setting(0.6, 0, 1)  # of the enrolment's words, against train's
    states: int = learned()  # of a word
    projection: np.ndarray = learned()  # (SOUND_COLUMNS, dimension)
    means: np.ndarray = learned()  # (2 * words, dimension)

    def train(self, training: TrainingData) -> None:
        self.states = training.alignments[self.alignment].states
        sample = [self._sounds(item) for item in spread(training.utterances, MAX_UTTERANCES // 4)]
        halves, sounds = (np.concatenate(column) for column in zip(*sample, strict=True))
        members = (sounds[halves == half] for half in range(2 * training.vocabulary_size))
        means = np.array([own.sum(axis=0) / max(len(own), 1) for own in members])
        variances, axes = np.linalg.eigh(np.cov((sounds - means[halves]).T))
        whitener = axes / np.sqrt(variances + VARIANCE_FLOOR * variances.mean() + 1e-12)
        self.projection = (whitener @ np.linalg.svd(means @ whitener, full_matrices=False).Vh.T).astype(np.float32)
        self.means = unit(means @ self.projection)

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [self._halves([utterance]) for utterance in utterances]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        own = _by_part([Enrolled(self._halves(item.takes)) for item in enrolments], len(self.means))
        mixed = self.own_weight * own + (1 - self.own_weight) * self.means
        return list(unit(mixed.reshape(len(own), len(self.means) // 2, -1)))

    def stack(self, models: Sequence[Enrolled]) -> np.ndarray:
        return np.stack([model.matrix for model in models])

    def score(self, models: np.ndarray, tests: Sequence[Probe]) -> np.ndarray:
        worst = []
        for words in unit(_by_part(tests, len(self.means)).reshape(len(tests), *models.shape[1:])):
            said = np.flatnonzero(words.any(axis=1))
            cosines, is_own = models @ words[said].T, np.arange(len(words))[:, None] == said
            margins = cosines[:, said, range(len(said))] - cosines.max(axis=1, where=~is_own, initial=-1)
            worst.append(margins.min(axis=1, initial=MAX_MARGIN) if len(said) else np.full(len(models), MIN_MARGIN))
        return np.stack(worst, axis=1).clip(MIN_MARGIN)[None]

    def _sounds(self, utterance: Utterance) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's half of a word, and its sound less their mean, which is mostly the voice and the channel."""
        rows, row, states = _aligned_rows(utterance, self.frontend, self.alignment)
        sounds = rows[SOUND][row]
        return 2 * states // self.states, sounds - sounds.sum(axis=0) / max(len(sounds), 1)

    def _halves(self, takes: Sequence[Utterance]) -> np.ndarray:
        return _pooled([(halves, sounds @ self.projection) for halves, sounds in map(self._sounds, takes)])


@dataclass
class WarpedEmbeddings(EncoderSystem):
    """Two scores: `text` is how well the sounds match in order, and `voice` compares the embeddings that were paired.

    A matrix has the encoder's rows, with each half of a row as a unit vector.
    """

    penalty: float = setting(0.05, 0)  # for a step off the diagonal
    spare_frames: int = setting(60, 0, 1000)  # of a test's speech, before or after the phrase, that need not match
    store: bool = False

    @property
    def variants(self) -> tuple[str, ...]:
        return "text", "voice"

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [np.hstack([*map(unit, self._halves(utterance))]) for utterance in utterances]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        return [self._template(enrolment.takes) for enrolment in enrolments]

    def stack(self, models: Sequence[Enrolled]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.vstack([model.matrix for model in models])
        return rows[SOUND].copy(), rows[VOICE].copy(), np.cumsum([0, *(len(model.matrix) for model in models)])

    def score(self, models: tuple[np.ndarray, np.ndarray, np.ndarray], tests: Sequence[Probe]) -> np.ndarray:
        (sounds, voices, bounds), spare = models, self.spare_frames // ROW_FRAMES
        scores = [
            two_way_scores(
                sounds @ test.matrix[SOUND].T, bounds, voices, test.matrix[VOICE].copy(), self.penalty, spare
            )
            for test in tests
        ]
        return np.stack(scores, axis=2)

    def _template(self, takes: Sequence[Utterance]) -> np.ndarray:
        """The mean of the takes, each warped onto the one of median length."""
        matrices = [np.hstack(self._halves(take)) for take in takes]
        middle = unit(sorted(matrices, key=len)[len(matrices) // 2][SOUND])
        warped = [rows[best_path(middle @ unit(rows[SOUND]).T, self.penalty)[0]] for rows in matrices]
        return np.hstack([*map(unit, np.hsplit(np.mean(warped, axis=0), [SOUND_COLUMNS]))])

    def _halves(self, utterance: Utterance) -> tuple[np.ndarray, np.ndarray]:
        """The sounds' mean is mostly the voice and the channel, so it is taken out."""
        rows = self._attempt(utterance)
        rows = rows[:: 1 + len(rows) // MAX_ROWS]
        return rows[SOUND] - rows[SOUND].mean(axis=0), self._whitened(rows[VOICE])


def _row_of_frame(frames: int, rows: int) -> np.ndarray:
    return np.minimum(np.arange(frames) // ROW_FRAMES, rows - 1)


def _aligned_rows(utterance: Utterance, frontend: str, alignment: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The encoder's rows; and the row and the state, from 0, of each encoded frame that lies in a word."""
    rows, states = utterance.features(frontend), utterance.alignment(alignment)
    row = _row_of_frame(len(states), len(rows))
    kept = (states != 0) & rows[row].any(axis=1)
    return rows, row[kept], states[kept] - 1


def _pooled(takes: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """From each frame's part and vector to a row for each part that was said: its number, then a unit vector."""
    parts, vectors = (np.concatenate(column) for column in zip(*takes, strict=True))
    said, part = np.unique(parts, return_inverse=True)
    sums = (part == np.arange(len(said))[:, None]).astype(np.float32) @ vectors
    return np.column_stack([said, unit(sums)]).astype(np.float32)


def _by_part(items: Sequence[Enrolled | Probe], parts: int) -> np.ndarray:
    """(items, parts, dimension), with zeros for the parts that an item does not say."""
    vectors = np.zeros((len(items), parts, items[0].matrix.shape[1] - 1), np.float32)
    for own, item in zip(vectors, items, strict=True):
        rows = item.matrix[item.matrix[:, 0] < parts]
        own[rows[:, 0].astype(int)] = rows[:, 1:]
    return vectors
