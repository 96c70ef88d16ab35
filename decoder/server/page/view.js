// Renders results. Strings from the user or the server are always inserted as text, never as HTML.
import { REASON_MESSAGES, RULE_DESCRIPTIONS } from "./questions.js";
import { drawWaveform, playAudio } from "./sound.js";

const MAX_VARIANTS = 4;
const WORD_PADDING_SECONDS = 0.03;

export const getElement = (id) => document.getElementById(id);
const formatPercent = (probability) => `${(100 * probability).toFixed(probability > 0.99 && probability < 1 ? 1 : 0)}%`;
const formatConfidence = (probability) => formatPercent(Math.min(probability, 0.999));

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function setStatus(id, text, isError = false) {
  getElement(id).textContent = text;
  getElement(id).classList.toggle("error", isError);
}

const formatAnswer = (result) => (result.accepted ? result.answer : REASON_MESSAGES[result.reason ?? result.status] ?? "No answer");

function buildSummary(result) {
  if (result.mode === "keys") return [result.accepted ? "Keys were pressed." : `The keys were ${result.alternatives[0]?.text}.`];
  if (result.accepted) {
    const wildcardNote = result.answer.includes("?") ? " A question mark stands for what was not said." : "";
    return [`Heard “${result.text}”. ${formatConfidence(result.confidence)} sure.${wildcardNote}`];
  }
  const [best] = result.alternatives;
  if (!best?.text) return [result.status === "no-input" ? "No speech was heard." : "A menu would ask again."];
  const doubtful = result.refused?.length === 1 ? result.refused[0].doubtful ?? [] : [];
  const digits = [...best.digits].map((digit, index) => (doubtful.includes(index) ? createElement("mark", {}, digit) : digit));
  return [`A menu would ask again. The best guess was “${best.text}”`, ...(digits.length ? [": ", ...digits] : []), "."];
}

function createVariantBar({ variant, probability, before }, isHighlighted) {
  const label = before === undefined ? formatPercent(probability) : `${(100 * before).toFixed(1)} → ${(100 * probability).toFixed(1)}%`;
  const row = createElement("div", { className: `variant${isHighlighted ? " highlighted" : ""}` }, createElement("span", {}, variant), createElement("span", {}, label));
  row.style.setProperty("--after", `${100 * probability}%`);
  row.style.setProperty("--before", `${100 * (before ?? probability)}%`);
  return row;
}

function createWordCard(word, variants, audioBuffer) {
  const playWord = () => playAudio(audioBuffer, Math.max(0, word.start - WORD_PADDING_SECONDS), word.end + WORD_PADDING_SECONDS);
  const visibleVariants = variants.filter((entry, rank) => rank < MAX_VARIANTS || entry.variant === word.variant);
  return createElement("div", {},
    audioBuffer ? createElement("button", { onclick: playWord, ariaLabel: `Hear ${word.word}` }, word.word) : createElement("b", {}, word.word),
    createElement("small", { className: "muted" }, ` ${formatConfidence(word.confidence)} sure`),
    ...visibleVariants.map((entry) => createVariantBar(entry, entry.variant === word.variant)));
}

export function renderAttempt({ question, file, audioBuffer, result }) {
  getElement("source").textContent = `${question.name}, from ${file.name === "microphone.wav" ? "the microphone" : file.name}`;
  getElement("answer").textContent = formatAnswer(result);
  getElement("answer").classList.toggle("refused", !result.accepted);
  getElement("summary").replaceChildren(...buildSummary(result));
  getElement("word-details").hidden = !result.words.length;
  getElement("words").replaceChildren(...result.words.map((word) => createWordCard(word, result.variants[word.word] ?? [], audioBuffer)));
  const hasSpeech = result.mode === "voice" && result.status !== "no-input";
  getElement("decisions").hidden = getElement("correction").hidden = !hasSpeech;
  getElement("rules").replaceChildren(...Object.entries(result.rules).map(([rule, ruleResult]) =>
    createElement("tr", {}, ...[`${rule}: ${RULE_DESCRIPTIONS[rule]}`, formatAnswer(ruleResult), formatConfidence(ruleResult.confidence)].map((cell) => createElement("td", {}, cell)))));
  getElement("learning-result").hidden = true;
  getElement("outcome").hidden = false;
  getElement("player").hidden = !audioBuffer;
  getElement("play").onclick = () => playAudio(audioBuffer);
  if (audioBuffer) drawWaveform(getElement("wave"), audioBuffer, result.words);
}

export function renderProbabilityChanges(variants) {
  getElement("probability-changes").replaceChildren(...Object.entries(variants).map(([word, entries]) =>
    createElement("div", {}, createElement("b", {}, word), ...entries.slice(0, MAX_VARIANTS).map((entry) => createVariantBar(entry, entry.probability > entry.before)))));
}

export function createHistoryItem(attempt, onSelect) {
  const label = [createElement("span", { className: attempt.result.accepted ? "" : "error" }, formatAnswer(attempt.result)), createElement("span", { className: "muted" }, attempt.question.name)];
  return createElement("li", {}, createElement("button", { onclick: onSelect }, ...label));
}
