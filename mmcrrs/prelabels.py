"""How label files say that a model wrote them. The writers and the converters both follow this."""

import json
from pathlib import Path

import msgspec

from .errors import Layout, naming, require_layout
from .pairing import fold

# In a LabelMe file: the image's flag, which a person clears once they have checked it.
FLAG = 'model-labelled'
# YOLO's rows have no room for a mark, and CVAT takes any further key of `data.yaml` for a subset.
LEDGER = 'model_labels.jsonl'


class Entry(Layout):
    """A line of the ledger: an image's name, its model, and the SHA-256 of its label and itself."""

    name: str
    labelled_by: str
    label: str
    image: str


def read_ledger(folder: Path) -> dict[str, Entry]:
    """The newest entry for each folded stem."""
    path, entries = folder / LEDGER, {}
    with naming(path):
        lines = path.read_text(encoding='utf-8-sig').split('\n') if path.exists() else []
        for number, line in enumerate(lines, 1):
            if line.strip():
                with naming(f'line {number}'):
                    require_layout(fields := json.loads(line), Entry)
                entries[fold(Path(fields['name']).stem)] = msgspec.convert(fields, Entry)
    return entries


def add_entry(folder: Path, entry: Entry) -> None:
    """Append a line to the ledger."""
    with naming(folder / LEDGER), open(folder / LEDGER, 'a', encoding='ascii') as file:
        file.write(json.dumps(msgspec.structs.asdict(entry)) + '\n')


def mark(model: object) -> dict[str, object]:
    """The keys of a COCO annotation whose outline a model has drawn, with no box to start from."""
    return dict(labelled_by=str(model), prelabelled=True) if model else {}
