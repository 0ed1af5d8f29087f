"""Write docs/api.md from the code's own signatures: `python docs/write_api.py`."""

import inspect
import re
import textwrap
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import mmcrrs

PAGE = Path(__file__).with_name('api.md')
HEADING = """# Python API

`docs/write_api.py` writes this page. `help()` on any name gives its arguments in full.

A star is `[cx, cy, r_1, ..., r_N]`, a polygon or ring is its vertices `(V, 2)`, and an outline is a
Shapely geometry. All are in pixels, with y down. Bad input raises `mmcrrs.apis.InputError`.
"""
NAMES = {
    'mmcrrs.apis': mmcrrs.apis.__all__,
    'mmcrrs': [
        'Predictor.__call__',
        'Predictor.stream',
        'Result.to_supervision',
        'Rig.__call__',
        'Rig.stream',
    ],
    'mmcrrs.tracking': sorted([*mmcrrs.tracking.__all__, 'Tracker.update']),
    'mmcrrs.geometry': mmcrrs.geometry.__all__,
    'mmcrrs.cameras.calibration': ['read_lens', 'read_pose'],
    'mmcrrs.cameras.lens': ['Lens.project', 'Lens.unproject', 'Lens.angles', 'Lens.resized'],
    'mmcrrs.models.losses': ['StarLoss', 'StarLoss.terms', 'StarLoss.outline_terms'],
}


def _entry(name: str, thing: Any) -> str:
    signature = '' if name.endswith('Error') else str(inspect.signature(thing))
    signature = re.sub(r'(?<![\w\'])(?:[a-z_]+\.)+(?=[A-Z]|ndarray|device)|~|self, ', '', signature)
    signature = re.sub(r'Union\[.*\]', 'ArrayLike', signature)
    if inspect.isclass(thing):
        signature = signature.removesuffix(' -> None').replace(' = <factory>', '')
    lines = textwrap.wrap(name + signature, 100, subsequent_indent='    ', break_on_hyphens=False)
    return '\n'.join([f'# {inspect.getdoc(thing).splitlines()[0]}', *lines])


def page() -> str:
    sections = [HEADING]
    for module, names in NAMES.items():
        entries = '\n\n'.join(_entry(name, resolve_name(f'{module}:{name}')) for name in names)
        sections.append(f'## `{module}`\n\n```python\n{entries}\n```\n')
    return '\n'.join(sections)


if __name__ == '__main__':
    PAGE.write_text(page(), encoding='utf-8')
