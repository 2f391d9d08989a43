"""Whether audio is the kind of speech that a model was trained on. Its scores mean nothing for any other kind.

Another language, microphone or noise lowers a likelihood as much as music does. So real speech is judged against
rivals that are known to be wrong. Generated speech is so narrow that its likelihood alone tells it from real voices.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.core.workload import batches
from tdsv.frontend.cepstra import Cepstra
from tdsv.frontend.vad import DECIBEL, EnergyVad, quantile
from tdsv.models.gmm import Gmm
from tdsv.models.ubm import grow

# The features are the same for every model, so that the limits below are too.
RATE = 8000
FRONT_ENDS = (
    Cepstra(kind="plp", cepstra=14, bands=32, low_hz=200, high_hz=-500),
    Cepstra(kind="mfcc", scale="linear", cepstra=16, bands=24, low_hz=200, high_hz=-500),
)
LOUD_RANGE = 17 * DECIBEL  # only loud frames are judged, since the background colours the others
COMPONENTS, GENERATED_COMPONENTS = 32, 128
MIN_OWN_FRAMES = 3000  # with fewer, real speech would lose to the rivals
NOISY_SNR_DB, QUIET_SNR_DB = (8, 25), (25, 45)  # a third of what is learned from gets the first, and the rest the other
# Evidence is a log-likelihood ratio a frame. It counts half at this many frames, since one short word can fit anything.
GENERATED_TRUST_FRAMES, RIVAL_TRUST_FRAMES = 50, 200
# Real speech seldom gives more evidence than these for being generated, slowed, sped up, or music.
MAX_GENERATED, MAX_SLOW, MAX_FAST, MAX_MUSIC = 1.35, 1.0, 0.35, 1.2
REVERSED_WEIGHT = 0.7

Views = list[np.ndarray]  # (frames, dimension) from each front end


@dataclass(frozen=True)
class Density:
    """For each front end, a mixture over whitened frames."""

    whiteners: list[np.ndarray]
    gmms: list[Gmm]
    entropy: float  # of the single Gaussians that the whiteners stand for, averaged

    @classmethod
    def train(cls, recordings: Iterable[np.ndarray], components: int = COMPONENTS) -> "Density":
        """Noise is added first, so that it does not favour one density over another."""
        rng, whiteners, gmms, entropies = np.random.default_rng(0), [], [], []
        noisy = (_noisy(one, QUIET_SNR_DB if i % 3 else NOISY_SNR_DB, rng) for i, one in enumerate(recordings))
        for frames in _views(noisy, RATE):
            variances, axes = np.linalg.eigh(np.cov(frames.T))
            variances = variances.clip(1e-4)
            whiteners.append((axes / np.sqrt(variances)).astype(np.float32))
            gmms.append(grow(rng.permutation(frames @ whiteners[-1]), components))
            entropies.append(0.5 * np.log(2 * np.pi * np.e * variances).sum())
        return cls(whiteners, gmms, float(np.mean(entropies)))

    def gain(self, views: Views) -> float:
        """The log-likelihood a frame, above what a single Gaussian gives the frames that it was trained on."""
        gains = [
            gmm.loglikes(frames @ whitener).mean() + 0.5 * len(whitener) * np.log(2 * np.pi * np.e)
            for frames, whitener, gmm in zip(views, self.whiteners, self.gmms, strict=True)
        ]
        return float(np.mean(gains))

    def loglike(self, views: Views) -> float:
        return self.gain(views) - self.entropy


@dataclass(frozen=True)
class Familiarity:
    """A model of generated speech needs only `synthesiser`."""

    generated: bool  # whether train is
    synthesiser: Density
    densities: dict[str, Density]  # of train as it is ("own"), of train at twice its speed ("fast"), and of "music"
    high_voices: bool = False  # are enrolled, though they cannot be told from sped-up speech

    @classmethod
    def train(
        cls,
        own: Sequence[np.ndarray],
        rate: int,
        generated: bool,
        synthesised: Iterable[np.ndarray],
        music: Iterable[np.ndarray],
    ) -> "Familiarity":
        """`own` is train's audio at `rate`, and the rest is at RATE. Train may sound generated without saying so."""
        synthesiser = Density.train(synthesised, GENERATED_COMPONENTS)
        own_views = [views for run in batches(own, 10) if (views := _views(run, rate))]
        generated = generated or 2 * sum(_sounds_generated(synthesiser, views) for views in own_views) > len(own_views)
        if generated or sum(len(views[0]) for views in own_views) < MIN_OWN_FRAMES:
            return cls(generated, synthesiser, {})

        def at_speed(speed: float) -> Density:
            return Density.train(_resampled(samples, rate * speed) for samples in own)

        return cls(False, synthesiser, {"own": at_speed(1), "fast": at_speed(2), "music": Density.train(music)})

    def objection(self, takes: Sequence[np.ndarray], rate: int) -> str | None:
        """Why the model cannot know these takes' speaker, if so."""
        views = _views(takes, rate)
        if _sounds_generated(self.synthesiser, views) != self.generated:
            if self.generated:
                return "the model knows only generated speech, and this is not; train one on real recordings"
            return "this sounds like generated speech, and the model knows only real voices; record a person"
        if self.densities and (
            self._lead("music", "own", views) > MAX_MUSIC
            or (not self.high_voices and self._lead("fast", "own", views) > MAX_FAST)
            or self._lead("own", "fast", _views(takes, 2 * rate)) > MAX_SLOW  # it sounds right at twice its speed
        ):
            return "this is unlike the model's speech; check that it is no music, and that its sample rate is right"
        return None

    def _lead(self, one: str, other: str, views: Views) -> float:
        if not views:
            return 0.0
        return _evidence(
            self.densities[one].loglike(views) - self.densities[other].loglike(views), views, RIVAL_TRUST_FRAMES
        )


