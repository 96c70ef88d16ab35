// The page's questions. `constraints` names the inputs that apply, `presets` fills some of them, and `transcript` is the
// text of the example recording, examples/ID.opus.
const NUMBER_CONSTRAINTS = ["length", "range", "values", "luhn"];

const BUILT_IN_QUESTIONS = [
  { id: "numbers", name: "Number", prompt: "Say any number.", transcript: "twelve thousand three hundred and five", constraints: NUMBER_CONSTRAINTS, range: "1-500" },
  { id: "pin", grammar: "numbers", name: "PIN", prompt: "What is your four-digit PIN?", transcript: "five eight one six", constraints: NUMBER_CONSTRAINTS, presets: { length: "4" }, range: "1000-9999" },
  { id: "card", grammar: "numbers", name: "Card", prompt: "What is the number on your card?", transcript: "four five three nine, one four eight eight, zero three four three, six four six seven", constraints: ["length", "luhn"], presets: { length: "16", luhn: true } },
  { id: "amount", name: "Amount", prompt: "How much would you like to pay?", transcript: "eighteen pounds forty", constraints: ["range"], range: "5-500" },
  { id: "date", name: "Date", prompt: "What is your date of birth?", transcript: "March the third, nineteen eighty-four", constraints: ["range", "locale"], range: "1920-01-01..2019-12-31" },
  { id: "time", name: "Time", prompt: "When shall we call you?", transcript: "half past six in the evening", constraints: ["range"], range: "08:00-20:00" },
  { id: "expiry", name: "Expiry", prompt: "When does your card expire?", transcript: "April twenty twenty-nine", constraints: [] },
  { id: "phone", name: "Phone", prompt: "What is your phone number?", transcript: "four one five, five five five, zero one three six", constraints: ["locale"] },
  { id: "code", name: "Code", prompt: "What is your booking code?", transcript: "bravo kilo four seven", constraints: ["pattern"] },
  { id: "yesno", name: "Yes or no", prompt: "Is that right?", transcript: "yes, that's right", constraints: [] },
  { id: "taught", name: "Taught words", prompt: "Say any of the words that were taught.", constraints: [] },
];

// Returns the questions that the server supports. The server's configured grammar comes first, if it has one.
export function listQuestions({ grammars, offered, question }) {
  const builtIn = BUILT_IN_QUESTIONS.map((entry) => ({ grammar: entry.id, ...entry })).filter((entry) => grammars.includes(entry.grammar));
  const offeredQuestions = offered.map((name) => ({ id: `offered-${name}`, grammar: name, name, prompt: `Say something that “${name}” allows.`, constraints: [] }));
  const query = new URLSearchParams(location.search);
  query.delete("token");
  const description = [question, query.toString()].filter(Boolean).join(", ");
  const configured = { id: "configured", name: "As set up", prompt: description ? `Answer to ${description}.` : "Say a number.", constraints: [] };
  return [...(description || !builtIn.length ? [configured] : []), ...builtIn, ...offeredQuestions];
}

export const RULE_DESCRIPTIONS = {
  R0: "one pronunciation",
  R1: "the best variant",
  R2: "the weighted sum of variants",
  R3: "the best weighted variant",
};

export const REASON_MESSAGES = {
  "no-input": "Nothing was said",
  "unsure": "Not sure enough",
  "other-speech": "That was not an answer to this question",
  "too-short": "Too short",
  "too-long": "Too long",
  "not-allowed": "Not an allowed answer",
  "check-digit": "The check digit is wrong",
  "several-answers": "More than one answer",
};
