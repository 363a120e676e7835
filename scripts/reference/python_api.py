"""The Python reference, from the signatures and docstrings of the public names.

griffe reads them from the source, so a type appears as it was written. The text of a live
annotation would differ from one version of Python or NumPy to the next.
"""

import ast
import inspect
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import griffe

import beamstar
from reference.markdown import NOTICE, code, join, link, prose, table

PUBLIC_MODULES = {
    "classic": ["beam_search", "Node"],
    "ctc": [
        "search",
        "CtcDecoder",
        "CtcStream",
        "CtcHypothesis",
        "WordFrames",
        "tune",
        "CtcTuning",
        "CtcTrial",
        "build_ctcdecoder",
        "BeamSearchDecoderCTC",
        "LanguageModel",
        "MultiLanguageModel",
        "Alphabet",
        "Wav2Vec2ProcessorWithLM",
    ],
    "errors": [],
    "search.scorer": ["Limits"],
    "search.table": ["Table"],
    "search.result": [],
    "search.options": ["BeamOptions", "AStarOptions"],
    "report.tuning": ["write_tuning"],
}
"""Modules that may be imported, each with the names to describe that `beamstar` does not export."""

INTERNAL_MEMBERS = {
    "Alphabet": {"can_spell_all", "cased", "log_probs", "table", "table_like_pyctcdecode", "units"},
    "LengthEstimator": {"from_presence", "ratio"},
    "NeuralScorer": {"also_honoured"},
    "NgramModel": {"check_unchanged", "contents", "trie", "word_tables"},
    "Ordering": {"of"},
    "Rule": {"default_length", "text"},
    "Table": {"ban_early_end", "best_word_boundary", "hints", "mask_end"},
}
"""Members that only beamstar's other packages use. To list one would be to promise to keep it."""

INTRODUCTION = f"""\
All scores are natural logarithms. Bad input raises `BeamstarError`.

## What is public

The names on this page, and the members that it lists, are public. Import them from `beamstar`,
unless a heading shows another module. These paths are public too,
and keep working in later releases:

- the modules {", ".join(f"`beamstar.{name}`" for name in PUBLIC_MODULES)};
- `beamstar.neural.settings.Settings` and `beamstar.recovery.problem.Recovery`;
- `beamstar.cli:main`, which runs the command line;
- `beamstar.ngram.model._from_bytes`, which every pickled `NgramModel` names.

**Every other module path is private**, and may move in any release."""

_SECTION = griffe.DocstringSectionKind
_RECORDS = {"NamedTuple", "TypedDict"}
_WIDTH = 100


def page():
    return _Reference().page()


