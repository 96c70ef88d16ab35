"""The search and the rescorer, compared with the rules' formulas evaluated by enumerating every path."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from decoder.acoustic.tying import SILENCE_STATE, StateTying
from decoder.graph.compiled import compile_graph
from decoder.graph.search_graph import SearchGraph, VariantWeights, build_context_chains
from decoder.lattice.rescoring import compute_variant_posteriors, rank_word_sequences
from decoder.search.beam import run_beam_search
from lexicon import Lexicon, Rule, Variant, compute_variant_log_weights, estimate_variant_probabilities
from lexicon.estimation import get_word_ids
from lexicon.grammar.jsgf.syntax import parse_jsgf

TYING = StateTying.from_monophones(("a", "b", "c"))
NO_PRUNING = np.inf
# The last has several parses of one word sequence, over which R2 must not sum.
GRAMMARS = ["(x | y | z)+", "x [y] | z+ y", "(x | x y | y | z [x])+"]


def build_lexicon(**words):
    """Build a lexicon from each word's priors by pronunciation."""
    entries = [(word, phones, prior) for word, priors in words.items() for phones, prior in priors.items()]
    return Lexicon(tuple(Variant(word, tuple(phones), prior=prior) for word, phones, prior in entries))


def random_lexicons(max_variants):
    priors = st.dictionaries(
        st.text("abc", min_size=1, max_size=2), st.floats(0.05, 1), min_size=1, max_size=max_variants
    )
    return st.builds(build_lexicon, x=priors, y=priors, z=priors)


def rank_lattice(lattice, rule, beam=NO_PRUNING):
    candidates = (
        rank_word_sequences(lattice, sum_variants=rule.sums_variants, beam=beam, count=10_000) if lattice else []
    )
    return {tuple(word for word in lattice.word[path].tolist() if word >= 0): score for score, path in candidates}


class Case:
    """A lexicon, a grammar and acoustic scores, which can be both decoded and enumerated."""

    def __init__(self, lexicon, grammar, scores, subsampling_factor=1, silence=-0.3):
        self.lexicon, self.scores, self.subsampling_factor, self.silence = lexicon, scores, subsampling_factor, silence
        self.fst = parse_jsgf(f"<top> = {grammar};", "test").build_fst("top")
        chains = build_context_chains(lexicon, TYING)
        chains = chains.with_states(TYING.get_states(chains.states))
        self.graph = SearchGraph.from_variant_graph(compile_graph(self.fst, lexicon), chains, get_word_ids(lexicon))
        self.probabilities = estimate_variant_probabilities(lexicon)
        self.word_weights = -0.5 * np.arange(1, 4)

    def compute_weights(self, rule, prune=0.0):
        log_weights = compute_variant_log_weights(rule, self.lexicon, self.probabilities, prune=prune)
        return VariantWeights(
            np.append(log_weights, 0), np.append(self.word_weights[get_word_ids(self.lexicon)], self.silence)
        )

    def generate_lattice(self, rule, prune=0.0, beam=NO_PRUNING):
        weights = self.compute_weights(rule, prune)
        graph = self.graph.filter_variants(np.isfinite(weights.pronunciation))
        return run_beam_search(
            graph, weights, self.scores, beam=NO_PRUNING, lattice_beam=beam, subsampling_factor=self.subsampling_factor
        )

    def decode(self, rule, prune=0.0, beam=NO_PRUNING):
        lattice = self.generate_lattice(rule, prune, beam)
        return rank_lattice(lattice, rule, beam)

    def iter_variant_sequences(self):
        """Yield each variant sequence that fits the grammar and the frames, with log P(W) + log P(X|t)."""
        variants = self.lexicon.variants
        max_phones = len(self.scores) // 3 if self.subsampling_factor == 1 else 2 * len(self.scores) // 3
        for length in range(1, max_phones + 1):
            for ids in itertools.product(range(len(variants)), repeat=length):
                spare_phones = max_phones - sum(len(variants[index].phones) for index in ids)
                if spare_phones >= 0 and self.fst.accepts([variants[index].word for index in ids]):
                    words = tuple(self.lexicon.word_ids[variants[index].word] for index in ids)
                    pauses = [
                        flags for flags in itertools.product([0, 1], repeat=length + 1) if sum(flags) <= spare_phones
                    ]
                    if (acoustic := max(self.score_alignment(ids, flags) for flags in pauses)) > -np.inf:
                        yield ids, words, self.word_weights[list(words)].sum() + acoustic

    def score_alignment(self, ids, pauses):
        """Return the Viterbi score of the variants `ids`, with silence at each position that `pauses` marks."""
        chains = [[SILENCE_STATE] * 3] * pauses[0]
        for index, pause in zip(ids, pauses[1:], strict=True):
            contexts = np.array(TYING.compute_contexts(self.lexicon.variants[index]))
            chains += [TYING.get_states(contexts), *[[SILENCE_STATE] * 3] * pause]
        # Each state and its maximum jump: inside a chain, a path may advance by the subsampling factor.
        states = [
            (state, max(1, min(position, self.subsampling_factor)))
            for chain in chains
            for position, state in enumerate(chain)
        ]
        best = [0.0] + [-np.inf] * len(states)
        for frame_scores in self.scores.tolist():
            entering = [max(best[position + 1 - jump : position + 2]) for position, (_, jump) in enumerate(states)]
            best = [-np.inf] + [score + frame_scores[state] for score, (state, _) in zip(entering, states, strict=True)]
        return best[-1] + self.silence * sum(pauses)

    def evaluate_formula(self, rule, prune=0.0):
        """Return the score of each word sequence under `rule`, by enumeration."""
        ids_by_word = list(self.lexicon.ids_by_word.values())
        terms = defaultdict(list)
        for ids, words, score in self.iter_variant_sequences():
            probabilities = self.probabilities[list(ids)]
            is_canonical = all(index == ids_by_word[word][0] for index, word in zip(ids, words, strict=True))
            max_probabilities = np.array([self.probabilities[ids_by_word[word]].max() for word in words])
            is_unpruned = (probabilities >= prune * max_probabilities).all()
            if rule is Rule.R1 or (rule is Rule.R0 and is_canonical):
                terms[words].append(score)
            elif rule is Rule.R2 or (rule is Rule.R3 and is_unpruned):
                terms[words].append(score + np.log(probabilities).sum())
        return {
            words: np.logaddexp.reduce(scores) if rule is Rule.R2 else max(scores) for words, scores in terms.items()
        }


