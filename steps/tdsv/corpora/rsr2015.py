"""RSR2015's protocols, from the corpus's key files, or without them from file names and prompts."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

from tdsv.corpora.protocol import SETS, TAKES, Entry, Protocol, Words, count_trials, write_corpus
from tdsv.corpora.raw import audio_among, files_under, named
from tdsv.corpora.rsr2015_keys import ListedProtocol, find_keys, read_keys
from tdsv.errors import TdsvError
from tdsv.io.tables import text_blocks

FILE_NAME = re.compile(r"([mf]\d{3})_(0[1-9])_(\d{3})")
SESSIONS, ENROLMENT_SESSIONS = range(1, 10), (1, 4, 7)
PARTS = {1: range(1, 31), 2: range(31, 61), 3: range(61, 74)}
ENROLLED = {"digits": range(61, 64), "passphrase": range(1, 16)}
TESTED = {"digits": range(64, 74), "passphrase": PARTS[1]}
LAST_SPEAKERS = {"m": (50, 100), "f": (47, 94)}  # of train and of dev
# Table I of each paper: dev men, dev women, eval men, eval women.
PUBLISHED = {
    "digits": {"genuine": (5134, 4886, 5359, 5188), "sly": (251381, 224714, 295610, 248852)},
    "passphrase": {
        "genuine": (4479, 4199, 5089, 4303),
        "playback": (129906, 121771, 147611, 124832),
        "sly": (219472, 193157, 284987, 202242),
        "naive": (3185841, 2799411, 4133183, 2933184),
    },
}
WHY_COUNTS_DIFFER = {
    "digits": "The paper counts only recordings that pass its duration and SNR filter.",
    "passphrase": "The paper lists half the naive trials that its protocol gives.",
}


def read_protocols(folder: Path, task: str) -> dict[str, Protocol]:
    files = files_under(folder)
    prompts: dict[tuple[int, int], Words] = {}
    for part in (3,) if task == "digits" else PARTS:
        prompts |= _read_prompts(named(f"promptpart{part}.lst", files, folder), part)
    # An empty file counts as missing. Of two copies of a recording, the first by name serves.
    audio = {path.stem.lower(): path for path in reversed(audio_among(files)) if path.exists() and path.stat().st_size}
    protocols = {role: Protocol() for role in SETS}
    for name, path in sorted(audio.items()):
        if match := FILE_NAME.fullmatch(name):
            speaker, session, sentence = match[1], int(match[2]), int(match[3])
            role = SETS[sum(int(speaker[1:]) > last for last in LAST_SPEAKERS[speaker[0]])]
            if (session, sentence) in prompts:
                entry = Entry(name, speaker, str(path), prompts[session, sentence], speaker[0], f"{speaker}_{match[2]}")
                _add(protocols[role], role, task, entry, session, sentence)
    for role, protocol in protocols.items():
        if role != "train" and (keys := find_keys(files, task, role, {test.gender for test in protocol.tests})):
            enrolling = {take.name: take for takes in protocol.models.values() for take in takes}
            protocol = protocols[role] = read_keys(keys, task, enrolling, {test.name: test for test in protocol.tests})
        protocol.models = {model: takes for model, takes in protocol.models.items() if len(takes) == TAKES}
        if role != "train":
            protocol.entries = protocol.tests + [take for takes in protocol.models.values() for take in takes]
        if not (protocol.entries if role == "train" else count_trials(protocol, task).total()):
            expected = "sph/male/m001/m001_01_001.sph, from background, development and evaluation speakers"
            raise TdsvError(f"{folder}: holds too few recordings to make {role}; it needs files such as {expected}")
    return protocols


def comparison(protocols: Mapping[str, Protocol], task: str) -> Iterator[str]:
    """Lines of a table of our trial counts beside the paper's."""
    yield f"{'set':5} {'gender':6} {'class':9} {'here':>10} {'paper':>10}"
    counts = {
        role: own.counts() if isinstance(own, ListedProtocol) else count_trials(own, task)
        for role, own in protocols.items()
        if role != "train"
    }
    for column, (role, gender) in enumerate((role, gender) for role in counts for gender in "mf"):
        for kind, published in PUBLISHED[task].items():
            yield f"{role:5} {gender:6} {kind:9} {counts[role][gender, kind]:10,} {published[column]:10,}"
    yield provenance(protocols)
    yield WHY_COUNTS_DIFFER[task]


def provenance(protocols: Mapping[str, Protocol]) -> str:
    """A sentence on where the trials come from, to stand beside any comparison with the papers."""
    if derived := [role for role in SETS[1:] if not isinstance(protocols[role], ListedProtocol)]:
        cause = "no key files were found, so they are derived from file names"
        return f"The trials of {' and '.join(derived)} differ from the paper's: {cause}."
    return "The trials are those of the corpus's key files."


def write_protocols(folder: Path, protocols: Mapping[str, Protocol], task: str) -> None:
    (folder / "protocol").write_text(provenance(protocols) + "\n")
    for role, protocol in protocols.items():
        if isinstance(protocol, ListedProtocol):
            protocol.write(folder / role)
        else:
            write_corpus(folder, {role: protocol}, task)


def _add(protocol: Protocol, role: str, task: str, entry: Entry, session: int, sentence: int) -> None:
    if task == "digits" or sentence not in PARTS[1]:  # training never hears a pass-phrase
        protocol.entries.append(entry)
    if session not in ENROLMENT_SESSIONS:
        if sentence in TESTED[task]:
            protocol.tests.append(entry)
    elif sentence in ENROLLED[task] and (task == "digits" or role != "train"):
        model = entry.session if task == "digits" else f"{entry.speaker}_{sentence:03}"
        protocol.models.setdefault(model, []).append(entry)


def _read_prompts(path: Path, part: int) -> dict[tuple[int, int], Words]:
    """Words by session and sentence. Only part III's differ between sessions."""
    form = r"(\d+)\s*[,\t]\s*(\d+)\s*[,\t]([-\d\s]*\d)" if part == 3 else r"()(\d+)\s*[,\t](.*\w.*)"
    prompts: dict[tuple[int, int], Words] = {}
    for line in "".join(text_blocks(path)).splitlines():
        if (match := re.fullmatch(form, line.strip())) and int(match[2]) in PARTS[part]:
            words = tuple(re.findall(r"\d" if part == 3 else r"[\w']+", match[3].lower()))
            prompts |= {(session, int(match[2])): words for session in ([int(match[1])] if match[1] else SESSIONS)}
    for session, sentence in product(SESSIONS, PARTS[part]):
        if (session, sentence) not in prompts:
            line = f"{session:02},{sentence:03},1-7-4-..." if part == 3 else f"{sentence:03},the words"
            raise TdsvError(f"{path}: has no prompt for sentence {sentence:03}; it needs a line `{line}`")
    return prompts
