"""From a decoded 1280x966 frame to polygons, through `PolygonInferencer`."""

from pathlib import Path
from typing import cast

import torch

from mmcrrs import PolygonInferencer
from mmcrrs.apis import load_config
from mmcrrs.checkpoints.format import inference_settings
from mmcrrs.inference.network import load_network
from mmcrrs.inference.torch_network import TorchNetwork
from mmcrrs.models import HubBackbone
from mmcrrs.pixels import read_image

from .data import scene
from .models import build_model, planted_outputs
from .timing import Contest, Job


def plus_frame(scratch: Path, precision: str) -> Job:
    """`yolox_s_crrs_plus.py` with random weights. It refines 200 planted stars, and keeps 20."""
    cfg, path = load_config('yolox_s_crrs_plus.py'), scratch / 'plus.pth'
    meta = dict(dataset_meta=dict(classes=list('abcdefgh')), mmcrrs=inference_settings(cfg))
    torch.save(dict(meta=meta, state_dict=build_model('plus', 'cpu').state_dict()), path)
    inferencer = PolygonInferencer(path, 'cpu', precision=precision)
    image = read_image(scene(scratch))
    planted = planted_outputs(False, 'cpu', 36, objects=20, height=512)
    head = cast(TorchNetwork, inferencer.model.network).module.detector.bbox_head
    head.register_forward_hook(lambda *_: planted)
    return lambda: inferencer(image)['predictions'][0]


def street_contest(scratch: Path, views: str) -> Contest:
    """The peer is only the network, as it was trained and in float32, on the finished views."""
    path = scene(scratch)
    calibration = scratch / 'scene' if views == 'upright' else None
    inferencer = PolygonInferencer('street', 'cpu', views=views, calibration=calibration)
    network, _ = load_network('street')
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    cast(HubBackbone, network.detector.backbone).bfloat16 = False
    predictor = inferencer.predictor()
    (frame,) = predictor.open(path).frames()
    seen = predictor.pictures(*predictor.viewer(frame))
    pictures = [torch.from_numpy(picture[None]) for picture, _ in seen]
    return Contest(lambda: inferencer(path), lambda: list(map(network, pictures)), 1, 3)
