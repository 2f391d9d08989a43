"""The eleven stages: which settings each reads, and which paths of the exp directory it owns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    title: str
    settings: tuple[str, ...]
    paths: tuple[str, ...]  # the first holds its logs


STAGES = (
    Stage("data", ("audio",), ("sets",)),
    Stage("features, VAD", ("frontend", "frontends", "vad"), ("feats",)),
    Stage("UBM", ("speech", "ubm", "ubms"), ("ubm", "screen")),
    Stage("alignments", ("alignments", "protocol"), ("ali",)),
    Stage("statistics", ("statistics",), ("stats",)),
    Stage("JFA training", ("systems",), ("jfa",)),
    Stage("factors, enrolment", (), ("factors",)),
    Stage("scores", ("systems",), ("raw_scores",)),
    Stage("score normalisation", ("score_norm", "external"), ("norm", "scores")),
    Stage("fusion, calibration, classes", ("fusions",), ("fusion", "scores/dev.txt", "scores/eval.txt")),
    Stage(
        "results, report, model",
        ("decision", "results"),
        ("report", "results.tsv", "confusion.tsv", "report.html", "model"),
    ),
)
ALIGNMENT, TRAINING, FUSION = 3, 5, 9
SCORING_SETTINGS = "backend", "also", "normalise", "top"  # of a system: training and extraction ignore them
