"""Lenses, their calibration files, and warps between them. Nothing here depends on OpenMMLab."""
