"""Adds up the reports that scripts/test left in a folder.

RUN.check is Meson's test log and RUN.pytest is JUnit XML. NAME.failed marks a step that ended
with an error, which counts as a failure even if it left no report of one.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

CHECK_TOTALS = re.compile(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)")


def count_check(report: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in report.read_text().splitlines():
        program = json.loads(line)
        if program["result"] == "SKIP":
            counts["skipped"] += 1
            continue
        ended_badly = int(program["result"] != "OK")
        totals = CHECK_TOTALS.search(program.get("stdout", ""))
        checks, failures, errors = map(int, totals.groups()) if totals else (1, ended_badly, 0)
        counts["passed"] += checks - failures - errors
        counts["failed"] += max(failures + errors, ended_badly)
    return counts


def count_pytest(report: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            counts["failed"] += 1
        else:
            counts["skipped" if "skipped" in tags else "passed"] += 1
    return counts


def count_step(report: Path) -> Counter[str]:
    readers = {".check": count_check, ".pytest": count_pytest}
    counts = readers[report.suffix](report) if report.exists() else Counter()
    if Path(f"{report}.failed").exists():
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main(folder: Path) -> int:
    total: Counter[str] = Counter()
    for step in sorted({path.name.removesuffix(".failed") for path in folder.iterdir()}):
        counts = count_step(folder / step)
        total += counts
        verdict = f"FAILED ({counts['failed']})" if counts["failed"] else "ok"
        print(f"{step:<20} {counts.total():>5}  {verdict}")
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return int(total["failed"] > 0 or total["passed"] == 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
