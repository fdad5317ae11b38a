"""Reads the command's help pages, from which the man page and the completions are made."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass

# An entry starts two columns in. Its meaning starts beside or below it, further in.
ENTRY = re.compile(r"^  (\S.*?)(?:  +(\S.*))?((?:\n {4,}\S.*)*)$", re.MULTILINE)
FLAG = re.compile(r"(?:(-\w), )?(--[a-z-]+)(?: (\S+)|\[=(\S+)\])?")
LIST_OF_WORDS = re.compile(r"(?:one of|must be|and is) (\w+(?:(?:, | or )\w+)+)")
# Only the refusal of a wrong value lists these flags' values. Each comes after these arguments.
LISTED_IN_REFUSAL = {
    ("export", "--format"): [],
    ("export", "--table"): ["--format=csv"],
    ("diff", "--metric"): [],
}


@dataclass
class Entry:
    term: str
    meaning: str


@dataclass
class Paragraph:
    """Prose alone, or a heading with its entries."""

    text: str
    entries: list[Entry]


@dataclass
class Flag:
    names: list[str]
    value: str  # as the help spells it; empty if there is none
    is_value_optional: bool
    choices: list[str]
    brief: str


@dataclass
class Page:
    name: str
    summary: str
    usage: str
    paragraphs: list[Paragraph]
    flags: list[Flag]

    @property
    def operand(self) -> str:
        """What follows the flags: programs, processes, commands, files or nothing."""
        rest = self.usage.partition("[FLAG...]")[2]
        for word, kind in (("PROGRAM", "programs"), ("PID", "processes")):
            if word in rest:
                return kind
        return "commands" if self.name == "help" else "files" if rest else "nothing"


@dataclass
class Manual:
    version: str
    overview: Page
    commands: list[Page]


def read_paragraph(block: str) -> Paragraph:
    entries = [
        Entry(term, " ".join(f"{beside} {below}".split()))
        for term, beside, below in ENTRY.findall(block)
    ]
    return Paragraph(block.splitlines()[0] if entries else block, entries)


def listed_words(text: str) -> list[str]:
    found = LIST_OF_WORDS.search(text)
    return re.split(", | or ", found[1]) if found else []


class Command:
    def __init__(self, path: str) -> None:
        self.path = path

    def output(self, *arguments: str) -> str:
        return subprocess.check_output([self.path, *arguments], text=True)

    def choices(self, page: str, flag: str, value: str, meaning: str) -> list[str]:
        if (page, flag) in LISTED_IN_REFUSAL:
            argv = [self.path, page, *LISTED_IN_REFUSAL[page, flag], flag + "=?"]
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
            return listed_words(done.stderr)
        if "|" in value:
            return [word for word in value.split("|") if not word.isupper()]
        return listed_words(meaning) if value else []

    def flag(self, page: str, entry: Entry) -> Flag:
        found = FLAG.fullmatch(entry.term)
        if not found:
            raise SystemExit(f"cannot read {entry.term!r} in 'vrampool help {page}' as a flag")
        short, long, required, optional = found.groups()
        value = required or optional or ""
        return Flag(
            names=[name for name in (short, long) if name],
            value=value,
            is_value_optional=bool(optional),
            choices=self.choices(page, long, value, entry.meaning),
            brief=re.split(r"; |\. | \[", entry.meaning)[0],
        )

    def page(self, name: str, summary: str) -> Page:
        if name == "help":
            return Page(name, summary, "vrampool help [COMMAND]", [], [])
        usage, *blocks = self.output("help", *name.split()).strip().split("\n\n")
        paragraphs = [read_paragraph(block) for block in blocks]
        entries = [entry for paragraph in paragraphs for entry in paragraph.entries]
        flags = [self.flag(name, entry) for entry in entries if entry.term.startswith("-")]
        return Page(name, summary, " ".join(usage.split()[1:]), paragraphs, flags)

    def manual(self) -> Manual:
        overview = self.page("", "")
        (listed,) = (each.entries for each in overview.paragraphs if each.text == "Commands:")
        commands = [self.page(entry.term, entry.meaning) for entry in listed]
        return Manual(self.output("--version").split()[-1], overview, commands)
