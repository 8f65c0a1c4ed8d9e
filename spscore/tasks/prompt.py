"""`--prompt`: a template whose `{names}` are a task's roles or a file's columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from spscore.errors import InputError, quoted, storable

_PART = re.compile(r"(\{\{|\}\})|\{([^{}]*)\}|([^{}]+)|(.)", re.DOTALL)


@dataclass(frozen=True)
class Prompt:
    literals: tuple[str, ...]
    """The text before each field, followed by the text after the last."""
    fields: tuple[str, ...]

    @classmethod
    def parse(cls, template: str, unnamed: str = "") -> "Prompt":
        """`unnamed` is the field that a bare `{}` stands for. As in Python, `{{` and `}}` are single braces."""
        if storable(template) != template:
            raise InputError(f"--prompt {quoted(template)} is not valid Unicode.")
        literals, fields = [""], []
        for brace, name, text, stray in _PART.findall(template):
            if brace or text:
                literals[-1] += brace[:1] + text
            elif stray or not (name.strip() or unnamed):
                raise InputError(
                    f"--prompt {quoted(template, 200)} has a brace that encloses no name.\n"
                    "For a brace in the text itself, write {{ or }}."
                )
            else:
                fields.append(name.strip() or unnamed)
                literals.append("")
        return cls(tuple(literals), tuple(fields))

    @property
    def template(self) -> str:
        """The one spelling that all templates with this meaning share."""
        literals = (text.replace("{", "{{").replace("}", "}}") for text in self.literals)
        fields = (*(f"{{{name}}}" for name in self.fields), "")
        return "".join(text + field for text, field in zip(literals, fields, strict=True))

    def with_text(self, field: str, value: str) -> "Prompt":
        """Return the prompt with one field filled in for all rows."""
        literals = [self.literals[0]]
        for name, text in zip(self.fields, self.literals[1:], strict=True):
            literals += [literals.pop() + value + text] if name == field else [text]
        return Prompt(tuple(literals), tuple(name for name in self.fields if name != field))

    def filled(self, values: Mapping[str, pa.StringArray]) -> pa.StringArray:
        """Return one text per row of the fields' `values`."""
        pieces = [self.literals[0]]
        for name, text in zip(self.fields, self.literals[1:], strict=True):
            pieces += [values[name], text]
        return pc.binary_join_element_wise(*pieces, "")
