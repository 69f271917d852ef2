"""`help()` on any public call names its arguments and shows an example. The suite runs those examples as doctests."""

import inspect
import pkgutil
import re
from importlib import import_module

import symjac as sj

# These hold what users make and get back. The trees' own interfaces, such as `Layer.propagate`, are for contributors.
FOR_USERS = re.compile(r"symjac\.(api|check|derivations|reports|simulation|tables|free\.distribution)\b")
EVERYWHERE = {"self", "cls", "digits"}  # `digits` has one meaning in the whole package


def classes_for_users():
    names = (info.name for info in pkgutil.walk_packages(sj.__path__, "symjac.") if FOR_USERS.match(info.name))
    members = ((name, member) for name in names for member in vars(import_module(name)).values())
    return {kind.__name__: kind for name, kind in members if inspect.isclass(kind) and kind.__module__ == name}


def function_of(member):
    """The function behind a method or a property, or None for data."""
    inner = next((getattr(member, name) for name in ("__func__", "fget", "compute") if hasattr(member, name)), member)
    return inner if inspect.isfunction(inner) and FOR_USERS.match(inner.__module__) else None


def public_calls():
    """(call, its class or None): what is exported, its members, what those return, and the subclasses of all these."""
    classes, seen, waiting = classes_for_users(), set(), [(getattr(sj, name), None) for name in sj.__all__]
    while waiting:
        call, owner = waiting.pop(0)
        if inspect.ismodule(call):
            waiting += [(getattr(call, name), None) for name in getattr(call, "__all__", ())]
        elif call not in seen and not (inspect.isclass(call) and issubclass(call, Exception)):
            seen.add(call)
            yield call, owner
            if inspect.isclass(call):
                for base in call.__mro__:
                    own = (member for name, member in vars(base).items() if name == "__call__" or name[0] != "_")
                    waiting += [(function, base) for function in map(function_of, own) if function]
                waiting += [(kind, None) for kind in call.__subclasses__() if kind in classes.values()]
            else:
                returned = re.findall(r"\w+", str(call.__annotations__.get("return")))
                waiting += [(classes[word], None) for word in returned if word in classes]


def docstring(call, owner):
    """As `help` finds it: a member that has none inherits one."""
    inherited = (function_of(vars(base).get(call.__name__)) for base in (owner.__mro__ if owner else ()))
    return next((own.__doc__ for own in (call, *inherited) if own and own.__doc__), "")


def gaps(call, owner=None):
    """What a docstring lacks. The class's may explain a shared argument, and may hold a property's example."""
    text, shared = docstring(call, owner), "\n".join(base.__doc__ or "" for base in (owner.__mro__ if owner else ()))
    if not text.strip() or text.startswith(f"{call.__name__}("):  # a dataclass writes its signature there
        return ["a docstring"]
    is_property = owner and not callable(getattr(owner, call.__name__)) and call.__name__ != "__call__"
    has_example = ">>>" in text or (is_property and re.search(rf">>>.*\.{call.__name__}\b", shared))
    is_result = inspect.isclass(call) and not call.__module__.startswith("symjac.model")  # users don't build these
    arguments = set() if is_result else set(inspect.signature(call).parameters) - EVERYWHERE
    unnamed = sorted(name for name in arguments if not re.search(rf"(?<![A-Za-z]){name}(?![A-Za-z])", text + shared))
    return ["an example"] * (not has_example) + [f"the argument {name}" for name in unnamed]


def test_every_public_call_names_its_arguments_and_has_an_example():
    found = {f"{call.__module__}.{call.__qualname__}": gaps(call, owner) for call, owner in public_calls()}
    assert {"Law.plot", "LawDerivation.edges", "marchenko_pastur"} <= {re.sub(r"^([a-z_]+\.)+", "", n) for n in found}
    assert not (lacking := [f"{name} lacks {', '.join(own)}" for name, own in sorted(found.items()) if own]), "\n".join(
        lacking
    )


def test_a_gap_is_noticed():
    def call(points, order):
        """The values at the points."""

    assert gaps(call) == ["an example", "the argument order"]
