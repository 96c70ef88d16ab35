"""JSGF rules as expression trees, and their expansion into one FST that serves both the parser and the compiler."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Protocol

from lexicon.errors import LexiconError
from lexicon.grammar.network import ANY_WORD, END, START, Arc, OutputSymbol, WordFst
from lexicon.text import is_numeric_literal

MAX_ARCS = 300_000
MAX_DEPTH = 100
"""The maximum nesting depth of brackets and rule references."""
MAX_LITERAL_DIGITS = 4000
"""The maximum total length of the digit strings in a grammar, each of which expands into all its verbalizations."""
ITERATION = OutputSymbol("iteration")
NUMBERS_BOUNDARY = OutputSymbol("numbers")
_OPEN = OutputSymbol("open")


@dataclass(eq=False, slots=True)
class Expression:
    """The right-hand side of a rule, or a subexpression of it.

    By `kind`: `word` reads the word `text`; `rule` refers to the rule `text`; `output` writes `text` and adds the log
    `weight`; `garbage` reads any words. `sequence`, `choice` and `repeat` are operators over `parts`. `tagged` gives
    its one part the name `text`, unless that is empty, and the `value`, unless that is None.
    """

    kind: str
    text: str = ""
    parts: tuple[Expression, ...] = ()
    line: int = 0
    weight: float = 0.0
    value: str | None = None


EPSILON = Expression("output")
"""Matches the empty word sequence."""


class _FieldSource(Protocol):
    @property
    def rules(self) -> RuleSet: ...


@dataclass(eq=False)
class RuleSet:
    """The rules of one JSGF file.

    Attributes:
        origin: The file's name in error messages.
        built_in: The language's number rules, which these may refer to; None in the number rules themselves.
        rules: Each rule's body, by name.
        public: The names of the public rules.
        fields: The language's fields; set only on its number rules.
        defines_fields: Whether these are the rules of the language's fields.
        name: The name in the `grammar` statement.
        imports: The reference in each `import` statement.
        qualified_references: The references of the form <grammar.rule> in rule bodies.
        imported: The imported rule sets, by full grammar name.
    """

    origin: str
    built_in: RuleSet | None = None
    rules: dict[str, Expression] = field(default_factory=dict, repr=False)
    public: list[str] = field(default_factory=list)
    fields: _FieldSource | None = None
    defines_fields: bool = False
    name: str = ""
    imports: list[Expression] = field(default_factory=list)
    qualified_references: list[Expression] = field(default_factory=list, repr=False)
    imported: dict[str, RuleSet] = field(default_factory=dict, repr=False)

    def build_fst(self, *names: str) -> WordFst:
        """Build the union of the rules `names`."""
        return expand_rules(self, names).fst

    def find_grammar(self, name: str) -> RuleSet | None:
        """Return this rule set or an imported one by its grammar name, with or without the package."""
        grammars = [(self.name, self), *self.imported.items()]
        return next((rules for full_name, rules in grammars if name in (full_name, full_name.rpartition(".")[2])), None)

    def resolve(self, reference: Expression) -> tuple[RuleSet, str]:
        """Return the rule set that defines `reference`, and the rule's name in it.

        Local rules take precedence over imported ones, and those over the language's rules and fields.

        Raises:
            LexiconError: The rule is undefined, or several imported grammars define it.
        """
        grammar_name, _, name = reference.text.rpartition(".")
        if name in self.rules and not grammar_name:
            return self, name
        location, built_in = f"{self.origin}:{reference.line}", self.built_in
        owners = {self.find_grammar(grammar_name)} if grammar_name else set(self._find_imports(name))
        if len(owners) > 1:
            raise LexiconError(f"{location}: <{name}> is imported from several grammars; qualify it")
        for owner in (*owners, built_in):
            if owner and name in owner.rules:
                return owner, name
        if name.lower() in _SPECIAL_RULES.rules and (built_in or name.lower() != "garbage"):
            return _SPECIAL_RULES, name.lower()
        if built_in and built_in.fields and name in built_in.fields.rules.public:
            return built_in.fields.rules, name
        raise LexiconError(f"{location}: there is no rule <{reference.text}>")

    def _find_imports(self, name: str) -> Iterable[RuleSet]:
        for grammar_name, _, rule_name in (statement.text.rpartition(".") for statement in self.imports):
            if rule_name in (name, "*") and (rules := self.find_grammar(grammar_name)) and name in rules.public:
                yield rules


_SPECIAL_RULES = RuleSet("", rules={"null": EPSILON, "void": Expression("choice"), "garbage": Expression("garbage")})


class Expansion(NamedTuple):
    """Expanded rules.

    Attributes:
        fst: The union of the rules.
        fields: The names of the fields that they refer to.
        user_words: The words that appear in a user's rules, as opposed to built-in rules and fields.
    """

    fst: WordFst
    fields: set[str]
    user_words: set[str]


def expand_rules(rules: RuleSet, names: Iterable[str], verbalize: Callable[[str], WordFst] | None = None) -> Expansion:
    """Expand the union of the rules `names`, with every rule, field and tag that they refer to.

    Args:
        rules: The rule set in which `names` are resolved.
        names: The top-level rules.
        verbalize: Returns the verbalizations of a digit string such as 42, which replace it.

    Raises:
        LexiconError: A reference is undefined or recursive other than at its rule's end, or a limit is exceeded.
    """
    builder = _FstBuilder(rules, verbalize)
    for name in names:
        builder.connect(Expression("rule", name, line=1), START, END, _Scope(rules), 0)
    return Expansion(WordFst(tuple(builder.arcs)), builder.fields, builder.user_words)


class _Scope(NamedTuple):
    rules: RuleSet
    in_field: bool = False
    active_rules: tuple[Expression, ...] = ()


@dataclass
class _FstBuilder:
    root: RuleSet
    verbalize: Callable[[str], WordFst] | None
    arcs: list[Arc] = field(default_factory=list)
    fields: set[str] = field(default_factory=set)
    user_words: set[str] = field(default_factory=set)
    entry_nodes: dict[tuple[Expression, int], int] = field(default_factory=dict)
    """By rule body and target node: references with the same continuation share one copy of the rule."""
    node_count: int = 2
    step_count: int = 0
    digit_count: int = 0

    def connect(self, expression: Expression, source: int, target: int, scope: _Scope, depth: int) -> None:
        """Add the paths of `expression` from node `source` to node `target`."""
        self.step_count += 1
        if max(len(self.arcs), self.step_count / 4) > MAX_ARCS or depth > MAX_DEPTH:
            raise LexiconError(f"{self.root.origin}: the grammar expands past {MAX_ARCS} arcs or {MAX_DEPTH} levels")
        parts = expression.parts
        endpoints = [(source, target)] * len(parts)
        match expression.kind:
            case "word" if self.verbalize and is_numeric_literal(expression.text):
                self._connect_literal(expression, self.verbalize, source, target, scope)
            case "word":
                self.arcs.append(Arc(source, target, expression.text))
                if scope.rules.built_in and not scope.in_field:
                    self.user_words.add(expression.text)
            case "output":
                # In a user's rules, the digits are parsed from the words; outputs would only multiply the paths.
                output = expression.text if scope.in_field or not self.root.built_in else ""
                self.arcs.append(Arc(source, target, "", output, expression.weight))
            case "rule":
                self._connect_rule(expression, source, target, scope, depth)
            case "sequence" if len(parts) > 1:
                endpoints = list(pairwise([source, *(self._add_node() for _ in parts[1:]), target]))
            case "tagged":
                tag = OutputSymbol("tag", expression.text, expression.value)
                endpoints = [self._enclose(source, target, _OPEN, tag)]
            case "repeat":
                start, end = self._add_node(), self._add_node()
                endpoints, symbol = [(start, end)], ITERATION if scope.in_field else None
                self.arcs += [Arc(source, start, symbol=symbol), Arc(end, start, symbol=symbol), Arc(end, target)]
            case "garbage":
                start, end = self._enclose(source, target, _OPEN, OutputSymbol("garbage"))
                self.arcs += [Arc(start, start, ANY_WORD), Arc(start, end)]
        for part, (start, end) in zip(parts, endpoints, strict=True):
            self.connect(part, start, end, scope, depth + 1)

    def _connect_rule(self, reference: Expression, source: int, target: int, scope: _Scope, depth: int) -> None:
        owner, name = scope.rules.resolve(reference)
        body, in_field = owner.rules[name], scope.in_field or owner.defines_fields
        if in_field and not scope.in_field:
            self.fields.add(name)
            source, target = self._enclose(source, target, OutputSymbol("enter"), OutputSymbol("field", name))
            depth = 0
        elif name == "numbers" and owner is scope.rules.built_in and not in_field:
            source, target = self._enclose(source, target, NUMBERS_BOUNDARY, NUMBERS_BOUNDARY)
        if (entry := self.entry_nodes.get((body, target))) is None:
            if body in scope.active_rules:
                location = f"{scope.rules.origin}:{reference.line}"
                raise LexiconError(f"{location}: <{reference.text}> refers to itself other than at its end")
            entry = self.entry_nodes[body, target] = self._add_node()
            self.connect(body, entry, target, _Scope(owner, in_field, (*scope.active_rules, body)), depth + 1)
        self.arcs.append(Arc(source, entry))

    def _connect_literal(
        self, literal: Expression, verbalize: Callable[[str], WordFst], source: int, target: int, scope: _Scope
    ) -> None:
        """Add every verbalization of a digit string."""
        self.digit_count += len(literal.text)
        location = f"{scope.rules.origin}:{literal.line}"
        if self.digit_count > MAX_LITERAL_DIGITS:
            raise LexiconError(f"{location}: more than the limit of {MAX_LITERAL_DIGITS} digits; use a list of values")
        fst = verbalize(literal.text)
        if literal.text in fst.words:
            raise LexiconError(f"{location}: the language has no verbalization of {literal.text[:50]}")
        nodes = {node: self._add_node() for node in fst.arcs_by_source} | {END: target}
        self.arcs.append(Arc(source, nodes[START]))
        for arc in fst.arcs:
            output = arc.output if scope.in_field else ""
            self.arcs.append(Arc(nodes[arc.source], nodes[arc.target], arc.word, output, arc.weight))

    def _enclose(self, source: int, target: int, opening: OutputSymbol, closing: OutputSymbol) -> tuple[int, int]:
        """Emit `opening` after `source` and `closing` before `target`, and return the two new nodes between them."""
        start, end = self._add_node(), self._add_node()
        self.arcs += [Arc(source, start, symbol=opening), Arc(end, target, symbol=closing)]
        return start, end

    def _add_node(self) -> int:
        self.node_count += 1
        return self.node_count - 1
