"""Without the token, no reply depends on what was learned from speakers. No client is told the server's paths."""

import json
from contextlib import contextmanager, suppress

import httpx
import pytest
import sqlalchemy as sa
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from corpora import SAMPLE_RATE
from decoder import Learner, Model, Recognizer
from lexicon import Count, LexiconChangeset, Variant
from lexicon.database.schema import settings
from lexicon.entries import SOURCE_DECODED
from tests.recordings import EXAMPLES, build_call, encode_pcm
from tests.server_helpers import TOKEN, run_server

PIN_AUDIO = (EXAMPLES / "pin.opus").read_bytes()
"""A recording of 5816."""
SERVER_ERROR_MESSAGE = "the server's lexicon, model or grammar cannot be used; its log has the cause"


@contextmanager
def open_client(recognizer=None, **options):
    with (
        run_server(recognizer, **options) as address,
        httpx.Client(base_url=f"http://{address}", trust_env=False) as client,
    ):
        client.timeout = 60
        yield client


def send_message(socket, message):
    with suppress(ConnectionClosed):  # A rejected query closes the socket after the error message.
        socket.send(message)
    return json.loads(socket.recv(60))


def exchange_messages(client, query, *messages):
    with connect(f"ws://{client.base_url.netloc.decode()}/?{query}", proxy=None) as socket:
        return [send_message(socket, message) for message in messages]


def get_replies(client, query):
    """Return the replies of each route that recognises, and of /about."""
    return [
        client.post(f"/recognize?rules&{query}", content=PIN_AUDIO).json(),
        client.get(f"/about?{query}").json(),
        *exchange_messages(
            client, f"rules&rate={SAMPLE_RATE}&{query}", encode_pcm(build_call("page/pin")), '{"eof" : 1}'
        ),
    ]


def test_replies_without_the_token_do_not_depend_on_what_was_learned(tmp_path):
    learner, queries = Learner(tmp_path / "lexicon.db"), ["", "speaker=ann", "group=family"]
    with open_client(learner.recognizer, allow_learning=True) as client:
        expected = get_replies(client, "")
        assert expected[0]["digits"] == expected[-1]["digits"] == "5816"
        assert client.post("/learn?answer=5816&speaker=ann&group=family", content=PIN_AUDIO).json()["run"]
        learner.store.apply(LexiconChangeset("discovery", [Variant("five", ("F", "OY", "V"), SOURCE_DECODED)]))
        assert [get_replies(client, query) for query in queries] == [expected] * len(queries)

        trusted = get_replies(client, f"speaker=ann&token={TOKEN}")
        adapted_result = learner.recognizer.with_options(speaker="ann").recognize(PIN_AUDIO)
        assert trusted[0]["confidence"] == adapted_result.confidence != expected[0]["confidence"]
        assert trusted[-1]["variants"]["five"] == trusted[0]["variants"]["five"] != expected[0]["variants"]["five"]
        assert (expected[1]["speakers"], trusted[1]["speakers"]) == (False, True)
        assert client.post("/recognize?token=é", content=PIN_AUDIO).json()["error"] == "the token is wrong"
        assert exchange_messages(client, "", json.dumps({"config": {"token": TOKEN}}))[0]["error"]


def test_the_reply_to_learn_does_not_depend_on_earlier_confirmations(tmp_path):
    learner, card_audio = Learner(tmp_path / "lexicon.db"), (EXAMPLES / "card.opus").read_bytes()
    with open_client(learner.recognizer, allow_learning=True) as client:
        expected = client.post("/learn?answer=5816&speaker=ann", content=PIN_AUDIO).json()
        learner.undo()
        assert client.post("/learn?answer=4539148803436467&speaker=ann", content=card_audio).json()["run"]
        reply = client.post("/learn?answer=5816&speaker=ann", content=PIN_AUDIO).json()
    assert reply == expected | {"run": expected["run"] + 2}
    assert sum(learner.store.load().sum_counts(speaker="ann")) == pytest.approx(20, abs=0.5)


def test_speakers_counts_in_a_dictionary_need_the_token():
    lexicon = Model.load().lexicon
    lexicon = lexicon.with_counts([Count(lexicon.get_variants("five")[-1], 50.0, "ann")])
    with open_client() as client:
        expected = client.post("/recognize?rules", content=PIN_AUDIO).json()
    with open_client(Recognizer(lexicon=lexicon)) as client:
        assert client.post("/recognize?rules&speaker=ann", content=PIN_AUDIO).json() == expected
        assert client.post(f"/recognize?rules&speaker=ann&token={TOKEN}", content=PIN_AUDIO).json() != expected


def test_errors_do_not_name_the_database(database_location, caplog):
    learner = Learner(database_location)
    with open_client(learner.recognizer, allow_learning=True) as client:
        errors = [client.delete(path).json()["error"] for path in ("/learn/99", "/learn?speaker=nobody")]
        assert errors == ["there is no run 99 to undo", "nothing is kept of a speaker 'nobody'"]
        engine = sa.create_engine(
            database_location if "://" in database_location else f"sqlite:///{database_location}", poolclass=sa.NullPool
        )
        with engine.begin() as connection:
            connection.execute(sa.text(f"ALTER TABLE {settings.name} RENAME TO renamed"))
        for query in ("", f"token={TOKEN}"):
            response = client.post(f"/recognize?{query}", content=PIN_AUDIO)
            errors = {response.json()["error"], exchange_messages(client, query, bytes(320))[0]["error"]}
            assert (response.status_code, errors) == (503, {SERVER_ERROR_MESSAGE})
    assert learner.store.name in caplog.text


def test_errors_do_not_show_an_offered_file(tmp_path):
    (accounts := tmp_path / "accounts.txt").write_text("5816\n")
    with open_client(offered=[accounts]) as client:
        for change_file in (lambda: accounts.write_text("5816\n1234 of Ann Smith\n"), accounts.unlink):
            change_file()
            assert client.post("/recognize?grammar=accounts", content=PIN_AUDIO).json()["error"] == SERVER_ERROR_MESSAGE


def test_taught_words_need_no_token_but_advice_on_their_counts_does(tmp_path, caplog):
    with open_client(Learner(tmp_path / "lexicon.db").recognizer, allow_learning=True) as client:
        audio = (EXAMPLES / "yesno.opus").read_bytes()
        assert client.post("/teach?word=un&digits=1", content=audio).json()["advice"] == []
        assert client.post("/recognize?grammar=taught", content=audio).json()["digits"] == "1"
        assert client.post(f"/teach?word=deux&token={TOKEN}", content=PIN_AUDIO).json()["advice"]
    assert "no acoustic correction" not in caplog.text
