"""HTML from plain values. Whatever is not already `Html` is escaped, so users' text stays text."""

import base64
import html
from collections.abc import Iterable, Mapping, Sequence

STYLE = """
* { box-sizing: border-box; }
body { margin: 0; font: 15px/1.5 system-ui, sans-serif; color: #1c2733; background: #f3f5f7; overflow-wrap: anywhere; }
header { background: #1c2733; color: #fff; padding: 28px max(24px, calc(50% - 510px)) 18px; }
header p { margin: 2px 0 14px; color: #c5ccd3; }
nav a { color: #9fd0f0; margin-right: 18px; text-decoration: none; display: inline-block; }
main { max-width: 1080px; margin: 0 auto 40px; }
section { background: #fff; border: 1px solid #e0e5ea; border-radius: 8px; margin-top: 18px; padding: 20px 29px; }
h1 { margin: 0; font-size: 26px; } h2 { margin: 0 0 8px; font-size: 20px; }
h3 { margin: 20px 0 4px; font-size: 15px; } h3 small { font-weight: 400; }
small, figcaption, .note { color: #5b6774; } figcaption, .note { font-size: 13.5px; }
.alert, .warning { padding: 9px 14px; border-radius: 6px; }
.alert { background: #b3261e; color: #fff; font-weight: 600; font-size: 17px; }
.warning { background: #fff4d6; border-left: 4px solid #e69f00; }
.row { display: flex; flex-wrap: wrap; gap: 12px 24px; align-items: flex-start; }
.row > * { flex: 1 1 380px; min-width: 0; }
.row > .card { flex-basis: 150px; background: #f3f5f7; border-radius: 6px; padding: 10px 14px; }
.card b { display: block; font-size: 27px; line-height: 1.3; } .row + .row { margin-top: 12px; }
figure { margin: 14px 0; text-align: center; } figcaption { text-align: left; }
img { max-width: 100%; max-height: 520px; }
.table { overflow-x: auto; margin: 8px 0; }
table { border-collapse: collapse; width: 100%; font-size: 13.5px; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 8px; text-align: right; border-bottom: 1px solid #e6eaee; overflow-wrap: normal; }
th { color: #5b6774; font-weight: 600; border-color: #aab3bc; } td { white-space: nowrap; }
.text { text-align: left; white-space: normal; overflow-wrap: break-word; }
tr:has(strong) { background: #eaf4fb; font-weight: 600; } td small { font-weight: 400; }
.share { display: block; padding: 6px 8px; }
summary { cursor: pointer; margin-top: 12px; font-weight: 600; color: #0065a0; }
pre { background: #f3f5f7; padding: 14px; border-radius: 6px; font-size: 12.5px; columns: 280px; white-space: pre-wrap }
@media print { section { border: 0; } nav { display: none; } figure, tr { break-inside: avoid; } }
"""


class Html(str):
    """Markup that is safe to put in a page."""


def join(*parts: object) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(str(part)) for part in parts))


def tag(name: str, /, *children: object, **attributes: str) -> Html:
    """`class_` stands for `class`."""
    pairs = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items() if value)
    return Html(f"<{name}{pairs}>" + ("" if name in ("img", "meta") else f"{join(*children)}</{name}>"))


def note(text: str) -> Html:
    return tag("p", text, class_="note")


def beside(*parts: Html) -> Html:
    return tag("div", *parts, class_="row")


def folded(title: str, *parts: Html) -> Html:
    return tag("details", tag("summary", title), *parts)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Html:
    """The first `text_columns` are set to the left, and the rest, being numbers, to the right."""

    def line(cell: str, values: Sequence[object]) -> Html:
        return tag("tr", *(tag(cell, value, class_="text" * (i < text_columns)) for i, value in enumerate(values)))

    return tag("div", tag("table", line("th", columns), *(line("td", row) for row in rows)), class_="table")


def figure(png: bytes, title: str, caption: str) -> Html:
    image = tag("img", src=f"data:image/png;base64,{base64.b64encode(png).decode()}", alt=title)
    return tag("figure", image, tag("figcaption", tag("b", f"{title}. "), caption))


def document(title: str, subtitle: str, sections: Mapping[str, Html]) -> str:
    """Empty sections are left out. The page may load nothing, and run nothing."""
    shown = {name.split()[0].lower(): (name, body) for name, body in sections.items() if body}
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", **{"http-equiv": "Content-Security-Policy", "content": policy}),
        tag("title", title),
        tag("style", Html(STYLE)),
    )
    links = tag("nav", *(tag("a", name, href=f"#{key}") for key, (name, _) in shown.items()))
    main = tag("main", *(tag("section", tag("h2", name), body, id=key) for key, (name, body) in shown.items()))
    body = tag("body", tag("header", tag("h1", title), tag("p", subtitle), links), main)
    return f"<!doctype html>\n{tag('html', tag('head', *head), body, lang='en')}\n"
