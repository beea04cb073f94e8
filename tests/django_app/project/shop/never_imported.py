from pathlib import Path

Path("called").touch()
