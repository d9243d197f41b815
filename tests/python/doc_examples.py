"""Finds the fenced blocks of the README and the manual. docs/building.md describes their directives."""

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ["docs", "examples", "bindings", "integrations"]
PAGES = [ROOT / "README.md", *sorted(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))]

FENCE = re.compile(r"^(?P<above>(?: *<!-- example: .* -->\n)*) *```(?P<language>.*)\n(?P<text>(?:.*\n)*?) *```$", re.M)
DIRECTIVE = re.compile(r"(output|continues|slow)|(from|save|needs|tested by|not run:) (.+)")
# A line that prints, and the comment that says what.
PRINTS = {"python": r"^.*\bprint\(.*?(?:  # (.*))?$", "cpp": r"^.*\bstd::cout\b.*?(?:  // (.*))?$"}


@dataclass
class Example:
    page: Path
    line: int
    language: str
    text: str
    directives: dict[str, list[str]]
    # The block that it continues, and the files that earlier blocks were saved as.
    previous: "Example | None" = None
    files: dict[str, str] = field(default_factory=dict)
    output: str | None = None

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    def chain(self):
        return [*self.previous.chain(), self] if self.previous else [self]

    def program(self):
        return "".join(each.text for each in self.chain())

    def all(self, directive):
        """The values of a directive, here and in the blocks that this one continues."""
        return [value for each in self.chain() for value in each.directives.get(directive, [])]

    def own_output(self):
        if self.output is not None:
            return self.output
        if self.language not in PRINTS:
            return "...\n"
        return "".join(f"{comment or '...'}\n" for comment in re.findall(PRINTS[self.language], self.text, re.M))

    def expected(self):
        return "".join(each.own_output() for each in self.chain()) or "..."


def matches(printed, shown):
    """In what a page shows, `...` stands for anything."""
    pieces = re.split(r"\n?\.\.\.\n?", shown.rstrip())
    return re.fullmatch(".*?".join(map(re.escape, pieces)), printed.rstrip(), re.DOTALL) is not None


def directives_of(above):
    directives = {}
    for text in re.findall(r"<!-- example: (.*) -->", above):
        known = DIRECTIVE.fullmatch(text)
        name, value = (known[1] or known[2], known[3] or text) if known else ("unknown", text)
        directives.setdefault(name, []).append(value)
    return directives


def examples_of(page):
    whole = page.read_text()
    examples, files = [], {}
    for fence in FENCE.finditer(whole):
        text, directives = textwrap.dedent(fence["text"]), directives_of(fence["above"])
        example = Example(page, whole.count("\n", 0, fence.start("text")), fence["language"], text, directives)
        if "output" in directives:
            examples[-1].output = text
        elif example.language != "text" or directives:
            if "continues" in directives:
                example.previous = [each for each in examples if each.language == example.language][-1]
            example.files = dict(files)
            examples.append(example)
        files |= dict.fromkeys(directives.get("save", []), text)
    return examples


EXAMPLES = [example for page in PAGES for example in examples_of(page)]
