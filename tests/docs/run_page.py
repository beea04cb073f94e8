"""Runs a page's `python` and `sh` blocks in order, here, as a reader who pastes them would.

Python blocks share their globals, and shell blocks their variables and functions. A block after
`<!-- file: NAME -->` is saved under that name instead.
"""

import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SHELL = """set -aeo pipefail
source {state}
{code}
(declare -px; declare -f) >{state}
"""


def blocks(text):
    return [
        (text.count("\n", 0, found.start(3)), *found.groups())
        for found in BLOCK.finditer(text)
        if found[1] or found[2] in ("python", "sh")
    ]


def main(page):
    state = Path(".shell-state").resolve()
    state.touch()
    names = sys.modules["page"] = type(sys)("page")
    sys.path[0] = str(Path.cwd())
    for line, file, language, code in blocks(page.read_text()):
        print(f"--- {page.name}:{line}", flush=True)
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(code)
        elif language == "python":
            exec(compile("\n" * line + code, page, "exec"), vars(names))
        else:
            subprocess.run(["bash", "-c", SHELL.format(state=state, code=code)], check=True)
        sys.stdout.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
