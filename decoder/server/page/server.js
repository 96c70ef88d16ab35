// Requests to the server. Each rejects with an error whose message is fit for display.
import { encodeWav, startRecording } from "./sound.js";

const UNREACHABLE_MESSAGE = "The server does not answer. Is it still running?";
const NO_INPUT_TIMEOUT_SECONDS = 8;

function buildUrl(path, options) {
  const token = new URLSearchParams(location.search).get("token");
  return Object.assign(new URL(path, location.href), { search: new URLSearchParams({ ...options, ...(token && { token }) }) });
}

export async function sendRequest(method, path, options = {}, files = []) {
  const body = files.length ? new FormData() : undefined;
  for (const file of files) body.append("file", file);
  const reply = await fetch(buildUrl(path, options), { method, body })
    .then((response) => response.json())
    .catch(() => ({ error: UNREACHABLE_MESSAGE }));
  if (reply.error) throw new Error(reply.error);
  return reply;
}

export async function fetchExample(id) {
  const response = await fetch(`examples/${id}.opus`).catch(() => null);
  if (!response?.ok) throw new Error(UNREACHABLE_MESSAGE);
  return new File([await response.blob()], "a synthesised example");
}

// Streams until the server endpoints an utterance or `signal` aborts. The microphone is always released afterwards.
export async function streamMicrophone(options, signal, { onLevel, onPartial }) {
  const chunks = [];
  let socket;
  let sentCount = 0;
  const microphone = await startRecording((chunk) => {
    chunks.push(chunk);
    onLevel(chunk.reduce((peak, sample) => Math.max(peak, sample), 0) / 32768);
    while (socket?.readyState === WebSocket.OPEN && sentCount < chunks.length) socket.send(chunks[sentCount++]);
  });
  try {
    const query = { timeout: NO_INPUT_TIMEOUT_SECONDS, ...options, rate: microphone.rate, rules: true };
    socket = new WebSocket(buildUrl(".", query).href.replace(/^http/, "ws"));
    const reply = await new Promise((resolve, reject) => {
      const finishStream = () => {
        microphone.stop();
        if (socket.readyState === WebSocket.OPEN) socket.send('{"eof" : 1}');
      };
      signal.addEventListener("abort", finishStream);
      socket.onopen = () => (signal.aborted ? finishStream() : onPartial({}));
      socket.onclose = () => reject(new Error(UNREACHABLE_MESSAGE));
      socket.onmessage = ({ data }) => {
        const reply = JSON.parse(data);
        if (reply.error) reject(new Error(reply.error));
        else if ("partial" in reply) onPartial(reply);
        else resolve(reply);
      };
    });
    return { result: { ...reply.details, rules: reply.rules, variants: reply.variants }, file: encodeWav(chunks, microphone.rate) };
  } finally {
    microphone.stop();
    if (socket) socket.onmessage = null;
    socket?.close();
  }
}
