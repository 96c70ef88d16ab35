"""The grammar acceptor G that `lexicon export --format fst` writes."""

import pynini


def test_the_exported_g_of_a_list_accepts_only_its_values(run_cli, tmp_path):
    (tmp_path / "accounts.txt").write_text("101\n0702\n")
    assert (
        run_cli("lexicon", "export", tmp_path / "fst", "--format", "fst", "--grammar", tmp_path / "accounts.txt")[0]
        == 0
    )
    acceptor = pynini.Fst.read(str(tmp_path / "fst" / "G.fst"))
    symbols = pynini.SymbolTable.read_text(str(tmp_path / "fst" / "words.txt"))
    texts = ["one oh one", "a hundred and one", "oh seven oh two", "one oh two", "seven oh two"]
    accepted = [pynini.compose(pynini.accep(text, token_type=symbols), acceptor).num_states() > 0 for text in texts]
    assert accepted == [True, True, True, False, False]


def test_exporting_g_of_a_field_fails(run_cli, tmp_path):
    status, _, error = run_cli("lexicon", "export", tmp_path / "fst", "--format", "fst", "--grammar", "date")
    assert (status, "date has no G" in error) == (1, True)
