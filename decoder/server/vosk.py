"""vosk-server's protocol: one reply to each message of audio, `keys`, `eof` or `reset`, and none to `config`."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from decoder.recognition.result import Alternative, Result, build_list_result
from decoder.recognition.streaming.stream import STREAM_NAME, Stream, validate_timing
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from decoder.server.options import GRAMMAR_OPTIONS, OPTION_PARSERS, check_option_names, parse_flag, parse_number
from decoder.server.rule_details import build_rule_details
from decoder.server.service import Service

_SESSION_OPTIONS = (*OPTION_PARSERS, "pause", "timeout", "digits", "refusals", "rules")
_VOSK_OPTIONS = ("sample_rate", "max_alternatives", "phrase_list", "words", "model")
_TELEPHONE_RATE = 8000
"""The default sample rate in Hz, because Asterisk's and FreeSWITCH's clients send no `config`."""
_MAX_PBX_MESSAGE_BYTES = 4096
"""Asterisk and FreeSWITCH send a message as soon as they have buffered 3,200 bytes."""
_UNKNOWN_PHRASE = "[unk]"
"""In Vosk's `phrase_list` it admits out-of-grammar speech, which every grammar here does anyway."""


class VoskSession:
    """The protocol state of one WebSocket connection.

    Attributes:
        is_closed: Whether the client has sent `eof`.
    """

    def __init__(self, service: Service, query: Mapping[str, str]) -> None:
        check_option_names(query, *_SESSION_OPTIONS, "rate", "token")
        self._service, self._factory = service, service.get_factory(query)
        self._options: dict[str, Any] = {}
        self._rate, self._max_alternatives = parse_number(query.get("rate", _TELEPHONE_RATE), "rate"), 0
        self._stream: Stream | None = None
        self._audio_seconds = 0.0
        self._discard_next_chunk = self._has_sent_text = self.is_closed = False
        self._apply_options(query)

    def handle_message(self, message: bytes | str) -> str | None:
        """Process 16-bit PCM audio or a JSON command, and return the JSON reply; None for `config`.

        Raises:
            DecoderError: The command is malformed, or the stream exceeds its duration limit.
        """
        reply = self._handle_audio(message) if isinstance(message, bytes) else self._handle_command(message)
        return None if reply is None else _serialize_reply(reply)

    def handle_idle(self) -> None:
        """End the dialogue turn after the client was idle, which is how Asterisk and FreeSWITCH separate turns.

        They send audio only during a turn, and never announce one. So their unfinished utterance is discarded, with
        their next message, which begins with stale audio. A client that sends commands can send `reset` instead.
        """
        if self._stream:
            self._stream.end_turn()
            self._discard_next_chunk = not self._has_sent_text

    def _handle_audio(self, chunk: bytes) -> dict[str, Any]:
        stream = self._get_stream()
        self._audio_seconds += len(chunk) / 2 / self._rate
        if self._audio_seconds > self._service.limits.stream_seconds:
            raise DecoderError(self._service.limits.stream_limit_message)
        results = stream.feed(chunk)
        if self._discard_next_chunk and len(chunk) <= _MAX_PBX_MESSAGE_BYTES:
            stream.finish()
            self._apply_options({})
            results = []
        self._discard_next_chunk = False
        return self._build_reply(results)

    def _handle_command(self, text: str) -> dict[str, Any] | None:
        self._has_sent_text, self._discard_next_chunk = True, False
        try:
            command = json.loads(text)
        except ValueError, RecursionError:
            command = None
        if not isinstance(command, dict) or not command.keys() & {"config", "keys", "eof", "reset"}:
            raise DecoderError("a text message must be a JSON object with config, keys, eof or reset; audio is binary")
        if len(command) > 1 or not isinstance(command.get("config", {}), dict):
            raise DecoderError('a text message must contain one command, and options go inside {"config" : {...}}')
        if "config" in command:
            self._configure(command["config"])
            return None
        if "keys" in command:
            return self._build_reply(self._get_stream().press(str(command["keys"])))
        self.is_closed = "eof" in command
        return self._build_final_reply(self._stream.finish() if self._stream else [])

    def _configure(self, config: dict[str, Any]) -> None:
        """Apply `config`. Any grammar option clears all earlier ones. Vosk's `words` and `model` have no effect."""
        check_option_names(config, *_SESSION_OPTIONS, *_VOSK_OPTIONS)
        rate = parse_number(config.get("sample_rate", self._rate), "sample_rate")
        if self._stream and rate != self._rate:
            raise DecoderError("the sample rate cannot change once audio has been sent")
        self._rate = rate
        max_alternatives = config.get("max_alternatives", self._max_alternatives)
        self._max_alternatives = int(parse_number(max_alternatives, "max_alternatives"))
        grammar_keys = {*GRAMMAR_OPTIONS, "phrase_list"}
        if any(config[name] != [] for name in config.keys() & grammar_keys):
            self._options = {name: value for name, value in self._options.items() if name not in grammar_keys}
        self._apply_options(config)

    def _apply_options(self, updates: Mapping[str, Any]) -> None:
        options = self._options = {**self._options, **updates}
        phrases = options.get("phrase_list") or []
        if not isinstance(phrases, list) or not all(isinstance(phrase, str) for phrase in phrases):
            raise DecoderError("phrase_list must be a list of strings")
        if set(phrases) == {_UNKNOWN_PHRASE}:
            raise DecoderError(f"phrase_list must contain a phrase other than {_UNKNOWN_PHRASE}")
        phrases = [phrase for phrase in phrases if phrase != _UNKNOWN_PHRASE]
        self._recognizer = self._factory.build_recognizer(options, phrases)
        self._as_digits, self._report_refusals, self._with_rules = (
            parse_flag(options.get(name, False)) for name in ("digits", "refusals", "rules")
        )
        self._pause = parse_number(options.get("pause", defaults.PAUSE), "pause")
        self._timeout = None if options.get("timeout") in (None, "") else parse_number(options["timeout"], "timeout")
        validate_timing(self._pause, self._timeout)
        if self._stream:
            self._stream.ask(self._recognizer, pause=self._pause, timeout=self._timeout)

    def _get_stream(self) -> Stream:
        if self._stream is None:
            self._stream = Stream(self._recognizer.build_context, self._rate, pause=self._pause, timeout=self._timeout)
        return self._stream

    def _build_reply(self, results: Sequence[Result]) -> dict[str, Any]:
        if results:
            return self._build_final_reply(results)
        stream, language = self._get_stream(), self._recognizer.snapshot.model.language
        text = stream.partial
        if self._as_digits and text and not text[0].isdigit():
            text = language.extract_digits(text) or text
        return {"partial": text} | ({"speaking": True} if stream.speaking else {})

    def _build_final_reply(self, results: Sequence[Result]) -> dict[str, Any]:
        result = self._merge_results(results)
        words = [
            {"conf": word.confidence, "end": word.end, "start": word.start, "word": word.word} for word in result.words
        ]
        reply: dict[str, Any] = {"result": words} if words and result.accepted else {}
        refusal_text = result.status if self._report_refusals else ""
        reply["text"] = self._format_text(result, result.field) if result.accepted else refusal_text
        if self._max_alternatives:
            nbest = [{"confidence": result.confidence, **reply}]
            for alternative in result.alternatives[: self._max_alternatives - 1] if result.accepted else ():
                text = self._format_text(alternative, result.field)
                nbest.append({"confidence": alternative.confidence, "text": text})
            reply = {"alternatives": nbest}
        # FreeSWITCH interprets any empty string in the message as no speech, so empty fields are omitted.
        fields = {name: getattr(result, name) for name in ("digits", "answer", "confidence", "parts", "reason")}
        reply |= {name: value for name, value in fields.items() if value}
        reply |= {"status": result.status, "mode": result.mode} if results else {}
        if self._with_rules:
            segments = self._stream.segments if self._stream and len(results) == 1 else []
            reply |= {"details": result.to_json(), **build_rule_details(self._recognizer, segments, result)}
        return reply

    def _merge_results(self, results: Sequence[Result]) -> Result:
        """Merge the results of one message: a large chunk may end several utterances, but gets only one reply."""
        candidates = [result for result in results if result.accepted or result.reason not in (None, "other-speech")]
        if len(candidates) < 2:
            return (candidates or [result for result in results if result.reason] or [Result(STREAM_NAME)])[-1]
        reason = next((result.reason for result in candidates if result.reason), None)
        if not self._recognizer.build_context().grammar.is_list:
            if reason is None and len({result.answer for result in candidates}) == 1:
                return candidates[-1]
            reason = "several-answers"
        numbers, words, refused = (
            [item for result in candidates for item in getattr(result, name)]
            for name in ("numbers", "words", "refused")
        )
        confidence = math.prod(result.confidence for result in candidates)
        return build_list_result(STREAM_NAME, numbers, words, refused, reason=reason, confidence=confidence)

    def _format_text(self, hypothesis: Result | Alternative, field: str | None) -> str:
        digits = hypothesis.answer if field else hypothesis.digits or hypothesis.answer
        return (self._as_digits and digits) or hypothesis.text


def format_error(reason: str) -> str:
    """Return an error reply. It has an empty `text`, which Jigasi reads from every message without `partial`."""
    return _serialize_reply({"error": reason, "text": ""})


def _serialize_reply(reply: dict[str, Any]) -> str:
    """Serialise with vosk-server's spacing, because some clients match substrings instead of parsing the JSON."""
    return json.dumps(reply, ensure_ascii=False, separators=(", ", " : "))
