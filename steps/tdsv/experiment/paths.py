"""Where each part and archive lies in an exp directory."""

from tdsv.core.utterance import MAIN

ALIGNER, COLLECTOR = "ali/{}/model.npz", "stats/{}/model.npz"
EXTRACTOR, SCORER = "jfa/{}.npz", "raw_scores/{}.npz"  # a system after stage 5, and after stage 7


def audio_set(name: str) -> str:
    """The sets made from dev share its audio."""
    return name.partition("-")[0]


def cepstra(name: str, frontend: str = MAIN) -> str:
    return f"feats/{audio_set(name)}/feats{'' if frontend == MAIN else f'-{frontend}'}.scp"


def voicing(name: str) -> str:
    return f"feats/{audio_set(name)}/vad.scp"


def snr(name: str) -> str:
    return f"feats/{audio_set(name)}/snr.scp"


def screening(name: str) -> str:
    return f"screen/{audio_set(name)}.json"


def ubm(ubm_name: str, gender: str = "", model: str = "final") -> str:
    return "/".join(filter(None, ["ubm", "" if ubm_name == MAIN else f"others/{ubm_name}", gender, f"{model}.dubm"]))


def alignments(name: str, aligner: str) -> str:
    return f"ali/{aligner}/{name}.scp"


def statistics(name: str, collector: str) -> str:
    return f"stats/{collector}/{name}.scp"


def factors(name: str, system: str) -> str:
    return f"factors/{system}/{name}.scp"


def models(name: str, system: str) -> str:
    return f"factors/{system}/{name}-models.scp"


def raw_scores(name: str, score: str) -> str:
    return f"raw_scores/{score}/{name}.scp"


def scores(name: str, score: str) -> str:
    return f"scores/{score}/{name}.scp"


def fusions(calibration: str) -> str:
    return f"fusion/{calibration}.npz"
