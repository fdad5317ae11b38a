"""PyTorch's own memory viewer, as one page that needs no network."""

import base64
import json
import re

from harness import fetched

VIEWS = ["Active Memory Timeline", "Allocator State History", "Active Cached Segment Timeline"]


def write_page(path, snapshot, view=VIEWS[0]):
    """`snapshot` is a pickle's bytes, which the viewer's own unpickler reads."""
    folder = fetched("memory-viz")
    viewer = (folder / "MemoryViz.js").read_text()
    viewer = re.sub(r"^import \* as d3 .*", "", viewer, flags=re.MULTILINE)
    viewer = re.sub(r"^import (\{.*\}) from .*", r"const \1 = d3;", viewer, flags=re.MULTILINE)
    padded = snapshot + bytes(-len(snapshot) % 3)  # its decoder knows no "="
    files = [{"name": "snapshot.pickle", "base64": base64.b64encode(padded).decode()}]
    path.write_text(
        f'<!DOCTYPE html><meta charset="utf-8"><body><script>{(folder / "d3.js").read_text()}'
        f'</script><script type="module">{viewer}\n'
        f"add_local_files({json.dumps(files)}, {json.dumps(view)})</script>"
    )
    return path
