"""The base of classes that only hold checked options."""

from typing import Any, NoReturn


class Settings:
    """Frozen, and shown and pickled as its arguments."""

    def _set(self, **arguments: Any) -> None:
        vars(self).update(arguments)
        self._check()

    def _check(self) -> None:
        """Raise ValueError or TypeError if an argument is wrong."""

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} cannot be changed; make a new one")

    def __repr__(self) -> str:
        init = getattr(type(self).__init__, "__wrapped__", type(self).__init__)
        defaults, code = init.__kwdefaults__ or {}, init.__code__
        shown = [
            repr(value) if name in code.co_varnames[: code.co_argcount] else f"{name}={value!r}"
            for name, value in vars(self).items()
            if repr(value) != repr(defaults.get(name)) and not name.startswith("_")
        ]
        return f"{type(self).__name__}({', '.join(shown)})"
