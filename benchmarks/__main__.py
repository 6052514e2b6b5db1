"""Measure ardswatch beside its peers: `uv run --all-extras --group benchmarks python -m benchmarks [NAME ...]`.

Each benchmark runs in a process of its own, and first checks that both sides give the same output.
"""

import json
import subprocess
import sys
from pathlib import Path

NAMES = [path.stem for path in sorted(Path(__file__).parent.glob("[!_]*.py")) if "def measure(" in path.read_text()]
COLUMNS = ("work", "unit", "ours", "peer", "theirs", "ratio", "target")


def cell(value):
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def main(names):
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark {min(unknown)!r}; choose from {', '.join(NAMES)}")
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|", flush=True)
    for name in names or NAMES:
        program = f"import json, benchmarks.{name} as it; print(json.dumps(it.measure(), default=float))"
        output = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True).stdout
        for row in json.loads(output.splitlines()[-1]):
            print("| " + " | ".join(cell(row.get(column)) for column in COLUMNS) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
