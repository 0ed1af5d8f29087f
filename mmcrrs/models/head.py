"""YOLOX's head with a star in the place of each box.

Shapes: B images, P priors, C classes, N rays.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models import YOLOXHead
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.utils import reduce_mean
from mmengine.logging import MessageHub
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..errors import InputError, require_choice
from ..geometry.stars import check_num_rays, star_to_polygon
from .assigner import Assignment, PolygonSimOTAAssigner
from .coding import decode_stars, encode_stars, flatten_levels
from .losses.regression import RegressionLosses
from .postprocess import Decoded, select_detections
from .targets import Level, Predictions, Targets, gather_targets, sparing_unlabelled

Maps = Sequence[Tensor]
OUTLINE_VERTICES = 96
PAPER_LOSSES = (dict(type='ConcentricRectLoss'), dict(type='PolyIoULoss'))


def _check_finite(*outputs: Tensor) -> None:
    """A NaN score passes no threshold and a NaN star is never assigned, so neither would show."""
    if not torch.stack([output.detach().sum() for output in outputs]).isfinite().all():
        iteration = MessageHub.get_current_instance().get_info('iter')
        when = '' if iteration is None else f' at iteration {iteration + 1}'
        raise FloatingPointError(
            f"the network's output holds NaN or infinity{when}. In training that means it has "
            'diverged: lower the learning rate, or turn off mixed precision.'
        )


@MODELS.register_module()
class MultiPointYOLOXHead(YOLOXHead):
    """Predicts a centre and `num_rays` radii at each prior. It `NeedsTargets` and `WeighsTerms`.

    Args:
        num_classes: how many classes.
        in_channels: the channels of the neck's outputs.
        num_rays: the polygon's number of vertices.
        loss_reg: the regression losses, each a `StarLoss` config. Their terms are summed. With
            None the head can only predict.
        truth: 'star' or 'outline': what IoU is measured against in the assignment, the score
            target, `PolyIoULoss` and the refiner's loss.
        refiner: the config of a `RayRefiner` or a `ContourRefiner`, which correct the best stars.
        **kwargs: as for `YOLOXHead`, less `loss_bbox`.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        num_rays: int = 24,
        loss_reg: Sequence[Mapping[str, Any]] | None = PAPER_LOSSES,
        truth: str = 'star',
        refiner: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if 'loss_bbox' in kwargs:
            raise InputError('MultiPointYOLOXHead has no loss_bbox: list its losses in loss_reg')
        check_num_rays(num_rays)
        self.num_rays = num_rays
        super().__init__(num_classes, in_channels, **kwargs)
        del self.loss_bbox
        self.loss_reg = None if loss_reg is None else RegressionLosses(loss_reg, num_rays)
        self.truth = require_choice('truth', truth, ('star', 'outline'))
        finest = dict(in_channels=in_channels, stride=self.strides[0])
        self.refiner = None if refiner is None else MODELS.build({**refiner, **finest})
        self.assigner: PolygonSimOTAAssigner = getattr(self, 'assigner', PolygonSimOTAAssigner())
        if not isinstance(self.assigner, PolygonSimOTAAssigner):
            raise InputError(f'use PolygonSimOTAAssigner, not {type(self.assigner).__name__}')
        self.term_weights: dict[str, float] = {}
        self.last_terms: tuple[list[str], Tensor] = [], torch.zeros(0)

    def pipeline_settings(self) -> dict[str, dict[str, Any]]:
        """The pipeline casts this head's rays and, if it trains on outlines, packs them."""
        packing = dict(outline_vertices=OUTLINE_VERTICES) if self.truth == 'outline' else {}
        return dict(SampleEqualAngleRays=dict(num_rays=self.num_rays), PackPolygonInputs=packing)

    def _build_predictor(self) -> tuple[nn.Module, nn.Module, nn.Module]:
        conv_cls, _, conv_obj = super()._build_predictor()
        return conv_cls, nn.Conv2d(self.feat_channels, 2 + self.num_rays, 1), conv_obj

    def _priors(self, maps: Maps) -> Tensor:
        sizes = [level.shape[2:] for level in maps]
        grids = self.prior_generator.grid_priors(sizes, device=maps[0].device, with_stride=True)
        return torch.cat(grids)

    def forward(self, x: Maps) -> tuple[list[Tensor], ...]:
        """The class, star and objectness maps of each level. Any further map is the refiner's."""
        return super().forward(x[: len(self.strides)])

    def _for_refiner(self, features: Maps) -> Maps:
        if not features:
            raise InputError("a head with a refiner needs the neck's outputs too, as `features`")
        return features

    def unrefined(
        self, cls_scores: Maps, star_preds: Maps, objectnesses: Maps
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Every prior's star, and the score and label of its best class, before any refiner."""
        stars = decode_stars(flatten_levels(star_preds), self._priors(star_preds))
        logits, labels = flatten_levels(cls_scores).max(2)
        return stars, logits.sigmoid() * flatten_levels(objectnesses)[..., 0].sigmoid(), labels

    def decode(
        self, cls_scores: Maps, star_preds: Maps, objectnesses: Maps, features: Maps = ()
    ) -> Decoded:
        """Every prior's shape, and the score and label of its best class."""
        stars, scores, labels = self.unrefined(cls_scores, star_preds, objectnesses)
        if self.refiner is None:
            return Decoded(star_to_polygon(stars), stars, scores, labels)
        polygons, stars, scores = self.refiner(self._for_refiner(features), stars, scores)
        return Decoded(polygons, stars, scores, labels)

    def predict(
        self, x: Maps, batch_data_samples: SampleList, rescale: bool = False
    ) -> list[InstanceData]:
        """Each image's detections, from a batch of features."""
        metas = [sample.metainfo for sample in batch_data_samples]
        cls_scores, star_preds, objectness = self(x)
        return self.predict_by_feat(
            cls_scores, star_preds, objectness, metas, rescale=rescale, features=x
        )

    def predict_by_feat(
        self,
        cls_scores: Maps,
        star_preds: Maps,
        objectnesses: Maps,
        batch_img_metas: Sequence[Mapping[str, Any]],
        cfg: Mapping[str, Any] | None = None,
        rescale: bool = False,
        with_nms: bool = True,
        features: Maps = (),
    ) -> list[InstanceData]:
        """Each image's detections; with `rescale`, in the coordinates of the original image."""
        decoded = self.decode(cls_scores, star_preds, objectnesses, features)
        _check_finite(decoded.polygons, decoded.scores)
        cfg = self.test_cfg if cfg is None else cfg
        scales = [m.get('scale_factor', (1, 1)) if rescale else (1, 1) for m in batch_img_metas]
        shapes = [m.get('ori_shape' if rescale else 'img_shape') for m in batch_img_metas]
        return [
            select_detections(priors, cfg, scale, with_nms, shape)
            for priors, scale, shape in zip(decoded.images(), scales, shapes, strict=True)
        ]

    def loss(self, x: Maps, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """The losses for a batch of features and its samples from `PackPolygonInputs`."""
        for sample in batch_data_samples:
            if tuple(sample.get('stars_shape', ())) not in ((), tuple(sample.get('img_shape', ()))):
                raise InputError(
                    'a batch augmentation resized the images and not the stars: '
                    'replace BatchSyncRandomResize with IsotropicBatchResize'
                )
        instances = [sample.gt_instances for sample in batch_data_samples]
        edges = [sample.ignore_edges for sample in batch_data_samples if 'ignore_edges' in sample]
        unlabelled = [sample.get('unlabelled', ()) for sample in batch_data_samples]
        cls_scores, star_preds, objectness = self(x)
        return self.loss_by_feat(
            cls_scores, star_preds, objectness, instances, None, None, edges, x, unlabelled
        )

    def loss_by_feat(
        self,
        cls_scores: Maps,
        star_preds: Maps,
        objectnesses: Maps,
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: object = None,
        batch_gt_instances_ignore: object = None,
        ignore_edges: Sequence[Tensor] = (),
        features: Maps = (),
        unlabelled: Sequence[Sequence[int]] = (),
    ) -> dict[str, Tensor]:
        """`loss_<name>` for each regression loss, `loss_obj`, `loss_cls` and any `loss_refined`.

        Ignore regions come as each image's `ignore_edges`, since their boxes would cover too much.
        `unlabelled` has each image's classes that must not be taught as background.
        """
        self._check_stars(batch_gt_instances[0])
        with torch.autocast(cls_scores[0].device.type, enabled=False):
            raw, cls_logits, obj_logits = map(
                flatten_levels, (star_preds, cls_scores, objectnesses)
            )
            _check_finite(raw, cls_logits, obj_logits)
            priors = self._priors(star_preds)
            levels = [
                Level(level.shape[2], level.shape[3], stride)
                for level, stride in zip(star_preds, self.strides, strict=True)
            ]
            stars = decode_stars(raw.detach(), priors)
            predictions = Predictions(stars, cls_logits, obj_logits[..., 0], levels)
            targets = gather_targets(
                batch_gt_instances, ignore_edges, levels, self.truth == 'outline'
            )
            positives = self.assigner.assign(predictions, targets)
            targets = sparing_unlabelled(targets, cls_logits, unlabelled)
            terms = self._regression_terms(raw, priors, targets, positives)
            terms.update(self._score_terms(predictions, targets, positives))
            if self.refiner is not None:
                maps = self._for_refiner(features)
                terms.update(self.refiner.terms(maps, predictions, targets, positives))
            count = reduce_mean(raw.new_full((), len(positives.prior))).clamp(min=1)
            return self._weighted({name: values / count for name, values in terms.items()})

    def _check_stars(self, instances: InstanceData) -> None:
        if 'stars' not in instances:
            raise InputError(
                'the samples hold no stars: the training pipeline needs LoadOutlines, and must '
                'end with SampleEqualAngleRays and PackPolygonInputs'
            )
        if self.truth == 'outline' and 'outlines' not in instances:
            raise InputError("truth='outline' needs PackPolygonInputs with outline_vertices")
        if (cast := instances.stars.shape[1] - 2) != self.num_rays:
            raise InputError(
                f'the head has {self.num_rays} rays, but SampleEqualAngleRays has {cast}'
            )

    def _regression_terms(
        self, raw: Tensor, priors: Tensor, targets: Targets, positives: Assignment
    ) -> dict[str, Tensor]:
        if self.loss_reg is None:
            raise InputError('a head needs loss_reg to train')
        # Decoding the positives again keeps every other prior out of the backward pass.
        raw = raw.flatten(0, 1).index_select(0, positives.prior)
        priors, stars = priors[positives.prior % len(priors)], targets.stars[positives.target]
        outlines = None if targets.outlines is None else targets.outlines[positives.target]
        terms = self.loss_reg(decode_stars(raw, priors), stars, outlines)
        if self.use_l1:  # `YOLOXModeSwitchHook` turns this on. Scaled to a box's four outputs.
            l1 = self.loss_l1(raw, encode_stars(stars, priors), reduction_override='sum')
            terms['l1'] = l1[None] * 4 / raw.shape[1]
        return terms

    def _score_terms(
        self, predictions: Predictions, targets: Targets, positives: Assignment
    ) -> dict[str, Tensor]:
        obj_logits = predictions.obj_logits.reshape(-1, 1)
        is_object = torch.zeros_like(obj_logits).index_fill_(0, positives.prior, 1)
        counted = torch.maximum(is_object, (~targets.ignored).reshape(-1, 1).float())
        cls_logits = predictions.cls_logits.flatten(0, 1).index_select(0, positives.prior)
        labels = targets.labels[positives.target, None]
        quality = torch.zeros_like(cls_logits).scatter_(1, labels, positives.iou[:, None])
        return {
            'obj': self.loss_obj(obj_logits, is_object, counted, reduction_override='sum')[None],
            'cls': self.loss_cls(cls_logits, quality, reduction_override='sum')[None],
        }

    def _weighted(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        """One scalar for each loss. MMEngine would average a vector, and sum any raw term too."""
        names = [
            name if len(values) == 1 else f'{name}_{index}'
            for name, values in terms.items()
            for index in range(len(values))
        ]
        values = torch.cat(list(terms.values()))
        self.last_terms = names, values.detach()
        weights = torch.tensor([self.term_weights.get(name, 1.0) for name in names])
        weighted = values * weights.to(values.device, non_blocking=values.is_cuda)
        parts = weighted.split([len(part) for part in terms.values()])
        return {f'loss_{name}': part.sum() for name, part in zip(terms, parts, strict=True)}
