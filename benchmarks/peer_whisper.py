"""Whisper restricted to numeral tokens, run by CTranslate2 in int8, which is its fastest form on a CPU."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import ctranslate2
import platformdirs
from transformers import WhisperFeatureExtractor, WhisperTokenizer

from corpora import SAMPLE_RATE, read_audio

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
MAX_TOKENS = 48


def load_transcriber(size: str, vocabularies: Mapping[str, Collection[str]]) -> Callable[[Path, str], str]:
    """Return a function from an audio path and a grammar's name to the transcript of `openai/whisper-<size>`."""
    name = f"openai/whisper-{size}"
    model_directory = platformdirs.user_cache_path("soundscheme") / "peers" / f"whisper-{size}"
    if not (model_directory / "model.bin").exists():
        ctranslate2.converters.TransformersConverter(name).convert(
            str(model_directory), quantization="int8", force=True
        )
    model = ctranslate2.models.Whisper(str(model_directory), compute_type="int8", intra_threads=1)
    tokenizer = WhisperTokenizer.from_pretrained(name)
    extractor = WhisperFeatureExtractor.from_pretrained(name)
    prompt = tokenizer.convert_tokens_to_ids(PROMPT)
    token_texts = [tokenizer.decode([token]).strip().lower() for token in range(len(tokenizer))]
    suppressed = {
        grammar: [
            token
            for token, text in enumerate(token_texts)
            if not (text in words or re.fullmatch(r"[0-9]+|[,.-]", text) or token == tokenizer.eos_token_id)
        ]
        for grammar, words in vocabularies.items()
    }

    def transcribe(path: Path, grammar: str) -> str:
        mel = extractor(read_audio(path).samples, sampling_rate=SAMPLE_RATE, return_tensors="np").input_features
        [result] = model.generate(
            ctranslate2.StorageView.from_array(mel.copy()),
            [prompt],
            beam_size=1,
            max_length=2 * MAX_TOKENS,
            suppress_tokens=suppressed[grammar],
        )
        return str(tokenizer.decode(result.sequences_ids[0]))

    return transcribe
