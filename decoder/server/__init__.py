"""`soundscheme serve`: the HTTP API, vosk-server's WebSocket protocol, and the demo page."""
