"""The comparison of the decision rules across test sets, scorers and lexicons."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from corpora import Utterance, read_corpus
from corpora.atomic_write import open_atomic
from decoder.evaluation import scoring
from decoder.evaluation.conditions import Condition, ConditionResult, RuleSetting, SetResults, count_observed_variants
from decoder.evaluation.report import format_variants_csv, render_report
from decoder.evaluation.variability import PAPER_VARIABILITIES, select_variability_sets
from decoder.model.model import Model
from decoder.recognition.aligner import format_utterance_error
from decoder.recognition.lexicon_snapshot import LexiconSnapshot
from decoder.recognition.pipeline import extract_segment_features
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.scorers import ScorerChoice
from decoder.runtime import defaults
from decoder.runtime.errors import USER_ERRORS, DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress
from lexicon import CustomRule, Rule
from lexicon.editing import limit_variant_count
from lexicon.estimation import compute_observed_entropy
from lexicon.formats.dictionary_loader import load_dictionary_file

type LexiconSource = str | os.PathLike[str] | None
OUTPUT_FILES = ("results.json", "report.html", "variants.csv")


@dataclass(frozen=True)
class Comparison:
    """The outcome of `compare`.

    Attributes:
        records: The content of results.json: one record per test set, scorer, lexicon and rule.
        problems: An error message for each recording that failed, and for output that was not written.
    """

    records: list[dict[str, Any]]
    problems: list[str]


def compare(
    manifests: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    grammar: str | None = None,
    model: Model | str | os.PathLike[str] = defaults.MODEL,
    scorers: Sequence[ScorerChoice] = (None,),
    lexicons: Sequence[LexiconSource] = (None,),
    prunes: Sequence[float] = (defaults.PRUNE_THRESHOLD,),
    rules: Sequence[CustomRule] = (),
    max_normalize: bool = False,
    nested: bool = False,
    split: bool = False,
    embed_audio: bool = False,
    overwrite: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> Comparison:
    """Decode each test set with each rule, without rejection, and test each rule against R0.

    Args:
        manifests: The test sets, which are named by their file stems.
        out: The directory for results.json, variants.csv and report.html; None writes nothing.
        grammar: The grammar of all utterances; by default each utterance's own.
        model: A model, or its name or directory.
        scorers: The scorers to compare the rules under. None is the model's default.
        lexicons: The databases or dictionary files to compare the rules under. None is the model's lexicon.
        prunes: The pruning thresholds with which R3 is run.
        rules: Custom rules to run in addition to R0 to R3.
        max_normalize: Scale each word's best variant to probability 1.
        nested: Also prune each lexicon to 1.3, 1.9 and 3.1 variants per word.
        split: Also test the speaker subsets S1, S2 and S3.
        embed_audio: Embed in the report the recordings on which the rules disagree.
        overwrite: Replace existing output files, provided that no recording fails.
        jobs: The number of parallel workers.
        executor: The executor to run on, instead of local threads.
        progress: A wrapper around each set's iterator that reports progress.

    Raises:
        DecoderError: An output file exists without `overwrite`, `manifests` is empty, or names are not unique.
    """
    paths = [] if out is None else [Path(out) / name for name in OUTPUT_FILES]
    if not overwrite and (existing := next(filter(Path.exists, paths), None)):
        raise DecoderError(f"{existing}: it exists; overwrite=True replaces it")
    corpora = _read_test_sets(manifests)
    all_utterances = [utterance for utterances in corpora.values() for utterance in utterances]
    speaker_sets = select_variability_sets(all_utterances) if split else {}
    model, settings = Model.load(model), _build_rule_settings(prunes, rules)
    build_recognizer = partial(Recognizer, model=model, grammar=grammar, max_normalize=max_normalize, reject=False)
    conditions = []
    for lexicon_label, snapshot in _load_lexicons(model, lexicons, nested):
        for scorer_label, scorer in _label_scorers(scorers).items():
            base = build_recognizer(scorer=scorer, lexicon=snapshot)
            recognizers = {setting: base.with_options(rule=setting.rule, prune=setting.prune) for setting in settings}
            conditions.append(Condition(scorer_label, lexicon_label, recognizers))
    if out is not None:
        Path(out).mkdir(parents=True, exist_ok=True)

    # Each entry of `decoded` is a set's name and its results, indexed by utterance and then by condition.
    decoded, problems = [], []
    for name, utterances in corpora.items():
        pending = map_in_order(partial(_try_conditions, model, conditions), utterances, jobs, executor)
        outcomes = list(progress(pending, name, len(utterances)))
        problems += [outcome for outcome in outcomes if isinstance(outcome, str)]
        decoded.append((name, [outcome for outcome in outcomes if isinstance(outcome, list)]))
    pooled = [by_condition for _, by_utterance in decoded for by_condition in by_utterance]
    for name, speakers in speaker_sets.items():
        decoded.append((name, [results for results in pooled if results[0].utterance.speaker in speakers]))

    test_sets = []
    for index, condition in enumerate(conditions):
        for name, by_utterance in decoded:
            if results := [by_condition[index] for by_condition in by_utterance]:
                test_sets.append(SetResults(name, condition, results, _build_records(name, condition, results)))
    records = [record for test_set in test_sets for record in test_set.records]
    _assign_verdicts(records)
    if any(map(Path.exists, paths)) and (problems or not overwrite):
        problems.append(f"{out}: its files were not replaced; that requires overwrite, and no failed input")
    elif paths and records:
        report = render_report(test_sets, problems, embed_audio=embed_audio)
        contents = json.dumps(records, indent=1), report, format_variants_csv(test_sets)
        for path, text in zip(paths, contents, strict=True):
            with open_atomic(path) as file:
                file.write(text.encode(errors="backslashreplace"))
    return Comparison(records, problems)


def _read_test_sets(manifests: Iterable[str | os.PathLike[str]]) -> dict[str, list[Utterance]]:
    corpora = {}
    for path in map(Path, manifests):
        if path.stem in corpora:
            raise DecoderError(f"{path}: manifests must have unique file stems, got {path.stem!r} twice")
        corpora[path.stem] = read_corpus(path, need_text=True)
    if not corpora:
        raise DecoderError("manifests must not be empty")
    return corpora


def _build_rule_settings(prunes: Sequence[float], custom_rules: Sequence[CustomRule]) -> list[RuleSetting]:
    settings = [RuleSetting(rule.value, rule, 0.0) for rule in (Rule.R0, Rule.R1, Rule.R2)]
    for prune in dict.fromkeys(prunes):
        settings.append(RuleSetting("R3" if len(set(prunes)) == 1 else f"R3 at {prune:g}", Rule.R3, prune))
    settings += [RuleSetting(rule.name, rule, 0.0) for rule in dict.fromkeys(custom_rules)]
    labels = [setting.label for setting in settings]
    if len(set(labels)) < len(labels):
        raise DecoderError(f"rule names must be unique, got {', '.join(labels)}")
    return settings


def _try_conditions(model: Model, conditions: Sequence[Condition], utterance: Utterance) -> list[ConditionResult] | str:
    """Return the utterance's result under each condition, or the message of a user error."""
    try:
        get_segments = cache(lambda: list(extract_segment_features(utterance, model.scorer)))
        return [condition.run_rules(utterance, get_segments) for condition in conditions]
    except USER_ERRORS as error:
        return format_utterance_error(utterance, error)


