"""The comparison's report, as one self-contained HTML page."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from urllib.parse import quote

from decoder.evaluation.conditions import Condition, SetResults, count_observed_variants
from decoder.evaluation.disagreements import encode_recordings, find_disagreements, list_confusions
from decoder.evaluation.report_tables import Cell, ReportTable
from decoder.evaluation.scoring import METRICS, SIGNIFICANCE_LEVEL, compute_percent
from decoder.output.formats import format_csv_row
from lexicon import Variant

_MAX_GROUP_COLUMNS = 20
_SAMPLING_UNIT_DESCRIPTIONS = {
    "speakers": "speakers",
    "clips": "the clips of one speaker, so it says nothing of others",
    "recordings": "recordings, since no speaker is named; if they share speakers, p is too small",
    "speakers and recordings": "speakers, with each recording that names none as one",
}


class Finding(NamedTuple):
    """The summary of one test set: a sentence on the best rule, and one on its statistical significance."""

    set_name: str
    claim: str
    verdict: str
    is_significant: bool


def render_report(test_sets: Sequence[SetResults], problems: Sequence[str], *, embed_audio: bool = False) -> str:
    """Return report.html, with one section per condition. It lists `problems` as recordings that are left out."""
    import jinja2

    directory = Path(__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(directory), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["fixed"] = lambda value, decimals: "\u2013" if value is None else f"{value:.{decimals}f}"
    environment.filters["data_url"] = lambda text, mime: f"data:{mime};charset=utf-8,{quote(text, errors='replace')}"
    entropies = _compute_mean_entropies(test_sets)
    by_condition: dict[Condition, list[SetResults]] = {test_set.condition: [] for test_set in test_sets}
    for test_set in sorted(test_sets, key=lambda test_set: entropies[test_set.name]):
        by_condition[test_set.condition].append(test_set)
    sections = [
        {
            "condition": condition,
            "findings": list(map(_summarize_set, condition_sets)),
            "overview": _build_overview_table(condition_sets),
            "chart": _build_chart(condition_sets, entropies),
            "sets": list(map(_build_set_details, condition_sets)),
        }
        for condition, condition_sets in by_condition.items()
    ]
    disagreements = find_disagreements(test_sets)
    script = (directory / "report.js").read_text(encoding="utf-8")
    return environment.get_template("report.html.j2").render(
        sections=sections,
        problems=problems,
        significance_level=SIGNIFICANCE_LEVEL,
        test_count=sum(record["p_value"] is not None for test_set in test_sets for record in test_set.records),
        disagreements=disagreements,
        confusions=[confusion for disagreement in disagreements for confusion in disagreement.confusions],
        recordings=encode_recordings(disagreements) if embed_audio else {},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def format_variants_csv(test_sets: Sequence[SetResults]) -> str:
    """Return variants.csv: each observed variant's count and relative frequency, by set, condition and group."""
    rows: list[Sequence[object]] = [("set", "scorer", "lexicon", "word", "phones", "group", "count", "share")]
    for test_set in test_sets:
        labels = test_set.name, test_set.condition.scorer, test_set.condition.lexicon
        for variant, cells in _compute_frequencies(test_set).items():
            rows += [(*labels, variant.word, variant.pronunciation, group, *cell) for group, cell in cells.items()]
    return "".join(format_csv_row(row) + "\n" for row in rows)


def _summarize_set(test_set: SetResults) -> Finding:
    """Compare the best rule with R0; or, if none beats R0, R0 with the runner-up."""
    key = test_set.metric_key
    baseline, *others = test_set.records
    errors_saved = max(record["errors_saved"] for record in others)
    best = [record for record in others if record["errors_saved"] == errors_saved]
    *leading_labels, last_label = (record["label"] for record in best)
    names = f"{', '.join(leading_labels)} and {last_label}" if leading_labels else last_label
    unit = key.removesuffix("_error")
    baseline_rate, best_rate = (
        "no rate of" if record[key] is None else f"{record[key]:.2f}%" for record in (baseline, best[0])
    )
    if errors_saved == 0:
        claim = "All rules tie" if len(best) == len(others) else f"No rule beats R0, which ties with {names}"
        return Finding(test_set.name, f"{claim}, at {baseline_rate} {unit} error.", "", False)
    if errors_saved > 0:
        claim = f"{names} {'are' if len(best) > 1 else 'is'} best: {best_rate} against R0's {baseline_rate}"
    else:
        claim = f"R0 is best: {baseline_rate} against {best_rate} for {names}"
    claim += f", {abs(errors_saved)} {unit} {'errors' if abs(errors_saved) > 1 else 'error'} fewer."
    p_value = max(record["p_corrected"] for record in best)
    is_significant, sampling_unit = p_value < SIGNIFICANCE_LEVEL, _SAMPLING_UNIT_DESCRIPTIONS[baseline["tested_over"]]
    verdict = (
        f"{'Beyond' if is_significant else 'Within'} the noise: corrected p = {p_value:.2g}, over {sampling_unit}."
    )
    return Finding(test_set.name, claim, verdict, is_significant)


