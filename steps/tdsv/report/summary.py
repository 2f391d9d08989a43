"""The table that ends a run, from the rows of results.tsv. It imports only the standard library, to be quick."""

from collections.abc import Mapping, Sequence
from statistics import mean

Row = Mapping[str, str]
GENDERS = {"all": "all speakers", "m": "men", "f": "women"}
NEAR_CHANCE = 40  # an EER, in percent
TEXT_CHECKS = {"text", "prompt", "encoder-prompt"}


def where(rows: Sequence[Row], **values: str) -> list[Row]:
    return [row for row in rows if values.items() <= row.items()]


def main_set(rows: Sequence[Row]) -> str:
    """The set to judge by: eval, or dev where eval has no labels."""
    return "eval" if where(rows, set="eval") else "dev"


def blind_spots(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """The scores and impostures whose rows mean nothing, as those of a text check against sly impostors do.

    They are near chance over all the sets, while the same score does detect another imposture. A score that detects
    nothing is broken, so its rows are kept, and so are those of final.
    """
    eers: dict[tuple[str, str], list[float]] = {}
    for row in where(rows, gender="all"):
        eers.setdefault((row["system"], row["versus"]), []).append(float(row["eer"]))
    blind = [key for key, values in eers.items() if mean(values) >= NEAR_CHANCE]
    working = {system for system, _ in eers.keys() - blind} - {"final"}
    if all(versus == "sly" for _, versus in eers):  # the checks of the text then have nothing to detect
        working |= TEXT_CHECKS
    return [(system, versus) for system, versus in blind if system in working]


def closing_table(rows: Sequence[Row]) -> str:
    """The main set's results with dev's EER beside them, and the warnings that go with them."""
    name, rows = main_set(rows), [row for row in rows if "-" not in row["versus"]]
    overall, blind = where(rows, set=name, gender="all"), blind_spots(rows)
    if not overall:
        return "no results: the trials have no labels, or not both targets and nontargets"
    genders = [gender for gender in "mf" if where(rows, set=name, gender=gender)]
    sets = [one for one in ("dev", "eval") if where(rows, set=one)]

    def eer(row: Row, name: str, gender: str) -> str:
        found = where(rows, system=row["system"], versus=row["versus"], set=name, gender=gender)
        return f"{float(found[0]['eer']):.2f}" if found else "-"

    table = [["system", "versus", *(f"{one} EER %" for one in sets), "95% interval"]]
    table[0] += [*(GENDERS[gender] for gender in genders), "minDCF08", "minDCF10", "Cllr"]
    for row in overall:
        if not row["multiclass_cllr"] and (row["system"], row["versus"]) not in blind:
            line = [row["system"], row["versus"], *(eer(row, one, "all") for one in sets)]
            line += [f"{float(row['eer_low']):.1f} - {float(row['eer_high']):.1f}"]
            line += [eer(row, name, gender) for gender in genders]
            table.append(line + [f"{float(row[column]):.3f}" for column in ("mindcf08", "mindcf10", "cllr")])
    caveat = ", which is SYNTHETIC speech: they say nothing of real accuracy" * (overall[0]["speech"] == "synthetic")
    lines = [f"Results on {name}{caveat}", aligned(table, text_columns=2)]
    for system, row in {row["system"]: row for row in overall if row["multiclass_cllr"]}.items():
        actual, least = float(row["multiclass_cllr"]), float(row["multiclass_cllr_min"])
        lines.append(f"{system}: four-class Cllr {actual:.3f} bits, and {least:.3f} once recalibrated")
    return "\n".join([*lines, *_decisions(where(rows, system="final", set=name))])


def aligned(table: Sequence[Sequence[str]], text_columns: int) -> str:
    """The first columns are set to the left, and the rest, being numbers, to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = (
        ((cell.ljust if i < text_columns else cell.rjust)(widths[i]) for i, cell in enumerate(row)) for row in table
    )
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


def _decisions(final: Sequence[Row]) -> list[str]:
    lines = []
    for gender, people in GENDERS.items():
        if own := where(final, gender=gender):
            subject = "At its threshold, final" if gender == "all" else f"  Of {people}, it"
            accepted = ", ".join(f"{float(row['false_accept']):.2f}% of {row['versus']}" for row in own)
            lines.append(f"{subject} misses {float(own[0]['miss']):.2f}% and accepts {accepted}.")
    if unusable := max((int(row["unusable"]) for row in final), default=0):
        lines.append(f"Up to {unusable} trials a row had unusable audio, and were rejected.")
    if doubted := [row for row in where(final, gender="all") if row["warning"]]:
        lines.append(f"Warning: {doubted[0]['set']} is too small to support these figures ({doubted[0]['warning']}).")
    return lines
