"""The vector registers of the processor that Numba compiles for."""

import platform

import llvmlite.binding as llvm
from numba import config

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

_PROBE = """define <16 x float> @probe(<16 x float> %v) {
  %w = fmul <16 x float> %v, %v
  ret <16 x float> %w
}"""


def _register_bytes() -> int:
    """Ask LLVM which registers it uses for a long vector, so that NUMBA_CPU_NAME counts too."""
    if not IS_X86:
        return 16
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = config.CPU_FEATURES
    if features is None:
        features = "" if config.CPU_NAME else llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=config.CPU_NAME or llvm.get_host_cpu_name(), features=features
    )
    assembly = machine.emit_assembly(llvm.parse_assembly(_PROBE))
    return 64 if "zmm" in assembly else 32 if "ymm" in assembly else 16


REGISTER_BYTES = _register_bytes()

# A product keeps four panels of sums in registers, which should be half of those there are:
# AVX-512 and NEON have 32, AVX2 and SSE have 16.
PANEL_REGISTERS = 2 if IS_X86 and REGISTER_BYTES < 64 else 4
PANEL_BYTES = PANEL_REGISTERS * REGISTER_BYTES
