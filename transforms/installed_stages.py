"""The stages that a job names with `use:`, which are the entry points of the group `calve.stages`.

An entry names a .sql file, as `package:file.sql`, or a module that holds a function of the entry's name and a
`VERSION`. That stands for the code in the stage's identity: raise it whenever the same input would give another result.

A function under `@stage` may have `prepare` beside it, which the planner calls with those of the stage's options that
it names, and with `job_folder` if it names that. It raises `UsageError` for options that cannot work.

Any other function takes the stage's options by keyword only, and turns them into an `Operation`.
It may have `settings` beside it, a function whose parameters are further options that change only the speed.
"""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Annotated, Any

from calve.catalog.errors import Place, UsageError
from calve.transforms.api.context import Context
from calve.transforms.api.function import Transform
from calve.transforms.api.operation import Operation
from calve.transforms.api.option_marks import Mark
from calve.transforms.operations.call import Call, options_of
from calve.transforms.operations.user_code import last_place, stdout_to_stderr
from calve.transforms.plugins import STAGES


@dataclass(frozen=True)
class InstalledStage:
    module: str
    name: str

    @property
    def is_calves(self) -> bool:
        return self.module.startswith("calve.")

    @property
    def function(self) -> Any:
        return self._beside(self.name)

    @property
    def version(self) -> Any:
        return self._beside("VERSION")

    def options(self) -> tuple[Callable[..., Any], list[inspect.Parameter]]:
        """The function that declares them, and all of them."""
        if isinstance(self.function, Transform):
            return self.function.function, options_of(self.function)
        own = [each for each in inspect.signature(self.function).parameters.values() if each.name != "context"]
        return self.function, [*own, *self.settings()]

    def settings(self) -> list[inspect.Parameter]:
        declared = self._beside("settings")
        parameters = inspect.signature(declared).parameters.values() if declared else ()
        return [each.replace(annotation=Annotated[each.annotation, Mark.UNRECORDED]) for each in parameters]

    def operation(self, context: Context, options: Mapping[str, Any], located: Mapping[str, Any]) -> Operation:
        if isinstance(self.function, Transform):
            return Call(self, options, self._beside("prepare"))
        offered = {**located, "context": context}
        made: Operation = self.function(**{name: offered[name] for name in inspect.signature(self.function).parameters})
        return made

    @contextmanager
    def running(self) -> Iterator[Transform]:
        with redirect_stdout(sys.stderr) if self.is_calves else stdout_to_stderr():
            yield self.function

    def failure_place(self, error: BaseException) -> Place | None:
        return None if self.is_calves else last_place(error, [self._beside("__file__")])

    def _beside(self, name: str) -> Any:
        return getattr(importlib.import_module(self.module), name, None)


def installed_stage(name: str) -> InstalledStage:
    found = InstalledStage(STAGES.load(name, type(sys)).__name__, name)
    if not callable(found.function) or found.version is None:
        raise UsageError(f"The module {found.module} needs a function `{name}` and a `VERSION`.")
    if inspect.isfunction(found.function):
        given = inspect.signature(found.function).parameters.values()
        if any(each.name != "context" and each.kind is not each.KEYWORD_ONLY for each in given):
            raise UsageError(f"Declare what {found.module}.{name} reads and writes, with @calve.stage.")
    return found
