"""sherpa-onnx's embeddings, as a process to be timed: `python sherpa.py ENCODER WAV_SCP OUT`."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sherpa_onnx
import soundfile
import soxr

RATE = 16000  # its own resampler is slower than soxr, and logs a line for each file


def embedder(encoder: Path) -> Callable[[str], np.ndarray]:
    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(encoder), num_threads=1)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def embed(file: str) -> np.ndarray:
        samples, rate = soundfile.read(file, dtype="float32")
        stream = extractor.create_stream()
        stream.accept_waveform(RATE, samples if rate == RATE else soxr.resample(samples, rate, RATE))
        stream.input_finished()
        return np.array(extractor.compute(stream), np.float32)

    return embed


if __name__ == "__main__":
    encoder, scp, out = sys.argv[1:]
    embed, lines = embedder(Path(encoder)), Path(scp).read_text("utf-8").splitlines()
    vectors = {key: embed(file) for key, file in (line.split(maxsplit=1) for line in lines)}
    np.savez(out, keys=list(vectors), vectors=list(vectors.values()))
