"""Shared components of the neural methods: encoders, batching and training loops.

Most of these modules import torch, so methods import them inside functions.
"""

import os

# Loading `.bin` weights would otherwise send a conversion request to a web service.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
