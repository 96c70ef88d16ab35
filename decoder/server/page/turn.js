// One turn (a user action and its requests) runs at a time. A new turn cancels the previous one and drops its result.
import { streamMicrophone } from "./server.js";
import { setStatus } from "./view.js";

let activeTurn = null;

// Runs `action(turn)`, and shows any error in the element `statusId`. A second click on `button` stops the recording.
export async function runTurn(statusId, button, action) {
  if (button && activeTurn?.button === button && !activeTurn.controller.signal.aborted) return activeTurn.controller.abort();
  cancelTurn();
  const label = button?.textContent;
  const turn = {
    button,
    controller: new AbortController(),
    setStatus: (text) => activeTurn === turn && setStatus(statusId, text),
    // Awaits `promise`, then throws if the turn has been cancelled meanwhile.
    async waitFor(promise) {
      const value = await promise;
      if (activeTurn !== turn) throw new Error("cancelled");
      return value;
    },
    listen: (options, prompt) => turn.waitFor(streamMicrophone(options, turn.controller.signal, {
      onLevel: (level) => button.style.setProperty("--level", Math.sqrt(level)),
      onPartial({ partial, speaking }) {
        const placeholder = speaking ? "…" : "";
        turn.setStatus(`${prompt} ${partial ? `“${partial}”` : placeholder}`);
      },
    })),
    end() {
      activeTurn = null;
      turn.controller.abort();
      button?.replaceChildren(label);
      button?.classList.remove("listening");
    },
  };
  activeTurn = turn;
  button?.replaceChildren("Stop");
  button?.classList.add("listening");
  try {
    await action(turn);
  } catch (error) {
    if (activeTurn === turn) setStatus(statusId, error.message, true);
  }
  if (activeTurn === turn) turn.end();
}

export function cancelTurn() {
  activeTurn?.setStatus("");
  activeTurn?.end();
}
