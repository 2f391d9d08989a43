"""Refuses settings that do not fit together, before any work starts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from tdsv.backends.caution import CautiousRatio
from tdsv.backends.fusion import Alias, Fusion, GenuineRatio, IndependentClasses
from tdsv.config.loading import SECTIONS
from tdsv.config.settings import Settings
from tdsv.errors import TdsvError, nearest
from tdsv.frontend.cepstra import Cepstra
from tdsv.frontend.encoder import Encoder
from tdsv.models.statistics import TiedStatistics, UbmStatistics
from tdsv.models.tied_mixture import TiedMixture
from tdsv.models.whitened import WhitenedStatistics
from tdsv.models.word_hmm import WordHmm
from tdsv.systems.jfa import JfaSystem
from tdsv.systems.prompt import PromptCheck


def check_settings(settings: Settings, with_ood: bool) -> None:
    for section in settings.tree:
        _known(section, list(SECTIONS), section)
    _ = settings.frontend, settings.vad, settings.score_norm
    for frontend in settings.frontends.values():
        frontend.raw(np.zeros(0, np.float32), settings.audio.rate)  # which refuses bands that do not fit the rate
    _check_references(settings)
    _check_parts(settings, with_ood)
    _check_fusions(settings, settings.new_fusions())


def _check_references(settings: Settings) -> None:
    """A setting called `frontend`, `ubm`, `alignment` or `statistics` names such a part."""
    targets: dict[str, Any] = {"frontend": settings.frontends, "ubm": settings.ubms, "alignment": settings.alignments}
    targets |= {"statistics": settings.statistics, "ood_statistics": settings.statistics}
    for where, part in _parts(settings):
        for item in fields(part):
            if item.init and item.name in targets and (value := getattr(part, item.name)) is not None:
                _known(value, list(targets[item.name]), f"{where}.{item.name}")


def _parts(settings: Settings) -> Iterator[tuple[str, Any]]:
    yield "vad", settings.vad
    for section in "ubms", "alignments", "statistics", "systems":
        for name, part in getattr(settings, section).items():
            yield f"{section}.{name}", part
            if isinstance(part, WhitenedStatistics):
                yield f"{section}.{name}.posteriors", part.posteriors


def _check_parts(settings: Settings, with_ood: bool) -> None:
    if not isinstance(settings.frontends[settings.vad.frontend], Cepstra):
        raise TdsvError("setting vad.frontend: must name a front end that gives cepstra")
    if len({part.int8 for part in settings.frontends.values() if isinstance(part, Encoder)}) > 1:
        raise TdsvError("setting frontends: a model holds one encoder, so give each front end the same int8")
    if settings.task == "passphrase" and settings.alignments:
        raise TdsvError("setting alignments: pass-phrases have no transcript to align with; remove it")
    if settings.task == "digits" and settings.protocol.crop:
        raise TdsvError("setting protocol.crop: is for pass-phrases, since a part of a digit string has no text")
    for name, part in _parts(settings):
        if isinstance(part, PromptCheck) and not isinstance(settings.alignments[part.alignment], WordHmm):
            raise TdsvError(f"setting {name}.alignment: must name an alignment of type word-hmm")
        if isinstance(part, TiedMixture | UbmStatistics) and settings.ubms[part.ubm].by_gender:
            raise TdsvError(f"setting ubm.by_gender: {name} needs one UBM for all, since a test's gender is unknown")
        if isinstance(part, TiedStatistics) and not isinstance(settings.alignments[part.alignment], TiedMixture):
            raise TdsvError(f"setting {name}.alignment: must name an alignment of type tied-mixture")
    for name, system in settings.systems.items():
        if isinstance(system, JfaSystem):
            if system.local and isinstance(settings.statistics[system.statistics], UbmStatistics):
                raise TdsvError(f"setting systems.{name}.local: needs statistics from an alignment, which knows words")
            if system.ood_statistics and not with_ood:
                raise TdsvError(f"setting systems.{name}.ood_statistics: needs --ood-data")
            if system.ood_statistics and not isinstance(settings.statistics[system.ood_statistics], UbmStatistics):
                raise TdsvError(f"setting systems.{name}.ood_statistics: must name statistics of type ubm")


def _check_fusions(settings: Settings, fusions: dict[str, Fusion]) -> None:
    names = [*(name for names in settings.system_scores.values() for name in names), *settings.external, *fusions]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TdsvError(f"settings: two scores are called {repeated[0]}; rename one")
    if not settings.systems or "final" not in fusions or fusions["final"].gives_classes:
        raise TdsvError("settings: there must be a system, and a fusion called final that gives one score")
    for name, fusion in fusions.items():
        for source in fusion.inputs or ("",):
            _known(source, names, f"fusions.{name}.inputs")
        classes = [source in fusions and fusions[source].gives_classes for source in fusion.inputs]
        if isinstance(fusion, CautiousRatio):
            if not classes[0] or any(classes[1:]):
                raise TdsvError(f"setting fusions.{name}.inputs: must be the four classes, and then single measures")
        elif isinstance(fusion, GenuineRatio) and classes != [True]:
            raise TdsvError(f"setting fusions.{name}.inputs: must be one fusion that gives the four classes")
        if isinstance(fusion, IndependentClasses) and classes != [False, False]:
            raise TdsvError(f"setting fusions.{name}.inputs: must be the voice's ratio, and then the text's")
        if isinstance(fusion, Alias) and classes != [False]:
            raise TdsvError(f"setting fusions.{name}.inputs: must be one score")


def _known(name: str, known: list[str], where: str) -> None:
    if name not in known:
        raise TdsvError(f"setting {where}: nothing is called {name!r}; {nearest(name, known)}")
