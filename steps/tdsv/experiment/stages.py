"""The eleven stages, and the steps that the recipe ships for each."""

from typing import NamedTuple


class Stage(NamedTuple):
    title: str
    steps: tuple[str, ...]
    folder: str  # which holds its logs

    @property
    def commands(self) -> list[str]:
        return [f"steps/{step}.py" for step in self.steps]


STAGES = (
    Stage("data", ("check_data",), "sets"),
    Stage("features, VAD", ("make_features", "compute_vad"), "feats"),
    Stage("UBM", ("screen_speech", "train_ubm"), "ubm"),
    Stage("alignments", ("align",), "ali"),
    Stage("statistics", ("collect_statistics",), "stats"),
    Stage("JFA training", ("train_systems",), "jfa"),
    Stage("factors, enrolment", ("extract_factors",), "factors"),
    Stage("scores", ("score",), "raw_scores"),
    Stage("score normalisation", ("normalise_scores", "import_external"), "norm"),
    Stage("fusion, calibration, classes", ("fuse_scores",), "fusion"),
    Stage("results, report, model", ("compute_results", "export_model", "write_report"), "report"),
)
LAST = len(STAGES) - 1
TIMINGS_HEADER = "stage\tname\twall_seconds\tcpu_seconds\tpeak_memory_mb\n"
REFUSED = 2  # the exit status of a step that refuses its data or settings
