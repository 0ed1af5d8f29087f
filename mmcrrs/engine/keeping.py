"""Keeping what the first weights knew of the classes that a set does not label."""

import copy
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from torch import Tensor, nn

from ..checkpoints.work_dir import find_checkpoint
from ..compat import load_checkpoint
from ..errors import InputError, require_positive
from ..models.warm_start import convert_weights
from .hooks import bare_model

# Where the first model finds a labelled class with this score, only the labels say what is right.
CLAIMED = 0.05
# A cell counts once, and this much more for each unit of the first model's score there.
EMPHASIS = 30
# The logit of a class that is not there. Any class may rise, up to this margin below the best.
ABSENT, MARGIN = -5, 1.5
_AT_REST = nn.modules.batchnorm._BatchNorm, nn.Dropout2d


def _outside(boxes: Tensor, size: torch.Size, stride: float) -> Tensor:
    """Which cells (H, W) of a map touch none of the boxes (n, 4)."""
    rows, columns = (torch.arange(side, device=boxes.device) * stride for side in size)
    x1, y1, x2, y2 = boxes.T[..., None]
    down, across = (rows + stride > y1) & (rows < y2), (columns + stride > x1) & (columns < x2)
    return (down.T.float() @ across.float()) == 0


@HOOKS.register_module()
class KeepHook(Hook):
    """Adds `loss_kept`: away from labelled objects, the model must answer as its `warm_start` did.

    It acts on the images of datasets that have `unlabelled` classes. The statistics of the model's
    normalisation stay as they were too.

    Args:
        weight: of that loss.
    """

    def __init__(self, weight: float = 10.0) -> None:
        require_positive('weight', weight)
        self.weight = weight
        self._seen: dict[str, Any] = {}

    def before_train(self, runner: Any) -> None:
        if not (source := runner.cfg.get('warm_start')):
            raise InputError('KeepHook needs a warm_start, whose classes it is to keep')
        model: Any = bare_model(runner)
        self._first = first = copy.deepcopy(model).eval().requires_grad_(False)
        # The model itself may have been resumed. To the first, a new class is nowhere.
        blank = {
            name: torch.full_like(own, ABSENT * (own.ndim == 1))
            for name, own in first.state_dict().items()
        }
        checkpoint = load_checkpoint(find_checkpoint(source, best=True))
        weights = convert_weights(checkpoint, blank, runner.loaders.classes).weights
        first.load_state_dict(weights, strict=False)
        if getattr(model.backbone, 'is_frozen', False):
            first.backbone = None  # Its features are the model's own.
        self._handles = [
            *(
                part.register_forward_hook(
                    lambda _, __, out, name=name: self._seen.update({name: out})
                )
                for name, part in model.named_children()
            ),
            model.register_forward_hook(self._add_loss, with_kwargs=True),
        ]

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        for layer in runner.model.modules():
            if isinstance(layer, _AT_REST):
                layer.eval()

    def after_train(self, runner: Any) -> None:
        for handle in self._handles:
            handle.remove()

    def _add_loss(self, model: nn.Module, args: Any, batch: dict[str, Any], losses: Any) -> None:
        seen, self._seen = self._seen, {}
        if batch.get('mode') != 'loss':
            return
        first, images, samples = self._first, batch['inputs'], batch['data_samples']
        with torch.no_grad():
            maps = first.neck(first.backbone(images) if first.backbone else seen['backbone'])
            outputs = first.bbox_head(maps)
        partly = torch.zeros(len(samples), outputs[0][0].shape[1], dtype=torch.bool)
        for row, sample in zip(partly, samples, strict=True):
            row[sample.get('unlabelled', [])] = True
        partly, total = partly.to(images.device), images.new_zeros(())
        for level, (ours, theirs) in enumerate(zip(seen['neck'], maps, strict=True)):
            size, stride = ours.shape[2:], images.shape[2] / ours.shape[2]
            free = [_outside(sample.gt_instances.bboxes, size, stride) for sample in samples]
            weights = (torch.stack(free) & partly.any(1)[:, None, None]).float()
            errors = (ours.float() - theirs.float()).square().mean(1)
            if level < len(outputs[0]):
                logits, labels = outputs[0][level].float().max(1)
                scores = logits.sigmoid() * outputs[2][level][:, 0].float().sigmoid()
                is_kept = partly.gather(1, labels.flatten(1)).view_as(labels)
                weights = weights * torch.where(is_kept, 1 + EMPHASIS * scores, scores < CLAIMED)
                now, then = (
                    [own[level].float() for own in o] for o in (seen['bbox_head'], outputs)
                )
                then[0] = then[0].maximum(now[0].detach().minimum(logits[:, None] - MARGIN))
                errors = errors + sum(
                    (a - b).square().mean(1) for a, b in zip(now, then, strict=True)
                )
            total = total + (weights * errors).mean()
        losses['loss_kept'] = self.weight * total
