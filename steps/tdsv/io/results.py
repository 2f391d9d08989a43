"""results.tsv and its like, written and shown. Standard library only, since every run ends here."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tdsv.io.files import written_whole


def write_tsv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with written_whole(path) as stream:
        writer = csv.DictWriter(stream, columns, delimiter="\t", lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow({key: f"{value:.4f}" if isinstance(value, float) else value for key, value in row.items()})


def read_tsv(path: Path) -> list[dict[str, str]]:
    with open(path, encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def summary(rows: Sequence[Mapping[str, str]]) -> str:
    """A table of eval's results, or of dev's where eval has no labels, with the warnings that go with it."""
    name = "eval" if any(row["set"] == "eval" for row in rows) else "dev"
    shown = [row for row in rows if row["set"] == name and "-" not in row["versus"]]
    if not shown:
        return "no results: the trials have no labels, or not both targets and nontargets"
    eers = {(row["system"], row["versus"], row["gender"]): row["eer"] for row in shown}
    genders = [gender for gender in "mf" if any(row["gender"] == gender for row in shown)]
    table = [
        [
            "system",
            "versus",
            "EER %",
            "95% interval",
            *(f"EER {gender}" for gender in genders),
            "minDCF08",
            "minDCF10",
            "Cllr",
        ]
    ]
    overall = [row for row in shown if row["gender"] == "all"]
    for row in (row for row in overall if not row["multiclass_cllr"]):
        by_gender = [_rounded(eers.get((row["system"], row["versus"], gender)), 2) for gender in genders]
        interval = f"{_rounded(row['eer_low'], 1)} - {_rounded(row['eer_high'], 1)}"
        costs = [_rounded(row[column], 3) for column in ("mindcf08", "mindcf10", "cllr")]
        table.append([row["system"], row["versus"], _rounded(row["eer"], 2), interval, *by_gender, *costs])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    caveat = ", which is SYNTHETIC speech: they say nothing of real accuracy" * (shown[0]["speech"] == "synthetic")
    lines = [f"Results on {name}{caveat}"]
    lines += [
        "  ".join((cell.ljust if i < 2 else cell.rjust)(widths[i]) for i, cell in enumerate(row)) for row in table
    ]
    classes = {row["system"]: row for row in overall if row["multiclass_cllr"]}
    for system, row in classes.items():
        actual, least = (_rounded(row[column], 3) for column in ("multiclass_cllr", "multiclass_cllr_min"))
        lines.append(f"{system}: four-class Cllr {actual} bits, and {least} once recalibrated")
    final = [row for row in overall if row["system"] == "final"]
    if final:
        accepted = ", ".join(f"{_rounded(row['false_accept'], 2)}% of {row['versus']}" for row in final)
        lines.append(f"At its threshold, final misses {_rounded(final[0]['miss'], 2)}% and accepts {accepted}.")
    if unusable := max((int(row["unusable"]) for row in final), default=0):
        lines.append(f"Up to {unusable} trials a row had unusable audio, and were rejected.")
    if warning := next((row["warning"] for row in final if row["warning"]), None):
        lines.append(f"Warning: {name} is too small to support these figures ({warning}).")
    return "\n".join(lines)


def _rounded(value: str | None, digits: int) -> str:
    return f"{float(value):.{digits}f}" if value else "-"
