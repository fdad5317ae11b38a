"""Usage: render.py COMMAND MAN_PAGE BASH ZSH FISH

Asks the built command for its flags, and writes them as a man page and as each shell's completion.
"""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import Flag, Manual, Page, read_manual

HERE = Path(__file__).parent
PATH_VALUES = {"FILE": "files", "FOLDER": "folders"}


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"^\.", r"\\&.", escaped, flags=re.MULTILINE)


def man_text(text: str) -> Iterator[str]:
    """Paragraphs, in which an indented line is an example."""
    for paragraph in filter(None, text.split("\n\n")):
        yield ".PP"
        for line in paragraph.splitlines():
            yield f".RS\n.B {roff(line.strip())}\n.RE" if line.startswith(" ") else roff(line)


def man_entry(term: str, meaning: str) -> str:
    return f".TP\n.B {roff(term)}\n{roff(meaning)}"


def man_flags_and_notes(page: Page) -> Iterator[str]:
    for flag in page.flags:
        yield from man_text(flag.heading or "")
        yield man_entry(flag.term, flag.meaning)
    yield from man_text(page.notes)


def man_page(manual: Manual) -> Iterator[str]:
    purpose = manual.overview.about
    # No date, so that builds are reproducible.
    yield f'.TH VRAMPOOL 1 "" "vrampool {manual.version}"\n.nh\n.ad l'
    yield f".SH NAME\nvrampool \\- {roff(purpose[0].lower() + purpose[1:].rstrip('.'))}"
    yield f".SH SYNOPSIS\n.B {roff(manual.overview.synopsis)}"
    yield f".SH DESCRIPTION\n{roff(purpose)}"
    yield from man_text("Commands:")
    yield from (man_entry(page.name, page.summary) for page in manual.commands)
    yield from man_flags_and_notes(manual.overview)
    yield ".SH COMMANDS"
    for page in manual.commands:
        yield f".SS {page.name}\n.B {roff(page.synopsis)}"
        yield from man_text(page.about)
        yield from man_flags_and_notes(page)
    yield ".SH SEE ALSO\n.BR ld.so (8),\n.BR nvidia\\-smi (1)"


def bash_flags(page: Page) -> Iterator[str]:
    for flag in page.flags:
        takes = "none" if not flag.value else "optional" if flag.is_value_optional else "required"
        offer = PATH_VALUES.get(flag.value) or " ".join(["words", *flag.choices])
        for name in flag.names:
            yield f"            [{name}]='{takes} {offer}'"


def bash(manual: Manual) -> Iterator[str]:
    yield "_vrampool_describe() {"
    yield f"    commands='{' '.join(page.name for page in manual.commands)}'"
    yield "    case $1 in"
    for page in [manual.overview, *manual.commands]:
        yield f"    '{page.name}')"
        yield f"        operand={page.operand}"
        yield "        flags=("
        yield from bash_flags(page)
        yield "        )\n        ;;"
    yield "    esac\n}\n"
    yield (HERE / "completion.bash").read_text().rstrip()


def zsh_flags(page: Page) -> Iterator[str]:
    for flag in page.flags:
        brief = re.sub(r"[][:\\]", r"\\\g<0>", flag.brief)
        words = f"({' '.join(flag.choices)})" if flag.choices else " "
        action = {"FILE": "_files", "FOLDER": "_files -/"}.get(flag.value, words)
        for name in flag.names:
            if not flag.value:
                yield f"{name}[{brief}]"
            elif flag.is_value_optional:
                yield f"{name}=-[{brief}]::{flag.value}:{action}"
            else:
                yield f"{name}{'=' if name[1] == '-' else '+'}[{brief}]:{flag.value}:{action}"


def zsh_call(specifications: list[str], *options: str) -> str:
    return " \\\n    ".join([" ".join(["_arguments", *options]), *map(shlex.quote, specifications)])


def zsh(manual: Manual) -> Iterator[str]:
    operands = {
        "programs": ["(-)1:program: _command_names -e", "*::argument:_normal"],
        "processes": ["*:process:_pids"],
        "commands": [f"1:command:({' '.join(page.name for page in manual.commands)})"],
        "files": ["*:file:_files"],
        "nothing": [],
    }
    yield "#compdef vrampool\n\nlocal curcontext=$curcontext state line"
    yield "local -A opt_args\nlocal -a subcommands=("
    yield from ("    " + shlex.quote(f"{page.name}:{page.summary}") for page in manual.commands)
    yield ")"
    call = zsh_call([*zsh_flags(manual.overview), "(-)1: :->name", "(-)*:: :->rest"], "-C")
    yield f"{call} && return\n"
    yield "case $state:$line[1] in\nname:*) _describe command subcommands ;;"
    for page in manual.commands:
        call = zsh_call([*zsh_flags(page), *operands[page.operand]], "-S")
        yield f"rest:{page.name}) {call} ;;"
    yield "esac"


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def fish_flag(flag: Flag) -> str:
    words = [f"-l {name[2:]}" if name[1] == "-" else f"-s {name[1:]}" for name in flag.names]
    if flag.value == "FILE":
        words.append("-rF")
    elif flag.value:
        offer = "(__fish_complete_directories)" if flag.value == "FOLDER" else ""
        words.append("-f" if flag.is_value_optional else "-x")
        words.append("-a " + fish_quote(offer or " ".join(flag.choices)))
    return " ".join([*words, "-d", fish_quote(flag.brief)])


def fish(manual: Manual) -> Iterator[str]:
    valued = {
        name
        for page in manual.commands
        for flag in page.flags
        for name in flag.names
        if page.operand == "programs" and flag.value and not flag.is_value_optional
    }
    # The lone dash ends the helper's own options.
    program = " ".join(["__fish_complete_subcommand --fcs-skip=2 -", *sorted(valued)])
    operands = {
        "programs": f"-fa '({program})'",
        "processes": "-fa '(__fish_complete_pids)'",
        "commands": f"-fa '{' '.join(page.name for page in manual.commands)}'",
        "files": "-F",
        "nothing": "-f",
    }
    yield "function __vrampool_command_is"
    yield '    set -l words (commandline -opc)\n    test "$words[2]" = "$argv"\nend\n'
    first = "complete -c vrampool -n __vrampool_command_is"
    yield from (f"{first} {fish_flag(flag)}" for flag in manual.overview.flags)
    for page in manual.commands:
        within = f"complete -c vrampool -n '__vrampool_command_is {page.name}'"
        yield f"\n{first} -fa {page.name} -d {fish_quote(page.summary)}"
        yield f"{within} {operands[page.operand]}"
        yield from (f"{within} {fish_flag(flag)}" for flag in page.flags)


def main() -> None:
    command, *outputs = sys.argv[1:]
    manual = read_manual(str(Path(command).absolute()))
    for index, render in enumerate((man_page, bash, zsh, fish)):
        Path(outputs[index]).write_text("\n".join(render(manual)) + "\n")


if __name__ == "__main__":
    main()
