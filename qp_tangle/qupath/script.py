"""The script for QuPath's Automate menu."""

import re
import sys
from importlib.resources import files
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.files import write_bytes


def write_script(folder: Path, model: str) -> Path:
    """It names this Python, since QuPath does not see a virtual environment's commands."""
    target = folder / f"qp-tangle {Path(model).stem}.groovy"
    model = str(Path(model).resolve()) if Path(model).is_file() else model
    program = ", ".join(map(_quoted, (sys.executable, "-m", "qp_tangle")))
    text = files(__package__).joinpath("qp_tangle.groovy").read_text("utf-8")
    content = text.replace("['qp-tangle']", f"[{program}]").replace("'MODEL'", _quoted(model))
    if target.exists() and target.read_bytes() != content.encode():
        raise InputError(f"{target} exists, and may have been edited. Move or delete it.")
    write_bytes(target, content.encode())
    return target


def _quoted(text: str) -> str:
    """Groovy reads a backslash and a u as an escape even before it reads strings."""
    return "'" + re.sub(r"['\\\n]", lambda found: f"\\{ord(found[0]):03o}", text) + "'"
