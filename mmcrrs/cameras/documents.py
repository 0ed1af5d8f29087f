"""Calibration files as keys and numbers, whether they are JSON, YAML, XML or OCamCalib's text."""

import json
import re
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from ..errors import InputError

_OPENCV_YAML = re.compile(r'^%YAML:1\.0', re.MULTILINE)


class Record:
    """A mapping whose keys may have any case, and that notes which of them were read."""

    def __init__(self, document: Any) -> None:
        if not isinstance(document, dict):
            raise InputError('expected a mapping of calibration values')
        self.values = {str(key).lower(): value for key, value in document.items()}
        self.read: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.values

    def having(self, *names: str) -> list[str]:
        """Those of the names that it has."""
        return [name for name in names if name in self]

    def section(self, name: str) -> 'Record':
        """The mapping under a name, which may be missing."""
        return Record(self.values.get(name) or {})

    def numbers(self, *names: str) -> list[float]:
        """The flattened numbers under the first of the names that it has."""
        for name in self.having(*names):
            self.read.add(name.lower())
            value = self.values[name.lower()]
            value = value.get('data') if isinstance(value, dict) else value
            # XML holds a list as text.
            value = value.split() if isinstance(value, str) else value
            flat = np.asarray(value, dtype=object).ravel().tolist()
            try:
                return [float(item) for item in flat]
            except (TypeError, ValueError):
                raise InputError(f'{name} must hold only numbers, got {flat!r:.80}') from None
        raise InputError(f'the key {" or ".join(map(repr, names))} is missing')

    def number(self, *names: str, default: float | None = None) -> float:
        """The one number under the first of the names that it has."""
        if default is not None and not self.having(*names):
            return default
        if len(numbers := self.numbers(*names)) != 1:
            raise InputError(f'{self.having(*names)[0]} must be one number')
        return numbers[0]


def _parse_json(text: str) -> list[Any]:
    return [json.loads(text)]


def _parse_yaml(text: str) -> list[Any]:
    # The base loader builds only strings, lists and dicts, so it passes over OpenCV's matrix tag.
    # OpenCV 4 opens its files with a directive that is not YAML. It also reads tabs, and values
    # that touch their colon, so settings that were typed for it have both.
    if _OPENCV_YAML.search(text):
        text = re.sub(r'(?m)^( *[\w.]+:)', r'\1 ', _OPENCV_YAML.sub('', text).expandtabs())
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise InputError('YAML aliases are not supported')  # They can expand without bound.
        return list(yaml.load_all(text, yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise InputError(f'not valid YAML: {error}') from error


def _parse_xml(text: str) -> list[Any]:
    def content(node: ElementTree.Element) -> Any:
        return {child.tag: content(child) for child in node} or (node.text or '').strip(' \t\n"')

    try:
        return [content(ElementTree.fromstring(text))]
    except ElementTree.ParseError as error:
        raise InputError(f'not valid XML: {error}') from error


def _parse_ocamcalib(text: str) -> list[Any]:
    """Its five rows. The second only approximates the inverse of the first, and is not needed."""
    rows = [row for line in text.splitlines() if (row := line.partition('#')[0].split())]
    if [len(row) for row in rows[2:]] != [2, 3, 2] or rows[0][0] != str(len(rows[0]) - 1):
        raise InputError(
            "a .txt file must have the five rows of OCamCalib's calib_results.txt: two polynomials "
            'that start with their lengths, the centre, the affine terms and the size'
        )
    (_, *direct), _, centre, affine, (height, width) = rows
    keys = dict(ss=direct, row_and_column=centre, cde=affine, height=height, width=width)
    return [dict(keys, model='ocamcalib')]


#: By a file's suffix, what turns its text into documents.
PARSERS: dict[str, Callable[[str], list[Any]]] = {
    '.json': _parse_json,
    '.yaml': _parse_yaml,
    '.yml': _parse_yaml,
    '.xml': _parse_xml,
    '.txt': _parse_ocamcalib,
}
