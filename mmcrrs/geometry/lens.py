"""The names under which prediction files (`test.py --out`) of format 1 pickled their lenses."""

from ..cameras.lens import Lens, OpenCVFisheyeLens, PolynomialLens

__all__ = ['Lens', 'OpenCVFisheyeLens', 'PolynomialLens']
