"""Options that several commands share, and the objects that are built from their values."""

import sys
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Context, Option

from decoder.cli.output import print_info, track_progress
from decoder.runtime import defaults

if TYPE_CHECKING:
    from corpora import Utterance
    from decoder.acoustic.posteriors import Posteriors as StoredPosteriors
    from decoder.phonetics.segments import Segmenter
    from decoder.recognition.recognizer import Recognizer
    from lexicon import AnyRule


class ReportFormat(StrEnum):
    """The values of `--format` for commands that print a report."""

    text = "text"
    json = "json"


Manifests = Annotated[list[Path], Argument(metavar="MANIFEST...", help="Manifests or corpus directories.")]
Recordings = Annotated[list[Path], Argument(metavar="INPUT...", help="Audio files, manifests or corpus directories.")]
TestSet = Annotated[Path, Option(metavar="MANIFEST", help="The test set.")]
Grammar = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="numbers, digits, cardinal, ordinal, decimal, spot, taught; a field: yesno, amount, date, time, "
        "expiry, phone, code; or a JSGF, ARPA or list file. Default: the manifest's grammar column, or else numbers.",
    ),
]
Rule = Annotated[
    str,
    Option(
        metavar="R0|R1|R2|R3",
        help="The decision rule over a word's pronunciation variants: R0 canonical only, R1 best variant, "
        "R2 probability-weighted sum, R3 best weighted variant after pruning; or MODULE:NAME of a custom rule.",
    ),
]
Model = Annotated[str, Option(metavar="NAME|DIR", help="A shipped model, or a directory written by train.")]
Scorer = Annotated[
    str | None,
    Option(metavar="NAME[,NAME...]", help="Acoustic models to score with, such as gmm,trap. Default: the model's."),
]
Lexicon = Annotated[
    str | None, Option(metavar="FILE|URL", help="A lexicon database or dictionary file. Default: the model's.")
]
WritableLexicon = Annotated[
    str, Option(metavar="FILE|URL", help="The lexicon database. A new one is initialised from the model.")
]
Speaker = Annotated[str | None, Option(metavar="ID", help="The speaker. Default: the manifest's speaker column.")]
Group = Annotated[str | None, Option(metavar="ID", help="The speaker group. Default: the manifest's group column.")]
Reject = Annotated[
    bool, Option("--reject/--no-reject", help="--no-reject returns the best valid answer at any confidence.")
]
Threshold = Annotated[
    float | None,
    Option(
        min=0,
        max=1,
        help=f"Reject answers whose confidence is below this. Default: {defaults.THRESHOLD}, "
        f"and for spot {defaults.SPOT_THRESHOLD}.",
    ),
]
Prune = Annotated[float, Option(min=0, max=1, help="R3's pruning threshold, relative to a word's best variant.")]
MaxNormalize = Annotated[bool, Option("--max-normalize", help="Scale each word's best variant to 1, as Kaldi does.")]
Jobs = Annotated[int, Option(min=1, max=256, metavar="N", help="The number of parallel workers.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler. Its workers need the same files.")
]
Pause = Annotated[float, Option(metavar="SECONDS", help="The trailing silence that ends a live utterance.")]
Length = Annotated[str | None, Option(metavar="N|N-M", help="The number of digits in a valid answer.")]
Range = Annotated[str | None, Option(metavar="LOW-HIGH", help="The valid range of a number, amount, date or time.")]
Pattern = Annotated[str | None, Option(metavar="REGEX", help="The pattern of a valid code, such as [A-Z]{2}[0-9]{4}.")]
Locale = Annotated[str | None, Option(metavar="LL-CC", help="The locale of dates and phone numbers. Default: en-US.")]
Luhn = Annotated[bool, Option("--luhn", help="The last digit is a Luhn check digit, as on payment cards.")]
Language = Annotated[str, Option(metavar="CODE|FILE", help="en, uk, tzm, ar, or a language file or directory.")]
Posteriors = Annotated[
    Path | None,
    Option(metavar="DIR|ARK", help="External phone posteriors, keyed by file stem, with a phones.txt beside them."),
]
FrameRate = Annotated[float | None, Option(metavar="HZ", help="The posteriors' frame rate, unless the .npz stores it.")]
PosteriorScale = Annotated[float | None, Option(metavar="X", help="The scale of the log posteriors, per 10 ms frame.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
OutputDirectory = Annotated[
    Path | None, Option(metavar="DIR", help="The output directory, for formats with one file per recording.")
]

type Command = Callable[..., None]
type OptionSet = dict[str, tuple[Any, object]]
"""Each option's annotation and default value, by parameter name."""

DECODING: OptionSet = {
    "grammar": (Grammar, None),
    "rule": (Rule, defaults.RULE),
    "model": (Model, defaults.MODEL),
    "scorer": (Scorer, None),
    "lexicon": (Lexicon, None),
    "speaker": (Speaker, None),
    "group": (Group, None),
    "prune": (Prune, defaults.PRUNE_THRESHOLD),
    "max_normalize": (MaxNormalize, False),
}
"""The options of `Recognizer` that affect lattice generation."""
RECOGNIZER: OptionSet = DECODING | {
    "length": (Length, None),
    "range": (Range, None),
    "luhn": (Luhn, False),
    "pattern": (Pattern, None),
    "locale": (Locale, None),
    "reject": (Reject, True),
    "threshold": (Threshold, None),
}
POSTERIORS: OptionSet = {
    "posteriors": (Posteriors, None),
    "frame_rate": (FrameRate, None),
    "posterior_scale": (PosteriorScale, None),
}
SEGMENTER: OptionSet = {"model": (Model, defaults.MODEL), "lexicon": (Lexicon, None)}


def add_options(options: OptionSet) -> Callable[[Command], Command]:
    """Return a decorator that adds `options` to a command. Their values are in `context.params`, not its arguments."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: object) -> None:
            command(**{name: value for name, value in arguments.items() if name not in options})

        declared = signature(command).parameters.values()
        added = [
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation, default=default)
            for name, (annotation, default) in options.items()
        ]
        required = [parameter for parameter in declared if parameter.default is Parameter.empty]
        parameters = [*required, *added, *(parameter for parameter in declared if parameter not in required)]
        run_command.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        return run_command

    return decorate


def check_output_directory(directory: Path | None, is_required: bool) -> None:
    """Raise `BadParameter` if --out is missing although required, or given although unused."""
    if (directory is not None) != is_required:
        message = "srt and textgrid require an output directory; the other formats are printed"
        raise BadParameter(message, param_hint="--out")


def read_utterances(inputs: list[Path], text: str | None = None) -> list[Utterance]:
    """Read the utterances of audio files or corpora. `text`, if given, replaces every transcript."""
    from corpora import read_corpus

    utterances = [utterance for path in inputs for utterance in read_corpus(path)]
    return utterances if text is None else [replace(utterance, text=text) for utterance in utterances]


def build_segmenter(context: Context) -> Segmenter:
    """Build a `Segmenter` from the command's `SEGMENTER` options and --jobs."""
    from decoder.model.model import Model, get_default_model
    from decoder.phonetics.segments import Segmenter

    params = context.params
    model = get_default_model() if params["model"] == defaults.MODEL else Model.load(params["model"])
    return Segmenter(model, lexicon=params["lexicon"], jobs=params.get("jobs", 1), progress=track_progress)


def build_recognizer(context: Context, **overrides: Any) -> Recognizer:
    """Build a `Recognizer` from the command's `RECOGNIZER` options and `overrides`.

    Raises:
        DecoderError: The lexicon lacks the speaker or group, which is probably a typo. A new speaker of a known group
            is allowed.
    """
    from decoder.recognition.recognizer import Recognizer
    from decoder.runtime.errors import DecoderError

    arguments = {name: value for name, value in context.params.items() if name in RECOGNIZER}
    arguments["rule"] = resolve_rule(arguments.get("rule", defaults.RULE))
    recognizer = Recognizer(**arguments | overrides)
    speaker, group = recognizer.snapshot.resolve_speaker(recognizer.speaker, recognizer.group)
    if recognizer.group != group:
        raise DecoderError(f"the lexicon knows no group {recognizer.group!r}")
    if recognizer.speaker != speaker:
        if group is None:
            raise DecoderError(f"the lexicon knows no speaker {recognizer.speaker!r}")
        print_info(f"note: the lexicon knows no speaker {recognizer.speaker!r}; using the group {group!r}")
    return recognizer


def build_scoring_recognizer(context: Context) -> Recognizer:
    """Build a `Recognizer` that scores with --posteriors, if given, in addition to any --scorer."""
    if posteriors := load_posteriors(context):
        return build_recognizer(context, scorer=[context.params["scorer"] or "", posteriors])
    return build_recognizer(context)


def load_posteriors(context: Context) -> StoredPosteriors | None:
    """Open the posteriors that the command's `POSTERIORS` options describe; None without --posteriors."""
    from decoder.acoustic.posteriors import Posteriors

    source, frame_rate, scale = (context.params[name] for name in POSTERIORS)
    if source is None:
        if frame_rate is not None or scale is not None:
            raise BadParameter("required by --frame-rate and --posterior-scale", param_hint="--posteriors")
        return None
    if scale is None and not context.params.get("fit"):
        print_info(f"note: the log posteriors are scaled by {defaults.POSTERIOR_SCALE}; --posterior-scale changes it.")
    return Posteriors(source, frame_rate, scale=defaults.POSTERIOR_SCALE if scale is None else scale)


def resolve_rule(name: str) -> AnyRule:
    """Return the built-in rule `name`, or import the `CustomRule` that `name` gives as MODULE:NAME.

    Only the command line imports rules, because the server's clients also supply rule names.
    """
    from pkgutil import resolve_name

    from lexicon import CustomRule, LexiconError, Rule

    if ":" not in name:
        return Rule.from_name(name)
    sys.path.append(str(Path.cwd()))
    try:
        rule = resolve_name(name.replace(".py:", ":"))
    except (ImportError, AttributeError, ValueError) as error:
        raise LexiconError(f"the rule {name} cannot be imported: {error}") from None
    if not isinstance(rule, CustomRule):
        raise LexiconError(f"the rule {name} must be a lexicon.CustomRule, got {type(rule).__name__}")
    return rule
