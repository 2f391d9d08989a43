"""What `--encoder` changes in a run's settings: the encoder's file, and the rate that the data allows."""

from contextlib import chdir
from pathlib import Path
from typing import Any

from tdsv.config.building import encoders_in, with_encoder_file
from tdsv.config.loading import merged
from tdsv.config.settings import Settings
from tdsv.core.workload import spread
from tdsv.data.datadir import listed_sources
from tdsv.data.sheet import is_unsplit
from tdsv.errors import TdsvError
from tdsv.frontend.bandwidth import TELEPHONE_RATE, WIDE_RATE, is_narrowband
from tdsv.frontend.network import Network, file_checksum
from tdsv.io.audio import Source, check_many, read_many
from tdsv.io.hub import encoder_file

DECODED, MAX_NARROW = 100, 0.02  # how many utterances are decoded, and the share of them that may lack the upper band


def with_encoder(tree: dict[str, Any], option: str) -> dict[str, Any]:
    """The settings with the file that the option names, once that has been fetched and found to work."""
    if not encoders_in(tree):
        raise TdsvError("--encoder: these settings have no use for one; give --encoder none, or use conf/default.yaml")
    file = str(encoder_file(option))
    checksum = file_checksum(file)
    Network(file)
    return with_encoder_file(tree, file=file, checksum=checksum)


def at_data_rate(settings: Settings, data: Path, cwd: str) -> Settings:
    """Settings that ask for wideband speech fall back to the telephone band, unless train and dev are wideband."""
    change: dict[str, Any] = {"speech": {"wideband": False}}
    if settings.audio.rate >= WIDE_RATE:
        places = {"unsplit": data} if is_unsplit(data) else {role: data / role for role in ("train", "dev")}
        channel = settings.audio.channel
        with chdir(cwd):
            listed = (listed_sources(path, role, settings.task, channel) for role, path in places.items())
            if _is_wideband([source for sources in listed for source in sources], settings):
                return settings
        change["audio"] = {"rate": TELEPHONE_RATE}
    return Settings(settings.task, merged(settings.tree, change))


def _is_wideband(sources: list[Source], settings: Settings) -> bool:
    """Every header must allow the rate. Only listening shows what was upsampled, so a sample is decoded too."""
    rate, sample = settings.audio.rate, spread(sources, DECODED)
    narrow = 0
    for source, samples in zip(sample, read_many(sample, rate), strict=True):
        if not isinstance(samples, TdsvError):
            raw = settings.frontend.raw(samples, rate)
            narrow += bool(len(raw)) and is_narrowband(raw[settings.vad.voiced(raw)])
        elif not isinstance(next(read_many([source], TELEPHONE_RATE)), TdsvError):
            return False
    headers = zip(sources, check_many(sources, rate), strict=True)
    refused = [source for source, outcome in headers if isinstance(outcome, TdsvError)]
    too_low = any(isinstance(seconds, float) for seconds in check_many(refused, TELEPHONE_RATE))
    return not too_low and narrow <= MAX_NARROW * len(sample)
