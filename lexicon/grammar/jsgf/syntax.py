"""The syntax of the Java Speech Grammar Format: from text and files to rule sets."""

import codecs
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lexicon.errors import LexiconError
from lexicon.grammar.jsgf.rules import EPSILON, MAX_ARCS, MAX_DEPTH, Expression, RuleSet
from lexicon.text import split_words
from lexicon.textfile import read_text

MAX_BYTES = 20_000_000
"""The maximum size of a grammar file, and the maximum total size of the files that a JSGF file imports."""
MAX_TAGS = 20
"""The maximum number of tags on one item."""

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\n]*|/\*.*?\*/|\#JSGF[^;\n]*;?)
    |(?P<rule><[^<>\s]+>)
    |(?P<tag>\{(?:[^\\}]|\\.)*+\})
    |(?P<weight>/\s*(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?f?\s*/)
    |(?P<operator>[=;|*+()\[\]])
    |(?P<word>"(?:[^"\\\n]|\\[^\n])*+"|[^\s=;|*+()\[\]<>{}/"]+)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_HEADER = re.compile(rb"\s*#JSGF\s+V[\d.]+\s+([\w.:-]+)", re.IGNORECASE)
_GRAMMAR_NAME = re.compile(r"[\w$-]{1,100}(?:\.[\w$-]{1,100}){0,20}")
_DETECTED_ENCODINGS = ("utf-8", "ascii", "iso8859-1", "cp1252")
"""The encodings that any text file may have without declaring them."""
# A tag that names `out`, or has a value such as rules.x or f(x), is script: it does not match, and is ignored.
_TAG = re.compile(
    r"""(?P<name>(?!out\b)[^\W\d][\w-]*+)?\s*+
    (?:=\s*+(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<bare>(?:[\w:-]|\.(?=\d))++)))?""",
    re.VERBOSE,
)


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def read_declared_encoding(path: Path) -> str | None:
    """Return the encoding that a file's JSGF header declares, or None if `read_text` should detect it."""
    try:
        with path.open("rb") as file:
            header = _HEADER.match(file.read(200))
        name = codecs.lookup(header[1].decode() if header else "utf-8").name
        return name if name not in _DETECTED_ENCODINGS and b"#JSGF".decode(name) == "#JSGF" else None
    except OSError, LookupError, UnicodeError:
        return None


def parse_jsgf(
    text: str, origin: str, *, built_in: RuleSet | None = None, tokenize: Callable[[str], list[str]] = split_words
) -> RuleSet:
    """Parse JSGF text. Its imports remain unresolved until `load_imports` is called.

    Args:
        text: The file's content.
        origin: Its name in error messages.
        built_in: The language's number rules. With them, tags name parts and give values: {name}, {name=value} or
            {=value}. If None, `text` holds the number rules themselves, whose tags are output digits.
        tokenize: Splits a token into normalized words.

    Raises:
        LexiconError: The syntax is invalid, or a limit is exceeded.
    """
    return _RuleParser(text, RuleSet(origin, built_in), tokenize).parse_rules()


def load_imports(root: RuleSet, tokenize: Callable[[str], list[str]]) -> tuple[Path, ...]:
    """Parse the files that `root` imports, directly or not, and fill in each rule set's `imported`.

    Args:
        root: A user's rules, whose `origin` is the path of their file.
        tokenize: Splits a token into normalized words.

    Returns:
        The paths of `root` and of all the imported files.

    Raises:
        LexiconError: A grammar has no file and is not built in, or lacks the imported public rule.
    """
    built_in = root.built_in
    assert built_in is not None
    loaded, pending, remaining_bytes = {Path(root.origin).resolve(): root}, [root], MAX_BYTES
    while pending:
        rules = pending.pop()
        for reference in (*rules.imports, *rules.qualified_references):
            grammar_name, _, rule_name = reference.text.rpartition(".")
            location = f"{rules.origin}:{reference.line}"
            if not _GRAMMAR_NAME.fullmatch(grammar_name):
                raise LexiconError(f"{location}: expected <grammar.rule> or <grammar.*>, got <{reference.text}>")
            if (source := rules.find_grammar(grammar_name)) is None:
                candidates = _list_import_paths(rules, grammar_name)
                if (path := next(filter(Path.is_file, candidates), None)) is None:
                    if grammar_name in ("soundscheme", built_in.name, built_in.fields and built_in.fields.rules.name):
                        continue
                    raise LexiconError(f"{location}: cannot import <{reference.text}>: no file {candidates[0]}")
                if (source := loaded.get(path.resolve())) is None:
                    text = read_text(path, MAX_BYTES, read_declared_encoding(path))
                    if (remaining_bytes := remaining_bytes - len(text)) < 0:
                        raise LexiconError(f"{location}: the imports exceed the limit of {MAX_BYTES // 1_000_000} MB")
                    source = loaded[path.resolve()] = parse_jsgf(text, str(path), built_in=built_in, tokenize=tokenize)
                    pending.append(source)
                rules.imported[grammar_name] = source
            if rule_name != "*" and rule_name not in (rules.rules if source is rules else source.public):
                raise LexiconError(f"{location}: {source.origin} has no public rule <{rule_name}>")
    return tuple(Path(rules.origin) for rules in loaded.values())


def _list_import_paths(importer: RuleSet, grammar_name: str) -> list[Path]:
    """For a.b, list a/b under the importer's directory and its package root, then a.b and b in that directory."""
    path, relative = Path(importer.origin), grammar_name.replace(".", "/")
    directory = path.parent
    package_root = directory.joinpath(*[".."] * importer.name.count("."))
    stems = directory / relative, package_root / relative, directory / grammar_name, directory / Path(relative).name
    return [Path(f"{stem}{suffix}") for stem in stems for suffix in (".gram", ".jsgf", path.suffix)]


