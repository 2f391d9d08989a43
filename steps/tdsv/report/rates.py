"""Tables of error rates at a threshold."""

from collections.abc import Iterator, Mapping

from tdsv.backends.error_rates import Measurements
from tdsv.backends.fusion import GENERAL, LONE
from tdsv.core.trials import CLASSES
from tdsv.report.summary import aligned

Row = dict[str, str | float]
COLUMNS = "model", "enrolment", "threshold", *CLASSES, "bound"
HEADINGS = "", "enrolment", "threshold", "genuine rejected", *(f"{name} accepted" for name in CLASSES[1:]), "bound"


def rate_rows(model: str, measured: Measurements, threshold: float) -> Iterator[Row]:
    """Percentages of errors for each class, and the upper bound on the worst imposture's."""
    enrolments = {GENERAL: "several phrases" if LONE in measured.rates else "any", LONE: "one phrase"}
    for calibration, rates in measured.rates.items():
        shares = rates.at(threshold)
        bounds = [measured.upper_bound(shares[name], rates.trials[name]) for name in CLASSES[1:] if name in shares]
        row: Row = {"model": model, "enrolment": enrolments[calibration], "threshold": threshold}
        yield row | {name: 100 * share for name, share in (shares | {"bound": max(bounds, default=1)}).items()}


def rates_table(rows: list[Row], measured: Measurements) -> str:
    def cell(row: Mapping[str, str | float], column: str) -> str:
        value = row.get(column, "-")
        return value if isinstance(value, str) else f"{value:.2f}" + "%" * (column != "threshold")

    table = aligned([HEADINGS, *([cell(row, column) for column in COLUMNS] for row in rows)], text_columns=2)
    return (
        f"Error rates on {measured.source}, of {measured.speakers} speakers:\n{table}\n"
        "The bound estimates what the worst class of impostor may reach among other speakers."
    )
