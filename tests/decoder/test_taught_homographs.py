"""A taught word and the language's word of the same spelling have separate pronunciations and weights."""

import numpy as np
import pytest

from decoder import Model, Recognizer
from lexicon import Count, LexiconChangeset, Variant
from lexicon.entries import SOURCE_TAUGHT


@pytest.mark.parametrize("rule", ["R0", "R3"])
def test_jsgf_keeps_both_pronunciations(pin_path, tmp_path, rule):
    model, lexicon, grammar = Model.load(), tmp_path / "lexicon.db", tmp_path / "grammar.jsgf"
    taught = [Variant("morning", ("K", "UW", "K"), SOURCE_TAUGHT), Variant("six", ("S", "IY", "S"), SOURCE_TAUGHT)]
    counts = [Count(taught[0], 5000), Count(taught[1], 1)]
    with model.open_lexicon(lexicon, create=True) as store:
        store.apply(LexiconChangeset("teach", taught, counts=counts, taught={"morning": "", "six": "6"}))
    grammar.write_text("public <greeting> = good (morning | evening) | six;")
    recognizer = Recognizer(model=model, lexicon=lexicon, grammar=grammar, rule=rule)
    assert recognizer.recognize(pin_path.with_name("greeting.opus")).text == "good morning"
    weighted_graph = recognizer.build_context().weighted_graph
    assert weighted_graph.pronunciation[weighted_graph.graph.taught_mask].tolist() == [0, 0]
    untaught_weights = recognizer.with_options(lexicon=None).build_context().weighted_graph.pronunciation
    assert np.allclose(weighted_graph.pronunciation[~weighted_graph.graph.taught_mask], untaught_weights)
    taught_graph = recognizer.with_options(grammar="taught").build_context().weighted_graph.graph
    assert set(taught_graph.grammar_lexicon.variants) == set(taught)
