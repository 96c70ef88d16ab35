"""A real server on a loopback port, with real clients."""

import json
import re
import subprocess
import sys
import time
from functools import partial

import httpx
import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from corpora import SAMPLE_RATE
from decoder import Learner, Recognizer
from decoder.acoustic.neural import NeuralScorer
from decoder.runtime.errors import USER_ERRORS, DecoderError
from decoder.server import vosk
from decoder.server.access import AccessPolicy
from decoder.server.options import OPTION_PARSERS, RecognizerFactory
from decoder.server.service import Service
from tests.recordings import EXAMPLES, build_call, encode_pcm, encode_wav
from tests.server_helpers import run_server

EOF = '{"eof" : 1}'


@pytest.fixture(scope="module")
def server():
    with subprocess.Popen(
        [sys.executable, "-m", "decoder", "serve", "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as process:
        yield process.stderr.readline().removeprefix("Listening on http://").strip()
        process.terminate()
        assert process.stderr.read() == ""


@pytest.fixture(scope="module")
def service():
    return Service(RecognizerFactory(Recognizer()))


def post_recognize(server, query="", **request):
    return httpx.post(f"http://{server}/recognize{query}", trust_env=False, timeout=60, **request)


def open_socket(server, query="", **options):
    return connect(f"ws://{server}/{query}", proxy=None, **options)


def send_audio(client, samples, rate=8000):
    content = encode_pcm(soxr.resample(samples, SAMPLE_RATE, rate))
    return [client.send(content[offset : offset + 3200]) or client.recv() for offset in range(0, len(content), 3200)]


def test_default_host_is_loopback(server):
    assert server.startswith("127.0.0.1:")


def test_upload_matches_library_result(server, pin_path):
    expected = json.loads(json.dumps(Recognizer().recognize(pin_path).to_json()))
    assert post_recognize(server, content=pin_path.read_bytes()).json() == expected | {"path": "upload"}
    assert post_recognize(server, files={"audio": ("é.opus", pin_path.read_bytes())}).json() == expected | {
        "path": "é.opus"
    }
    assert not post_recognize(server, "?grammar=digits&length=7", content=pin_path.read_bytes()).json()["accepted"]
    rules = post_recognize(server, "?rules=true", content=pin_path.read_bytes()).json()["rules"]
    assert {name: result["digits"] for name, result in rules.items()} == dict.fromkeys(["R0", "R1", "R2", "R3"], "0742")


@pytest.mark.parametrize(
    ("query", "request_", "status", "cause"),
    [
        ("", {"content": b"junk" * 50}, 400, "not readable"),
        ("", {"files": {"a": (None, "text")}}, 400, "no file"),
        ("", {"content": b"junk", "headers": {"content-type": "multipart/form-data; boundary=x"}}, 400, ""),
        ("", {"content": encode_wav(np.zeros(4000 * 601, np.int16), 4000, format="FLAC")}, 400, "10 minutes"),
        (f"?grammar={__file__}", {}, 400, "there is no grammar"),
        ("?lenght=4", {}, 400, "no option 'lenght'"),
        ("?threshold=high", {}, 400, "must be a number"),
        ("", {"headers": {"origin": "https://elsewhere.example"}}, 403, "other sites"),
        ("", {"headers": {"host": "elsewhere.example"}}, 403, "other sites"),
    ],
    ids=range(9),
)
def test_bad_request_returns_status_and_cause(server, query, request_, status, cause):
    response = post_recognize(server, query, **request_)
    assert (response.status_code, cause in response.json()["error"]) == (status, True)


def test_asterisk_style_client(server):
    """Asterisk requests the subprotocol "ws", sends 8 kHz with no config, and stops at the first text."""
    with open_socket(server, subprotocols=["ws"]) as client:
        replies = send_audio(client, build_call(0.5, "pin", 1.5))
        client.send(EOF)
        assert (client.subprotocol, client.recv()) == ("ws", '{"text" : ""}')
        with pytest.raises(ConnectionClosed):
            client.recv()
    [final] = [reply for reply in replies if "partial" not in reply]
    assert '""' not in final
    assert (json.loads(final)["text"], json.loads(final)["digits"]) == ("oh seven forty two", "0742")
    assert list(json.loads(final)["result"][0]) == ["conf", "end", "start", "word"]
    assert any(re.fullmatch(r'{"partial" : ".*seven forty two", "speaking" : true}', reply) for reply in replies)


@pytest.mark.parametrize("subprotocols", [["ws"], None], ids=["asterisk", "freeswitch"])
def test_idle_socket_stays_open_and_discards_unfinished_speech(subprotocols):
    with run_server(upload_seconds=0.1) as server, open_socket(server, "?digits", subprotocols=subprotocols) as client:
        send_audio(client, build_call("amount"))
        time.sleep(1.2)
        replies = map(json.loads, send_audio(client, build_call(1, "pin", 1.5)))
        assert [reply["text"] for reply in replies if "text" in reply] == ["0742"]


@pytest.mark.parametrize(("commands", "size"), [(['{"config": {}}'], 3200), ([], 64_000)])
def test_idle_gap_discards_no_audio_of_other_clients(service, commands, size):
    session, content = vosk.VoskSession(service, {"rate": "16000"}), encode_pcm(build_call(1, "pin"))
    for message in [*commands, *(content[index : index + size] for index in range(0, len(content), size))]:
        session.handle_idle()
        session.handle_message(message)
    assert json.loads(session.handle_message(EOF))["digits"] == "0742"


def test_freeswitch_style_client_at_16_khz(server):
    """FreeSWITCH sends no config, and ignores any message that contains an empty string."""
    with open_socket(server, "?rate=16000") as client:
        replies = [
            json.loads(text) for text in send_audio(client, build_call(0.5, "pin", 1.5), 16000) if '""' not in text
        ]
    assert [reply["text"] for reply in replies if "text" in reply] == ["oh seven forty two"]


def test_digits_option_keeps_non_numeric_answer(tmp_path):
    (grammar := tmp_path / "greeting.jsgf").write_text("#JSGF V1.0; grammar g; public <g> = good morning;")
    with run_server(Recognizer(grammar=grammar)) as server, open_socket(server, "?digits") as client:
        send_audio(client, build_call("greeting"))
        client.send(EOF)
        assert json.loads(client.recv())["text"] == "good morning"


def test_config_reset_and_digits(server):
    with open_socket(server, "?digits") as client:
        client.send(json.dumps({"config": {"sample_rate": 16000, "max_alternatives": 2, "words": True}}))
        for name, command, digits in (("amount", '{"reset" : 1}', "12305"), ("pin", EOF, "0742")):
            send_audio(client, build_call(name), 16000)
            client.send(command)
            assert json.loads(client.recv())["alternatives"][0]["text"] == digits


@pytest.mark.parametrize(
    "messages", [["hello"], ['{"config": {"sample_rate": "x"}}'], ['{"config": {"sample_rate": 1}}', b"00"]]
)
def test_bad_message_returns_error_reply(server, messages):
    with open_socket(server) as client:
        for message in messages:
            client.send(message)
        reply = json.loads(client.recv())
    assert (bool(reply["error"]), reply["text"]) == (True, "")  # Jigasi fails on a message without the text.


@settings(max_examples=150)
@given(
    st.dictionaries(
        st.sampled_from(
            [*OPTION_PARSERS, "phrase_list", "timeout", "pause", "digits", "max_alternatives", "sample_rate"]
        ),
        st.recursive(
            st.sampled_from([None, True, -1, 4, 1e99, "", "4", "date", "code", "1-3", "(", "zzqx", "\ud800", "\0"]),
            lambda inner: st.lists(inner, max_size=2),
            max_leaves=3,
        ),
        max_size=3,
    )
)
def test_fuzzed_config_is_applied_or_raises_user_error(service, config):
    session = vosk.VoskSession(service, {})
    try:
        session.handle_message(json.dumps({"config": config}))
        reply = session.handle_message('{"keys": "1#"}')
    except USER_ERRORS as error:
        reply = vosk.format_error(str(error))
    assert json.loads(reply.encode()).keys() & {"text", "alternatives", "partial"}


def test_cross_origin_websocket_is_rejected(server):
    with pytest.raises(InvalidStatus, match="403"), open_socket(server, origin="https://elsewhere.example"):
        pass


def test_allowed_origin_is_accepted(pin_path):
    allowed_origin, other_origin = "https://shop.example", "https://shop.example.net"
    with run_server(access=AccessPolicy.from_host("127.0.0.1", ["HTTPS://Shop.example:443/pay"])) as server:
        for headers in ({"origin": allowed_origin}, {"origin": allowed_origin, "host": "shop.example"}):
            response = post_recognize(server, content=pin_path.read_bytes(), headers=headers)
            assert (response.json()["digits"], response.headers["access-control-allow-origin"]) == (
                "0742",
                allowed_origin,
            )
        assert post_recognize(server, headers={"origin": other_origin}).status_code == 403
        with open_socket(server, origin=allowed_origin) as client:
            assert send_audio(client, build_call(0.1))
    for invalid_origin in ("*", "shop.example", "https://*.example", "https://shop.example:port"):
        with pytest.raises(DecoderError, match="one site's address"):
            AccessPolicy.from_host("127.0.0.1", [invalid_origin])


def test_connection_upload_and_duration_limits():
    with run_server(connections=1, upload_bytes=1000, stream_seconds=2) as server:
        assert post_recognize(server, content=bytes(1001)).status_code == 413
        assert post_recognize(server, content=iter([bytes(600)] * 2)).status_code == 413
        with open_socket(server) as first:
            send_audio(first, build_call(0.1))
            with open_socket(server) as second:
                assert "limit of 1 connections" in second.recv()
            assert post_recognize(server).status_code == 503
            assert "longer than the limit" in first.recv()
        with open_socket(server) as third:
            third.send(bytes(40000))
            assert "longer than the limit" in third.recv()


def test_request_selects_grammar_and_constraints(tmp_path):
    (accounts := tmp_path / "Accounts.txt").write_text("5816\n1234\n")
    pin_audio, date_audio = ((EXAMPLES / f"{name}.opus").read_bytes() for name in ("pin", "date"))
    with run_server(Recognizer(length=5), offered=[accounts]) as server:

        def get_answer(query, **request):
            result = post_recognize(server, query, **request or {"content": pin_audio}).json()
            return result["answer"] or result["reason"] or result["error"]

        assert get_answer("") == get_answer("?grammar=digits") == "too-short"
        assert (
            get_answer("?length=") == get_answer("?grammar=accounts") == get_answer("?length=4&speaker=new") == "5816"
        )
        assert get_answer("?length=4&values=1234,9999") == "not-allowed"
        assert get_answer("?length=4", files={"file": pin_audio}, data={"values": "1234\n9999"}) == "not-allowed"
        assert get_answer("?grammar=date&locale=en-GB", content=date_audio) == "1984-03-03"
        assert "there is no grammar" in get_answer(f"?grammar={accounts}")


def test_rule_details_score_the_audio_once(pin_path, monkeypatch):
    recognizer, embedded_lengths, embed = Recognizer(scorer="medium"), [], NeuralScorer.embed
    monkeypatch.setattr(NeuralScorer, "embed", lambda self, mel: embedded_lengths.append(len(mel)) or embed(self, mel))
    with run_server(recognizer) as server:
        result = post_recognize(server, "?rules&reject=no", content=pin_path.read_bytes()).json()
    assert (len(embedded_lengths), len(result["rules"])) == (1, 4)
    assert sum(entry["probability"] for entry in result["variants"]["seven"]) == pytest.approx(1, abs=0.01)


def test_config_changes_grammar_on_open_socket(server):
    def get_final_replies(config, *parts):
        client.send(json.dumps({"config": config}))
        return [reply for reply in map(json.loads, send_audio(client, build_call(*parts))) if "text" in reply]

    with open_socket(server, "?digits&refusals&length=5") as client:
        assert [(reply["text"], reply["reason"]) for reply in get_final_replies({}, "page/pin", 3.5)] == [
            ("no-match", "too-short")
        ]
        assert [reply["text"] for reply in get_final_replies({"grammar": "amount"}, "page/amount", 1.5)] == ["18.40"]
        phrases = {"phrase_list": ["good morning", "good night", "[unk]"], "timeout": 1}
        assert [reply["text"] for reply in get_final_replies(phrases, "greeting", 2.2)] == ["good morning", "no-input"]
        assert [reply["status"] for reply in get_final_replies({"timeout": None}, "page/pin", 3)] == ["no-match"]
        client.send('{"config": {"length": 3}}')
        replies = [client.send(json.dumps({"keys": keys})) or json.loads(client.recv()) for keys in ("12", "3")]
        assert replies[0] == {"partial": "12", "speaking": True}
        assert (replies[1]["text"], replies[1]["mode"]) == ("123", "keys")


def test_utterances_in_one_message_are_merged_or_rejected(server):
    for query, expected in (("", "581612305"), ("&length=4-5", "")):
        with open_socket(server, f"?digits&rate=16000{query}") as client:
            client.send(encode_pcm(build_call("page/pin", 2, "amount", 2)))
            assert json.loads(client.recv())["text"] == expected


def test_learning_is_disabled_by_default(server):
    for method, path in (("POST", "learn"), ("DELETE", "learn/2"), ("DELETE", "learn"), ("POST", "teach")):
        response = httpx.request(method, f"http://{server}/{path}", trust_env=False)
        assert (response.status_code, "--learn" in response.json()["error"]) == (403, True)


def test_a_confirmed_answer_is_learned_undone_and_forgotten(tmp_path):
    learner, pin_audio = Learner(tmp_path / "lexicon.db"), (EXAMPLES / "pin.opus").read_bytes()
    with (
        run_server(learner.recognizer, AccessPolicy(is_local=False), allow_learning=True) as server,
        httpx.Client(base_url=f"http://{server}", trust_env=False, timeout=60) as client,
    ):
        confirm = partial(client.post, "/learn?answer=5816&speaker=ann", content=pin_audio)
        for site in ({"origin": "https://else.example"}, {"origin": "http://else.example", "host": "else.example"}):
            assert confirm(headers=site).status_code == 403
        assert "does not sound like" in client.post("/learn?answer=2277&speaker=ann", content=pin_audio).json()["error"]
        assert learner.store.has_speaker_and_group("ann", None) == (False, False)

        update = confirm().json()
        assert any(entry["probability"] > entry["before"] for word in update["variants"].values() for entry in word)
        assert (learner.store.has_speaker_and_group("ann", None), confirm().json()["run"]) == ((True, False), None)
        assert client.delete(f"/learn/{update['run']}").json() == {"undone": update["run"]}
        assert learner.store.has_speaker_and_group("ann", None) == (False, False)
        assert confirm().json()["run"]
        assert client.delete("/learn?speaker=ann").status_code == 200
        assert learner.store.has_speaker_and_group("ann", None) == (False, False)