class _Reference:
    def __init__(self):
        package = griffe.load(
            "beamstar",
            search_paths=[Path(beamstar.__file__).parents[1]],
            docstring_parser="google",
            docstring_options={"warnings": False, "returns_multiple_items": False},
            allow_inspection=False,
        )
        self.objects = package.modules_collection
        names = sorted(beamstar.__all__, key=lambda name: (name[0].isupper(), name))
        names += [f"{module}.{name}" for module, some in PUBLIC_MODULES.items() for name in some]
        self.public = {}
        """The name of each public object, by the path at which it is defined."""
        for name in names:
            self.public.setdefault(_target(package[name]).path, name)
        self.aliases, self.returned = {}, {}
        """The type aliases, and the private classes of results, that the page has named so far."""

    def page(self):
        entries = [self.objects[path] for path in self.public]
        rows = [(self._link(entry), _summary(entry)) for entry in entries]
        blocks = [NOTICE, "# Python reference", INTRODUCTION, "## Contents"]
        blocks.append(table(("Name", "Purpose"), rows))
        for entry in entries:
            blocks += [f"## {self._heading(entry)}", *self._describe(entry)]
        return join([*blocks, *self._returned_types(), *self._type_aliases()])

    def _heading(self, entry):
        """Anchors ignore case, so the word "class" tells `Audit` from `audit`."""
        return ("class " if entry.is_class else "") + self.public.get(entry.path, entry.name)

    def _link(self, entry):
        return link(self.public[entry.path], self._heading(entry))

    def _returned_types(self):
        blocks, done = [], set()
        while waiting := sorted(self.returned.keys() - done):  # One type may name another.
            for path in waiting:
                entry = self.returned[path]
                blocks += [f"### {self._heading(entry)}", *self._class(entry, members="####")]
            done.update(waiting)
        note = "You receive these from the names above. Their module paths are private."
        return ["## Other types", note, *blocks] if blocks else []

    def _type_aliases(self):
        rows = {}
        while waiting := sorted(self.aliases.keys() - rows.keys()):
            for path in waiting:
                alias = self.aliases[path]
                meaning = self._type(alias.value).strip("'")  # Quoted, it names a lazy import.
                rows[path] = (code(alias.name), code(meaning), _text(alias))
        headers = ("Name", "Stands for", "Meaning")
        return ["## Type aliases", table(headers, sorted(rows.values()))] if rows else []

    def _describe(self, entry):
        if entry.is_module:
            members = (_target(entry[name]) for name in import_module(entry.path).__all__)
            parts = ([f"### {entry.name}.{m.name}", *self._describe(m)] for m in members)
            return [_text(entry), *(block for part in parts for block in part)]
        return self._class(entry) if entry.is_class else self._function(entry, entry)

    def _class(self, cls, members="###"):
        """Members without a docstring are left out: they are internal, or override a base's."""
        constructor = cls.members.get("__init__")
        explaining = [e for e in (cls, constructor) if e and _section(e, _SECTION.parameters)]
        if constructor and explaining:
            blocks = self._function(constructor, explaining[0], name=cls.name)
        else:
            blocks = [_text(cls)]
        if bases := [base for base in cls.mro() if base.path in self.public]:
            blocks.append(f"It is a subclass of {self._link(bases[0])}.")
        own, is_record = self._members(cls), _is_record(cls)
        explained = {item.name: item.description for item in _section(cls, _SECTION.attributes)}
        rows = [
            (code(m.name), code(self._type(m.annotation, returned=True)), prose(meaning))
            for m in own
            if m.is_attribute
            if (meaning := _raw(m) or explained.get(m.name, "")) or (is_record and m.annotation)
        ]
        blocks.append(table(("Attribute", "Type", "Meaning"), rows))
        for method in own:
            if method.is_function and method.docstring:
                blocks += [f"{members} {cls.name}.{method.name}", *self._function(method, method)]
        return blocks

    def _members(self, cls):
        """Those of the class itself, after the fields that it inherits from private records."""
        bases = [base for base in cls.mro() if base.path not in self.public and _is_record(base)]
        fields = [m for base in reversed(bases) for m in base.members.values() if m.is_attribute]
        hidden = INTERNAL_MEMBERS.get(cls.name, ())
        members = {m.name: m for m in (*fields, *cls.members.values()) if not m.is_alias}
        return [m for name, m in members.items() if name[0] != "_" and name not in hidden]

    def _function(self, function, documented, name=None):
        parameters = [
            p
            for p in self._parameters(function)
            if p.name not in ("self", "cls") and p.name[0] != "_"
        ]
        meanings = {
            name.strip(" *"): item.description
            for item in _section(documented, _SECTION.parameters)
            for name in item.name.split(",")
        }
        returns = "" if name else self._type(function.returns, returned=True)
        signature = self._signature(name or function.name, parameters, returns, not meanings)
        blocks = [f"```text\n{signature}\n```", _text(documented)]
        if meanings:
            rows = [
                (code(p.name), code(self._type(p.annotation)), prose(meanings[p.name]))
                for p in parameters
                if p.name in meanings
            ]
            blocks.append(table(("Parameter", "Type", "Meaning"), rows))
        for kind in (_SECTION.returns, _SECTION.yields, _SECTION.raises, _SECTION.warns):
            for item in _section(documented, kind):
                error = code(item.annotation) if kind in (_SECTION.raises, _SECTION.warns) else ""
                lead = " ".join(filter(None, [f"**{kind.value.title()}**", error]))
                blocks.append(f"{lead}: {prose(item.description)}")
        return blocks

    def _parameters(self, function):
        """A function's parameters. Each key of `**options: Unpack[SomeTypedDict]` is one."""
        for parameter in function.parameters:
            if not str(parameter.annotation).startswith("Unpack["):
                yield parameter
                continue
            keywords = _target(self.objects[parameter.annotation.slice.canonical_path])
            live = inspect.signature(resolve_name(function.path)).parameters
            for key in self._members(keywords):
                yield griffe.Parameter(
                    key.name,
                    annotation=key.annotation,
                    kind=griffe.ParameterKind.keyword_only,
                    default=repr(live[key.name].default) if key.name in live else "...",
                )

    def _signature(self, name, parameters, returns, with_types):
        """Types stand here only if no table of parameters will give them."""
        parts = []
        for parameter in parameters:
            kind = parameter.kind.name
            if kind == "keyword_only" and not any(part.startswith("*") for part in parts):
                parts.append("*")
            stars = {"var_positional": "*", "var_keyword": "**"}.get(kind, "")
            part = stars + parameter.name
            if with_types and parameter.annotation:
                part += f": {self._type(parameter.annotation)}"
            if parameter.default is not None and not stars:
                part += (" = " if ":" in part else "=") + _default(parameter)
            parts.append(part)
        ending = f") -> {returns}" if returns else ")"
        lines = [f"{name}("]
        for part in [*(f"{part}, " for part in parts[:-1]), "".join(parts[-1:]) + ending]:
            if len(lines[-1]) + len(part) > _WIDTH:
                lines.append("    ")
            lines[-1] += part
        return "\n".join(line.rstrip() for line in lines)

    def _type(self, annotation, returned=False):
        """The text of an annotation. It notes the names in it that the page must explain."""
        parts = annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ()
        for name in (part for part in parts if isinstance(part, griffe.ExprName)):
            if name.name[0] == "_" or not name.canonical_path.startswith("beamstar."):
                continue
            named = _target(self.objects[name.canonical_path])
            if named.is_attribute and named.path not in self.public:
                self.aliases[named.path] = named
            elif named.is_class and returned and named.path not in self.public:
                self.returned[named.path] = named
        return str(annotation or "")


def _target(member):
    return member.final_target if member.is_alias else member


def _is_record(cls):
    bases = {str(base) for each in (cls, *cls.mro()) for base in each.bases}
    return "dataclass" in cls.labels or bool(bases & _RECORDS)


def _default(parameter):
    """A default's value, even where the source takes it from a constant."""
    try:
        return repr(ast.literal_eval(str(parameter.default)))
    except ValueError:
        value = eval(str(parameter.default), vars(import_module(parameter.function.module.path)))
        plain = isinstance(value, str | int | float | tuple | None)
        return repr(value) if plain else str(parameter.default)


def _section(entry, kind):
    sections = entry.docstring.parsed if entry.docstring else []
    return [item for section in sections if section.kind is kind for item in section.value]


def _raw(entry):
    """A docstring without its sections on parameters, results and errors."""
    parts = []
    for section in entry.docstring.parsed if entry.docstring else []:
        if section.kind is _SECTION.text:
            parts.append(section.value)
        elif section.kind is _SECTION.admonition:
            parts.append(f"{section.title}:\n\n```text\n{section.value.description}\n```")
    return "\n\n".join(parts)


def _text(entry):
    return prose(_raw(entry))


def _summary(entry):
    return _text(entry).split("\n\n")[0]
