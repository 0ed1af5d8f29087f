"""A config's datasets, read without stopping at the first problem."""

import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from mmdet.registry import DATASETS

from ...compat.noise import quiet_logs
from ...config.walking import nested_dicts
from ...datasets.base import PolygonDataset, Record
from ...datasets.records import Findings
from ...datasets.wrappers import leaves, settle_bit_depth
from ...errors import InputError
from ...pixels import decode_image
from ...progress import track


@dataclass
class Split:
    """The data of one loader. `dataset` gives its augmented samples, and is None if it failed."""

    dataset: Any = None
    bit_depth: int | None = None
    classes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)


def _lenient(dataset: dict[str, Any], num_rays: int) -> dict[str, Any]:
    """A dataset's config that passes over broken files and stops short of packing."""
    dataset = copy.deepcopy(dataset)
    for node in list(nested_dicts(dataset)):
        if node.get('type') == 'SampleEqualAngleRays':
            node.setdefault('num_rays', num_rays)
        if 'pipeline' not in node:
            continue
        node['pipeline'] = [s for s in node['pipeline'] if not str(s['type']).startswith('Pack')]
        if 'dataset' not in node:
            kind = DATASETS.get(node['type'])
            if kind is None or not issubclass(kind, PolygonDataset):
                raise InputError(
                    f'{node["type"]} gives no outlines: use WoodScapeDataset or CocoPolygonDataset'
                )
            node['strict'] = False
    return dataset


def read_split(dataset: dict[str, Any], num_rays: int, bit_depth: int | None) -> Split:
    """Build a dataset from its config. Whatever stops that becomes one of the errors."""
    split, dataset = Split(), _lenient(dataset, num_rays)
    try:
        with quiet_logs():
            built = DATASETS.build(dataset)
            split.dataset, split.bit_depth = built, settle_bit_depth(built, bit_depth)
    except InputError as error:
        split.findings.errors.append(str(error))
        return split
    split.classes = list(split.dataset.metainfo['classes'])
    for leaf in leaves(split.dataset):
        split.findings.extend(leaf.findings)
        split.records += [leaf.get_data_info(index) for index in range(len(leaf))]
    return split


def _decoding_error(record: Record) -> str | None:
    path, size = record['img_path'], (record['width'], record['height'])
    try:
        decoded = decode_image(path).shape[1::-1]
    except InputError as error:
        return str(error)
    return (
        None if decoded == size else f'{path}: it decodes to {decoded}, but its header says {size}'
    )


def decoding_errors(records: list[Record]) -> list[str]:
    """Datasets read only headers. Damage further in would otherwise stop training mid-epoch."""
    with ThreadPoolExecutor(4) as pool:
        results = track(pool.map(_decoding_error, records), 'Decoding', len(records))
        return [error for error in results if error]
