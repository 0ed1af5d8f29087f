"""A `HubBackbone` rebuilt to predict on a CPU. It can redo some patches and keep the rest.

The redone patches attend to the kept keys and values of all the others, as in Eventful Transformers
(Dutson et al., 2023).

Shapes: T tokens, C channels.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.backbones.hub import STRIDE, HubBackbone
from .products import Context, Product


class Tokens(NamedTuple):
    """What lasts of a picture's tokens. The class token and any registers come first."""

    contexts: Sequence[Context]  # Each block's.
    features: Tensor  # (T, out blocks·C)


class Task(NamedTuple):
    """Which patches (rows, columns) to redo, from which normalised picture (height, width, 3)."""

    tokens: Tokens
    picture: Tensor
    patches: np.ndarray


class _Block:
    """The query, key and value are one product, and each layer scale is part of the one before."""

    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        def scaled(layer: nn.Linear, scale: Any) -> Product:
            return Product(layer.weight * scale.lambda1[:, None], layer.bias * scale.lambda1, dtype)

        self.heads, self.gated = block.heads, block.gated
        self.norm1, self.norm2 = block.norm1, block.norm2
        inputs, (widen, narrow) = list(block.attention.attention.children()), block.mlp.children()
        bias = None if inputs[0].bias is None else torch.cat([layer.bias for layer in inputs])
        self.inputs = Product(torch.cat([layer.weight for layer in inputs]), bias, dtype)
        self.output = scaled(block.attention.output.dense, block.layer_scale1)
        self.widen = Product(widen.weight, widen.bias, dtype, 'none' if self.gated else 'gelu')
        self.narrow = scaled(narrow, block.layer_scale2)

    def update(self, x: Tensor, contexts: Sequence[Context], places: Sequence[Tensor]) -> None:
        """Change the tokens `x` of several pictures in place, and each picture's context."""
        inputs = self.inputs(self.norm1(x)).view(len(x), 3, self.heads, -1)
        parts = zip(contexts, inputs.split([len(own) for own in places]), places, strict=True)
        mixed = [context.attend(own, place) for context, own, place in parts]
        x += self.output(torch.cat(mixed) if len(mixed) > 1 else mixed[0])
        wide = self.widen(self.norm2(x))
        if self.gated:
            gate, value = wide.chunk(2, -1)
            wide = functional.silu(gate) * value
        x += self.narrow(wide)


class QuickBackbone(nn.Module):
    """It takes the weights of a backbone that `fits`, which must not be used afterwards."""

    def __init__(self, backbone: HubBackbone, dtype: torch.dtype) -> None:
        super().__init__()
        model, self.dtype = backbone.model, dtype
        self.out_blocks, self.norm = model.blocks, model.layernorm
        self.first = model.first_tokens()[0].detach()
        self.positions = lru_cache(16)(lambda *grid: model.positions(*grid)[0].detach())
        # Shrinking a picture mixes no two patches' pixels, so it can be part of their projection.
        pixels = torch.eye(STRIDE**2).view(-1, 1, STRIDE, STRIDE)
        shrink = functional.interpolate(pixels, (backbone.patch,) * 2, mode='bilinear').flatten(1)
        projection = model.embeddings.patch_embeddings.projection
        weight = (projection.weight.flatten(2) @ shrink.T).transpose(1, 2).flatten(1)
        self.embed = Product(weight, projection.bias, dtype)
        self.blocks = [_Block(block, dtype) for block in model.encoder.layer]
        # Folded layers round otherwise, which shows in bfloat16. A photo must get what a test does.
        self.as_tested = backbone if dtype == torch.bfloat16 else None
        if self.as_tested is None:
            del model.encoder
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                layer.to(dtype)

    @staticmethod
    def fits(detector: Any) -> bool:
        """Whether a detector's pictures are whole patches, and each of those is shrunk."""
        backbone, step = detector.backbone, detector.data_preprocessor.pad_size_divisor
        return type(backbone) is HubBackbone and backbone.patch <= STRIDE and step % STRIDE == 0

    def new_tokens(self, patches: int, lasting: bool = True) -> Tokens:
        """Room for a picture. Unless it is to last, all the blocks share one context."""
        count, width, heads = len(self.first) + patches, self.first.shape[1], self.blocks[0].heads
        shape, blocks = (count, heads, width // heads, self.dtype), len(self.blocks)
        contexts = (
            [Context(*shape) for _ in range(blocks)] if lasting else [Context(*shape)] * blocks
        )
        return Tokens(contexts, torch.empty(count, len(self.out_blocks) * width))

    def _embedded(self, task: Task) -> tuple[Tensor, Tensor]:
        """The tokens that a task redoes, and their places among the picture's."""
        (height, width), first = task.patches.shape, len(self.first)
        chosen = np.flatnonzero(task.patches)
        squares = task.picture.reshape(height, STRIDE, width, -1).transpose(1, 2)
        patches = self.embed(squares[chosen // width, chosen % width].flatten(1))
        x = torch.cat([self.first, patches + self.positions(height, width)[chosen]])
        return x, torch.from_numpy(np.concatenate([np.arange(first), first + chosen]))

    @torch.no_grad()
    def update(self, tasks: Sequence[Task]) -> None:
        """Do the tasks together, so that the weights are read once for them all."""
        parts, places = zip(*map(self._embedded, tasks), strict=True)
        x, outputs = torch.cat(parts), []
        for number, block in enumerate(self.blocks):
            block.update(x, [task.tokens.contexts[number] for task in tasks], places)
            if number + 1 in self.out_blocks:
                outputs.append(self.norm(x))
        features = torch.cat(outputs, 1).split([len(place) for place in places])
        for task, place, own in zip(tasks, places, features, strict=True):
            task.tokens.features.index_copy_(0, place, own)

    def feature_map(self, task: Task) -> Tensor:
        """The features (rows, columns, out blocks·C) of all the patches of a task's picture."""
        return task.tokens.features[len(self.first) :].view(*task.patches.shape, -1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if self.as_tested is not None:
            return self.as_tested(images)
        every = np.ones([side // STRIDE for side in images.shape[2:]], bool)
        # One image at a time, so that no value is rounded otherwise in another batch.
        maps = []
        for image in images.permute(0, 2, 3, 1):
            self.update([task := Task(self.new_tokens(every.size, False), image, every)])
            maps.append(self.feature_map(task))
        return torch.stack(maps).permute(0, 3, 1, 2), images
