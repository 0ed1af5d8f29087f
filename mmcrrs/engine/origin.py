"""The checkpoint that a run starts from, as far as that decides how its data is read."""

from typing import Any, NamedTuple

from mmengine import Config

from ..checkpoints.format import stored_bit_depth
from ..checkpoints.history import History
from ..checkpoints.work_dir import find_checkpoint
from ..compat.checkpoint_loading import read_meta
from ..datasets.splits import Start
from ..errors import require_count


class Origin(NamedTuple):
    """What a run inherits.

    Attributes:
        history: what the model has been trained on.
        start: what seeded splits must know of that.
        bit_depth: of 16-bit images, if it is known.
    """

    history: History
    start: Start
    bit_depth: int | None

    @classmethod
    def of(cls, cfg: Config, source: Any, resumed: bool) -> 'Origin':
        """For testing or resuming a checkpoint, or with None the config's shipped model if any."""
        source = source or (cfg.get('test_cfg') or {}).get('shipped')
        meta = read_meta(source) if source else {}
        history = History.from_meta(meta)
        # Only formats 1 and 2 have no fingerprints, and their releases split by other rules.
        start = Start(history.images, resumed, other_rule=not history.fingerprints)
        if (stated := cfg.get('bit_depth')) is not None:
            require_count('bit_depth', stated, 8, 16)
        start = Start() if cfg.get('score_trained') and not resumed else start
        return cls(history, start, stated or stored_bit_depth(meta))

    @classmethod
    def of_new_training(cls, cfg: Config, source: Any) -> 'Origin':
        """With None it has the config's `warm_start`, if any. It measures its own bit depth."""
        if not source and cfg.get('warm_start'):
            source = find_checkpoint(cfg.warm_start, best=True)
        return cls.of(cfg, source, resumed=False)._replace(bit_depth=cfg.get('bit_depth'))
