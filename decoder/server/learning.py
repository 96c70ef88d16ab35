"""The request handlers that `serve --learn` enables. Each update is one lexicon run, which can be undone."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from corpora import Audio, Utterance
from decoder.adaptation.learner import Learner
from decoder.adaptation.teach import teach
from decoder.recognition.result import round_probability
from decoder.runtime.errors import DecoderError
from decoder.server.options import OPTION_PARSERS, check_option_names
from decoder.server.service import Service
from decoder.server.uploads import Upload

_MAX_OPTION_LENGTH = 100


@dataclass(frozen=True)
class _InMemoryUtterance(Utterance):
    """An utterance whose audio is never written to disk."""

    uploaded_audio: Audio = field(kw_only=True)

    def read_audio(self) -> Audio:
        return self.uploaded_audio


def confirm_answer(service: Service, upload: Upload) -> dict[str, Any]:
    """Handle POST /learn: adapt to a recording and its confirmed answer, and return the variants' probabilities."""
    check_option_names(upload.options, *OPTION_PARSERS, "answer", "channel", "token")
    options = {name: value for name, value in upload.options.items() if name not in ("speaker", "group")}
    learner = Learner(service.get_factory(upload.options).build_recognizer(options))
    audio, answer = upload.decode_recording(), _require_option(upload, "answer")
    update = learner.confirm(audio, answer, speaker=_get_option(upload, "speaker"), group=_get_option(upload, "group"))
    variants: dict[str, list[dict[str, Any]]] = {word: [] for word in update.text.split()}
    for _, variant, before, after in sorted(update.shifts, key=lambda shift: -shift.after):
        probabilities = {"probability": round_probability(after), "before": round_probability(before)}
        variants.setdefault(variant.word, []).append({"variant": variant.pronunciation, **probabilities})
    return {"run": update.run, "text": update.text, "variants": variants}


def undo_run(service: Service, upload: Upload) -> dict[str, Any]:
    """Handle DELETE /learn/{run}: revert one run."""
    check_option_names(upload.options, "run", "token")
    if not (run := upload.options["run"]).isdecimal() or len(run) > 10:
        raise DecoderError(f"run must be an integer, got {run[:20]!r}")
    return {"undone": Learner(service.factory.default).undo(int(run)).id}


def forget_speaker(service: Service, upload: Upload) -> dict[str, Any]:
    """Handle DELETE /learn: delete all stored data of a speaker."""
    check_option_names(upload.options, "speaker", "token")
    speaker = _require_option(upload, "speaker")
    Learner(service.factory.default).forget(speaker)
    return {"forgotten": speaker}


def teach_word(service: Service, upload: Upload) -> dict[str, Any]:
    """Handle POST /teach: learn a word from its recordings, and return its variants and any advice."""
    check_option_names(upload.options, "word", "digits", "speaker", "group", "channel", "token")
    has_token = service.get_factory(upload.options) is service.factory
    text, digits, default = _require_option(upload, "word"), _get_option(upload, "digits"), service.factory.default
    recordings = upload.decode_recordings()
    utterances = [
        _InMemoryUtterance(Path(audio.name), text, digits=digits, uploaded_audio=audio) for audio in recordings
    ]
    speaker_options: dict[str, Any] = {name: _get_option(upload, name) for name in ("speaker", "group")}
    scorer = default.scorer if isinstance(default.scorer, str) else None
    report = teach(utterances, str(default.lexicon), model=default.model, scorer=scorer, **speaker_options)
    if not report.words and report.skipped:
        raise DecoderError(report.skipped[0])
    advice = [f"{entry.word!r} needs more recordings." for entry in report.words if entry.needs_more_tokens]
    advice += ["{!r} and {!r} are confusable.".format(*pair.words) for pair in report.confusable_pairs]
    advice = advice if has_token else []  # It depends on the words' stored counts.
    variants = {
        entry.word: [{"variant": variant.pronunciation} for variant in entry.variants] for entry in report.words
    }
    return {"run": report.run, "variants": variants, "advice": [*advice, *report.skipped]}


def _get_option(upload: Upload, option: str) -> str | None:
    text = upload.options.get(option, "").strip()
    if len(text) > _MAX_OPTION_LENGTH or not text.isprintable():
        raise DecoderError(f"{option} must have at most {_MAX_OPTION_LENGTH} printable characters")
    return text or None


def _require_option(upload: Upload, option: str) -> str:
    if (text := _get_option(upload, option)) is None:
        raise DecoderError(f"the option {option} is required")
    return text
