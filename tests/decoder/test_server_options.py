"""The server applies or rejects every option that a client gives."""

import json

import httpx
import pytest

from decoder import Recognizer
from decoder.runtime.errors import USER_ERRORS
from decoder.server.options import RecognizerFactory
from decoder.server.service import Service
from decoder.server.vosk import VoskSession
from tests.server_helpers import run_server


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"config": {"values": []}}, "values is empty"),
        ({"config": {"values": [""]}}, "values is empty"),
        ({"config": {"lenght": 4}}, "no option 'lenght'"),
        ({"config": {"rate": 16000}}, "no option 'rate'"),
        ({"config": {"phrase_list": ["[unk]"]}}, "must contain a phrase"),
        ({"config": "length=4"}, "options go inside"),
        ({"config": {}, "length": 4}, "options go inside"),
    ],
)
def test_invalid_config_raises_error(message, cause):
    with pytest.raises(USER_ERRORS, match=cause):
        VoskSession(Service(RecognizerFactory(Recognizer())), {}).handle_message(json.dumps(message))


def test_form_and_query_options_are_equivalent(pin_path):
    with run_server() as address, httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as client:
        replies = []
        for options in ({"lenght": "4"}, {"channel": "1"}, {"rules": "true"}):
            replies.append(client.post("/recognize", files={"file": pin_path.read_bytes()}, data=options).json())
            assert (
                client.post("/recognize", files={"file": pin_path.read_bytes()}, params=options).json() == replies[-1]
            )
    assert "no option 'lenght'" in replies[0]["error"]
    assert "channel" in replies[1]["error"]
    assert replies[2]["rules"]["R0"]["digits"] == "0742"
