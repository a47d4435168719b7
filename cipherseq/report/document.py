"""The report as data, in which every string is plain text, and each format that it is written in."""

import base64
import csv
import html
import io
from collections.abc import Callable, Mapping, Sequence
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
    source: str | None
    reference: str
    spans: list[tuple[str, str]]  # of the output: (same, missing or wrong; the text)

    def rows(self, escape: Callable[[str], str]) -> list[tuple[str, str]]:
        marked = "".join(TAGS[kind].format(escape(text)) for kind, text in self.spans)
        source = [] if self.source is None else [("Source", escape(self.source))]
        return [*source, ("Wanted", escape(self.reference)), ("Got", marked)]


Block = Heading | Paragraph | Bullets | Table | Plot | Sample


@dataclass(frozen=True)
class Part:
    """Of one comparison, or the opening. All the appendices stand together at the end."""

    main: list[Block]
    appendix: list[Block]


DOTS_AN_INCH = 300
TAGS = {"same": "{}", "missing": "<del>{}</del>", "wrong": "<ins>{}</ins>"}
STYLE = """body{font:15px/1.5 system-ui,sans-serif;max-width:70rem;margin:2rem auto;padding:0 1rem;color:#1c1c1c}
.wide{overflow-x:auto;margin:1em 0}table{border-collapse:collapse;font-variant-numeric:tabular-nums;font-size:.93em}
th,td{padding:.25em .6em;border-bottom:1px solid #ddd;text-align:left}th{vertical-align:bottom}
.number{text-align:right}td.number{white-space:nowrap}td:not(.number){overflow-wrap:anywhere;min-width:6.5em}
small{font-size:inherit;color:#555}figure{margin:1.2em 0}figcaption,dt{color:#555}img{max-width:100%;zoom:.55}
p,li,b,h2,h3{overflow-wrap:anywhere}samp{white-space:pre-wrap;overflow-wrap:anywhere;font:.92em/1.5 monospace}
del{background:#d9ecff}ins{background:#ffd2c2}dl{display:grid;grid-template-columns:4.5em 1fr;margin:0 0 .8em}
dd{margin:0}@page{size:A4;margin:15mm}
@media print{body{font-size:9pt;line-height:1.35;max-width:none;margin:0;padding:0;print-color-adjust:exact}
.wide{overflow:visible}table{font-size:7.5pt}th,td{padding:.2em .35em}td small{display:block}
figure,tr,.sample{break-inside:avoid}h1,h2,h3{break-after:avoid}img{zoom:.4}.appendix{break-before:page}}"""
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
        case Sample(label):
            lines = "\n".join(f"| {name} | {text} |" for name, text in block.rows(markdown_text))
            return f"| | {markdown_text(label)} |\n| --- | --- |\n{lines}"


def cell_html(cell: Cell) -> str:
    """On paper, a spread stands under its mean."""
    if isinstance(cell, Number) and cell.spread is not None:
        return f"{cell.mean:{cell.style}} <small>± {cell.spread:{cell.style}}</small>"
    return html.escape(str(cell))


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
                return "<tr>" + "".join(f"<{tag}{kind}>{cell_html(cell)}</{tag}>" for kind, cell in cells) + "</tr>"

            body = "".join(line("td", row) for row in rows)
            return f'<div class="wide"><table><thead>{line("th", header)}</thead><tbody>{body}</tbody></table></div>'
        case Plot(name, caption):
            source = f"data:image/png;base64,{base64.b64encode(files[f'{name}.png']).decode()}"
            caption = html.escape(caption)
            return f'<figure><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'
        case Sample(label):
            lines = "".join(f"<dt>{name}</dt><dd><samp>{text}</samp></dd>" for name, text in block.rows(html.escape))
            return f'<div class="sample"><b>{html.escape(label)}</b><dl>{lines}</dl></div>'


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


def files_of(parts: list[Part]) -> dict[str, bytes]:
    """The first part is the opening. With several comparisons, each one's files are numbered."""

    def named(block: Block, number: int) -> Block:
        if number and len(parts) > 2 and isinstance(block, Table | Plot):
            return replace(block, name=f"{number}-{block.name}")
        return block

    main = [named(block, number) for number, part in enumerate(parts) for block in part.main]
    appendix = [named(block, number) for number, part in enumerate(parts) for block in part.appendix]
    files: dict[str, str | bytes] = {}
    for block in main + appendix:
        if isinstance(block, Plot):
            files |= {f"{block.name}.{form}": to_image(block.figure, form, DOTS_AN_INCH) for form in ("png", "pdf")}
        elif isinstance(block, Table):
            files |= {f"{block.name}.csv": to_csv(block), f"{block.name}.tex": to_latex(block)}
    main, appendix = ([one for one in half if not isinstance(one, Plot) or one.shown] for half in (main, appendix))
    files["report.md"] = "\n\n".join(map(to_markdown, main + appendix)) + "\n"
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>cipherseq report</title>'
    first, last = ("\n".join(to_html(block, files) for block in half) for half in (main, appendix))
    body = f'{first}\n<div class="appendix">\n{last}\n</div>'
    files["report.html"] = f'<!doctype html>\n<html lang="en">{head}<style>{STYLE}</style>\n{body}\n</html>\n'
    return {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
