"""A pretrained speaker encoder as a front end. One pass gives the embedding, and how it varies along the recording."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import soxr

from tdsv.errors import TdsvError
from tdsv.frontend.base import FrontEnd
from tdsv.frontend.cepstra import FULL_SCALE, MIN_PEAK, Cepstra
from tdsv.frontend.filterbank import Filterbank
from tdsv.frontend.foreground import ForegroundVad
from tdsv.frontend.network import BANDS, Network, open_network
from tdsv.parts import setting

ROW_FRAMES = 8  # of 10 ms; no encoder's own frames are coarser
WINDOW_ROWS = 5  # pooled for a local embedding
MAX_ROWS = 250  # in one pass, which bounds its memory
SOUND_COLUMNS = 128
SOUND, VOICE = np.s_[:, :SOUND_COLUMNS], np.s_[:, SOUND_COLUMNS:]
# The encoder has a VAD of its own, so that changing the run's does not mean encoding everything again.
VAD, VAD_CEPSTRA = ForegroundVad(margin_ms=30), Cepstra(kind="mfcc", cepstra=14, high_hz=3900)


@dataclass(frozen=True)
class Encoder(FrontEnd):
    """A row every 80 ms. Pauses and sounds that are no speech are not encoded, and their rows are zero.

    The SOUND columns are a random projection of the network's last frames, which still say what is being said. The
    VOICE columns are local embeddings: the network's own pooling of the 400 ms around the row, shifted so that their
    mean is the recording's embedding. So a system can leave out what the VAD or an alignment finds is not the attempt.
    """

    file: str = ""  # --encoder sets this and the checksum
    checksum: str = ""
    dither_db: float = setting(75.0, 20, 200)  # below the peak; it fills the band that telephone audio leaves empty
    int8: bool = True  # for CAM++; any other network runs as it is

    def __post_init__(self) -> None:
        if not self.file:
            raise TdsvError("needs the option --encoder")

    @property
    def network(self) -> Network:
        return open_network(self.file, self.checksum, self.int8)

    def compute(self, samples: np.ndarray, rate: int) -> np.ndarray:
        net = self.network
        voiced = VAD.voiced(VAD_CEPSTRA.raw(samples, rate))
        count = len(voiced) // ROW_FRAMES
        speech = voiced[: count * ROW_FRAMES].reshape(count, ROW_FRAMES).any(axis=1)
        kept = np.flatnonzero(speech) if speech.any() else np.arange(count)
        blocks = fbank(self._dithered(samples, rate, net.rate), net.rate, count * ROW_FRAMES)
        blocks = blocks.reshape(count, ROW_FRAMES, BANDS)[kept]
        encoded = np.vstack([_rows(net, part) for part in np.array_split(blocks, -(-len(kept) // MAX_ROWS))])
        rows = np.zeros((count, encoded.shape[1]), np.float32)
        rows[kept] = encoded
        return rows

    def _dithered(self, samples: np.ndarray, rate: int, wanted_rate: int) -> np.ndarray:
        """Resampled, and with a peak of 1, so that the recording's level changes nothing."""
        samples = samples / max(np.abs(samples).max(), MIN_PEAK)
        samples = samples if rate == wanted_rate else soxr.resample(samples, rate, wanted_rate)
        return samples + np.resize(_noise(1 << 16), len(samples)) * np.float32(10 ** (-self.dither_db / 20))


def fbank(samples: np.ndarray, rate: int, frames: int) -> np.ndarray:
    """Kaldi's log mel filterbank for samples in [-1, 1]: (frames, BANDS)."""
    bank = _filterbank(rate)
    lacking = max(0, (frames - 1) * bank.shift + bank.length - len(samples))  # as resampling rounds the length
    return np.log(bank.powers(np.pad(samples, (0, lacking)), FULL_SCALE, frames)[1:].T)


def _rows(net: Network, blocks: np.ndarray) -> np.ndarray:
    """From (rows, ROW_FRAMES, BANDS) to (rows, columns). Speech that is shorter than a window is repeated."""
    count = max(len(blocks), WINDOW_ROWS)
    features = np.resize(blocks - blocks.mean(axis=(0, 1)), (count * ROW_FRAMES, BANDS))
    embedding, frames = net.encode(features)
    step = max(1, round(len(frames) / count))  # of the network's frames in a row
    starts = np.arange(len(blocks))[:, None] * len(frames) // count
    own, around = (
        frames.take(starts + np.arange(-margin * step, (margin + 1) * step), axis=0, mode="clip")
        for margin in (0, WINDOW_ROWS // 2)
    )
    sound, local = own.mean(axis=1).reshape(len(blocks), -1), net.pool(around)
    projection = _noise(sound.shape[1] * SOUND_COLUMNS).reshape(-1, SOUND_COLUMNS)
    return np.hstack([sound @ projection, local - local.mean(axis=0) + embedding])


@cache
def _filterbank(rate: int) -> Filterbank:
    """Rounding to 8 bits would magnify any difference between processors."""
    return Filterbank(rate, rate // 40, BANDS, mel=True, low_hz=20, high_hz=rate / 2, cepstra=0, ordered=True)


@cache
def _noise(count: int) -> np.ndarray:
    """Stored models depend on these numbers, and numpy promises never to change RandomState's."""
    return np.random.RandomState(0).standard_normal(count).astype(np.float32)
