"""Recognition of spoken numbers, and the training, adaptation and evaluation behind it.

Names are imported on first use, so that `soundscheme --help` does not import NumPy and numba.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from decoder.acoustic.posteriors import Posteriors as Posteriors
    from decoder.adaptation.adapt import adapt as adapt
    from decoder.adaptation.config import AdaptationConfig as AdaptationConfig
    from decoder.adaptation.learner import Learner as Learner
    from decoder.adaptation.teach import teach as teach
    from decoder.evaluation.compare import compare as compare
    from decoder.evaluation.evaluate import evaluate as evaluate
    from decoder.model.model import Model as Model
    from decoder.recognition.aligner import Aligner as Aligner
    from decoder.recognition.config import DecoderConfig as DecoderConfig
    from decoder.recognition.demo import demo as demo
    from decoder.recognition.recognizer import Recognizer as Recognizer
    from decoder.recognition.result import Result as Result
    from decoder.rescoring.rescorer import rescore as rescore
    from decoder.runtime.errors import DecoderError as DecoderError
    from decoder.training.pipeline import train as train
    from decoder.training.pipeline import tune as tune

# ONNX Runtime stores a device identifier and reports to Microsoft, unless this is set at its import. Every module
# of the package is imported after this one, in workers too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_EXPORT_MODULES = {
    "AdaptationConfig": "adaptation.config",
    "Aligner": "recognition.aligner",
    "DecoderConfig": "recognition.config",
    "DecoderError": "runtime.errors",
    "Learner": "adaptation.learner",
    "Model": "model.model",
    "Posteriors": "acoustic.posteriors",
    "Recognizer": "recognition.recognizer",
    "Result": "recognition.result",
    "adapt": "adaptation.adapt",
    "compare": "evaluation.compare",
    "demo": "recognition.demo",
    "evaluate": "evaluation.evaluate",
    "teach": "adaptation.teach",
    "rescore": "rescoring.rescorer",
    "train": "training.pipeline",
    "tune": "training.pipeline",
}
__all__ = list(_EXPORT_MODULES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'decoder' has no attribute {name!r}")
    return getattr(import_module(f"decoder.{_EXPORT_MODULES[name]}"), name)
