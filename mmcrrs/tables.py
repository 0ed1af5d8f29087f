"""Tables as plain text, for logs and terminals."""

import io
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown-style table. Cells are never read as markup, since they hold users' names."""
    columns = [Column(Text(h), justify='right' if i else 'left') for i, h in enumerate(header)]
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=400, color_system=None, force_jupyter=False).print(table)
    return '\n'.join(line for line in text.getvalue().splitlines() if line.strip())