def build_random_case(lexicon, grammar, frames, seed, subsampling_factor=1, silence=-0.3):
    scores = np.random.default_rng(seed).normal(0, 1, (frames, TYING.state_count)).astype(np.float32)
    return Case(lexicon, grammar, scores, subsampling_factor, silence)


def cases(max_variants=3):
    return st.builds(
        build_random_case,
        random_lexicons(max_variants),
        st.sampled_from(GRAMMARS),
        st.integers(2, 11),
        st.integers(0, 999),
    )


HOMOPHONES_AND_PREFIXES = build_lexicon(x={"a": 1, "ab": 1}, y={"ab": 1, "b": 0.5}, z={"a": 1})


@pytest.mark.parametrize(("rule", "prune"), [*((rule, 0.0) for rule in Rule), (Rule.R3, 0.4)])
@settings(max_examples=30)
@given(case=cases())
@example(case=build_random_case(HOMOPHONES_AND_PREFIXES, GRAMMARS[2], 12, 0))
def test_word_sequence_scores_match_the_formula(rule, prune, case):
    decoded, expected = case.decode(rule, prune), case.evaluate_formula(rule, prune)
    assert decoded == pytest.approx(expected, abs=1e-3)
    assert list(decoded.values()) == pytest.approx(sorted(expected.values(), reverse=True), abs=1e-3)


@pytest.mark.parametrize("rule", [Rule.R2, Rule.R3])
@settings(max_examples=20)
@given(
    lexicon=random_lexicons(2), grammar=st.sampled_from(GRAMMARS), frames=st.integers(2, 6), seed=st.integers(0, 999)
)
def test_subsampled_paths_may_skip_single_states(rule, lexicon, grammar, frames, seed):
    case = build_random_case(lexicon, grammar, frames, seed, subsampling_factor=2)
    assert case.decode(rule) == pytest.approx(case.evaluate_formula(rule), abs=1e-3)
    if lattice := case.generate_lattice(rule):
        assert lattice.frame[-1] == 2 * frames
        rescored = lattice.with_scorer("again", case.scores, case.graph.chains)
        assert rescored.acoustic["again"] == pytest.approx(lattice.acoustic[""])


@settings(max_examples=20)
@given(random_lexicons(2), st.integers(3, 11), st.integers(0, 999))
def test_loop_graph_matches_the_formula(lexicon, frames, seed):
    case = build_random_case(lexicon, GRAMMARS[0], frames, seed)
    expected = case.evaluate_formula(Rule.R3)
    case.graph = SearchGraph.build_loop(case.graph.chains, get_word_ids(lexicon))
    actual = {words: score for words, score in case.decode(Rule.R3).items() if words}
    assert actual == pytest.approx(expected, abs=1e-3)


@settings(max_examples=30)
@given(cases(max_variants=1))
def test_rules_agree_with_one_variant_per_word(case):
    for rule in (Rule.R1, Rule.R2, Rule.R3):
        assert case.decode(rule) == pytest.approx(case.decode(Rule.R0), abs=1e-3)


