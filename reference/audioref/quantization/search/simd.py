"""The fused CPU kernel's inner loop, as explicit vector instructions for numba.

Numba's own vectoriser won't keep a tile of sums in registers, which is where the speed comes from. Rows lie across
the lanes of ``VECTORS`` registers, and ``GROUP`` codes are scored at a time.
"""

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

_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


def _scan(typing: Any, tile: Any, weights: Any, bias: Any, first: Any, last: Any, best: Any, codes: Any) -> Any:
    """Score the groups ``first`` to ``last − 1``, and update each row's two least scores and best code.

    All arrays are contiguous: ``tile`` (D, TILE), ``weights`` (groups, D, GROUP), ``bias`` (groups·GROUP,) and
    ``best`` (2, TILE) in float32, and ``codes`` (TILE,) in int32.
    """
    return types.void(tile, weights, bias, types.intp, types.intp, best, codes), _emit_scan


scan: Any = intrinsic(_scan)


def _emit_scan(context: Any, builder: Any, signature: Any, args: Any) -> None:
    tile, weights, bias, best, codes = (
        context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1, 2, 5, 6)
    )
    dimensions = builder.extract_value(tile.shape, 0)
    number = dimensions.type
    fused = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_FLOATS, [_FLOATS] * 3), f"llvm.fmuladd.v{LANES}f32"
    )

    def at(array: Any, row: Any, stride: int, offset: int) -> Any:
        return builder.gep(array.data, [builder.add(builder.mul(row, number(stride)), number(offset))])

    def vector_at(array: Any, row: Any, vector: int, type_: Any = _FLOATS) -> Any:
        return builder.bitcast(at(array, row, TILE, vector * LANES), type_.as_pointer())

    def splat(value: Any, type_: Any = _FLOATS) -> Any:
        first = builder.insert_element(type_(ir.Undefined), value, _INT(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    def variable(value: Any) -> Any:
        builder.store(value, slot := cgutils.alloca_once(builder, value.type))
        return slot

    def smaller(a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)

    def larger(a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    with cgutils.for_range(builder, args[4], start=args[3]) as group:
        biases = [splat(builder.load(at(bias, group.index, GROUP, member))) for member in range(GROUP)]
        sums = [[variable(start) for start in biases] for _ in range(VECTORS)]
        with cgutils.for_range(builder, dimensions) as dimension:
            rows = [builder.load(vector_at(tile, dimension.index, vector), align=4) for vector in range(VECTORS)]
            line = builder.add(builder.mul(group.index, dimensions), dimension.index)
            for member in range(GROUP):
                weight = splat(builder.load(at(weights, line, GROUP, member)))
                for row, slots in zip(rows, sums, strict=True):
                    builder.store(builder.call(fused, [row, weight, builder.load(slots[member])]), slots[member])

        first_code = builder.trunc(builder.mul(group.index, number(GROUP)), _INT)
        for vector, slots in enumerate(sums):
            state = [vector_at(best, number(0), vector), vector_at(best, number(1), vector)]
            state.append(vector_at(codes, number(0), vector, _INTS))
            least, second, code = (builder.load(pointer, align=4) for pointer in state)
            for member, slot in enumerate(slots):
                score, candidate = builder.load(slot), splat(builder.add(first_code, _INT(member)), _INTS)
                code = builder.select(builder.fcmp_ordered("<", score, least), candidate, code)
                least, second = smaller(score, least), smaller(larger(least, score), second)
            for pointer, value in zip(state, (least, second, code), strict=True):
                builder.store(value, pointer, align=4)
