"""Generated recording conditions: a microphone, a room, a noise and a telephone line, all drawn from one seed."""

import zlib

import numpy as np

TAIL_SECONDS = 0.4  # of a room's response
MIN_SNR, MAX_SNR = 5.0, 25.0  # dB
TELEPHONE_RATE, TELEPHONE_HZ = 8000, (300, 3400)


def degraded(samples: np.ndarray, rate: int, condition: int) -> np.ndarray:
    """As recorded under this condition, and as long as before. Each recording gets its own stretch of the noise."""
    if len(samples) < rate // 10 or not np.isfinite(samples).all() or not samples.any():
        return samples
    rng, own = np.random.default_rng(condition), np.random.default_rng([condition, zlib.crc32(samples.tobytes())])
    microphone, room, noise, clipping, telephone = rng.random(5) < (0.6, 0.35, 0.8, 0.12, 0.15)
    size = -(-(len(samples) + int(TAIL_SECONDS * rate)) // 4096) * 4096  # a length that transforms quickly
    hertz = np.fft.rfftfreq(size, 1 / rate).astype(np.float32) + 1
    spectrum = np.fft.rfft(samples, size)
    if microphone:
        spectrum *= _colour(rng, hertz, 6) * _band(hertz, rng.uniform(50, 400), rng.uniform(0.3, 0.6) * rate)
    if room:
        spectrum *= np.fft.rfft(room_response(rng, rate), size)
    if noise:
        added = np.fft.rfft(_noise(rng, own, hertz, rate).astype(np.float32))
        share = np.linalg.norm(spectrum) / np.linalg.norm(added) * np.sqrt(size / len(samples))
        spectrum += added * np.float32(share * 10 ** (-rng.uniform(MIN_SNR, MAX_SNR) / 20))
    if telephone and rate == TELEPHONE_RATE:  # a wideband model refuses such audio
        spectrum *= _band(hertz, *TELEPHONE_HZ) ** 3
    audio = np.fft.irfft(spectrum)[: len(samples)]
    audio /= np.abs(audio).max()
    if clipping:
        audio = (audio * rng.uniform(2, 6)).clip(-1, 1)
    if telephone:
        audio = _mu_law(audio)
    return (audio * np.abs(samples).max()).astype(np.float32)


def _colour(rng: "np.random.Generator", hertz: np.ndarray, ripple: float) -> np.ndarray:
    """A smooth random gain at each frequency, which varies by up to about `ripple` dB."""
    knots = rng.normal(0, ripple * rng.random(), 14)
    return 10 ** (np.interp(hertz / hertz[-1], np.linspace(0, 1, len(knots)) ** 1.6, knots) / 20)


def _band(hertz: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((1 + (low / hertz) ** 4) * (1 + (hertz / high) ** 12)) ** -0.5


def room_response(rng: "np.random.Generator", rate: int) -> np.ndarray:
    seconds = np.arange(int(TAIL_SECONDS * rate)) / rate
    response = rng.standard_normal(len(seconds)) * 1000 ** (-seconds / rng.uniform(0.1, 0.6)) * (seconds > 0.003)
    response *= rng.uniform(0.1, 0.7) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def _noise(rng: "np.random.Generator", own: "np.random.Generator", hertz: np.ndarray, rate: int) -> np.ndarray:
    """Hiss or rumble of any colour. Some has harmonics, as machines do, and some swells and fades."""
    gains = _colour(rng, hertz, 10) * (hertz + 100) ** -rng.uniform(-0.2, 1.2)
    harmonic, unsteady = rng.random(2) < (0.3, 0.35)
    if harmonic:
        pitch, top = np.exp(rng.uniform(np.log(45), np.log(400))), rng.uniform(500, 4000)
        distance = np.abs((hertz / pitch + 0.5) % 1 - 0.5) * pitch
        gains = gains * (np.exp(-0.5 * (distance / 2) ** 2) * (hertz < top) + 10 ** rng.uniform(-3, -1))
    noise = np.fft.irfft(gains * own.standard_normal(2 * len(hertz), np.float32).view(np.complex64))
    if unsteady:
        knots = own.normal(0, rng.uniform(0.3, 1.2), 2 + int(rng.uniform(1, 8) * len(noise) / rate))
        noise *= np.exp(np.interp(np.linspace(0, len(knots) - 1, len(noise)), np.arange(len(knots)), knots))
    return noise


def _mu_law(audio: np.ndarray) -> np.ndarray:
    """G.711's eight bits, and back."""
    levels = np.round(127 * np.log1p(255 * np.abs(audio)) / np.log(256)) / 127
    return np.sign(audio) * (256**levels - 1) / 255
