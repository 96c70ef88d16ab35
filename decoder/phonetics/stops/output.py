"""Output of measured stops as table rows, TextGrid tiers and plots."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from corpora import Audio
from corpora.audio import SAMPLE_RATE
from corpora.labels import Label
from decoder.features.auditory import CHANNEL_FREQUENCIES, FRAME_SHIFT, HOP_SAMPLES, at_level, cochleagram
from decoder.output.plot import PRIMARY_COLOR, create_figure, save_figure
from decoder.phonetics.stops.classifiers import StopClassifiers
from decoder.phonetics.stops.measures import FORMAT_1_MEASURE_COUNT, Measures
from decoder.phonetics.stops.tokens import Stop
from decoder.phonetics.symbols import STOPS

_TOKEN_COLUMNS = ("path", "speaker", "label", "before", "after", "closure", "release", "onset")
_DECISION_COLUMNS = ("by_rules", "by_learned", "by_network", "by_joined", "voicing_rule", "place_rule")
COLUMNS = (
    *_TOKEN_COLUMNS,
    *Measures._fields[:FORMAT_1_MEASURE_COUNT],
    *_DECISION_COLUMNS,
    *Measures._fields[FORMAT_1_MEASURE_COUNT:],
)
_PLOT_MARGIN_SECONDS = 0.12


def build_stop_rows(stops: Sequence[Stop], classifiers: StopClassifiers) -> list[dict[str, str | float]]:
    """Return one table row, keyed by `COLUMNS`, for each stop."""
    if not stops:
        return []
    predictions, reasons = classifiers.classify(stops), classifiers.rules.explain([stop.measures for stop in stops])
    rows = []
    for index, stop in enumerate(stops):
        measures = [round(value, 3) + 0.0 for value in stop.measures]
        cells = [stop.path, stop.speaker, stop.phone, stop.before, stop.after, stop.closure, stop.release, stop.onset]
        phones = [STOPS[labels[index]] for labels in predictions.values()]
        cells += [*measures[:FORMAT_1_MEASURE_COUNT], *phones, *reasons[index]]
        rows.append(dict(zip(COLUMNS, [*cells, *measures[FORMAT_1_MEASURE_COUNT:]], strict=True)))
    return rows  # type: ignore[return-value]


def build_stop_tiers(stops: Sequence[Stop], classifiers: StopClassifiers) -> dict[str, list[Label]]:
    """Return TextGrid tiers by name. Where two stops overlap, the earlier one is truncated."""
    tiers: dict[str, list[Label]] = {"stops": [], "phases": [], "rules": [], "joined": []}
    ordered = sorted(stops, key=lambda stop: stop.closure)
    limits = [stop.closure for stop in ordered[1:]] + [np.inf]
    for stop, row, limit in zip(ordered, build_stop_rows(ordered, classifiers), limits, strict=False):
        start, release, end = stop.closure, min(stop.release, limit), min(stop.onset, limit)
        tiers["stops"].append(Label(start, end, stop.phone))
        tiers["phases"] += [Label(start, release, "closure"), Label(release, end, f"VOT {stop.measures.vot_ms:.0f} ms")]
        tiers["rules"].append(Label(start, end, f"{row['by_rules']} ({row['voicing_rule']}; {row['place_rule']})"))
        tiers["joined"].append(Label(start, end, str(row["by_joined"])))
    return tiers


def draw_stop(stop: Stop, audio: Audio, classifiers: StopClassifiers, path: Path) -> None:
    """Plot the waveform, mean rate and ALSD around `stop` to `path`, with its landmarks and the rules that fired."""
    figure = create_figure(path, (9, 7.5))
    start_frame = max(0, round((stop.closure - _PLOT_MARGIN_SECONDS - audio.offset) / FRAME_SHIFT))
    end_frame = round((stop.onset + _PLOT_MARGIN_SECONDS - audio.offset) / FRAME_SHIFT)
    samples = at_level(audio.samples)[start_frame * HOP_SAMPLES : end_frame * HOP_SAMPLES]
    start = audio.offset + start_frame * FRAME_SHIFT
    end, response = start + len(samples) / SAMPLE_RATE, cochleagram(samples)
    wave, *panels = figure.subplots(3, sharex=True, height_ratios=[1, 2, 2])
    wave.plot(np.linspace(start, end, len(samples)), samples, color="0.2", linewidth=0.5)
    wave.set_yticks([])
    kilohertz, channels = [0.3, 0.5, 1, 2, 3, 5], np.arange(len(CHANNEL_FREQUENCIES))
    for panel, name, output in zip(panels, ("mean rate", "ALSD"), (np.sqrt(response.rate), response.alsd), strict=True):
        panel.imshow(output.T, "Greys", origin="lower", aspect="auto", extent=(start, end, -0.5, len(channels) - 0.5))
        panel.set_yticks(np.interp(kilohertz, CHANNEL_FREQUENCIES / 1000, channels), list(map(str, kilohertz)))
        panel.set_ylabel(f"{name}, kHz")
    landmarks = {"closure": stop.closure, "release": stop.release, "onset": stop.onset}
    for line, (name, time) in enumerate(landmarks.items()):
        for panel in (wave, *panels):
            panel.axvline(time, color=PRIMARY_COLOR, linewidth=1)
        wave.text(
            time, 0.97 - 0.14 * line, f" {name}", color=PRIMARY_COLOR, va="top", transform=wave.get_xaxis_transform()
        )
    for name, time, hertz in (("BF", stop.release, stop.measures.bf), ("VF2", stop.onset, stop.measures.vf2)):
        if hertz:
            point = time + 0.005, np.interp(hertz, CHANNEL_FREQUENCIES, channels)
            panels[1].plot(*point, "o", color="#d55e00")
            panels[1].annotate(name, point, (5, 5), textcoords="offset points", color="#d55e00", weight="bold")
    panels[1].set_xlabel("seconds")
    [row] = build_stop_rows([stop], classifiers)
    title = f"{Path(stop.path).name}: {stop.phone}, by the rules {row['by_rules']}, joined {row['by_joined']}"
    wave.set_title(f"{title}\n{row['voicing_rule']}\n{row['place_rule']}", size=10, parse_math=False)
    save_figure(figure, path)
