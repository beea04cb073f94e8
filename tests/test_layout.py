"""What lets a newcomer find their way in a clone with nothing installed."""

import ast
from collections import Counter

from tests.support.processes import CHECKOUT, SOURCE_FOLDERS

FOLDERS = [folder for folder in SOURCE_FOLDERS if folder != "sdk"]
MOST_FILES = 22


def files(pattern, folders):
    found = (file for folder in folders for file in (CHECKOUT / folder).rglob(pattern))
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def test_every_import_of_the_source_is_a_path_to_a_file():
    lost = []
    for file in files("*.py", FOLDERS):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                path = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                found = path != CHECKOUT and (path.is_dir() or path.with_suffix(".py").exists())
            elif isinstance(node, ast.ImportFrom):
                found = node.module.partition(".")[0] != "tickwheel"
            elif isinstance(node, ast.Import):
                found = all(name.name.partition(".")[0] != "tickwheel" for name in node.names)
            else:
                continue
            if not found:
                lost.append(f"{file.relative_to(CHECKOUT)}:{node.lineno}")
    assert lost == []


def test_no_folder_has_grown_past_about_twenty_files():
    sizes = Counter(file.parent for file in files("*", [*SOURCE_FOLDERS, "tests", "loadtest"]))
    assert {folder: size for folder, size in sizes.items() if size > MOST_FILES} == {}
