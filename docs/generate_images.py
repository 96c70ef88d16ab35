"""Write the pictures in docs/images from the shipped clips.

It needs the extra `test`, and Chromium and Graphviz's `dot` on the PATH.
Usage: python docs/generate_images.py
"""

import io
import math
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from decoder import Recognizer, compare
from decoder.output.plot import PRIMARY_COLOR, plot_decoding
from decoder.recognition.demo import DEMO_MANIFEST

IMAGE_DIRECTORY = Path(__file__).parent / "images"
TUTORIAL_DIRECTORY = Path(__file__).parents[1] / "examples" / "tutorial"
PALETTE_SIZE = 192
PAGE_WIDTH = 900
MARGIN = 8


def save_png(content: bytes, name: str) -> None:
    """Save an image with a reduced palette, to keep the file small."""
    image = Image.open(io.BytesIO(content)).convert("RGB")
    image.quantize(PALETTE_SIZE, Image.Quantize.MAXCOVERAGE).save(IMAGE_DIRECTORY / name, optimize=True)


def draw_decoding(work_directory: Path) -> None:
    """Draw a clip's spectrogram and lattice, as `soundscheme lattice` does."""
    path = work_directory / "lattice.png"
    plot_decoding(Recognizer().decode(DEMO_MANIFEST.with_name("pin.opus")), path)
    save_png(path.read_bytes(), path.name)


def draw_tutorial_lattice() -> None:
    """Draw the tutorial's lattice, with each arc's word, variant and acoustic likelihood."""
    lattice_text = (TUTORIAL_DIRECTORY / "354.slf").read_text(encoding="utf-8")
    arcs = re.findall(r"S=(\d+) E=(\d+) W=(\w+) d=:(\S+): a=(\S+)", lattice_text)
    edges = [
        f'{source} -> {target} [label="{word} /{phones.replace(":", " ")}/ {math.exp(float(score)):.0f}"]'
        for source, target, word, phones, score in arcs
    ]
    style = f'[fontname="sans-serif" fontsize=12 color="{PRIMARY_COLOR}"]'
    lines = [
        "digraph { rankdir=LR pad=0.1 nodesep=0.45",
        f"node [shape=circle] {style}",
        f"edge {style}",
        "3 [peripheries=2]",
        *edges,
        "}",
    ]
    output_path = IMAGE_DIRECTORY / "tutorial-lattice.svg"
    subprocess.run(["dot", "-Tsvg", "-o", output_path], input="\n".join(lines), text=True, check=True)


def capture_region(page: Page, top: float, bottom: float, name: str) -> None:
    """Save the full width of `page` between two document coordinates, in pixels."""
    page.set_viewport_size({"width": PAGE_WIDTH, "height": math.ceil(bottom) + MARGIN})
    clip = {"x": 0, "y": max(top - MARGIN, 0), "width": PAGE_WIDTH, "height": bottom - top + 2 * MARGIN}
    save_png(page.screenshot(clip=clip, animations="disabled"), name)


def capture_report(page: Page, work_directory: Path) -> None:
    """Capture the error rates in the tutorial's report, and one recording on which the rules disagree."""
    compare([TUTORIAL_DIRECTORY / "clips.tsv"], work_directory / "report", scorers=["gmm"])
    page.goto((work_directory / "report" / "report.html").as_uri())
    disagreement = page.locator(".disagreement").last.bounding_box()
    top, bottom = (
        locator.bounding_box()["y"] for locator in (page.locator("h2").nth(1), page.locator("details").first)
    )
    capture_region(page, disagreement["y"], disagreement["y"] + disagreement["height"], "report-disagreement.png")
    capture_region(page, top + MARGIN + 2, bottom - MARGIN, "report.png")


def capture_server_page(page: Page) -> None:
    """Start a server on a free loopback port, and capture its page with the result of an example."""
    with subprocess.Popen(["soundscheme", "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            page.goto(re.search(r"http://\S+", server.stderr.readline())[0])
            page.get_by_label("Amount").check()
            page.get_by_role("button", name="Try the example").click()
            expect(page.locator("#answer")).to_have_text("18.40", timeout=60_000)
            box = page.locator("#outcome").bounding_box()
            capture_region(page, 0, box["y"] + box["height"], "page.png")
        finally:
            server.terminate()


if __name__ == "__main__":
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        draw_decoding(Path(directory))
        draw_tutorial_lattice()
        # Chromium's sandbox does not start as root.
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        # The report lays out only the visible recordings, so the viewport is taller than the document.
        viewport = {"width": PAGE_WIDTH, "height": 4000}
        capture_report(browser.new_page(viewport=viewport), Path(directory))
        capture_server_page(browser.new_page(viewport=viewport))
