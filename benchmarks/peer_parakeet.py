"""NVIDIA's Parakeet CTC 0.6B under transformers, with its linear layers in int8, its fastest form without AVX-512.

It drops words that touch a recording's edge, so each recording gets silence at both ends.
"""

from collections.abc import Callable

import numpy as np
import torch
from transformers import AutoModelForCTC, AutoProcessor

from corpora import SAMPLE_RATE

MODEL_NAME = "nvidia/parakeet-ctc-0.6b"
PADDING_SECONDS = 0.3


def load_transcriber() -> Callable[[np.ndarray], str]:
    """Download the model if need be, and return a function from samples at `SAMPLE_RATE` to their transcript."""
    torch.set_num_threads(1)
    processor = AutoProcessor.from_pretrained(MODEL_NAME)
    model = AutoModelForCTC.from_pretrained(MODEL_NAME, dtype=torch.float32).eval()
    torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)

    @torch.inference_mode()
    def transcribe(samples: np.ndarray) -> str:
        padded = np.pad(samples, round(PADDING_SECONDS * SAMPLE_RATE))
        inputs = processor(padded, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return processor.batch_decode(model.generate(**inputs))[0]

    return transcribe
