"""The parts of the page that come from the rows of results.tsv, confusion.tsv and timings.tsv."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tdsv.core.trials import CLASSES
from tdsv.report.markup import Html, beside, folded, join, note, table, tag

Row = Mapping[str, str]
IMPOSTURES = {
    "playback": "the claimed speaker, with the wrong text",
    "sly": "someone else, with the right text",
    "naive": "someone else, with the wrong text",
    "all": "every nontarget trial",
    "playback-enrolled": "the claimed speaker, with another phrase that they enrolled",
    "playback-unenrolled": "the claimed speaker, with a phrase that they did not enrol",
}
GENDERS = {"all": "all speakers", "m": "men", "f": "women"}
MAX_LISTED = 200  # utterances that were left out


def where(rows: Sequence[Row], **values: str) -> list[Row]:
    return [row for row in rows if values.items() <= row.items()]


def headline(rows: Sequence[Row], name: str, threshold: float, synthetic: bool) -> Html:
    """The figures of final on the set `name`, and all that should make a reader doubt them."""
    final = [row for row in where(rows, system="final", set=name, gender="all") if "-" not in row["versus"]]
    label = tag("p", "SYNTHETIC speech: these figures say nothing of accuracy on real voices.", class_="alert")
    if not final:
        return join(label if synthetic else "", tag("p", "No set has both target and nontarget trials."))
    warnings = [
        "Eval lacks labelled target or nontarget trials, so these figures are dev's. "
        "The fusions trained on dev, which flatters them."
    ] * (name == "dev")
    if doubts := [f"Against {_named(row)}: {row['warning']}." for row in final if row["warning"]]:
        warnings.append(f"{name.capitalize()} is too small to support these figures. {' '.join(doubts)}")
    if unusable := max(int(row["unusable"]) for row in final):
        warnings.append(f"Up to {unusable:,} trials behind a figure had unusable audio, and count as rejected.")
    rates = [("genuine, rejected", final[0]["miss"], final[0]["targets"])]
    rates += [(f"{_named(row)}, accepted", row["false_accept"], row["nontargets"]) for row in final]
    return join(
        label if synthetic else "",
        tag("p", "The score ", tag("b", "final"), f" on {name}, at its threshold of {threshold:.2f}:"),
        beside(*(_card(title, rate, f"of {int(count):,} trials") for title, rate, count in rates)),
        beside(*(_card(f"EER against {_named(row)}", row["eer"], _interval(row)) for row in final)),
        *(tag("p", warning, class_="warning") for warning in warnings),
        note(" ".join(f"{row['versus'].capitalize()}: {IMPOSTURES[row['versus']]}." for row in final)),
    )


def results(rows: Sequence[Row], shown: str) -> Html:
    """The set `shown` in the open, and the others folded away."""
    parts = []
    for name in sorted({row["set"] for row in rows}, key=lambda name: (name.startswith("dev"), name)):
        own = where(rows, set=name)
        kinds = [versus for versus in IMPOSTURES if where(own, versus=versus)]
        body = [_against(own, versus) for versus in kinds if "-" not in versus]
        if split := [_against(own, versus) for versus in kinds if "-" in versus]:
            body.append(folded(f"{name}: playback by kind of phrase", *split))
        title = name + ", which the fusions trained on" * name.startswith("dev")
        title += ": without short or noisy recordings" * name.endswith("-filtered")
        parts.append(
            join(tag("p", f"Every system on {title}, by kind of imposture."), *body)
            if name == shown
            else folded(title, *body)
        )
    guide = (
        "Ranges are 95% intervals, from a bootstrap over speakers. † marks a figure that rests on too few speakers or "
        "errors. actDCF08 and Cllr take a score for a log-likelihood ratio, which only the fusions' scores are."
    )
    return join(*parts, note(guide)) if parts else Html()


def confusion(matrices: Sequence[Row], rows: Sequence[Row], name: str) -> Html:
    """A matrix for each system that gives classes, the last one first."""
    parts: list[Html] = []
    for system in dict.fromkeys(row["system"] for row in reversed(matrices)):
        own = {"system": system, "set": name, "gender": "all"}
        lines = [[row["class"], *_shares([int(row[kind]) for kind in CLASSES])] for row in where(matrices, **own)]
        body = [table(["true class", *(f"as {kind}" for kind in CLASSES)], lines)]
        for row in [row for row in where(rows, **own) if row["multiclass_cllr"]][:1]:
            actual, least = float(row["multiclass_cllr"]), float(row["multiclass_cllr_min"])
            body.append(note(f"Four-class Cllr {actual:.3f} bits, and {least:.3f} once recalibrated. A guess gets 2."))
        title = f"Confusion matrix of {system}, on {name}"
        parts.append(folded(title, *body) if parts else join(tag("h3", title), *body))
    return tag("div", *parts) if parts else Html()


def left_out(utterances: Sequence[tuple[str, str, str]]) -> Html:
    """From each one's set, id and reason."""
    if not utterances:
        return tag("p", "Nothing was left out: every utterance was usable.")
    reasons = Counter((name, reason.partition(":")[0]) for name, _, reason in utterances).most_common(12)
    title = f"The first {MAX_LISTED}" if len(utterances) > MAX_LISTED else "Each of them"
    return join(
        tag("h3", f"Left out: {len(utterances):,}"),
        note("Training skips these. A trial whose test or enrolment needs one is rejected, and still counts."),
        table(["set", "reason", "utterances"], [(*key, f"{count:,}") for key, count in reasons], 2),
        folded(title, table(["set", "utterance", "reason"], utterances[:MAX_LISTED], 3)),
    )


