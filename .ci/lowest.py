"""Print each requirement in pyproject.toml that has a lower bound, pinned to that bound, for `pip install -r`."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
if unbounded := [requirement for requirement in project["dependencies"] if ">=" not in requirement]:
    sys.exit(f"Give a lower bound for {', '.join(unbounded)}.")
extras = [requirement for name in ("dask", "pandas", "test") for requirement in project["optional-dependencies"][name]]
for requirement in project["dependencies"] + extras:
    if bound := re.match(r"(.+?)>=([\w.]+)", requirement):
        print(f"{bound[1]}=={bound[2]}")