def _label_scorers(scorers: Sequence[ScorerChoice]) -> dict[str, ScorerChoice]:
    """Return the distinct scorers, each under a unique label."""
    by_label: dict[str, ScorerChoice] = {}
    for scorer in scorers:
        members = scorer if isinstance(scorer, list | tuple) else [scorer or "default"]
        label = ",".join(member if isinstance(member, str) else type(member).__name__.lower() for member in members)
        if scorer not in by_label.values():
            by_label[f"{label} {len(by_label) + 1}" if label in by_label else label] = scorer
    return by_label


def _load_lexicons(
    model: Model, sources: Sequence[LexiconSource], nested: bool
) -> Iterator[tuple[str, LexiconSnapshot]]:
    """Yield each distinct lexicon with its label, followed by its pruned versions if `nested`."""
    for source in dict.fromkeys(sources):
        store = None
        if source is None:
            name, snapshot = "model", LexiconSnapshot(model, model.lexicon)
        elif dictionary := load_dictionary_file(source, model.language):
            name, snapshot = os.fspath(source), LexiconSnapshot(model, dictionary)
        else:
            store = model.open_lexicon(source)
            name, snapshot = store.name, LexiconSnapshot.from_store(model, store)
        yield name, snapshot
        for variability in PAPER_VARIABILITIES if nested else ():
            pruned = limit_variant_count(snapshot.lexicon, variability)
            yield f"{name} at V={variability}", LexiconSnapshot(model, pruned, store)


