"""The server's routes and start-up."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from decoder.runtime.errors import require_extra

with require_extra("serve", "serving"):
    import uvicorn
    from fastapi import FastAPI, Request, Response, WebSocket, WebSocketDisconnect
    from fastapi.middleware.cors import CORSMiddleware
    from fastapi.responses import JSONResponse
    from fastapi.staticfiles import StaticFiles
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect

from corpora import Seconds, read_audio
from decoder.recognition import pipeline
from decoder.recognition.result import Result
from decoder.recognition.streaming import warm_up
from decoder.runtime.errors import USER_ERRORS, DecoderError
from decoder.server import learning, vosk
from decoder.server.options import GRAMMAR_OPTIONS, OPTION_PARSERS, RecognizerFactory, check_option_names, parse_flag
from decoder.server.rule_details import build_rule_details
from decoder.server.service import BusyError, Service
from decoder.server.uploads import Upload, read_upload
from lexicon.grammar.kinds.taught import TAUGHT

PAGE_DIRECTORY = Path(__file__).with_name("page")
_CLOSE_POLICY_VIOLATION = 1008
_CLOSE_TRY_AGAIN_LATER = 1013
_MAX_INLINE_MESSAGE_BYTES = 16_000
"""Audio messages up to this size run on the event loop: GIL handoffs would cost more than threads would gain."""
_IDLE_THRESHOLD: Seconds = 1.0
"""A longer gap between a client's messages separates two dialogue turns."""
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}

type Handler = Callable[[Service, Upload], dict[str, Any]]
_LEARNING_ROUTES: list[tuple[str, str, Handler]] = [
    ("POST", "/learn", learning.confirm_answer),
    ("DELETE", "/learn/{run}", learning.undo_run),
    ("DELETE", "/learn", learning.forget_speaker),
    ("POST", "/teach", learning.teach_word),
]


class _PageFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_PAGE_HEADERS)
        return response


def create_app(service: Service) -> FastAPI:
    """Create the ASGI application: the HTTP routes, the WebSocket route on every path, and the demo page."""
    app = FastAPI(title="soundscheme", openapi_url=None)
    app.add_middleware(
        CORSMiddleware, allow_origins=sorted(service.access.origins), allow_methods=["*"], allow_headers=["*"]
    )
    app.add_route("/about", _build_endpoint(service, _handle_about), ["GET"])
    app.add_route("/recognize", _build_endpoint(service, _handle_recognize), ["POST"])
    for method, path, handler in _LEARNING_ROUTES:
        app.add_route(path, _build_endpoint(service, handler, is_mutating=True), [method])

    @app.websocket("/{path:path}")
    async def handle_websocket(websocket: WebSocket) -> None:
        if not service.access.is_allowed(websocket.headers):
            return await websocket.close(_CLOSE_POLICY_VIOLATION)
        await websocket.accept(next(iter(websocket.scope["subprotocols"]), None))
        with contextlib.suppress(WebSocketDisconnect):
            try:
                with service.reserve_connection():
                    # No idle timeout: Asterisk keeps its socket open, and sends nothing, while a caller is on hold.
                    async with asyncio.timeout(service.limits.stream_seconds):
                        await _run_session(websocket, service)
            except (BusyError, TimeoutError, *USER_ERRORS) as error:
                status, message = service.describe_error(error)
                await websocket.send_text(vosk.format_error(message or service.limits.stream_limit_message))
                await websocket.close(_CLOSE_TRY_AGAIN_LATER if status == 503 else _CLOSE_POLICY_VIOLATION)
        return None

    app.mount("/", _PageFiles(directory=PAGE_DIRECTORY, html=True))
    return app