@settings(max_examples=30)
@given(cases())
def test_r3_is_at_most_r2_and_r2_at_most_r1(case):
    r1, r2, r3 = (case.decode(rule) for rule in (Rule.R1, Rule.R2, Rule.R3))
    assert r1.keys() == r2.keys() == r3.keys()
    assert all(r3[words] <= r2[words] + 1e-3 and r2[words] <= r1[words] + 1e-3 for words in r1)


def test_only_r2_sums_variants():
    scores = np.full((3, TYING.state_count), -50, np.float32)
    scores[0, 2::3], scores[1, 3::3], scores[2, 4::3] = np.log([0.6, 0.6, 0.4]), 0, 0
    case = Case(build_lexicon(x={"a": 1, "b": 1}, y={"c": 1}), "x | y", scores)
    case.word_weights = np.zeros(2)
    assert list(case.decode(Rule.R2).items()) == [
        ((0,), pytest.approx(np.log(0.6))),
        ((1,), pytest.approx(np.log(0.4))),
    ]
    assert list(case.decode(Rule.R3).items()) == [
        ((1,), pytest.approx(np.log(0.4))),
        ((0,), pytest.approx(np.log(0.3))),
    ]


@settings(max_examples=40)
@given(cases(), st.sampled_from([0.0, 1.0, 3.0]))
def test_pruned_lattice_keeps_all_paths_within_its_beam(case, beam):
    decoded, expected = case.decode(Rule.R3, beam=beam), case.evaluate_formula(Rule.R3)
    for words, score in expected.items():
        if score >= max(expected.values()) - beam:
            assert decoded[words] == pytest.approx(score, abs=1e-3)
    assert all(case.fst.accepts([case.lexicon.words[word] for word in words]) for words in decoded)


@pytest.mark.parametrize("rule", Rule)
@settings(max_examples=15)
@given(case=cases())
def test_rescored_full_lattice_matches_direct_decoding(rule, case):
    lattice = case.generate_lattice(Rule.R1)
    log_weights = case.compute_weights(rule, 0.4).pronunciation[:-1]
    rescored = rank_lattice(lattice and lattice.with_pronunciations(log_weights), rule)
    assert rescored == pytest.approx(case.decode(rule, 0.4), abs=1e-3)


@settings(max_examples=20)
@given(cases().filter(lambda case: len(case.scores) >= 6))
def test_best_path_covers_all_frames_and_posteriors_are_expected_counts(case):
    lattice = case.generate_lattice(Rule.R2)
    [(_, path)] = rank_word_sequences(lattice, sum_variants=True, beam=NO_PRUNING)
    assert [0, *lattice.end_frame[path]] == [*lattice.start_frame[path], len(case.scores)]

    sequences = [
        (ids, np.exp(score) * case.probabilities[list(ids)].prod()) for ids, _, score in case.iter_variant_sequences()
    ]
    counts = sum(mass * np.bincount(ids, minlength=len(case.probabilities)) for ids, mass in sequences)
    expected = counts / sum(mass for _, mass in sequences)
    assert compute_variant_posteriors(lattice, len(expected), beam=NO_PRUNING) == pytest.approx(expected, abs=1e-3)


@settings(max_examples=20)
@given(cases().filter(lambda case: len(case.scores) >= 6))
def test_rescoring_with_the_same_scorer_gives_equal_scores(case):
    lattice = case.generate_lattice(Rule.R1).with_scorer("again", case.scores, case.graph.chains)
    assert lattice.acoustic["again"] == pytest.approx(lattice.acoustic[""])
    graph = lattice.to_networkx(case.lexicon)
    assert sorted(edge["acoustic"]["again"] for *_, edge in graph.edges(data=True)) == sorted(lattice.acoustic["again"])


def test_uninformative_scores_give_a_bounded_lattice():
    scores = np.random.default_rng(0).normal(0, 0.05, (600, TYING.state_count)).astype(np.float32)
    case = Case(HOMOPHONES_AND_PREFIXES, GRAMMARS[0], scores)
    lattice = run_beam_search(
        case.graph, case.compute_weights(Rule.R2), case.scores, beam=30.0, lattice_beam=10.0, max_arcs_per_frame=20.0
    )
    assert 0 < len(lattice.source) <= 21 * 600
    assert rank_word_sequences(lattice, sum_variants=True, beam=10.0)


@pytest.mark.parametrize("rule", Rule)
def test_pause_with_positive_weight_counts_once(rule):
    case = build_random_case(
        build_lexicon(x={"a": 1, "b": 0.5}, y={"c": 1}, z={"ab": 1}), GRAMMARS[0], 14, 0, silence=2.0
    )
    case.graph = SearchGraph.build_loop(case.graph.chains, get_word_ids(case.lexicon))
    actual = {words: score for words, score in case.decode(rule).items() if words}
    assert actual == pytest.approx(case.evaluate_formula(rule), abs=1e-4)
