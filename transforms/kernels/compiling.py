"""A numba compiler that does each piece of work once, since the first run on a machine waits for it.

numba's own compiles a function again for each constant that it is called with. It also optimises every function and
makes machine code of it, and then does both again within each caller. Here a step is translated once for its
arguments' types, and a kernel is optimised once, together with all its steps.
"""

import gc
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, Flags, compile_extra
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target

# numba's other passes serve what no kernel has: closures, array expressions, `with`, and counted references.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class KernelCompiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        state = self.state
        library = _StepCode if state.flags.no_compile else _KernelCode
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = _RememberedTyping()
        state.targetctx = state.targetctx.subtarget(typing_context=state.typingctx)
        passes = PassManager("kernel")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """The collector would spend a tenth of the time searching objects that are all still in use."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def translate_step(function: Callable[..., Any], kinds: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    """What an intrinsic's typer returns: the step's signature, and a function that emits a call of it."""
    flags = cpu_target.options.parse_as_flags(Flags(), {"nopython": True, **options})
    flags.no_compile = flags.no_cpython_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    step = compile_extra(*contexts, function, kinds, None, flags, {}, pipeline_class=KernelCompiler)
    if not flags.forceinline:  # Or LLVM makes one huge function of a kernel, which is slower to compile and to run.
        step.library.get_function(step.fndesc.mangled_name).add_function_attribute("noinline")

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        context.add_linking_libs([step.library])
        return context.call_internal(builder, step.fndesc, signature, given)

    return step.signature, emit


class _StepCode(JITCodeLibrary):  # type: ignore[misc]
    """Is only simplified, and names the code that it calls."""

    def finalize(self) -> None:
        self._finalized = True


class _KernelCode(JITCodeLibrary):  # type: ignore[misc]
    def finalize(self) -> None:
        called = self._linking_libraries
        for library in called:  # It grows until it has all that the kernel reaches.
            if isinstance(library, _StepCode):
                called += [each for each in library._linking_libraries if each not in called]
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal  # LLVM then knows every caller, and the constants that they pass.
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _RememberedTyping:
    """numba's typing context, which by itself tries every overload of `+` each time that it meets one."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_value_type(self, value: Any) -> Any:
        is_operator = getattr(value, "__module__", None) == "_operator"
        return _operator(value) if is_operator else cpu_target.typing_context.resolve_value_type(value)

    def resolve_function_type(self, function: Any, kinds: Any, named: Any) -> Any:
        return _signature(function, tuple(kinds), tuple(dict(named).items()))


@cache
def _signature(function: Any, kinds: tuple[Any, ...], named: tuple[tuple[str, Any], ...]) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, kinds, dict(named))


@cache
def _operator(function: Callable[..., Any]) -> Any:
    return _Operator(cpu_target.typing_context.resolve_value_type(function).templates)


class _Operator(types.Function):  # type: ignore[misc]
    def get_call_type(self, _context: Any, kinds: Any, _named: Any) -> Any:
        return _operation(self, tuple(kinds))


@cache
def _operation(operator: _Operator, kinds: tuple[Any, ...]) -> Any:
    return types.Function.get_call_type(operator, cpu_target.typing_context, kinds, {})
