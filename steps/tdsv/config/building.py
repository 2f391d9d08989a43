"""From plain values to parts, which are dataclasses. msgspec checks each setting against its annotation."""

import math
import re
import sys
from dataclasses import fields, is_dataclass
from importlib import import_module
from inspect import isabstract
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from tdsv.errors import TdsvError, nearest
from tdsv.io.parameters import type_hints

# For each base class, the names that `type` can take besides a user's `module:name`. The first is the default.
TYPES = {
    "FrontEnd": {"cepstra": "tdsv.frontend.cepstra:Cepstra", "encoder": "tdsv.frontend.encoder:Encoder"},
    "Vad": {"energy": "tdsv.frontend.vad:EnergyVad", "foreground": "tdsv.frontend.foreground:ForegroundVad"},
    "Aligner": {"word-hmm": "tdsv.models.word_hmm:WordHmm", "tied-mixture": "tdsv.models.tied_mixture:TiedMixture"},
    "Collector": {
        "ubm": "tdsv.models.statistics:UbmStatistics",
        "tied-mixture": "tdsv.models.statistics:TiedStatistics",
        "senones": "tdsv.models.statistics:SenoneStatistics",
        "whitened": "tdsv.models.whitened:WhitenedStatistics",
    },
    "System": {
        "jfa": "tdsv.systems.jfa:JfaSystem",
        "gmm-ubm": "tdsv.systems.adapted:GmmUbm",
        "hilam": "tdsv.systems.adapted:Hilam",
        "warp": "tdsv.systems.warp:Warp",
        "spectrum": "tdsv.systems.spectrum:LongTermSpectrum",
        "prompt": "tdsv.systems.prompt:PromptCheck",
        "quality": "tdsv.systems.quality:Quality",
        "embedding": "tdsv.systems.encoder:Embedding",
        "word-embeddings": "tdsv.systems.encoder:WordEmbeddings",
        "word-sounds": "tdsv.systems.encoder:WordSounds",
        "rarity": "tdsv.systems.encoder:Rarity",
        "length": "tdsv.systems.quality:Length",
        "warped-embeddings": "tdsv.systems.encoder:WarpedEmbeddings",
    },
    "Backend": {
        "jdb": "tdsv.backends.jdb:Jdb",
        "fused-jdb": "tdsv.backends.jdb:FusedJdb",
        "cosine": "tdsv.backends.cosine:Cosine",
        "weighted-cosine": "tdsv.backends.cosine:WeightedCosine",
    },
    "Fusion": {
        "logistic": "tdsv.backends.fusion:LogisticFusion",
        "gaussian-classes": "tdsv.backends.fusion:GaussianClasses",
        "logistic-classes": "tdsv.backends.fusion:LogisticClasses",
        "genuine-ratio": "tdsv.backends.fusion:GenuineRatio",
        "independent-classes": "tdsv.backends.fusion:IndependentClasses",
        "cautious-ratio": "tdsv.backends.caution:CautiousRatio",
        "rescaling": "tdsv.backends.rescaling:Rescaling",
        "class-rescaling": "tdsv.backends.rescaling:ClassRescaling",
        "alias": "tdsv.backends.fusion:Alias",
    },
}
FINITE = {
    int: Annotated[int, msgspec.Meta(gt=-(2**63), le=2**63 - 1)],  # what arrays and kernels can hold
    float: Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)],
}
IN_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
PART_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")  # they name folders


