"""The model card: the training data, and the error rate on held-out speakers."""

from collections.abc import Sequence
from pathlib import Path

from corpora import Utterance
from decoder.evaluation.scoring import compute_percent, score_utterance
from decoder.model.model import CARD_FILE, Model
from decoder.recognition.pipeline import recognize_segments
from decoder.recognition.recognizer import Recognizer
from decoder.training.corpus import TrainingCorpus, TrainingUtterance, count_hours
from decoder.training.plan import ScorerSpec
from decoder.training.selection import create_score_cache


def describe_held_out_error(model: Model, utterances: Sequence[TrainingUtterance]) -> str:
    """Measure the digit error rate on the held-out `utterances` that are numbers, and describe it in a sentence."""
    context, numbers = Recognizer(model=model, reject=False).build_context(), model.language.get_fst("numbers")
    scores = []
    for utterance in utterances:
        if numbers.accepts(utterance.words):
            hypothesis = recognize_segments([create_score_cache(utterance, model)], context).result
            scores.append(score_utterance(utterance.metadata, hypothesis, context.grammar))
    if not scores:
        return "No error was measured: that requires four speakers or more who say numbers."
    speakers = {result.utterance.speaker for result in scores}
    source = "recordings of unnamed speakers" if None in speakers else f"{len(speakers)} speakers"
    errors = [result.digit_errors for result in scores]
    return (
        f"Digit error is {compute_percent(errors)}% on {sum(counts.total for counts in errors)} digits from {source}, "
        "held out from the networks. The GMM and the tuning used them, so this estimate is optimistic."
    )


def write_card(
    model: Model,
    manifests: dict[Path, list[Utterance]],
    corpus: TrainingCorpus,
    specs: Sequence[ScorerSpec],
    error_summary: str,
) -> None:
    """Write the model card, or append to that of a base model.

    Args:
        model: The model in whose directory the card is written.
        manifests: The utterances of each manifest. The card shows only the manifests' stems.
        corpus: The utterances that were loaded successfully.
        specs: The scorers that were trained.
        error_summary: The sentence from `describe_held_out_error`.
    """
    card_path = model.directory / CARD_FILE
    scorers = [f"- {spec}" for spec in specs]
    if card_path.exists():
        lines = [card_path.read_text(encoding="utf-8")]
    else:
        lines = [f"# {model.language.name} numbers", ""]
        scorers.insert(0, f"- `gmm`: {model.tying.state_count} tied states, from a flat start. It labels the rest.")
    if not scorers:
        return
    loaded = {utterance.metadata: utterance for utterance in [*corpus.speech, *corpus.noises]}
    lines += ["## Scorers", "", *scorers, "", "| trained on | clips | speakers | hours |", "|---|---|---|---|"]
    for manifest, entries in manifests.items():
        used = [loaded[entry] for entry in entries if entry in loaded]
        speakers = {utterance.metadata.speaker for utterance in used if utterance.words} - {None}
        lines.append(f"| {manifest.stem} | {len(used)} | {len(speakers)} | {count_hours(used):.2f} |")
    card_path.write_text("\n".join([*lines, "", error_summary, ""]), encoding="utf-8")