class _RuleParser:
    """A recursive-descent parser. `_tokens` is a stack, with the next token last."""

    def __init__(self, text: str, rules: RuleSet, tokenize: Callable[[str], list[str]]) -> None:
        self._rules, self._origin, self._tokenize = rules, rules.origin, tokenize
        self._tokens: list[_Token] = []
        position, line = 0, 1
        while position < len(text):
            if (match := _TOKEN.match(text, position)) is None:
                raise LexiconError(f"{self._origin}:{line}: unexpected {text[position]!r}")
            if len(self._tokens) > 2 * MAX_ARCS:
                raise LexiconError(f"{self._origin}:{line}: the grammar has more than {2 * MAX_ARCS} tokens")
            if match.lastgroup != "skip":
                self._tokens.append(_Token(str(match.lastgroup), match.group(), line))
            position, line = match.end(), line + match.group().count("\n")
        self._tokens.append(_Token("end", "the end of the file", line))
        self._tokens.reverse()

    def parse_rules(self) -> RuleSet:
        """Parse every statement into the rule set, and return it."""
        rules = self._rules
        while self._accept("grammar"):
            rules.name = self._expect("a name", kind="word").text
            self._expect(";")
        while self._accept("import"):
            token = self._expect("a <grammar.rule>", kind="rule")
            rules.imports.append(Expression("rule", token.text[1:-1], line=token.line))
            self._expect(";")
        while self._tokens[-1].kind != "end":
            is_public = self._accept("public")
            token = self._expect("a rule's <name>", kind="rule")
            name = token.text[1:-1]
            if name in rules.rules:
                raise LexiconError(f"{self._origin}:{token.line}: <{name}> is defined twice")
            self._expect("=")
            rules.rules[name] = self._parse_choice(0)
            self._expect(";")
            if is_public:
                rules.public.append(name)
        return rules

    def _parse_choice(self, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise LexiconError(f"{self._origin}:{self._tokens[-1].line}: brackets nest deeper than {MAX_DEPTH}")
        alternatives: list[tuple[float, Expression]] = []
        while not alternatives or self._accept("|"):
            weight = float(self._tokens.pop().text.strip("/ fF\t\n")) if self._tokens[-1].kind == "weight" else 1.0
            alternatives.append((weight, self._parse_sequence(depth)))
        # Weights are divided by their maximum, so that they do not shift the balance with the word penalty.
        max_weight, parts = max(weight for weight, _ in alternatives), []
        for weight, part in alternatives:
            if 0 < weight < max_weight:
                part = Expression("sequence", parts=(Expression("output", weight=math.log(weight / max_weight)), part))
            if weight:
                parts.append(part)
        return Expression("choice", parts=tuple(parts))

    def _parse_sequence(self, depth: int) -> Expression:
        items = [self._parse_item(depth)]
        while self._tokens[-1].kind in ("word", "rule") or self._tokens[-1].text in ("(", "["):
            items.append(self._parse_item(depth))
        return Expression("sequence", parts=tuple(items))

    def _parse_item(self, depth: int) -> Expression:
        kind, _, line = self._tokens[-1]
        if self._accept("("):
            item = self._parse_choice(depth + 1)
            self._expect(")")
        elif self._accept("["):
            item = Expression("choice", parts=(self._parse_choice(depth + 1), EPSILON))
            self._expect("]")
        elif kind == "tag":
            item = EPSILON
        elif kind == "rule":
            item = Expression(kind, self._tokens.pop().text[1:-1], line=line)
            if "." in item.text:
                self._rules.qualified_references.append(item)
        else:
            token = self._expect("a word", kind="word").text
            words = self._tokenize(re.sub(r'\\([\\"])', r"\1", token[1:-1]) if token.startswith('"') else token)
            parts = tuple(Expression("word", word, line=line) for word in words)
            item = Expression("sequence", parts=parts or (EPSILON,))
        item = self._parse_tags(item)
        if self._accept("+"):
            item = Expression("repeat", parts=(item,))
        elif self._accept("*"):
            item = Expression("choice", parts=(Expression("repeat", parts=(item,)), EPSILON))
        return self._parse_tags(item)

    def _parse_tags(self, item: Expression) -> Expression:
        """Return `item` wrapped in the tags that follow it."""
        tags = []
        while self._tokens[-1].kind == "tag":
            tags.append(re.sub(r"\\([\\}])", r"\1", self._tokens.pop().text[1:-1]).strip())
        if self._rules.built_in is None and tags:
            return Expression("sequence", parts=(item, Expression("output", "".join(tags))))
        matches = [match for tag in tags if tag and (match := _TAG.fullmatch(tag))]
        if len(matches) > MAX_TAGS:
            raise LexiconError(f"{self._origin}:{self._tokens[-1].line}: more than {MAX_TAGS} tags on one item")
        for match in matches:
            value = next((text for text in match.group("double", "single", "bare") if text is not None), None)
            item = Expression("tagged", match["name"] or "", (item,), value=value)
        return item

    def _accept(self, text: str) -> bool:
        """Consume the next token if it is `text`, and return whether it was."""
        if is_match := self._tokens[-1].text.lower() == text:
            self._tokens.pop()
        return is_match

    def _expect(self, expected: str, *, kind: str | None = None) -> _Token:
        """Consume the next token, which must be of `kind` or, if that is None, equal `expected`."""
        token = self._tokens.pop()
        if not (token.kind == kind if kind else token.text == expected):
            raise LexiconError(f"{self._origin}:{token.line}: expected {expected} but found {token.text}")
        return token
