"""Users' text stays text in Markdown."""

import html
import re
from collections.abc import Sequence

# With the marks by which a bare address becomes a link.
MARKUP = re.compile(r"[\\`*_\[\]|#~$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def markdown_text(text: object) -> str:
    return re.sub(r"[\r\n]", " ", html.escape(MARKUP.sub(r"\\\g<0>", str(text)), quote=False))


def markdown_table(rows: Sequence[Sequence[object]], numeric: Sequence[bool] | None = None) -> str:
    """The first row is the header. Unless `numeric` says otherwise, all columns but the first hold figures."""
    header, *body = ([markdown_text(cell) for cell in row] for row in rows)
    rule = ["--:" if right else "---" for right in numeric or [column > 0 for column in range(len(header))]]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
