"""On random scores, each rule decides as OpenFst does through the exported L and G.

The reference is scores o H o L o G o word weights, where H gives each phone three frames or more.
"""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio
from decoder import Recognizer
from decoder.graph.background import ContextWeights
from decoder.recognition.pipeline import run_decoding_pass
from lexicon import Rule

pynini = pytest.importorskip("pynini")

SEED_COUNT = 12
COMPARED_BEAM = 2.0
"""Every word sequence that scores within this of the best is compared."""
SEARCH_BEAM = 14.0
TOLERANCE = 0.01
WEIGHTED_JSGF = "public <top> = (/5/ two | /1/ three | /2/ eight | /1/ oh) (/1/ five | /3/ nine | /1/ four | /1/ one);"


class RandomScorer:
    """Gives Gaussian noise, plus a bonus along the phones of several random variant sequences that G accepts."""

    frame_rate = 100

    def __init__(self, phones, sentences):
        self.phones, self.sentences = phones, sentences
        self.seed, self.scores = 0, None

    def score(self, mel):
        rng = np.random.default_rng(self.seed)
        bonus = np.zeros((len(mel), len(self.phones)))
        for index in rng.integers(len(self.sentences), size=5):
            columns = np.array([self.phones.index(phone) for phone in self.sentences[index]])
            frames = np.arange(len(mel))
            bonus[frames, columns[frames * len(columns) // len(mel)]] = 1.5
        self.scores = (bonus + rng.normal(0, 0.25, bonus.shape)).astype(np.float32)
        return self.scores


def build_fst(arcs, final_state):
    """Build an FST from (source, target, input label, output label, log weight). State 0 is the start."""
    fst = pynini.Fst()
    fst.add_states(1 + max(max(arc[:2]) for arc in arcs))
    for source, target, input_label, output_label, log_weight in arcs:
        fst.add_arc(source, pynini.Arc(input_label, output_label, -float(log_weight), target))
    return fst.set_start(0).set_final(final_state)


def build_hmm_fst(phone_count, silence_log_weight):
    """Map frame labels to phone labels. Label 1 is silence."""
    arcs = []
    for label in range(1, phone_count + 1):
        first, second = 2 * label - 1, 2 * label
        arcs += [(0, first, label, label, silence_log_weight if label == 1 else 0), (first, first, label, 0, 0)]
        arcs += [(first, second, label, 0, 0), (second, 0, label, 0, 0)]
    return build_fst(arcs, 0)


def read_symbols(path):
    return [line.split()[0] for line in path.read_text().splitlines()]


class Reference:
    """The exported transducers of one rule, with the word and pause weights that G leaves out."""

    def __init__(self, directory, context):
        self.phones, self.words = read_symbols(directory / "phones.txt")[1:], read_symbols(directory / "words.txt")
        lexicon_fst, grammar_fst = (pynini.Fst.read(str(directory / name)) for name in ("L.fst", "G.fst"))
        self.sums_variants = lexicon_fst.arc_type() == "log64"
        lexicon_fst, self.grammar_fst = (pynini.arcmap(fst, map_type="to_std") for fst in (lexicon_fst, grammar_fst))

        log_weights = context.weighted_graph.compute_weights(context.scorers.first_pass.word_penalty).grammar
        variant_ids = context.weighted_graph.lexicon.ids_by_word
        word_arcs = [
            (0, 0, label, label, log_weights[variant_ids[word][0]]) for label, word in enumerate(self.words) if label
        ]
        self.graph = (lexicon_fst @ self.grammar_fst @ build_fst(word_arcs, 0)).arcsort("ilabel")
        self.hmm_fst = build_hmm_fst(len(self.phones), log_weights[-1])

    def accepts(self, words):
        if not words or not set(words) <= set(self.words):
            return False
        labels = map(self.words.index, words)
        sentence = build_fst([(index, index + 1, label, label, 0) for index, label in enumerate(labels)], len(words))
        return (sentence @ self.grammar_fst).num_states() > 0

    def rank_word_sequences(self, scores):
        """Return the log score of each of the best word sequences, best first."""
        arcs = [(frame, frame + 1, index + 1, index + 1, score) for (frame, index), score in np.ndenumerate(scores)]
        phone_lattice = (build_fst(arcs, len(scores)) @ self.hmm_fst).project("output")
        lattice = pynini.prune(phone_lattice @ self.graph, weight=SEARCH_BEAM)

        # A string of (phone, word) pairs without silence is one variant sequence. Keep its best alignment.
        lattice.relabel_pairs(ipairs=[(1, 0)]).rmepsilon()
        encoder = pynini.EncodeMapper(lattice.arc_type(), encode_labels=True)
        lattice = pynini.determinize(lattice.encode(encoder), delta=1e-5).decode(encoder).project("output")
        if self.sums_variants:
            lattice = pynini.arcmap(lattice, map_type="to_log64")
        lattice = pynini.arcmap(pynini.determinize(lattice.rmepsilon(), delta=1e-5), map_type="to_std")

        paths, ranking = pynini.shortestpath(lattice, nshortest=200).paths(), {}
        while not paths.done():
            ranking[tuple(self.words[label] for label in paths.olabels() if label)] = -float(paths.weight())
            paths.next()
        return dict(sorted(ranking.items(), key=lambda item: -item[1]))


def rank_decoder_paths(decoding, reference):
    """Return the log score of each of the decoder's word sequences that G accepts, best first."""
    paths = sorted((hypothesis.path for hypothesis in decoding.decision.hypotheses), key=lambda path: -path.score)
    return {tuple(path.words): path.score for path in paths if reference.accepts(path.words)}


def drop_context(weighted_graph, reference):
    """Return the open-vocabulary graph with only the arcs of G's words and silence, and no way into the bigram."""
    keep_mask = np.array([*(variant.word in reference.words for variant in weighted_graph.lexicon.variants), True])
    graph = replace(weighted_graph.graph, context_weights=ContextWeights(start=-1e4, exit=-1e4))
    return graph.open_vocabulary_graph.filter_variants(keep_mask)


@pytest.mark.parametrize("grammar", ["digits", "numbers", "weighted.jsgf"])
def test_decoder_ranks_word_sequences_as_openfst_does(run_cli, tmp_path, grammar):
    if grammar.endswith(".jsgf"):
        grammar = str(tmp_path / grammar)
        (tmp_path / "weighted.jsgf").write_text(WEIGHTED_JSGF)
    model = Recognizer(grammar=grammar).snapshot.model
    scorer = RandomScorer(["<sil>", *model.language.phones], [])
    audio = Audio(np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE // 5).astype(np.float32))

    decisions = {}
    for rule in Rule:
        arguments = "--format", "fst", "--rule", rule, "--grammar", grammar, "--prune", 0.1
        assert run_cli("lexicon", "export", tmp_path / rule, *arguments)[0] == 0
        recognizer = Recognizer(grammar=grammar, rule=rule, prune=0.1, scorer=scorer)
        context = recognizer.build_context()
        reference = Reference(tmp_path / rule, context)
        assert (reference.phones, reference.sums_variants) == (scorer.phones, rule is Rule.R2)
        if not scorer.sentences:
            variants = [
                variant for variant in context.weighted_graph.lexicon.variants if variant.word in reference.words
            ]
            pairs = (np.random.default_rng(seed).choice(variants, 2) for seed in range(1000))
            accepted = (pair for pair in pairs if reference.accepts([variant.word for variant in pair]))
            scorer.sentences = [first.phones + second.phones for first, second in itertools.islice(accepted, 40)]
        wide_context = context.with_config(beam=1e3, target_token_count=10**9, lattice_beam=SEARCH_BEAM, nbest_size=400)
        graphs = drop_context(context.weighted_graph, reference), context.weighted_graph.constrained_graph

        decisions[rule], default_count = [], 0
        for scorer.seed in range(SEED_COUNT):
            default = recognizer.decode(audio)
            expected = reference.rank_word_sequences(scorer.scores)
            best_words, best_score = next(iter(expected.items()))
            decisions[rule].append(best_words)
            for graph in graphs:
                decoding = run_decoding_pass(default.score_cache, wide_context, default.combination, graph)
                actual = rank_decoder_paths(decoding, reference)
                assert next(iter(actual)) == best_words
                for ranking, other in itertools.permutations((actual, expected)):
                    top = {words: score for words, score in ranking.items() if score > best_score - COMPARED_BEAM}
                    assert {words: other.get(words) for words in top} == pytest.approx(top, abs=TOLERANCE)

            # With the default beams and the background in place, only a path outside G can displace OpenFst's.
            path = max((hypothesis.path for hypothesis in default.decision.hypotheses), key=lambda path: path.score)
            if reference.accepts(path.words):
                assert tuple(path.words) == best_words or path.score > best_score
                default_count += tuple(path.words) == best_words
        assert default_count >= SEED_COUNT / 2

    # The scores must separate the rules, or one rule's weights could pass for another's.
    assert len(set(map(tuple, decisions.values()))) >= 3
