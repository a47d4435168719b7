"""Users' text stays text in Markdown."""

import html
import re

# With the marks by which a bare address becomes a link.
MARKUP = re.compile(r"[\\`*_\[\]|#~$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def markdown_text(text: object) -> str:
    return re.sub(r"[\r\n]", " ", html.escape(MARKUP.sub(r"\\\g<0>", str(text)), quote=False))
