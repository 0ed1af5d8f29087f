"""Pretrained backbones and their necks."""

from .hub import HubBackbone
from .patch_neck import PatchNeck

__all__ = ['HubBackbone', 'PatchNeck']
