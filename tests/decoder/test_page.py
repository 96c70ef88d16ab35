"""The server's page in a real browser, whose microphone plays a recording in a loop."""

import os
import shutil

import pytest

from decoder import Learner
from tests.recordings import EXAMPLES, build_call, encode_wav
from tests.server_helpers import TOKEN, run_server

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")]
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)
WATCH_MICROPHONE = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
window.tracks = [];
navigator.mediaDevices.getUserMedia = (constraints) =>
  open(constraints).then((stream) => (tracks.push(...stream.getTracks()), stream));
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from playwright.sync_api import sync_playwright

    microphone = tmp_path_factory.mktemp("page") / "microphone.wav"
    microphone.write_bytes(encode_wav(build_call(0.6, "page/amount", 3)))
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--disable-background-networking"]
    flags += [f"--use-file-for-fake-audio-capture={microphone}", "--disable-component-update"]
    with sync_playwright() as playwright:
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags, chromium_sandbox=not as_root)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.add_init_script(WATCH_MICROPHONE)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    yield page
    page.close()
    assert not errors


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def get_microphone_states(page):
    return page.evaluate("tracks.map((track) => track.readyState)")


def fits_viewport(page, directory, name):
    """Save screenshots at desktop and phone widths, and return whether the page fits the phone's width."""
    for width in (1100, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.screenshot(path=directory / f"{name}-{width}.png", full_page=True, animations="disabled")
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_recognition_from_microphone_upload_and_examples(page, tmp_path):
    answer, status = page.locator("#answer"), page.locator("#status")
    with run_server() as server:
        page.goto(f"http://{server}")
        page.get_by_label("Amount").check()
        expect(page.locator("#hint")).to_contain_text("eighteen pounds forty")
        page.locator("#speak").focus()
        page.keyboard.press("Enter")
        expect(answer).to_have_text("18.40")
        expect(page.locator("#speak")).to_be_focused()
        expect(page.locator("#speak")).to_have_text("Speak")
        assert get_microphone_states(page) == ["ended"]
        expect(page.locator("#rules tr")).to_contain_text(["R0", "R1", "R2", "R3"])
        expect(page.locator(".variant.highlighted").first).to_contain_text("EY T")
        click_button(page, "Hear eighteen")
        assert fits_viewport(page, tmp_path, "answer")

        page.get_by_label("PIN").check()
        page.get_by_label("Digits").fill("6")
        upload = {"name": "<b>pin.opus", "mimeType": "audio/ogg", "buffer": (EXAMPLES / "pin.opus").read_bytes()}
        page.set_input_files("#file", upload)
        expect(answer).to_have_text("Too short")
        expect(page.locator("#source")).to_have_text("PIN, from <b>pin.opus")
        assert fits_viewport(page, tmp_path, "refusal")
        page.locator("#attempts button").last.click()
        expect(answer).to_have_text("18.40")

        dropped = page.evaluate_handle(
            "const data = new DataTransfer(); data.items.add(new File(['x'], 'a.txt')); data"
        )
        page.dispatch_event("body", "drop", {"dataTransfer": dropped})
        expect(status).to_contain_text("a.txt: not readable as audio")
        expect(answer).to_be_hidden()

        expected = {"Number": "12305", "PIN": "5816", "Card": "4539148803436467", "Amount": "18.40", "Time": "18:30"}
        expected |= {
            "Date": "1984-03-03",
            "Expiry": "2029-04",
            "Phone": "4155550136",
            "Code": "BK47",
            "Yes or no": "yes",
        }
        for question, expected_answer in expected.items():
            page.get_by_label(question, exact=True).check()
            click_button(page, "Try the example")
            expect(answer).to_have_text(expected_answer)
        expect(page.locator("#attempts li")).to_have_count(6)
    click_button(page, "Speak")
    expect(status).to_contain_text("does not answer")
    expect(answer).to_be_hidden()
    assert get_microphone_states(page) == ["ended"] * 2


def test_correcting_a_result_and_teaching_a_word(page, tmp_path):
    learner = Learner(tmp_path / "lexicon.db")
    with run_server(learner.recognizer, allow_learning=True) as server:
        page.goto(f"http://{server}/?token={TOKEN}")
        expect(page.get_by_label("Speaker")).to_be_visible()
        click_button(page, "Try the example")
        expect(page.get_by_label("What was said")).to_have_value("12305")
        page.get_by_label("By whom").fill("ann")
        click_button(page, "Learn from this")
        expect(page.locator("#probability-changes")).to_contain_text("→")
        assert learner.store.has_speaker_and_group("ann", None)[0]
        assert fits_viewport(page, tmp_path, "learning")
        click_button(page, "Undo")
        expect(page.locator("#learned")).to_have_text("Undone.")
        assert not learner.store.has_speaker_and_group("ann", None)[0]

        page.get_by_label("Name").fill("bob")
        click_button(page, "Enrol")
        expect(page.locator("#enrolling")).to_contain_text("does not sound like")  # The microphone says an amount.

        page.get_by_label("Word", exact=True).fill("fare")
        page.get_by_label("Stands for").fill("7")
        click_button(page, "Teach")
        expect(page.locator("#teaching")).to_contain_text("Taught as")
        page.get_by_label("Taught words").check()
        click_button(page, "Speak")
        expect(page.locator("#answer")).to_have_text("7")
        assert set(get_microphone_states(page)) == {"ended"}
