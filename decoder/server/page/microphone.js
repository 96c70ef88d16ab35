// An audio worklet that posts the microphone's samples as 16-bit PCM, in chunks of 100 ms.
registerProcessor("microphone", class extends AudioWorkletProcessor {
  chunk = new Int16Array(Math.round(sampleRate / 10));
  sampleCount = 0;
  hasStarted = false;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.chunk[this.sampleCount++] = 32767 * Math.max(-1, Math.min(1, sample));
      if (this.sampleCount === this.chunk.length) {
        this.port.postMessage(this.chunk);
        this.sampleCount = 0;
      }
    }
    // Returning false ends the processor permanently, but the input is also empty before the microphone is connected.
    this.hasStarted ||= samples.length > 0;
    return samples.length > 0 || !this.hasStarted;
  }
});
