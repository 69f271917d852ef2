"""Without the optional PyTorch, the modules that import it are not searched for examples."""

from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("torch") else ["symjac/*torch*"]