def timings(rows: Sequence[Row]) -> Html:
    columns = "wall_seconds", "cpu_seconds", "peak_memory_mb"
    lines = [(f"{row['stage']}: {row['name']}", *(float(row[column]) for column in columns)) for row in rows]
    if not lines:
        return Html()
    _, walls, cpus, peaks = zip(*lines, strict=True)
    lines.append((tag("strong", "in all"), sum(walls), sum(cpus), max(peaks)))
    cells = [(name, f"{wall:,.1f}", f"{cpu:,.1f}", f"{peak:,.0f}") for name, wall, cpu, peak in lines]
    return join(
        table(["stage", "wall time (s)", "CPU time (s)", "peak memory (MB)"], cells),
        note("The stage that wrote this page is not counted, nor are the CPU time and memory of a cluster's jobs."),
    )


def _against(rows: Sequence[Row], versus: str) -> Html:
    rows = where(rows, versus=versus)
    genders = [gender for gender in GENDERS if where(rows, gender=gender)]
    overall, lines = where(rows, gender="all"), []
    for row in overall:
        system = row["system"]
        eers = [join(*(_ranged(own, "eer", 2) for own in where(rows, system=system, gender=key))) for key in genders]
        plain = [f"{float(row[column]):.3f}" for column in ("mindcf10", "actdcf08", "cllr")]
        lines.append([tag("strong", system) if system == "final" else system, *eers, _ranged(row, "mindcf08"), *plain])
    counts = f"{int(overall[0]['targets']):,} target and {int(overall[0]['nontargets']):,} nontarget trials"
    columns = [f"EER %, {GENDERS[gender]}" for gender in genders]
    return join(
        tag("h3", f"Against {versus} ", tag("small", f"({IMPOSTURES[versus]}; {counts})")),
        table(["system", *columns, "minDCF08", "minDCF10", "actDCF08", "Cllr"], lines),
    )


def _ranged(row: Row, column: str, digits: int = 3) -> Html:
    low, high = (f"{float(row[f'{column}_{end}']):.{digits - 1}f}" for end in ("low", "high"))
    mark = "†" * (column == "eer" and bool(row["warning"]))
    return join(f"{float(row[column]):.{digits}f} ", tag("small", f"({low}\N{EN DASH}{high}){mark}"))


def _named(row: Row) -> str:
    return "nontargets" if row["versus"] == "all" else row["versus"]


def _interval(row: Row) -> str:
    return f"95% interval: {float(row['eer_low']):.1f} to {float(row['eer_high']):.1f}"


def _card(title: str, percent: str, detail: str) -> Html:
    return tag("div", title, tag("b", f"{float(percent):.2f}%"), tag("small", detail), class_="card")


def _shares(counts: Sequence[int]) -> list[Html]:
    if not (total := sum(counts)):
        return [tag("small", "no trials", class_="share")] * len(counts)
    shade = "background: rgba(86, 180, 233, {:.2f})".format
    return [tag("span", f"{n / total:.1%}", class_="share", style=shade(n / total), title=f"{n:,}") for n in counts]
