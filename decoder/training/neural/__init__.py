"""Training of neural scorers. Only this package needs torch.

The attribute names of submodules, parameters and buffers are stored in exported ONNX files, and must not change.
"""
