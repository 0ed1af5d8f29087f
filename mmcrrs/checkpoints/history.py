"""What a model has been trained on. It travels in checkpoints and ONNX files."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError, Layout, require_layout
from ..likeness import (
    DIGEST_LENGTH,
    FINGERPRINT_BYTES,
    Fingerprints,
    Look,
    file_digest,
    fingerprint,
    packed,
    pixel_digest,
    thumbnail,
)


class _Plain(Layout):
    images: str
    legacy_split: bool
    fingerprints: str = ''  # Format 2 has none.


def record_digest(record: Mapping[str, Any]) -> str:
    """What identifies a dataset record's picture. A view from `warp_dataset` is its photo."""
    return record.get('source_digest') or file_digest(record['img_path'])


@dataclass(frozen=True)
class History:
    """A model's training images, with those of every checkpoint that it started from.

    Attributes:
        images: the digests of their files and of their pixels.
        legacy_split: it descends from a model of 0.1.0, whose training images are not known.
        fingerprints: which recognise them at another size or quality.
    """

    images: frozenset[str] = frozenset()
    legacy_split: bool = False
    fingerprints: frozenset[bytes] = frozenset()

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> 'History':
        require_layout(plain, _Plain)
        text, data = plain['images'], base64.b64decode(plain.get('fingerprints', ''))
        if len(data) % FINGERPRINT_BYTES:
            raise InputError('the fingerprints of its training images are cut short')
        digests = (text[i : i + DIGEST_LENGTH] for i in range(0, len(text), DIGEST_LENGTH))
        stored = (data[i : i + FINGERPRINT_BYTES] for i in range(0, len(data), FINGERPRINT_BYTES))
        return cls(frozenset(digests), plain['legacy_split'], frozenset(stored))

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> 'History':
        """From any checkpoint's `meta`."""
        entry = meta.get('mmcrrs', {})
        if 'history' in entry:
            return cls.from_plain(entry['history'])
        return cls(legacy_split=entry.get('format') == 1)

    def to_plain(self) -> dict[str, Any]:
        return dict(
            images=''.join(sorted(self.images)),
            legacy_split=self.legacy_split,
            fingerprints=base64.b64encode(b''.join(sorted(self.fingerprints))).decode(),
        )

    def adding(self, looks: Iterable[Look]) -> 'History':
        """The history after training on these images too."""
        looks = list(looks)
        digests = {digest for look in looks for digest in look.digests}
        stored = {packed(look.fingerprint) for look in looks if look.fingerprint is not None}
        return History(self.images | digests, self.legacy_split, self.fingerprints | stored)

    @cached_property
    def _index(self) -> Fingerprints:
        return Fingerprints(self.fingerprints)

    def knows(self, image: np.ndarray, digest: str | None = None) -> bool:
        """Whether the model was trained on a BGR image (H, W, 3), whose file has this digest."""
        if digest in self.images or not self.fingerprints:
            return digest in self.images
        cells = fingerprint(thumbnail(image))
        if packed(cells) in self.fingerprints and pixel_digest(image) in self.images:
            return True
        return self._index.has_copy(cells)

    def knows_look(self, look: Look) -> bool:
        """As `knows`, for an image that need not be decoded again."""
        if not self.images.isdisjoint(look.digests):
            return True
        return look.fingerprint is not None and self._index.has_copy(look.fingerprint)
