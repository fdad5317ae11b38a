"""Where the programs are, in the archive or in a checkout and its build."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

_HOME = Path(__file__).resolve().parents[1]
IN_ARCHIVE = (_HOME / "bin/vrampool").exists()
ROOT = _HOME if IN_ARCHIVE else _HOME.parent
CLIENTS = ROOT / "tests/gpu/clients"


@dataclass(frozen=True)
class Layout:
    command: Path
    tests: Path

    @property
    def probes(self) -> Path:
        return self.tests / "gpu/probes"

    @property
    def conformance(self) -> Path:
        return self.tests / "conformance/conformance"

    @property
    def backtrace(self) -> Path:
        return self.tests / "gpu/libbacktrace.so"

    def is_whole(self) -> bool:
        files = (self.command, self.probes, self.conformance, self.backtrace)
        return all(file.exists() for file in files)


def find_layout(build: Path | None) -> Layout | None:
    if IN_ARCHIVE and not build:
        choices = [Layout(ROOT / "bin/vrampool", ROOT / "tests")]
    else:
        builds = [build.resolve()] if build else [ROOT / "build-demo", ROOT / "build"]
        choices = [Layout(each / "src/cli/vrampool", each / "tests") for each in builds]
    return next((choice for choice in choices if choice.is_whole()), None)
