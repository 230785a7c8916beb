"""The fused CPU kernel's inner loop, as explicit vector instructions for numba.

Numba's own vectoriser won't keep a tile of sums in registers, which is where the speed comes from. Rows lie across
the lanes of ``VECTORS`` registers, and ``GROUP`` codes are scored at a time. Scores are float32 or int32; in the
operands of int32 scores, each lane holds a pair of 16-bit elements.
"""

import math
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

_CHOSEN = getattr(config, "CPU_FEATURES", None)
_FEATURES = binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN
# As many sums as leave registers for the operands: there are 32 with AVX-512 and NEON, and 16 with AVX2.
LANES, VECTORS, GROUP = (16, 3, 8) if "+avx512f" in _FEATURES else (8, 2, 6) if "+avx" in _FEATURES else (4, 3, 4)
TILE = LANES * VECTORS
# Whether pairs of 16-bit integers beat float32. With AVX-512 they do only if one instruction multiplies and adds.
MULTIPLIES_PAIRS = ("+avx512vnni" if LANES == 16 else "+avx2") in _FEATURES

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_MULTIPLY_PAIRS = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


def _scan(
    typing: Any, tile: Any, weights: Any, bias: Any, minima: Any, best: Any, winners: Any, first: Any, last: Any
) -> Any:
    """Write the least score of the groups ``first`` to ``last − 1``, and update each row's best two and best group.

    To follow groups, and not codes, takes a third of the comparisons, which at a small D cost as much as the scores.
    All arrays are contiguous: ``tile`` (L, TILE), ``weights`` (groups, L, GROUP), ``bias`` (groups, GROUP), ``minima``
    (groups, TILE) and ``best`` (2, TILE) in the scores' type, and ``winners`` (TILE,) in int32.
    """
    return types.void(tile, weights, bias, minima, best, winners, types.intp, types.intp), _emit_scan


def _pick_members(typing: Any, tile: Any, weights: Any, bias: Any, best: Any, winners: Any) -> Any:
    """After ``scan``, score each row's best group again. ``best`` and ``winners`` then speak of codes, not groups."""
    return types.void(tile, weights, bias, best, winners), _emit_pick_members


scan: Any = intrinsic(_scan)
pick_members: Any = intrinsic(_pick_members)


def _emit_scan(context: Any, builder: Any, signature: Any, args: Any) -> None:
    emit = _Emitter(builder, context.get_value_type(signature.args[0].dtype))
    tile, weights, bias, minima, best, winners = (
        context.make_array(signature.args[i])(context, builder, args[i]) for i in range(6)
    )
    dimensions = builder.extract_value(tile.shape, 0)
    with cgutils.for_range(builder, args[7], start=args[6]) as group:
        biases = [emit.splat(emit.load(bias, group.index, GROUP, member), emit.scores) for member in range(GROUP)]
        sums = [[emit.variable(start) for start in biases] for _ in range(VECTORS)]
        with cgutils.for_range(builder, dimensions) as dimension:
            rows = [emit.load(tile, dimension.index, TILE, lane, emit.scores) for lane in range(0, TILE, LANES)]
            line = builder.add(builder.mul(group.index, dimensions), dimension.index)
            for member in range(GROUP):
                weight = emit.splat(emit.load(weights, line, GROUP, member), emit.scores)
                for row, slots in zip(rows, sums, strict=True):
                    emit.add_product(slots[member], row, weight)

        this_group = emit.splat(builder.trunc(group.index, _INT), _INTS)
        for lane, slots in zip(range(0, TILE, LANES), sums, strict=True):
            score = emit.least([builder.load(slot) for slot in slots])
            least, second = (emit.load(best, place, TILE, lane, emit.scores) for place in (0, 1))
            # Groups come in ascending order, so a maximum keeps the latest to lead. A plain select would become a
            # masked store, which is slow on AMD's processors.
            leader = builder.and_(builder.sext(emit.is_less(score, least), _INTS), this_group)
            winner = emit.load(winners, 0, TILE, lane, _INTS)
            emit.store(builder.select(builder.icmp_signed(">", leader, winner), leader, winner), winners, 0, TILE, lane)
            emit.store(emit.least([score, least]), best, 0, TILE, lane)
            emit.store(emit.least([emit.larger(least, score), second]), best, 1, TILE, lane)
            emit.store(score, minima, group.index, TILE, lane)


