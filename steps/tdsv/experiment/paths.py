"""Where each part and archive lies in an exp directory, and which sets it holds."""

from pathlib import Path

from tdsv.io.records import Record
from tdsv.parts import MAIN

RUN, PLAN, LEDGER, TIMINGS = "run.json", "stamps/plan.json", "stamps/files.json", "timings.tsv"
CORPUS, AUDIO_FILES = "sets/corpus.json", "sets/audio_files.json"
SPLIT = "sets/split"  # the data directories that are made of a sheet, or of one directory
ALIGNER, COLLECTOR = "ali/{}/model.npz", "stats/{}/model.npz"
EXTRACTOR, SCORER = "jfa/{}.npz", "raw_scores/{}.npz"  # a system after stage 5, and after stage 7
FUSIONS = "fusion/{}.npz"  # by calibration
MEASURED = "fusion/error_rates.npz"
NEW_MODEL = "report/.model"  # where the model is written and proved, before it replaces the old one
WRONG_PROMPTS, ONE_PHRASE = "dev-wrong-prompts", "dev-one-phrase"
NOISY_TRAIN, NOISY_DEV, SCRAMBLED = "train_noisy", "dev_noisy", "dev_scrambled"  # no dash: their audio is their own
GENDERS = "", "m", "f"


class SetNames:
    """The sets that stage 0 stored and that the settings use."""

    def __init__(self, root: Path, settings: Record) -> None:
        def stored(*names: str) -> list[str]:
            return [name for name in names if (root / tables(name)).exists()]

        protocol = settings["protocol"]
        made = {
            WRONG_PROMPTS: protocol["wrong_prompts"],
            SCRAMBLED: protocol["wrong_prompts"],
            ONE_PHRASE: protocol["one_phrase"] and protocol["pool_phrases"],
        }
        self.training = ["train", *stored("ood")]
        self.evaluated = ["dev", *stored("eval")]
        self.calibration = ["dev", *stored(*(name for name, wanted in made.items() if wanted))]
        self.with_audio = ["train", *self.evaluated, *stored("ood", NOISY_TRAIN, NOISY_DEV)]
        self.with_audio += [SCRAMBLED] * (SCRAMBLED in self.calibration)
        self.with_trials = [*self.calibration, *stored(NOISY_DEV, "eval")]


def audio_set(name: str) -> str:
    """The sets made from dev share its audio."""
    return name.partition("-")[0]


def tables(name: str) -> str:
    return f"sets/{name}/tables.json"


def trials(name: str) -> str:
    return f"sets/{name}/trials.npz"


def audio_digests(name: str) -> str:
    return f"sets/{audio_set(name)}/audio.json"


def features(name: str, frontend: str = MAIN) -> str:
    return f"feats/{audio_set(name)}/feats{'' if frontend == MAIN else f'-{frontend}'}.scp"


def voicing(name: str) -> str:
    return f"feats/{audio_set(name)}/vad.scp"


def snr(name: str) -> str:
    return f"feats/{audio_set(name)}/snr.scp"


def unreadable(name: str) -> str:
    return f"feats/{audio_set(name)}/unreadable.json"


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


def score_lines(name: str) -> str:
    return f"scores/{name}.txt"
