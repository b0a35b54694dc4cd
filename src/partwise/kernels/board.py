"""The board on which threads share out a kernel's tasks, all in compiled code.

A kernel's first argument is the board, and its one outer loop is `for task in claimed(board, n)`.
On reaching it, the caller posts the kernel and its arguments, and waiting helpers call the same
kernel with them. No helper needs the GIL, for which a call this short could not afford to queue.

Each thread has a seat: a cache line with a counter for its own run of the tasks. It takes those
first, so that it meets the same data in every call, and then whatever is left of the others'.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model
from numpy.typing import NDArray

from partwise.kernels.host import IS_X86
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.vector import I32, Lowering, Value, builtin

MOST_THREADS = 256

# The board is int64s: the seats, and then the notice of the present call.
SEAT = 16
TAKEN, THREADS, NUMBER, VISITED, BUSY = range(5)
CALL = MOST_THREADS * SEAT  # a serial number and the threads wanted, or 0 if there is no call
SERIAL, FAILED, ENTRY, ARGUMENTS = range(CALL + SEAT, CALL + SEAT + 4)
BOARD = ARGUMENTS + 512

_SPINS = 20_000 if IS_X86 else 1_000_000  # about half a millisecond

Seat = Any  # a pointer into the board
_SEAT = types.CPointer(types.int64)
_I64 = ir.IntType(64)
_ENTRY = ir.FunctionType(I32, [_I64.as_pointer(), _I64.as_pointer()])  # the board, and a seat


@builtin
def _seat(typing: Any, board: Any, number: Any) -> Lowering:
    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        data = context.make_array(board)(context, builder, arguments[0]).data
        return builder.gep(data, [builder.mul(arguments[1], _I64(SEAT))])

    return _SEAT(board, types.int64), emit


@builtin
def _add(typing: Any, seat: Any, slot: Any, amount: Any) -> Lowering:
    """Add atomically, and return what was there."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        place = builder.gep(arguments[0], [arguments[1]])
        return builder.atomic_rmw("add", place, arguments[2], "seq_cst")

    return types.int64(seat, types.int64, types.int64), emit


@builtin
def _poll(typing: Any, seat: Any, slot: Any) -> Lowering:
    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        if IS_X86:
            nothing = ir.FunctionType(ir.VoidType(), [])
            pause = cgutils.get_or_insert_function(builder.module, nothing, "llvm.x86.sse2.pause")
            builder.call(pause, [])
        return builder.load_atomic(builder.gep(arguments[0], [arguments[1]]), "seq_cst", 8)

    return types.int64(seat, types.int64), emit


