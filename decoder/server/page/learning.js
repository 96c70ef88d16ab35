// The controls for a server started with --learn: correcting a result, enrolling a speaker and teaching a word.
import { sendRequest } from "./server.js";
import { runTurn } from "./turn.js";
import { getElement, renderProbabilityChanges, setStatus } from "./view.js";

const ENROLMENT_PROMPTS = ["4 1 9 2 7", "8 0 3 6 5", "7 5 2 0 8", "6 9 3 1 4"];
const RECORDINGS_PER_WORD = 3;
const readFormFields = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));

function bindSubmit(formId, statusId, action) {
  getElement(formId).onsubmit = (event) => {
    event.preventDefault();
    runTurn(statusId, event.target.elements.start, (turn) => action(turn, readFormFields(event.target)));
  };
}

async function recordUtterance(turn, prompt) {
  const { result, file } = await turn.listen({ grammar: "numbers" }, prompt);
  if (turn.controller.signal.aborted) throw new Error("Stopped.");
  if (result.status === "no-input") throw new Error("No speech was heard.");
  return file;
}

// `page` has getDisplayedAttempt(), setSpeaker(name), and refreshQuestions(), which is called after a word is taught.
export function bindLearningControls(page) {
  bindSubmit("correction", "learned", async (turn, fields) => {
    const { options, file } = page.getDisplayedAttempt();
    getElement("learning-result").hidden = false;
    getElement("undo").hidden = true;
    renderProbabilityChanges({});
    turn.setStatus("Learning…");
    const { run, variants } = await turn.waitFor(sendRequest("POST", "learn", { ...options, ...fields }, [file]));
    if (run === null) return turn.setStatus("This recording has been learned from already.");
    turn.setStatus(`Learned how ${fields.speaker} says this.`);
    page.setSpeaker(fields.speaker);
    renderProbabilityChanges(variants);
    getElement("undo").hidden = false;
    getElement("undo").onclick = () => runTurn("learned", null, async (turn) => {
      await sendRequest("DELETE", `learn/${run}`);
      getElement("correction").elements.answer.focus();
      getElement("undo").hidden = true;
      renderProbabilityChanges({});
      turn.setStatus("Undone.");
    });
  });

  bindSubmit("enrol", "enrolling", async (turn, { speaker }) => {
    for (const [index, digits] of ENROLMENT_PROMPTS.entries()) {
      const file = await recordUtterance(turn, `${index + 1} of ${ENROLMENT_PROMPTS.length}. Say: ${digits}`);
      await turn.waitFor(sendRequest("POST", "learn", { grammar: "digits", speaker, answer: digits.replaceAll(" ", "") }, [file]));
      page.setSpeaker(speaker);
    }
    turn.setStatus(getElement("speaker-field").hidden ? "Enrolled. It takes effect at the address with the server's token." : `Enrolled. Questions are now asked of ${speaker}.`);
  });

  getElement("forget").onclick = () => getElement("enrol").reportValidity() && runTurn("enrolling", null, async () => {
    const { speaker } = readFormFields(getElement("enrol"));
    await sendRequest("DELETE", "learn", { speaker });
    page.setSpeaker("");
    setStatus("enrolling", `All that was learned from ${speaker} is gone.`);
  });

  bindSubmit("teach", "teaching", async (turn, fields) => {
    const files = [];
    while (files.length < RECORDINGS_PER_WORD) files.push(await recordUtterance(turn, `${files.length + 1} of ${RECORDINGS_PER_WORD}. Say: ${fields.word}`));
    turn.setStatus("Learning…");
    const { variants, advice } = await turn.waitFor(sendRequest("POST", "teach", fields, files));
    await page.refreshQuestions();
    turn.setStatus([`Taught as ${Object.values(variants).flat().map((entry) => entry.variant).join(", or ")}.`, ...advice].join(" "));
  });
}
