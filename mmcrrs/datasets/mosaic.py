"""Adding mosaic to a config's training set. A base config cannot: it does not see its siblings."""

from collections.abc import Mapping
from typing import Any

_BEFORE = ('LoadImageFromFile', 'LoadOutlines', 'Resize')
_AFTER = (
    'YOLOXHSVRandomAug',
    'RandomFlip',
    'Pad',
    'FilterAnnotations',
    'SampleEqualAngleRays',
    'PackPolygonInputs',
)


def with_mosaic(dataset: Mapping[str, Any], **affine: Any) -> dict[str, Any]:
    """The config that replaces a dataset's, with the paper's pipeline split around a mosaic.

    Resizing first spares Mosaic its own resize, whose rounding moves pixels and not outlines.

    Args:
        dataset: a training set's config, with the steps of `configs/_base_/woodscape.py`.
        **affine: changes to its `CenteredAffine`, which also crops the mosaic to the input size.
    """
    steps = {step['type']: step for step in dataset['pipeline']}
    size = steps['Resize']['scale']
    return dict(
        _delete_=True,
        type='MultiImageMixDataset',
        dataset=dict(dataset, pipeline=[steps[name] for name in _BEFORE]),
        pipeline=[
            dict(type='Mosaic', img_scale=size),
            dict(steps['CenteredAffine'], border=tuple(-side // 2 for side in size), **affine),
            *(steps[name] for name in _AFTER),
        ],
    )
