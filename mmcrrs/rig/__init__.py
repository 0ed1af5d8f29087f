"""Several cameras as one scene. Nothing here needs torch or OpenMMLab."""
