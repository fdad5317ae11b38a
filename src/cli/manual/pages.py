"""The command's tables of subcommands and flags, as `vrampool describe-commands` prints them."""

from __future__ import annotations

import json
import re
import subprocess
from dataclasses import dataclass
from typing import Any


@dataclass
class Flag:
    names: list[str]
    value: str  # as the help spells it; empty if there is none
    is_value_optional: bool
    choices: list[str]
    heading: str | None  # of the part of the help that starts with this flag
    term: str
    meaning: str

    def __post_init__(self) -> None:
        self.meaning = " ".join(self.meaning.split())
        if "|" in self.value:
            self.choices += [word for word in self.value.split("|") if not word.isupper()]

    @property
    def brief(self) -> str:
        """The first clause of the meaning, for a shell's menu."""
        return re.split(r"; |\. | \[", self.meaning)[0]


@dataclass
class Page:
    name: str  # empty for vrampool itself
    summary: str
    usage: str
    operand: str  # what follows the flags: programs, processes, commands, files or nothing
    about: str
    notes: str
    flags: list[Flag]

    @property
    def synopsis(self) -> str:
        return " ".join(f"vrampool {self.name} {self.usage}".split())


@dataclass
class Manual:
    version: str
    overview: Page
    commands: list[Page]


def read_page(fields: dict[str, Any]) -> Page:
    texts = [fields[key] for key in ("name", "summary", "usage", "operand", "about", "notes")]
    name, summary, usage, operand, about, notes = texts
    flags = [Flag(**flag) for flag in fields["flags"]]
    return Page(name, summary, usage, operand, about, notes, flags)


def read_manual(command: str) -> Manual:
    root = json.loads(subprocess.check_output([command, "describe-commands"]))
    return Manual(root["version"], read_page(root), [read_page(each) for each in root["commands"]])