def serve(service: Service, host: str, port: int, *, on_ready: Callable[[str], None]) -> None:
    """Run the server until it is interrupted. `on_ready` is called with the page's URL after the warm-up.

    Raises:
        DecoderError: `host` and `port` cannot be bound.
    """
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise DecoderError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # Frees the connection slot of a dead peer.
    if hasattr(socket, "TCP_KEEPIDLE"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    for factory in {service.factory, service.public_factory}:
        _warm_up_factory(factory)
    logging.getLogger("python_multipart").setLevel(logging.ERROR)  # The client is told what was malformed.
    config = uvicorn.Config(
        create_app(service),
        log_level="warning",
        ws_max_size=service.limits.message_bytes,
        ws_ping_interval=None,  # Asterisk reads only while it has audio to send, so it would miss the pings.
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    uvicorn.Server(config).run([listener])


def _warm_up_factory(factory: RecognizerFactory) -> None:
    """Compile the kernels that a stream runs, and build each grammar's graph."""
    clip = read_audio(PAGE_DIRECTORY / "examples" / "pin.opus")
    warm_up(factory.default)
    segments = list(pipeline.extract_segment_features(clip, factory.default.build_context().get_scorer))
    build_rule_details(factory.default, segments, Result(""))
    for name in (*factory.built_in, *factory.offered):
        with contextlib.suppress(*USER_ERRORS):  # The error is reported to a client that selects this grammar.
            pipeline.recognize_segments(segments, factory.build_recognizer({"grammar": name}).build_context())


def _build_endpoint(
    service: Service, handler: Handler, *, is_mutating: bool = False
) -> Callable[[Request], Awaitable[Response]]:
    """Wrap `handler` with access control, the connection and upload limits, and error responses."""

    async def respond(request: Request) -> Response:
        try:
            if not service.access.is_allowed(request.headers, is_mutating=is_mutating):
                raise HTTPException(403, "requests from other sites' pages are refused; see --origin")
            if is_mutating and not service.allow_learning:
                raise HTTPException(403, "this server does not learn; start it with --learn and --lexicon")
            with service.reserve_connection():
                async with asyncio.timeout(service.limits.upload_seconds):
                    upload = await read_upload(request, service.limits.upload_bytes)
                upload.options.update(request.path_params)
                run_in_executor = asyncio.get_running_loop().run_in_executor
                return JSONResponse(await run_in_executor(service.upload_executor, handler, service, upload))
        except HTTPException as error:
            status, reason = error.status_code, error.detail
        except TimeoutError, ClientDisconnect:
            status, reason = 408, "the upload did not arrive in time"
        except (BusyError, *USER_ERRORS) as error:
            status, reason = service.describe_error(error)
        return JSONResponse(Result("", error=reason).to_json(), status)

    return respond


async def _run_session(websocket: WebSocket, service: Service) -> None:
    loop, executor = asyncio.get_running_loop(), service.stream_executor
    session = await loop.run_in_executor(executor, vosk.VoskSession, service, dict(websocket.query_params))
    while not session.is_closed:
        receive_time = time.monotonic()
        message = await websocket.receive()
        if message["type"] == "websocket.disconnect":
            return
        if time.monotonic() - receive_time > _IDLE_THRESHOLD:
            session.handle_idle()
        content = message["bytes"] if message.get("text") is None else message["text"]
        if isinstance(content, bytes) and len(content) <= _MAX_INLINE_MESSAGE_BYTES:
            reply = session.handle_message(content)
        else:
            reply = await loop.run_in_executor(executor, session.handle_message, content)
        if reply:
            await websocket.send_text(reply)
    await websocket.close()


def _handle_about(service: Service, upload: Upload) -> dict[str, Any]:
    factory = service.get_factory(upload.options)
    default = factory.default
    grammar_options = {name: getattr(default, name) for name in GRAMMAR_OPTIONS}
    grammar_options["grammar"] = Path(str(default.grammar or "")).stem
    descriptions = [name if value is True else f"{name} {value}" for name, value in grammar_options.items() if value]
    fields, store = default.snapshot.model.language.fields, default.snapshot.store
    return {
        "grammars": [name for name in factory.built_in if name != TAUGHT or (store and store.get_taught_words())],
        "offered": list(factory.offered),
        "question": ", ".join(descriptions),
        "locale": default.locale or (fields and fields.table.locale),
        "speakers": store is not None and factory is service.factory,
        "learns": service.allow_learning,
    }


def _handle_recognize(service: Service, upload: Upload) -> dict[str, Any]:
    check_option_names(upload.options, *OPTION_PARSERS, "rules", "channel", "token")
    recognizer = service.get_factory(upload.options).build_recognizer(upload.options)
    context = recognizer.build_context()
    if not parse_flag(upload.options.get("rules", False)):
        return pipeline.recognize(upload.decode_recording(), context).result.to_json()
    segments = list(pipeline.extract_segment_features(upload.decode_recording(), context.get_scorer))
    result = pipeline.recognize_segments(segments, context).result
    return result.to_json() | build_rule_details(recognizer, segments, result)
