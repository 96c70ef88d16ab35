// Audio capture, playback and waveform drawing.
let audioContext, activeSource;
const getAudioContext = () => (audioContext ??= new AudioContext());

// Calls `onChunk` with each 100 ms of 16-bit PCM. Returns the sample rate, and a method that releases the microphone.
export async function startRecording(onChunk) {
  if (!navigator.mediaDevices) throw new Error("Browsers give the microphone only to localhost and to HTTPS pages.");
  activeSource?.stop();
  let microphone;
  const releaseMicrophone = () => microphone?.getTracks().forEach((track) => track.stop());
  try {
    microphone = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: false, noiseSuppression: false, autoGainControl: false } });
    await getAudioContext().audioWorklet.addModule("microphone.js");
    await getAudioContext().resume();
  } catch (error) {
    releaseMicrophone();
    throw new Error(`The microphone cannot be used: ${error.message}`);
  }
  const recorder = new AudioWorkletNode(getAudioContext(), "microphone", { numberOfOutputs: 0 });
  const source = getAudioContext().createMediaStreamSource(microphone);
  recorder.port.onmessage = ({ data }) => onChunk(data);
  source.connect(recorder);
  return {
    rate: getAudioContext().sampleRate,
    stop() {
      recorder.port.onmessage = null;
      source.disconnect();
      releaseMicrophone();
    },
  };
}

export function encodeWav(chunks, rate) {
  const byteCount = 2 * chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  const [toUint32, toUint16] = [(...values) => Uint32Array.from(values), (...values) => Uint16Array.from(values)];
  const format = [toUint32(16), toUint16(1, 1), toUint32(rate, 2 * rate), toUint16(2, 16)];
  return new File(["RIFF", toUint32(36 + byteCount), "WAVEfmt ", ...format, "data", toUint32(byteCount), ...chunks], "microphone.wav");
}

// Resolves to null for a format that the browser cannot decode, although the server may.
export async function decodeAudio(file) {
  return getAudioContext().decodeAudioData(await file.arrayBuffer()).catch(() => null);
}

export function playAudio(buffer, start = 0, end = buffer.duration) {
  activeSource?.stop();
  activeSource = new AudioBufferSourceNode(getAudioContext(), { buffer });
  activeSource.connect(getAudioContext().destination);
  activeSource.start(0, start, end - start);
}

// Draws the peak amplitude over time, opaque within `words` and faded elsewhere.
export function drawWaveform(canvas, buffer, words) {
  const [context, samples, barCount] = [canvas.getContext("2d"), buffer.getChannelData(0), canvas.width / 6];
  const peaks = Array.from({ length: barCount }, (_, bar) =>
    samples.subarray((bar * samples.length) / barCount, ((bar + 1) * samples.length) / barCount).reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 1e-4));
  const maxPeak = Math.max(...peaks);
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.fillStyle = getComputedStyle(canvas).color;
  peaks.forEach((peak, bar) => {
    const [time, height] = [((bar + 0.5) * buffer.duration) / barCount, Math.max(2, (canvas.height * peak) / maxPeak)];
    context.globalAlpha = words.some((word) => word.start <= time && time < word.end) ? 1 : 0.3;
    context.fillRect(6 * bar, (canvas.height - height) / 2, 4, height);
  });
}