def _compute_frequencies(test_set: SetResults) -> dict[Variant, dict[str, tuple[int, float]]]:
    """Return, by variant and group, the observed count and its fraction of the word's count."""
    observed, word_counts = count_observed_variants(test_set.results), Counter[tuple[str, str | None]]()
    for count in observed.counts:
        word_counts[count.variant.word, count.group] += round(count.amount)
    frequencies: dict[Variant, dict[str, tuple[int, float]]] = {variant: {} for variant in observed.variants}
    for variant, amount, _, group, _ in observed.counts:
        frequencies[variant][group or ""] = round(amount), round(amount / word_counts[variant.word, group], 4)
    return frequencies


def _compute_mean_entropies(test_sets: Sequence[SetResults]) -> dict[str, float]:
    """Return each set's observed entropy in bits, averaged over the conditions so that all sections share one order."""
    entropies: dict[str, list[float]] = {test_set.name: [] for test_set in test_sets}
    for test_set in test_sets:
        if (entropy := test_set.records[0]["observed_entropy"]) is not None:
            entropies[test_set.name].append(entropy)
    return {name: fmean(values or [0.0]) for name, values in entropies.items()}


def _build_chart(test_sets: Sequence[SetResults], entropies: dict[str, float]) -> dict[str, Any] | None:
    """Return the data of Bisikalo et al.'s chart: each rule's digit accuracy on sets of increasing variability."""
    columns = [test_set.records for test_set in test_sets if test_set.records[0]["digit_error"] is not None]
    if not columns:
        return None
    records = [record for column in columns for record in column]
    max_error = max(max(record["digit_error"], record["digit_error_interval"][1]) for record in records)
    tick_step = next((step for step in (0.5, 1, 2, 5, 10, 15) if 5 * step >= max_error), 20)
    return {"columns": columns, "tick_step": tick_step, "entropies": entropies}


def _build_overview_table(test_sets: Sequence[SetResults]) -> ReportTable:
    rows: list[list[Cell]] = []
    for test_set in test_sets:
        key = test_set.metric_key
        rows.append([test_set.name, key.removesuffix("_error") + "s", *(record[key] for record in test_set.records)])
    return ReportTable("error", ["set", "error % of", *(rule.label for rule in test_sets[0].condition.rules)], rows, 2)


def _build_set_details(test_set: SetResults) -> dict[str, Any]:
    labels, metric = [rule.label for rule in test_set.condition.rules], METRICS[test_set.metric_key]
    by_speaker = defaultdict(list)
    confusion_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in test_set.results:
        by_speaker[result.utterance.speaker or "unnamed"].append(result)
        for label, rule_result in result.by_rule.items():
            for confusion in list_confusions(rule_result.score):
                confusion_counts[confusion][label] += 1
    rates = {
        name: [compute_percent(metric(result.by_rule[label].score) for result in results) for label in labels]
        for name, results in by_speaker.items()
    }
    speakers = sorted(rates, key=lambda name: -(rates[name][0] or 0))
    speaker_rows = [(name, len(by_speaker[name]), *rates[name]) for name in speakers]
    confusions = sorted(confusion_counts, key=lambda name: -confusion_counts[name].total())
    confusion_rows: list[list[Cell]] = [
        [name, *(confusion_counts[name][label] for label in labels)] for name in confusions
    ]
    return {
        "name": test_set.name,
        "baseline": test_set.records[0],
        "sampling_unit": _SAMPLING_UNIT_DESCRIPTIONS[test_set.records[0]["tested_over"]],
        "results": _build_results_table(test_set),
        "speakers": ReportTable(f"{test_set.name}-speakers", ["speaker", "clips", *labels], speaker_rows),
        "variants": _build_variants_table(test_set),
        "confusions": ReportTable(f"{test_set.name}-confusions", ["said \u2192 heard", *labels], confusion_rows),
        "disagreement_count": sum(result.lattice_bars is not None for result in test_set.results),
    }


def _build_results_table(test_set: SetResults) -> ReportTable:
    rows: list[list[Cell]] = []
    for record in test_set.records:
        rates = [None if record[key] is None else (record[key], *record[f"{key}_interval"]) for key in METRICS]
        p_values = [None if record[key] is None else f"{record[key]:.2g}" for key in ("p_value", "p_corrected")]
        costs = record["graph_states"], record["search_ms_per_second"]
        rows.append([record["label"], record["verdict"], *rates, *p_values, *costs])
    metric_names = [key.replace("_", " ") + " %" for key in METRICS]
    header = ["rule", "against R0", *metric_names, "p", "corrected p", "states", "search ms/s"]
    return ReportTable(test_set.name, header, rows, 2)


def _build_variants_table(test_set: SetResults) -> ReportTable:
    frequencies = _compute_frequencies(test_set)
    groups = sorted({group for cells in frequencies.values() for group in cells})[:_MAX_GROUP_COLUMNS]
    rows: list[list[Cell]] = []
    for variant, cells in frequencies.items():
        texts = {group: f"{100 * fraction:.0f}% ({count})" for group, (count, fraction) in cells.items()}
        rows.append([variant.word, variant.pronunciation, *map(texts.get, groups)])
    header = ["word", "variant", *(group or "no group" for group in groups)]
    return ReportTable(f"{test_set.name}-variants", header, rows, 2)
