"""A bill-payment line: account, amount, date and confirmation, by voice or by keys, with retries.

    python examples/bill_payment.py [PORT]

Asterisk hands it each call over AudioSocket; extensions.conf is the dialplan. espeak-ng speaks the prompts.
"""

import contextlib
import socketserver
import struct
import subprocess
import sys

import soxr

from corpora import SAMPLE_RATE, read_audio
from decoder import Recognizer
from decoder.recognition.streaming import warm_up

RATE = 8000
MAX_ATTEMPTS = 3
NO_INPUT_TIMEOUT = 5.0  # Seconds after the end of a prompt.

# AudioSocket's message types.
HANGUP = 0x00
DTMF = 0x03
AUDIO = 0x10
HEADER = struct.Struct(">BH")  # A message's type and its payload length.

ACCOUNT = Recognizer(length=4)
AMOUNT = ACCOUNT.with_options(grammar="amount", length=None, range="1-5000")
DATE = ACCOUNT.with_options(grammar="date", length=None, locale="en-GB")
YES_OR_NO = ACCOUNT.with_options(grammar="yesno", length=None)
RETRY_PROMPTS = {
    "no-input": "I did not hear anything.",
    "too-short": "That was too short.",
    "too-long": "That was too long.",
    "not-allowed": "That is not possible.",
}


class NoAnswerError(Exception):
    """The caller gave no valid answer in `MAX_ATTEMPTS` attempts."""


def run_dialog(call: Call) -> None:
    """Collect and confirm one payment."""
    account = call.collect_answer("What is your four digit account number?", ACCOUNT)
    for _ in range(MAX_ATTEMPTS):
        amount = call.collect_answer("How much would you like to pay?", AMOUNT)
        date = call.collect_answer("What is your date of birth? Please include the year in full.", DATE)
        confirmation = f"Pay {amount} from account {' '.join(account)}? Say yes or no, or press 1 or 2."
        if call.collect_answer(confirmation, YES_OR_NO) == "yes":
            print(f"account {account}, born {date}, pays {amount}", flush=True)
            return call.play_prompt("Thank you. Goodbye.")
    raise NoAnswerError


class Call(socketserver.StreamRequestHandler):
    """One AudioSocket connection. `prompt` holds the 16-bit samples that are still to be played."""

    def handle(self) -> None:
        """Run the dialog, and hang up."""
        self.stream, self.prompt = ACCOUNT.stream(RATE), b""
        with contextlib.suppress(ConnectionError):
            try:
                run_dialog(self)
            except NoAnswerError:
                self.play_prompt("Sorry, I cannot help you. Goodbye.")
            self.wfile.write(HEADER.pack(HANGUP, 0))
            self.rfile.read()  # Wait for Asterisk to close, so that it receives the whole final prompt.

    def collect_answer(self, question: str, recognizer: Recognizer) -> str:
        """Play `question` and return the answer, with retries. Speech or a key interrupts the prompt (barge-in)."""
        retry_prompt = ""
        for _ in range(MAX_ATTEMPTS):
            self.prompt = synthesize_prompt(f"{retry_prompt} {question}")
            self.stream.ask(recognizer, timeout=len(self.prompt) / 2 / RATE + NO_INPUT_TIMEOUT)
            results = []
            while not results:
                message_type, content = self.exchange_message()
                results = self.stream.press(content.decode()) if message_type == DTMF else self.stream.feed(content)
                if self.stream.speaking:
                    self.prompt = b""
            result = results[0]
            if result.accepted and "?" not in result.answer:
                return result.answer
            retry_prompt = RETRY_PROMPTS.get(result.reason or result.status, "Sorry, I did not get that.")
        raise NoAnswerError

    def play_prompt(self, text: str) -> None:
        """Play `text` to its end, ignoring the caller's input."""
        self.prompt = synthesize_prompt(text)
        while self.prompt:
            self.exchange_message()

    def exchange_message(self) -> tuple[int, bytes]:
        """Return the next DTMF or audio message. Send as much of the prompt as audio came in, which paces playback."""
        message_type = None
        while message_type not in (DTMF, AUDIO):
            if len(header := self.rfile.read(HEADER.size)) < HEADER.size or header[0] == HANGUP:
                raise ConnectionError("the caller hung up")
            message_type, length = HEADER.unpack(header)
            content = self.rfile.read(length)
        if message_type == AUDIO and self.prompt:
            self.wfile.write(HEADER.pack(AUDIO, length) + self.prompt[:length].ljust(length, b"\0"))
            self.prompt = self.prompt[length:]
        return message_type, content


def synthesize_prompt(text: str) -> bytes:
    """Return `text` as speech, in 16-bit little-endian samples at `RATE`."""
    wav = subprocess.run(["espeak-ng", "--stdout"], input=text.encode(), capture_output=True, check=True).stdout
    return (soxr.resample(read_audio(wav).samples, SAMPLE_RATE, RATE) * 16384).astype("<i2").tobytes()


class Server(socketserver.ThreadingTCPServer):
    """Serves each call on its own thread."""

    allow_reuse_address = daemon_threads = True


if __name__ == "__main__":
    warm_up(ACCOUNT)
    with Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9092), Call) as server:
        print(f"Listening on port {server.server_address[1]}", flush=True)
        server.serve_forever()