@builtin
def _enter(typing: Any, board: Any, seat: Any) -> Lowering:
    """Call the posted kernel, and return its status: 0 unless it raised."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        address = builder.load(builder.gep(arguments[0], [_I64(ENTRY)]))
        return builder.call(builder.inttoptr(address, _ENTRY.as_pointer()), arguments)

    return types.int32(board, seat), emit


@inlined
def _open(board: Seat) -> None:
    threads = board[THREADS]
    for number in range(threads):
        at = number * SEAT
        board[at + TAKEN] = board[at + VISITED] = 0
        board[at + THREADS], board[at + NUMBER] = threads, number
    board[SERIAL] += 1
    _add(board, CALL, board[SERIAL] * MOST_THREADS + threads - 1)


@inlined
def _close(board: Seat) -> None:
    """Take the notice down, and wait a while for the helpers; THREADS is 0 once all have left."""
    _add(board, CALL, -board[CALL])
    for _ in range(_SPINS):
        if board[THREADS] <= 1:
            board[THREADS] = 0
            return
        if not _poll(board, (board[THREADS] - 1) * SEAT + BUSY):
            board[THREADS] -= 1


@inlined
def _next_task(seat: Seat, count: int) -> int:
    """The number of a task that no other thread has, or -1."""
    threads, number = max(seat[THREADS], 1), seat[NUMBER]
    while seat[VISITED] < threads:
        owner = (number + seat[VISITED]) % threads
        task = owner * count // threads + _add(seat, (owner - number) * SEAT + TAKEN, 1)
        if task < (owner + 1) * count // threads:
            return task
        seat[VISITED] += 1
    if threads > 1 and number == 0:
        _close(seat)
    return -1


@kernel
def serve(board: NDArray, number: int) -> None:
    """Join each call that wants this many helpers, until none has come for a while."""
    first, own, last, idle = _seat(board, 0), _seat(board, number), 0, 0
    while idle < _SPINS:
        call, idle = _poll(first, CALL), idle + 1
        if call != last and number <= call % MOST_THREADS:
            _add(own, BUSY, 1)
            if _poll(first, CALL) == call and _enter(first, own):
                first[FAILED] = 1
            _add(own, BUSY, -1)
            last, idle = call, 0


@kernel
def close(board: NDArray) -> None:
    _close(_seat(board, 0))


class _Tasks(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Tasks", types.int64)


@register_model(_Tasks)
class _TasksModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Tasks) -> None:
        super().__init__(manager, kind, [("seat", _SEAT), ("count", types.int64)])


@builtin
def claimed(typing: Any, board: Any, count: Any) -> Lowering:
    """Iterate over those of range(count) that no other thread takes first."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        tasks = context.make_helper(builder, _Tasks())
        tasks.seat = seat = context.make_array(board)(context, builder, arguments[0]).data
        tasks.count = arguments[1]
        threads, number = (builder.load(builder.gep(seat, [_I64(i)])) for i in (THREADS, NUMBER))
        is_shared = builder.icmp_signed(">", threads, _I64(1))
        with builder.if_then(builder.and_(is_shared, cgutils.is_null(builder, number))):
            _post(context, builder, seat)
            _call(context, builder, _open, seat)
        return tasks._getvalue()

    return _Tasks()(board, types.int64), emit


@lower_builtin("iternext", _Tasks)
@iternext_impl(RefType.UNTRACKED)
def _claim(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    tasks = context.make_helper(builder, _Tasks(), arguments[0])
    task = _call(context, builder, _next_task, tasks.seat, tasks.count)
    result.set_valid(builder.icmp_signed(">=", task, _I64(0)))
    result.yield_(task)


def _call(context: Any, builder: Any, function: Any, *arguments: Value) -> Value:
    """Call an `inlined` function of a seat and integers."""
    kind = context.typing_context.resolve_value_type(function)
    operands = (_SEAT, *[types.int64] * (len(arguments) - 1))
    signature = kind.get_call_type(context.typing_context, operands, {})
    return context.get_function(kind, signature)(builder, arguments)


def _post(context: Any, builder: Any, board: Value) -> None:
    """Put on the board the arguments of the kernel being compiled, and a way to call it."""
    kinds, convention = context.fndesc.argtypes, context.call_conv
    values = convention.decode_arguments(builder, kinds, builder.function)
    posted = cgutils.pack_struct(builder, values)
    assert context.get_abi_sizeof(posted.type) <= 8 * (BOARD - ARGUMENTS)

    def place(builder: Any, board: Value) -> Value:
        return builder.bitcast(builder.gep(board, [_I64(ARGUMENTS)]), posted.type.as_pointer())

    entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("entry"))
    entry.linkage = "internal"
    helper = ir.IRBuilder(entry.append_basic_block())
    values = cgutils.unpack_tuple(helper, helper.load(place(helper, entry.args[0])), len(kinds))
    values = [_borrowed(context, helper, *pair) for pair in zip(kinds, values, strict=True)]
    seat = context.make_array(kinds[0])(context, helper, values[0])
    seat.data = entry.args[1]
    values[0] = seat._getvalue()
    status, _ = convention.call_function(
        helper, builder.function, context.fndesc.restype, kinds, values, attrs=["noinline"]
    )
    helper.ret(helper.zext(status.is_error, I32))

    builder.store(posted, place(builder, board))
    builder.store(builder.ptrtoint(entry, _I64), builder.gep(board, [_I64(ENTRY)]))


def _borrowed(context: Any, builder: Any, kind: Any, value: Value) -> Value:
    """An argument without its reference counts, which may be freed before a slow helper ends."""
    if isinstance(kind, types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, kind, [_borrowed(context, builder, *p) for p in parts])
    if not isinstance(kind, types.Array):
        return value
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = array.meminfo.type(None)
    return array._getvalue()
