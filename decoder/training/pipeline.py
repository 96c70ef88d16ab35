"""`train` and `tune`: from transcribed speech to a model directory."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from corpora import CorpusError, read_corpus
from decoder.acoustic.gmm import GmmScorer
from decoder.acoustic.neural import NeuralScorer
from decoder.acoustic.tying import StateTying
from decoder.features.front_ends import get_front_end
from decoder.model.combination import ScorerCombination
from decoder.model.model import Model
from decoder.recognition.pipeline import extract_utterance_features
from decoder.recognition.scorers import Scorers
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from decoder.runtime.progress import Progress, no_progress
from decoder.training.card import describe_held_out_error, write_card
from decoder.training.channel import ChannelSimulator, read_impulse_responses
from decoder.training.copies import simulate_channel_copies
from decoder.training.corpus import TrainingCorpus, count_hours
from decoder.training.gmm import GmmTrainer
from decoder.training.plan import ScorerSpec, can_train_networks, parse_scorer_specs
from decoder.training.selection import DataSplit, split_corpus
from decoder.training.staging import stage_directory
from decoder.training.trials import Trial, build_held_out_trials
from decoder.training.tuning import Tuner
from lexicon import load_language

_TRIALS_PER_UTTERANCE = 8
_MIN_TRIALS = 300
_MAX_TRIALS = 2500


@dataclass(frozen=True)
class TrainingResult:
    """A trained or tuned model, with diagnostics."""

    model: Model
    problems: list[str]
    """One line for each recording that could not be used."""
    unknown_words: Counter[str] = field(default_factory=Counter)
    """Words without a pronunciation. Their audio was modeled as unknown speech."""
    notes: list[str] = field(default_factory=list)


def train(
    manifests: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    language: str | os.PathLike[str] = "en",
    scorers: Sequence[str] | None = None,
    features: str = "mfcc",
    base: str | os.PathLike[str] | None = None,
    rooms: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    jobs: int = 1,
    progress: Progress = no_progress,
) -> TrainingResult:
    """Train a GMM-HMM and, on its alignments, neural scorers; then tune them and write the model.

    Args:
        manifests: The transcribed corpora. An utterance with an empty transcript is noise.
        out: The output directory. It is unchanged if training fails.
        language: A built-in language's code, or a path. It is ignored with `base`.
        scorers: The scorers to train, each as `NAME` or `NAME=HOURS`. By default, and without `base`, the shipped
            model's default network is fine-tuned, if torch is installed.
        features: The front end of a new GMM.
        base: A model whose states and scorers are kept, so that only `scorers` are trained.
        rooms: A directory of room impulse responses, for augmentation.
        overwrite: Whether to replace a model in `out`.
        jobs: The number of CPU cores to use.
        progress: The progress reporter.

    Raises:
        DecoderError: The arguments are inconsistent, `out` cannot be replaced, or no utterance is usable.
        CorpusError: A manifest is unreadable.
    """
    notes = []
    if scorers is None:
        scorers = [Model.load().default_scorer_name] if can_train_networks() and base is None else []
        if not can_train_networks():
            notes.append("Only a GMM was trained. A network makes far fewer errors, and needs the extra `train`.")
    specs = [spec for spec in parse_scorer_specs(scorers) if base is not None or spec.is_network]
    features = features.lower()
    get_front_end(features)  # Reject an unknown name before loading any audio.
    if features != "mfcc" and base is not None and all(spec.is_network for spec in specs):
        raise DecoderError("`features` applies only to a new GMM: name `gmm` among the scorers to train one")
    base_model = None if base is None else Model.load(base)
    available = {*(spec.name for spec in specs), *(base_model.scorer_kinds if base_model else ())}
    for spec in specs:
        if missing := [name for name in spec.parents.names if name not in available]:
            raise DecoderError(f"new-{spec.name} requires the scorer {missing[0]!r}: train it too, or use --from")
    loaded_language = base_model.language if base_model else load_language(language)
    by_manifest = {Path(path): read_corpus(path, need_text=True) for path in manifests}
    sources = {utterance: str(path) for path, utterances in by_manifest.items() for utterance in utterances}
    channel = ChannelSimulator(() if rooms is None else read_impulse_responses(rooms))
    with stage_directory(Path(out), overwrite=overwrite) as staged:
        corpus = TrainingCorpus.load(list(sources), loaded_language, sources=sources, jobs=jobs, progress=progress)
        if base_model:
            model = Model.load(shutil.copytree(base_model.directory, staged))
        else:
            model = _train_gmm(corpus, features, staged, jobs, progress)
        split = split_corpus(corpus, model, jobs=jobs, progress=progress)
        specs = [spec.with_default_hours(count_hours(split.speech)) for spec in specs]
        networks = [spec for spec in specs if spec.is_network]
        if networks != specs:
            with threadpool_limits(1, "blas"):  # See `_train_gmm`.
                _add_gmm(model, GmmTrainer(corpus, model.tying, jobs, progress, features).refit(split.speech))
        copies = simulate_channel_copies(split.speech, channel, jobs=jobs, progress=progress) if networks else []
        for spec in networks:
            _train_network(spec, model, split._replace(speech=split.speech + copies), jobs, progress)
        trained = {spec.name for spec in specs}
        inherited = model.combinations if base_model else {}
        tuned_keys = [key for key, combination in inherited.items() if not trained & combination.shares.keys()]
        held_out = split.held_out_speech
        copies = simulate_channel_copies(held_out, channel, jobs=jobs, progress=progress) if networks else []
        _tune_combinations(model, tuned_keys, split._replace(held_out_speech=held_out + copies), progress)
        model.save()
        error_summary = describe_held_out_error(model, held_out)
        write_card(model, by_manifest, corpus, specs, error_summary)
    unaligned = [f"{item.metadata.path}: too short for its transcript" for item in corpus.speech if not item.alignment]
    notes += [*split.label_warnings, error_summary]
    return TrainingResult(Model.load(Path(out).absolute()), corpus.problems + unaligned, corpus.unknown_words, notes)


def tune(
    manifests: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    scorer: str,
    model: str | os.PathLike[str] = defaults.MODEL,
    grammar: str | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> TrainingResult:
    """Copy a model, and fit the weights and calibration of one scorer combination to transcribed speech.

    Args:
        manifests: The transcribed corpora, which the scorers should not have been trained on.
        out: The output directory.
        scorer: The combination: "a,b" for one weight per scorer, or "a+b" for a learned merger.
        model: The model to copy.
        grammar: The grammar of all utterances. By default, each utterance's own, or else the default grammar.
        overwrite: Whether to replace a model in `out`.
        progress: The progress reporter.

    Raises:
        DecoderError: `scorer` is not a combination of the model's scorers, or no transcript is a valid answer.
    """
    utterances = [utterance for path in manifests for utterance in read_corpus(path, need_text=True)]
    base_model = Model.load(model)
    untuned = Scorers.from_spec(base_model, scorer.replace("+", ","))
    if untuned.second_pass or untuned.external or untuned.arc_scorers:
        raise DecoderError("only the model's own scorers are tuned, joined by commas or plus signs")
    with stage_directory(Path(out), overwrite=overwrite) as staged:
        tuned = Model.load(shutil.copytree(base_model.directory, staged))
        trials, problems = [], []
        for utterance in progress(utterances, "Reading audio", len(utterances)):
            words = tuple(tuned.language.verbalize(tuned.language.tokenize(utterance.text or "")))
            try:
                score_cache = extract_utterance_features(utterance, tuned.scorer)
                trials.append(Trial(score_cache, words, grammar or utterance.grammar or defaults.GRAMMAR))
            except CorpusError as error:
                problems.append(str(error))
        tuned.set_combination(Tuner(tuned, trials, progress).fit(scorer))
        tuned.save()
    return TrainingResult(Model.load(Path(out).absolute()), problems)


def _train_gmm(corpus: TrainingCorpus, features: str, directory: Path, jobs: int, progress: Progress) -> Model:
    trainer = GmmTrainer(corpus, StateTying.from_monophones(corpus.language.phones), jobs, progress, features)
    with threadpool_limits(1, "blas"):  # Threaded sums would make the result depend on the core count.
        gmm = trainer.train()
    # "a" and "and" occur mostly outside numbers, with other pronunciations, so they keep their priors.
    counted = corpus.build_counted_lexicon()
    counts = counted.select_words(corpus.language.number_words).counts
    lexicon = replace(counted.select_words(corpus.language.numerals.words), counts=counts)
    model = Model(directory, corpus.language, trainer.tying, lexicon)
    _add_gmm(model, gmm)
    model.save()
    return Model.load(directory)


def _add_gmm(model: Model, gmm: GmmScorer) -> None:
    model.add_scorer("gmm", gmm)
    model.set_combination(ScorerCombination({"gmm": 0.5}, word_penalty=4.0))


def _train_network(spec: ScorerSpec, model: Model, split: DataSplit, jobs: int, progress: Progress) -> None:
    from decoder.training.neural.catalogue import train_network

    data = (split.speech, split.noises, model.tying, model.language)
    parents = {name: cast(NeuralScorer, model.scorer(name)) for name in spec.parents.names}
    scorer = train_network(spec, *data, parents=parents, jobs=jobs, progress=progress)
    model.add_scorer(spec.name, scorer)
    model.set_combination(ScorerCombination({spec.name: 0.3}, word_penalty=2.5))


def _tune_combinations(model: Model, tuned_keys: Collection[str], split: DataSplit, progress: Progress) -> None:
    count = int(np.clip(_TRIALS_PER_UTTERANCE * len(split.held_out_speech), _MIN_TRIALS, _MAX_TRIALS))
    trials = build_held_out_trials(split.held_out_speech or split.speech, split.held_out_noises, model, count)
    tuner = Tuner(model, trials, progress)
    for key in [*model.scorer_kinds, *filter(model.has_scorers, ("small,large", "gmm,trap", "gmm+trap"))]:
        if key not in tuned_keys:
            model.set_combination(tuner.fit(key))
    model.assign_roles()
