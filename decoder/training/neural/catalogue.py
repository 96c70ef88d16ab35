"""The trainable neural scorers by name, and their initialization."""

import copy
import hashlib
import itertools
from collections.abc import Mapping, Sequence

import torch

from decoder.acoustic.neural import NeuralScorer
from decoder.acoustic.tying import StateTying
from decoder.runtime.cache import get_cache_directory
from decoder.runtime.progress import Progress
from decoder.training.corpus import TrainingUtterance
from decoder.training.examples import ExampleGenerator
from decoder.training.neural.base import Base
from decoder.training.neural.conversation import Conversation, ConversationFast
from decoder.training.neural.export import load_weights, to_scorer
from decoder.training.neural.fitting import BatchStream, estimate_log_priors, fit_network, sample_states, select_device
from decoder.training.neural.large import Large
from decoder.training.neural.medium import Medium
from decoder.training.neural.mmi import Bigram, MmiLoss
from decoder.training.neural.network import Network
from decoder.training.neural.tdnn import Tdnn
from decoder.training.neural.trap import create_trap_network
from decoder.training.neural.whisper import WhisperNetwork
from decoder.training.plan import ScorerSpec
from decoder.training.trap_forms import TRAP_CONFIGS
from lexicon import Language

NETWORKS: dict[str, type[Network]] = {
    "small": Tdnn,
    "medium": Medium,
    "large": Large,
    "base": Base,
    "conversation": Conversation,
    "conversation-fast": ConversationFast,
}
_PRUNING_BATCH_COUNT = 40


def train_network(
    spec: ScorerSpec,
    speech: Sequence[TrainingUtterance],
    noises: Sequence[TrainingUtterance],
    tying: StateTying,
    language: Language,
    *,
    parents: Mapping[str, NeuralScorer],
    jobs: int,
    progress: Progress,
) -> NeuralScorer:
    """Train the scorer that `spec` specifies. The same call after an interruption resumes from its checkpoint.

    Args:
        spec: The network, its hours of examples and its initialization.
        speech: Aligned utterances.
        noises: Utterances without speech.
        tying: The tied states to predict.
        language: The language, whose numerals are spliced.
        parents: The scorers that `spec.parents` names. They have the same `tying`.
        jobs: The number of CPU cores to use.
        progress: The progress reporter.
    """
    torch.set_num_threads(jobs)
    torch.manual_seed(0)
    name, initial_scorer = spec.name, spec.load_initial_scorer()
    network = create_network(name, tying, initial_scorer)
    generator = ExampleGenerator(
        speech, noises, tying, language, seed=0, running_speech_factor=network.running_speech_factor
    )
    sample = sample_states(generator)
    log_priors = estimate_log_priors(sample, tying.state_count)
    if network.mmi_weight:
        network.mmi = MmiLoss(tying, Bigram.estimate(sample, tying.state_count), log_priors, select_device())

    loaded = {parent: NETWORKS[parent](tying) for parent in parents}
    for parent, scorer in parents.items():
        load_weights(loaded[parent], scorer, with_output=True)
    match network, loaded.get(spec.parents.initializer):
        case Medium(), Large() as large:
            batches = itertools.islice(BatchStream(generator, 2000), _PRUNING_BATCH_COUNT)
            network.prune_from(copy.deepcopy(large), (batch.mel for batch in batches))
        case ConversationFast(), Large() as large:
            network.initialize_from(large)
        case _, Network() as initializer:
            network.load_state_dict(initializer.state_dict())

    key = hashlib.sha256(repr((TRAP_CONFIGS.get(name), spec, [len(utterance.mel) for utterance in noises])).encode())
    key.update(b"".join(scorer.network for scorer in (initial_scorer, *parents.values()) if scorer))
    for utterance in speech:
        key.update(tying.get_states(utterance.alignment.contexts).tobytes() if utterance.alignment else b"")
    checkpoint = get_cache_directory("checkpoints") / f"{key.hexdigest()[:20]}.pt"
    teacher = loaded.get(spec.parents.teacher)
    fit_network(network, generator, spec.hours, checkpoint, teacher=teacher, jobs=jobs, progress=progress, name=name)
    return to_scorer(network, log_priors)


def create_network(name: str, tying: StateTying, initial_scorer: NeuralScorer | None) -> Network:
    """Create a network with the weights of `initial_scorer`, or else its pretrained weights, or else random ones."""
    if name in TRAP_CONFIGS:
        return create_trap_network(tying, TRAP_CONFIGS[name])
    network = NETWORKS[name](tying)
    if initial_scorer:
        load_weights(network, initial_scorer)
    elif isinstance(network, WhisperNetwork):
        network.load_pretrained()
    return network
