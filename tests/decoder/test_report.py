import csv
import io
import json
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from decoder import DecoderError, compare
from decoder.evaluation.report_tables import ReportTable
from lexicon import CustomRule
from tests import toy

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
# "Nine" has a variant that sounds like "five", so only R0 recognises "five".
DICTIONARY = "nine N AY N\nnine F AY V ER\nfive F AY V\n"


@pytest.fixture(scope="module")
def report_directory(toy_model, tmp_path_factory):
    report_directory = tmp_path_factory.mktemp("report")
    (report_directory / "custom.dict").write_text(DICTIONARY)
    specs = [(["one", "nine"], ["W AH N", "F AY V ER"], f"<i>'{index}", 1.0) for index in range(14)]
    sets = [
        toy.write_corpus(report_directory / "many.tsv", specs),
        toy.write_corpus(report_directory / "one.tsv", specs[:1] * 2),
    ]
    options = {"lexicons": [report_directory / "custom.dict"], "rules": [CustomRule("tempered", np.sqrt, True)]}
    compare(sets, report_directory, model=toy_model, embed_audio=True, **options)
    return report_directory


def test_report_summary_states_best_rule_and_significance(report_directory):
    records = {
        (record["set"], record["rule"]): record
        for record in json.loads((report_directory / "results.json").read_text())
    }
    many, one = records["many", "tempered"], records["one", "R3"]
    assert (many["tested_over"], many["verdict"]) == ("speakers", "better")
    assert many["p_value"] == pytest.approx(2**-13, 1e-3)
    assert many["p_corrected"] == pytest.approx(8 * 2**-13, 1e-3)
    assert (one["tested_over"], one["verdict"]) == ("clips", "better, but within the noise")
    summary = (report_directory / "report.html").read_text(encoding="utf-8").partition("<h2>")[0]
    assert re.search(r"many</b>: R1, R2, R3 and tempered are best: 0.00% against R0.*Beyond the noise", summary)
    assert re.search(r"one</b>.*Within the noise.*clips of one speaker", summary)


def test_accuracy_axis_ends_at_zero_when_errors_exceed_100_percent(toy_model, tmp_path):
    rows = [(["one"], ["T UW", "F AY V", "N AY N"], "ann", 1.0)] * 2
    compare([toy.write_corpus(tmp_path / "m.tsv", rows)], tmp_path, model=toy_model)
    assert json.loads((tmp_path / "results.json").read_text())[0]["digit_error"] > 100
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    ticks = dict(re.findall(r'<text x="52" y="(\d+)" text-anchor="end">(.*?)<', page))
    assert list(ticks.values()) == ["100", "80", "60", "40", "20", "0"]
    assert re.findall(r'%</title>\s*<path [^>]*>\s*<path transform="translate\(\S+ (\S+)\)', page) == ["235.0"] * 4


def test_duplicate_rule_names_are_rejected(toy_model, toy_test_manifest):
    with pytest.raises(DecoderError, match="rule names must be unique"):
        compare([toy_test_manifest], model=toy_model, rules=[CustomRule("R1", np.sqrt)])


def test_compare_needs_no_audio_for_posteriors(run_cli, toy_model, tmp_path):
    (tmp_path / "m.tsv").write_text("path\ttext\na.wav\ttwo\n")
    frames = np.eye(3)[np.repeat([0, 1, 2, 0], 6)]
    np.savez(tmp_path / "a.npz", posteriors=frames, names=["sil", "T", "UW"], frame_rate=50)
    options = "--model", toy_model.directory, "--posteriors", tmp_path, "--out", tmp_path / "out"
    assert run_cli("compare", tmp_path / "m.tsv", *options)[0] == 0
    records = json.loads((tmp_path / "out" / "results.json").read_text())
    assert [(record["scorer"], record["digit_error"]) for record in records] == [("posteriors", 0)] * 4


def test_exported_tables_escape_user_text():
    table = ReportTable("x", ["who", "error %"], [["=1&a_b\\", (1.5, 1.0, 2.0)], ["[c]", None]])
    assert table.to_csv() == "who,error %,error % low,error % high\n'=1&a_b\\,1.5,1.0,2.0\n[c],,,\n"
    rows = [r"=1\&a\_b\textbackslash{} & 1.50 (1.0--2.0) \\", r"{[}c] & -- \\"]
    assert table.to_latex().splitlines()[2:6] == [r"who & error \% \\", r"\midrule", *rows]


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_the_report_in_a_browser(report_directory):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags, chromium_sandbox=not as_root)
        page, errors = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((report_directory / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.inner_text("#visible-count") == "16 of 16"
        page.select_option("[name=speaker]", "<i>'0")
        page.select_option("[name=confusion]", "9 \u2192 5")
        assert page.inner_text("#visible-count") == "3 of 16"
        assert (
            page.locator("audio").first.evaluate("async (audio) => { await audio.play(); return audio.duration }") > 1
        )

        def download_text(selector):
            with page.expect_download() as download:
                page.locator(selector).first.click()
            return download.value.path().read_text(encoding="utf-8")

        words = [
            element.text
            for element in ElementTree.fromstring(download_text(".disagreement button[value=svg]")).iterfind(
                ".//{*}text"
            )
        ]
        assert words[words.index("R1") + 1 :][:4] == ["one", "W AH N", "nine", "F AY V ER"]
        assert {row["set"]: row["R1"] for row in csv.DictReader(io.StringIO(download_text("text=CSV")))}[
            "many"
        ] == "0.0"

        page.set_viewport_size({"width": 680, "height": 960})  # A4 within its margins.
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.evaluate("document.documentElement.scrollWidth") <= 680
        assert not errors
