// The page's entry point: question selection, recognition requests and the history of attempts.
import { bindLearningControls } from "./learning.js";
import { listQuestions } from "./questions.js";
import { fetchExample, sendRequest } from "./server.js";
import { decodeAudio, playAudio } from "./sound.js";
import { cancelTurn, runTurn } from "./turn.js";
import { getElement, createHistoryItem, createElement, renderAttempt, setStatus } from "./view.js";

const MAX_HISTORY_LENGTH = 6;
const inputs = getElement("constraints").elements;
const constraints = [...inputs].filter((input) => input.name !== "speaker");
let question = null;
let displayedAttempt = null;

function selectQuestion(selected) {
  question = selected;
  getElement("prompt").textContent = question.prompt;
  getElement("hint").textContent = question.transcript ? `For example, “${question.transcript}”.` : "";
  getElement("example").hidden = !question.transcript;
  inputs.range.placeholder = question.range ?? "";
  inputs.range.size = inputs.range.placeholder.length + 2;
  for (const input of constraints) {
    input.parentElement.hidden = !question.constraints.includes(input.name);
    if (input.type === "checkbox") input.checked = question.presets?.[input.name] ?? false;
    else input.value = question.presets?.[input.name] ?? "";
  }
}

// An empty constraint clears the server's default. The page's URL may contain options too, such as ?grammar=digits&length=4.
function collectOptions() {
  const [speaker, locale] = [inputs.speaker.value.trim(), inputs.locale.value.trim()];
  const constraintEntries = constraints.filter((input) => input !== inputs.locale).map((input) => [input.name, input.type === "checkbox" ? input.checked : input.value.trim()]);
  return {
    ...Object.fromEntries(new URLSearchParams(location.search)),
    ...(question?.grammar && { grammar: question.grammar, ...Object.fromEntries(constraintEntries) }),
    ...(speaker && { speaker }),
    ...(locale && { locale }),
  };
}

function displayAttempt(attempt) {
  displayedAttempt = attempt;
  renderAttempt(attempt);
  for (const button of getElement("attempts").querySelectorAll("button")) button.ariaCurrent = attempt.item.contains(button) || null;
  getElement("correction").elements.answer.value = attempt.result.answer ?? "";
  getElement("correction").elements.speaker.value ||= inputs.speaker.value;
}

// Runs one attempt. `recognize(turn, options)` resolves to the audio file and its result.
function runAttempt(button, recognize) {
  return runTurn("status", button, async (turn) => {
    getElement("outcome").hidden = true;
    const attempt = { question: question ?? { name: "Number" }, options: collectOptions() };
    Object.assign(attempt, await recognize(turn, attempt.options));
    attempt.audioBuffer = await turn.waitFor(decodeAudio(attempt.file));
    attempt.item = createHistoryItem(attempt, () => {
      displayAttempt(attempt);
      getElement("outcome").scrollIntoView({ block: "nearest" });
    });
    getElement("attempts").prepend(attempt.item);
    getElement("attempts").children[MAX_HISTORY_LENGTH]?.remove();
    getElement("history").hidden = false;
    turn.setStatus("");
    displayAttempt(attempt);
    getElement("answer").scrollIntoView({ block: "nearest" });
    if (attempt.autoplay && attempt.audioBuffer) playAudio(attempt.audioBuffer);
  });
}

async function uploadFile(turn, options, file) {
  turn.setStatus(`Recognising ${file.name}…`);
  return { file, result: await turn.waitFor(sendRequest("POST", "recognize", { ...options, rules: true }, [file])) };
}

const recognizeFile = (file) => file && runAttempt(null, (turn, options) => uploadFile(turn, options, file));

async function refreshQuestions() {
  const about = await sendRequest("GET", "about");
  const questions = listQuestions(about);
  if (!questions.some((entry) => entry.id === question?.id)) selectQuestion(questions[0]);
  getElement("questions").replaceChildren(getElement("questions").firstElementChild, ...questions.map((entry) => {
    const onchange = () => {
      cancelTurn();
      selectQuestion(entry);
    };
    return createElement("label", {}, createElement("input", { type: "radio", name: "question", checked: entry.id === question.id, onchange }), entry.name);
  }));
  inputs.locale.placeholder = about.locale ?? "";
  document.body.classList.toggle("learning-enabled", about.learns);
  getElement("speaker-field").hidden = !about.speakers;
  getElement("no-learning").hidden = about.learns;
}

getElement("speak").onclick = ({ target }) => runAttempt(target, (turn, options) => turn.listen(options, "Listening…"));
getElement("example").onclick = () => runAttempt(null, async (turn, options) => ({ ...(await uploadFile(turn, options, await fetchExample(question.id))), autoplay: true }));
getElement("choose").onclick = () => getElement("file").click();
getElement("file").onchange = ({ target }) => {
  recognizeFile(target.files[0]);
  target.value = "";
};
getElement("constraints").onsubmit = (event) => event.preventDefault();
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  recognizeFile(event.dataTransfer.files[0]);
};
window.onpagehide = cancelTurn;

bindLearningControls({ getDisplayedAttempt: () => displayedAttempt, setSpeaker: (speaker) => (inputs.speaker.value = speaker), refreshQuestions });
refreshQuestions().catch((error) => setStatus("status", error.message, true));
