"""Finding utterances that have the same audio, whatever their ids and paths."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from tdsv.core.workload import grouped
from tdsv.data.sources import recording_digests
from tdsv.io.audio import LONGEST_RECORDING, Source, read_many

MIN_SECONDS = 0.1  # anything shorter holds no word


class Span(NamedTuple):
    """A stretch of one channel of a recording, in seconds."""

    recording: tuple[str, int]  # a digest of the content, and the channel
    start: float
    end: float


class SharedAudio:
    """Two utterances share their audio if they come from equal recordings, and over half of one lies in the other."""

    def __init__(self, rate: int, skip_unreadable: bool) -> None:
        self._rate, self._skip_unreadable = rate, skip_unreadable
        self._spans: dict[str, dict[str, Span]] = {}
        self._sources: dict[Span, Source] = {}
        self._has_sound = cache(self._decode_and_check)

    def add(self, name: str, sources: Mapping[str, Source], seconds: Mapping[str, float]) -> dict[str, str]:
        """Add a set, and give its files' digests. One with no length in `seconds` cannot be read, so cannot leak."""
        readable = {key: source for key, source in sources.items() if source.is_command or key in seconds}
        self._spans[name] = {}
        for key, digest in (digests := recording_digests(readable)).items():
            source = sources[key]
            end = source.start + seconds[key] if key in seconds else source.end or LONGEST_RECORDING
            span = self._spans[name][key] = Span((digest, source.channel or 0), source.start, end)
            self._sources[span] = source
        return {source.location: digests[key] for key, source in readable.items() if not source.is_command}

    def between(self, one: str, other: str, only: Collection[str] | None = None) -> dict[str, list[str]]:
        """For the utterances of one set, or `only` some, those of the other set that share their audio, if any do."""
        firsts, seconds = self._spans[one], self._spans[other]
        # Most recordings have one utterance, and need no closer look.
        counts = Counter(span.recording for span in seconds.values())
        wanted = (key for key, span in firsts.items() if counts.get(span.recording, 0) > (one == other))
        keys = grouped((key for key in wanted if only is None or key in only), firsts.__getitem__)
        recordings = {span.recording for span in keys}
        twins = grouped((key for key, span in seconds.items() if span.recording in recordings), seconds.__getitem__)
        found: dict[Span, list[str]] = {}
        for span, twin in _overlapping(keys.keys() | twins.keys()):
            is_itself = one == other and span == twin and len(twins[span]) == 1
            if span in keys and twin in twins and not is_itself and self._has_sound(span):
                found.setdefault(span, []).extend(twins[twin])
        return dict(sorted((key, same) for span, same in found.items() for key in keys[span]))

    def _decode_and_check(self, span: Span) -> bool:
        """Failed recordings, such as silence, may be equal by chance. They are never used, so cannot leak."""
        source = self._sources[span]
        if source.start or source.end is not None:  # segments are too dear to decode, and are not equal by chance
            return True
        if source.is_command and not self._skip_unreadable:  # it need not be run: if it failed, it would be refused too
            return True
        [samples] = read_many([source], self._rate)
        if not isinstance(samples, np.ndarray) or len(samples) < MIN_SECONDS * self._rate:
            return False
        return bool(np.isfinite(samples).all() and np.ptp(samples) > 0)


def _overlapping(spans: Collection[Span]) -> Iterator[tuple[Span, Span]]:
    """The pairs of which one lies mostly in the other: each in both orders, and each span with itself."""
    unfinished: list[Span] = []
    for span in sorted(spans):
        unfinished = [other for other in unfinished if other.recording == span.recording and other.end > span.start]
        yield span, span
        for other in unfinished:
            if min(span.end, other.end) - span.start > min(span.end - span.start, other.end - other.start) / 2:
                yield from ((span, other), (other, span))
        unfinished.append(span)
