"""The report as data, in which every string is plain text, and each format that it is written in."""

import base64
import csv
import html
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.figure import Figure

from cipherseq.markdown import markdown_table, markdown_text
from cipherseq.report.figures import to_image


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Number:
    """A mean, and its spread if there is one. CSV gets both in full."""

    mean: float
    spread: float | None
    style: str

    def __str__(self) -> str:
        shown = format(self.mean, self.style)
        return shown if self.spread is None else f"{shown} ± {self.spread:{self.style}}"


Cell = str | Number


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[list[Cell]]


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    figure: Figure
    shown: bool = True  # or else it is only saved


@dataclass(frozen=True)
class Sample:
    label: str
    prediction: str
    spans: list[tuple[str, str]]  # (same, missing or wrong; the text)


Block = Heading | Paragraph | Bullets | Table | Plot | Sample


TAGS = {"same": "{}", "missing": "<del>{}</del>", "wrong": "<ins>{}</ins>"}
STYLE = """body{font:15px/1.5 system-ui,sans-serif;max-width:76rem;margin:2rem auto;padding:0 1rem;color:#1c1c1c}
table{border-collapse:collapse;display:block;overflow-x:auto;font-variant-numeric:tabular-nums;font-size:14px}
th,td{padding:.25rem .6rem;border-bottom:1px solid #ddd;text-align:left}.number{text-align:right;white-space:nowrap}
figure{margin:1.5rem 0}figcaption{color:#555}img{max-width:100%}samp{white-space:pre-wrap;overflow-wrap:anywhere}
del{background:#d9ecff}ins{background:#ffd2c2;text-decoration:none}
.sides{display:grid;grid-template-columns:1fr 1fr;gap:1.5rem;margin-top:0}table{margin:1rem 0}"""
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def numeric_columns(table: Table) -> list[bool]:
    return [any(isinstance(row[column], Number) for row in table.rows) for column in range(len(table.header))]


def to_markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {markdown_text(text)}"
        case Paragraph(text):
            return markdown_text(text)
        case Bullets(items):
            return "\n".join(f"- {markdown_text(item)}" for item in items)
        case Table(_, header, rows):
            return markdown_table([header, *rows], numeric_columns(block))
        case Plot(name, caption):
            return f"![{markdown_text(caption)}]({name}.png)\n\n{markdown_text(caption)}"
        case Sample(label, prediction, spans):
            marked = "".join(TAGS[kind].format(markdown_text(text)) for kind, text in spans)
            top = f"| {markdown_text(label)} | Marked against the reference |"
            return f"{top}\n| --- | --- |\n| {markdown_text(prediction)} | {marked} |"


def to_html(block: Block, files: Mapping[str, Any]) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{html.escape(text)}</h{level}>"
        case Paragraph(text):
            return f"<p>{html.escape(text)}</p>"
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{html.escape(item)}</li>' for item in items)}</ul>"
        case Table(_, header, rows):
            classes = [' class="number"' if numeric else "" for numeric in numeric_columns(block)]

            def line(tag: str, row: Sequence[Cell]) -> str:
                cells = zip(classes, row, strict=True)
                return (
                    "<tr>" + "".join(f"<{tag}{kind}>{html.escape(str(cell))}</{tag}>" for kind, cell in cells) + "</tr>"
                )

            return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"
        case Plot(name, caption):
            source = f"data:image/png;base64,{base64.b64encode(files[f'{name}.png']).decode()}"
            caption = html.escape(caption)
            return f'<figure><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'
        case Sample(label, prediction, spans):
            marked = "".join(TAGS[kind].format(html.escape(text)) for kind, text in spans)
            sides = f"<samp>{html.escape(prediction)}</samp><samp>{marked}</samp>"
            return f'<b>{html.escape(label)}</b><p class="sides">{sides}</p>'


def to_latex(table: Table) -> str:
    """Needs the booktabs package."""

    def line(cells: Sequence[Cell]) -> str:
        return (
            " & ".join("".join(LATEX.get(character, character) for character in str(cell)) for cell in cells) + r" \\"
        )

    columns = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    body = [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


def to_csv(table: Table) -> str:
    """Full precision, with a column of its own for each standard deviation."""
    spread = [
        any(isinstance(cell, Number) and cell.spread is not None for cell in column)
        for column in zip(*table.rows, strict=True)
    ]

    def fields(cell: Cell, both: bool) -> Sequence[object]:
        if isinstance(cell, Number):
            return [cell.mean, cell.spread][: 1 + both]
        # A spreadsheet would run text that begins like a formula.
        return [f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell, ""][: 1 + both]

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        name for title, both in zip(table.header, spread, strict=True) for name in [title, f"{title} SD"][: 1 + both]
    )
    writer.writerows([field for pair in zip(row, spread, strict=True) for field in fields(*pair)] for row in table.rows)
    return text.getvalue()


def files_of(sections: list[list[Block]]) -> dict[str, bytes]:
    """With several comparisons, each one's files are numbered."""
    blocks = [
        replace(block, name=f"{number}-{block.name}" if number else block.name)
        if len(sections) > 2 and isinstance(block, Table | Plot)
        else block
        for number, section in enumerate(sections)
        for block in section
    ]
    files: dict[str, str | bytes] = {}
    for block in blocks:
        if isinstance(block, Plot):
            files |= {f"{block.name}.{form}": to_image(block.figure, form) for form in ("png", "pdf")}
        elif isinstance(block, Table):
            files |= {f"{block.name}.csv": to_csv(block), f"{block.name}.tex": to_latex(block)}
    blocks = [block for block in blocks if not isinstance(block, Plot) or block.shown]
    files["report.md"] = "\n\n".join(map(to_markdown, blocks)) + "\n"
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>cipherseq report</title>'
    body = "\n".join(to_html(block, files) for block in blocks)
    files["report.html"] = f'<!doctype html>\n<html lang="en">{head}<style>{STYLE}</style>\n{body}\n</html>\n'
    return {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
