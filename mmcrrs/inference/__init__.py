"""Prediction: source → frames → views → network → merge → results → stages → writers.

Only `torch_network`, `exporting` and the modules that they import need torch and OpenMMLab.
"""