def _sounds_generated(synthesiser: Density, views: Views) -> bool:
    """A clear, even voice can fit the synthesiser too, but unlike a generated one it fits nearly as well backwards."""
    if not views:
        return False
    backwards = [  # only the deltas change their sign
        frames * np.repeat(np.array([1, -1, 1], np.float32), [front.cepstra - 1, front.cepstra, front.cepstra])
        for frames, front in zip(views, FRONT_ENDS, strict=True)
    ]
    ratio = synthesiser.gain(views) - REVERSED_WEIGHT * synthesiser.gain(backwards)
    return _evidence(ratio, views, GENERATED_TRUST_FRAMES) > MAX_GENERATED


def _evidence(ratio: float, views: Views, half_trust_frames: int) -> float:
    return ratio * len(views[0]) / (len(views[0]) + half_trust_frames)


def _views(recordings: Iterable[np.ndarray], rate: int) -> Views:
    """Of all the recordings together. There are none if no recording has speech."""
    each = [views for samples in recordings if (views := _loud_frames(_resampled(samples, rate)))]
    return [np.vstack(parts) for parts in zip(*each, strict=True)]


def _loud_frames(samples: np.ndarray) -> Views:
    """Cepstra, deltas and second deltas, normalised."""
    raws = [front.raw(samples, RATE) for front in FRONT_ENDS]
    voiced, energy = EnergyVad().voiced(raws[0]), raws[0][:, 0]
    loud = voiced & (energy > quantile(energy[voiced], 0.9) - LOUD_RANGE)
    views = [np.hstack([raw[:, 1:], _delta(raw), _delta(_delta(raw))])[loud] for raw in raws] if loud.any() else []
    return [(view - view.mean(axis=0)) / (view.std(axis=0) + 1e-6) for view in views]


def _delta(rows: np.ndarray) -> np.ndarray:
    padded = np.pad(rows, ((2, 2), (0, 0)), "edge")
    return padded[4:] - padded[:-4]


def _noisy(samples: np.ndarray, snr_db: tuple[float, float], rng: "np.random.Generator") -> np.ndarray:
    return samples + rng.standard_normal(len(samples), np.float32) * samples.std() * 10 ** (-rng.uniform(*snr_db) / 20)


def _resampled(samples: np.ndarray, rate: float) -> np.ndarray:
    if rate == RATE:
        return samples
    import soxr

    return soxr.resample(samples, rate, RATE)
