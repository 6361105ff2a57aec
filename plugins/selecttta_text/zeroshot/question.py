"""What a zero-shot model is asked about one text."""

from dataclasses import dataclass
from typing import Any

from selecttta import OptionError

DEFAULT_TEMPLATE = "This example is {}."


@dataclass(frozen=True)
class Question:
    text: str
    template: str
    labels: tuple[Any, ...]

    @property
    def hypotheses(self) -> list[str]:
        return [self.template.format(label) for label in self.labels]


def checked_template(template: str) -> str:
    try:
        has_place = template.format("one") != template.format("other")
    except (AttributeError, LookupError, ValueError):
        has_place = False
    if not has_place:
        raise OptionError(f"a hypothesis template needs one {{}} for the label, and {template!r} is none")
    return template
