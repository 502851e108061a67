"""The HTML report: one page that works offline. See docs/report.md."""

import json
from collections.abc import Mapping
from html import escape
from typing import Any


def render(kind: str, result: Mapping[str, Any], subject: object, command: str | None) -> str:
    return f"<pre>{escape(json.dumps(result, indent=2))}</pre>"