def _emit_pick_members(context: Any, builder: Any, signature: Any, args: Any) -> None:
    emit = _Emitter(builder, context.get_value_type(signature.args[0].dtype))
    tile, weights, bias, best, winners = (
        context.make_array(signature.args[i])(context, builder, args[i]) for i in range(5)
    )
    dimensions = builder.extract_value(tile.shape, 0)
    # Several rows at a time, so that one's sum needn't wait for its last product.
    for first in range(0, TILE, LANES):
        lanes = range(first, first + LANES)
        groups = [builder.sext(emit.load(winners, 0, TILE, lane), dimensions.type) for lane in lanes]
        sums = [emit.variable(emit.load(bias, group, GROUP, 0, emit.group_scores)) for group in groups]
        with cgutils.for_range(builder, dimensions) as dimension:
            for lane, group, slot in zip(lanes, groups, sums, strict=True):
                line = builder.add(builder.mul(group, dimensions), dimension.index)
                value = emit.splat(emit.load(tile, dimension.index, TILE, lane), emit.group_scores)
                emit.add_product(slot, value, emit.load(weights, line, GROUP, 0, emit.group_scores))

        least, second, place = emit.worst, emit.load(best, 1, TILE, first, emit.scores), _INTS(None)
        for member in range(GROUP):
            score = emit.scores(ir.Undefined)
            for lane, slot in enumerate(sums):
                element = builder.extract_element(builder.load(slot), _INT(member))
                score = builder.insert_element(score, element, _INT(lane))
            place = builder.select(emit.is_less(score, least), _INTS([member] * LANES), place)
            least, second = emit.least([score, least]), emit.least([emit.larger(least, score), second])
        first_codes = builder.mul(emit.load(winners, 0, TILE, first, _INTS), _INTS([GROUP] * LANES))
        emit.store(builder.add(first_codes, place), winners, 0, TILE, first)
        emit.store(least, best, 0, TILE, first)
        emit.store(second, best, 1, TILE, first)


class _Emitter:
    """Shorthand for LLVM's instructions. An element's place in an array is ``row · stride + offset``."""

    def __init__(self, builder: Any, score: Any) -> None:
        self.builder, self.in_integers = builder, score == _INT
        self.scores, self.group_scores = ir.VectorType(score, LANES), ir.VectorType(score, GROUP)
        self.worst = self.scores([2**31 - 1 if self.in_integers else math.inf] * LANES)

    def load(self, array: Any, row: Any, stride: int, offset: int, vector: Any = None) -> Any:
        """One element, or the ``vector`` that starts there."""
        pointer = self._pointer(array, row, stride, offset)
        return self.builder.load(self.builder.bitcast(pointer, vector.as_pointer()) if vector else pointer, align=4)

    def store(self, value: Any, array: Any, row: Any, stride: int, offset: int) -> None:
        pointer = self.builder.bitcast(self._pointer(array, row, stride, offset), value.type.as_pointer())
        self.builder.store(value, pointer, align=4)

    def splat(self, value: Any, vector: Any) -> Any:
        first = self.builder.insert_element(vector(ir.Undefined), value, _INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INT, vector.count)(None))

    def variable(self, value: Any) -> Any:
        self.builder.store(value, slot := cgutils.alloca_once(self.builder, value.type))
        return slot

    def add_product(self, slot: Any, a: Any, b: Any) -> None:
        total = self.builder.load(slot)
        if self.in_integers:
            self.builder.store(self.builder.add(total, self._products_of_pairs(a, b)), slot)
        else:
            self.builder.store(self._call(f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, total), slot)

    def is_less(self, a: Any, b: Any) -> Any:
        return (self.builder.icmp_signed if self.in_integers else self.builder.fcmp_ordered)("<", a, b)

    def least(self, values: list[Any]) -> Any:
        """In a tree, whose comparisons can run side by side."""
        if len(values) == 1:
            return values[0]
        a, b = self.least(values[: len(values) // 2]), self.least(values[len(values) // 2 :])
        return self.builder.select(self.is_less(a, b), a, b)

    def larger(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.is_less(b, a), a, b)

    def _products_of_pairs(self, a: Any, b: Any) -> Any:
        width = max(8, a.type.count)  # A group of 6 is no whole register.
        pairs = (
            self.builder.bitcast(self._resized(v, width), ir.VectorType(ir.IntType(16), 2 * width)) for v in (a, b)
        )
        return self._resized(self._call(_MULTIPLY_PAIRS[width], ir.VectorType(_INT, width), *pairs), a.type.count)

    def _resized(self, vector: Any, count: int) -> Any:
        return self.builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INT, count)(list(range(count))))

    def _call(self, name: str, result: Any, *operands: Any) -> Any:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), operands)

    def _pointer(self, array: Any, row: Any, stride: int, offset: int) -> Any:
        number = cgutils.intp_t
        start = number(row * stride) if isinstance(row, int) else self.builder.mul(row, number(stride))
        return self.builder.gep(array.data, [self.builder.add(start, number(offset))])