def _build_records(name: str, condition: Condition, results: Sequence[ConditionResult]) -> list[dict[str, Any]]:
    """Return one test set's record for each rule. `_assign_verdicts` fills in `p_corrected` and `verdict`."""
    baseline = condition.rules[0]
    baseline_scores = [result.by_rule[baseline.label].score for result in results]
    observed, primary_metric = count_observed_variants(results), scoring.METRICS[scoring.select_metric(baseline_scores)]
    baseline_errors = sum(primary_metric(score).errors for score in baseline_scores)
    duration = max(sum(result.duration for result in results), 0.01)
    set_fields = {
        "clips": len(results),
        "speakers": len({score.speaker for score in baseline_scores}),
        "tested_over": scoring.get_sampling_unit(baseline_scores),
        "digits": sum(score.digit_errors.total for score in baseline_scores),
        "lexicon_v": round(condition.recognizers[baseline].snapshot.lexicon.variability, 2),
        "observed_v": round(observed.variability, 2) if observed.variants else None,
        "observed_entropy": round(compute_observed_entropy(observed), 3) if observed.variants else None,
    }
    records = []
    for setting in condition.rules:
        rule_results = [result.by_rule[setting.label] for result in results]
        scores = [result.score for result in rule_results]
        record: dict[str, Any] = {"set": name, "rule": setting.rule.name}
        record |= {"scorer": condition.scorer, "lexicon": condition.lexicon}
        record |= {"label": setting.label, "prune": setting.prune if setting.rule is Rule.R3 else None}
        for key, metric in scoring.METRICS.items():
            record[key] = scoring.compute_percent(map(metric, scores))
            record[f"{key}_interval"] = scoring.compute_rate_interval(scores, metric)
        record["errors_saved"] = baseline_errors - sum(primary_metric(score).errors for score in scores)
        record["p_value"] = None if setting is baseline else scoring.compute_paired_p_value(baseline_scores, scores)
        record |= {"p_corrected": None, "verdict": "baseline"}
        record["graph_states"] = round(np.mean([result.state_count for result in rule_results]))
        record["search_ms_per_second"] = round(1000 * sum(result.cpu_seconds for result in rule_results) / duration, 3)
        records.append(record | set_fields)
    return records


def _assign_verdicts(records: Sequence[dict[str, Any]]) -> None:
    """Set `p_corrected` and `verdict` in place. Holm's correction covers every test in the comparison."""
    tested = [record for record in records if record["p_value"] is not None]
    p_values = scoring.apply_holm_correction([record["p_value"] for record in tested])
    for record, p_value in zip(tested, p_values, strict=True):
        direction = "better" if record["errors_saved"] > 0 else "worse"
        verdict = direction if p_value < scoring.SIGNIFICANCE_LEVEL else f"{direction}, but within the noise"
        record |= {"p_corrected": p_value, "verdict": verdict if record["errors_saved"] else "no difference"}