def build(hint: Any, value: Any, where: str) -> Any:
    """The value as the type `hint`. `where` is the setting's dotted name, for messages."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType and arguments[1:] == (NoneType,):
        return build(arguments[0], value, where)
    if origin is tuple and ... in arguments:
        return tuple(build(arguments[0], item, where) for item in (value if isinstance(value, list) else [value]))
    if origin is dict:
        if faulty := [name for name in _mapping(value, where) if not PART_NAME.fullmatch(name)]:
            raise TdsvError(f"setting {where}: the name {faulty[0]!r} may hold only letters, digits, - and _")
        return {name: build(arguments[1], item, f"{where}.{name}") for name, item in value.items()}
    if is_dataclass(hint):
        return _build_part(hint, value, where)
    try:
        return msgspec.convert(value, FINITE.get(hint, hint))
    except msgspec.ValidationError as error:
        if origin is Literal:
            cause = f"is no choice; {nearest(str(value), [*map(str, arguments)])}"
        elif hint in IN_WORDS:
            cause = "is out of range" if hint in FINITE and type(value) is int else f"is not {IN_WORDS[hint]}"
        else:
            cause = f"does not fit: {error}"
        raise TdsvError(f"setting {where}: {value!r} {cause}") from None


def _build_part(cls: Any, value: Any, where: str) -> Any:
    if isabstract(cls):
        value = {"type": value} if isinstance(value, str) else dict(_mapping(value, where))
        cls = _subclass(cls, value.pop("type", None), where)
    known, given = {item.name: item for item in fields(cls) if item.init}, {}
    for name, item in _mapping(value, where).items():
        if name not in known:
            raise TdsvError(f"setting {where}.{name}: no such setting; {nearest(name, list(known))}")
        if item is None:  # which asks for the default
            continue
        given[name] = build(type_hints(cls)[name], item, f"{where}.{name}")
        least, most = known[name].metadata.get("range", (None, None))
        if least is not None and not least <= given[name] <= most:
            bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
            raise TdsvError(f"setting {where}.{name}: {item} is out of range; it must be {bounds}")
    try:
        return cls(**given)
    except (TdsvError, TypeError) as error:
        raise TdsvError(f"setting {where}: {error}") from None


def _subclass(base: type, name: Any, where: str) -> type:
    """Only a subclass of ours is ever called, so a stored model cannot name an arbitrary function."""
    known = TYPES[base.__name__]
    name = next(iter(known)) if name is None else str(name)
    module, colon, attribute = known.get(name, name).partition(":")
    if not colon:
        raise TdsvError(f"setting {where}.type: {name} is no type, nor module:name; {nearest(name, list(known))}")
    try:
        cls = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise TdsvError(
            f"setting {where}.type: cannot import {name}: {error}; put it in local/ or on PYTHONPATH"
        ) from None
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise TdsvError(f"setting {where}.type: {name} must be a subclass of {base.__module__}.{base.__name__}")
    return cls


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise TdsvError(f"setting {where}: expected `name: value` pairs under it, but found {value!r}")
    return value


def plain(value: Any, defaults: bool = True) -> Any:
    """The inverse of `build`. With every default written out, a stored model outlives changes to them.

    Without `defaults`, the result stays the same when a later version adds a setting.
    """
    if isinstance(value, dict):
        return {name: plain(item, defaults) for name, item in value.items()}
    if isinstance(value, tuple):
        return [plain(item, defaults) for item in value]
    if not is_dataclass(value):
        return msgspec.to_builtins(value)
    cls, tree = type(value), {}
    if base := next((base.__name__ for base in cls.__mro__ if base.__name__ in TYPES), None):
        path = f"{cls.__module__}:{cls.__name__}"
        tree["type"] = next((name for name, known in TYPES[base].items() if known == path), path)
    settings = {item.name: getattr(value, item.name) for item in fields(value) if item.init}
    usual = {} if defaults else {item.name: item.default for item in fields(value)}
    return tree | plain(
        {name: item for name, item in settings.items() if item not in (None, usual.get(name))}, defaults
    )


def encoders_in(tree: dict[str, Any]) -> dict[str, Any]:
    """The settings of the front ends that run the encoder."""
    parts = tree["frontends"] if isinstance(tree.get("frontends"), dict) else {}
    return {name: part for name, part in parts.items() if isinstance(part, dict) and part.get("type") == "encoder"}


def with_encoder_file(tree: dict[str, Any], **settings: str) -> dict[str, Any]:
    """The tree, with these settings given to each of those front ends."""
    changed = {name: part | settings for name, part in encoders_in(tree).items()}
    return tree | {"frontends": tree["frontends"] | changed} if changed else tree
