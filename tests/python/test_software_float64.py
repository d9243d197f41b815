"""<metalloid/float64.h> against the host's hardware, and its functions against the host's wider ones."""

import functools
import math
from fractions import Fraction

import metalloid
import numpy as np
import pytest

HEADER = "#include <metalloid/float64.h>\nusing metalloid::float64;\n"
TINY, HUGE = np.finfo(np.float64).tiny, np.finfo(np.float64).max
MAGNITUDES = [0, 5e-324, TINY - 5e-324, TINY, 0.5, 1 - 2**-53, 1, 1 + 2**-52, 1.5, 2, 2.5, 3, 2.0**53, HUGE, math.inf]
SPECIALS = np.array([*MAGNITUDES, *(-np.array(MAGNITUDES)), math.nan])
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
ROUND = 100_000
SIZES = [1, pytest.param(100, marks=pytest.mark.slow)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@functools.cache
def kernel(expressions, inputs, dialect):
    body = "uint i = thread_position_in_grid.x;\n"
    body += "".join(f"const auto {name} = in_{name}[i];\n" for name in inputs)
    body += "".join(f"out{n}[i] = {expression};\n" for n, expression in enumerate(expressions))
    return metalloid.metal_kernel(
        name="evaluate",
        input_names=[f"in_{name}" for name in inputs],
        output_names=[f"out{n}" for n in range(len(expressions))],
        source=body,
        header=HEADER,
        compile_options={"dialect": dialect},
    )


def evaluate(device, expressions, *, dialect="portable", **inputs):
    """`expressions` maps each to its type. A float64 array is a `float64`, or in the native dialect a `double`."""
    if dialect == "native" and str(device) == "metal":
        pytest.skip("Metal has no double")
    count = len(next(iter(inputs.values())))
    results = kernel(tuple(expressions), tuple(inputs), dialect)(
        inputs=[metalloid.tensor(array, device) for array in inputs.values()],
        output_shapes=[(count,)] * len(expressions),
        output_dtypes=list(expressions.values()),
        grid=(count, 1, 1),
        threadgroup=(64, 1, 1),
    )
    return [np.asarray(result) for result in results]


def assert_same_bits(label, got, expected, *inputs):
    """Any NaN matches any other, as processors differ in which they give."""
    unsigned = f"u{got.itemsize}"
    wrong = (got.view(unsigned) != expected.view(unsigned)) & ~((got != got) & (expected != expected))
    assert not wrong.any(), f"{label}: {wrong.sum()} wrong, as {[each[wrong][0] for each in (*inputs, got, expected)]}"


def assert_exact(device, expected, **inputs):
    results = evaluate(device, {text: value.dtype for text, value in expected.items()}, **inputs)
    for (text, value), got in zip(expected.items(), results, strict=True):
        assert_same_bits(text, got, value, *inputs.values())


def patterns(rng, count):
    """Words that are random, or have the long runs of zeros and ones that make ties and carries."""
    words = rng.integers(0, 2**64, count, np.uint64)
    mask = np.uint64(2**64 - 1) >> rng.integers(0, 64, count, np.uint64)
    sparse = words & ~mask | np.uint64(1) << rng.integers(0, 64, count, np.uint64)
    return np.choose(rng.integers(0, 6, count), [words, words, words & ~mask, words | mask, words & mask, sparse])


def numbers(rng, count=ROUND):
    """Of every size, with many near 1, near each end of the range, and special."""
    centres = rng.choice([0, 511, 1023, 1023, 1023, 1535, 2046], count)
    fields = np.where(rng.random(count) < 0.2, rng.integers(0, 2048, count), centres + rng.integers(-60, 60, count))
    signed_fields = np.clip(fields, 0, 2047).astype(np.uint64) + rng.integers(0, 2, count, np.uint64) * np.uint64(2048)
    values = (signed_fields << np.uint64(52) | patterns(rng, count) >> np.uint64(12)).view(np.float64)
    return np.where(rng.random(count) < 0.05, rng.choice(SPECIALS, count), values)


def partly_near(rng, targets):
    """A third are near their targets or the negatives of those, so that sums cancel."""
    count = len(targets)
    steps = patterns(rng, count) >> rng.integers(9, 64, count, np.uint64) >> np.uint64(1)
    near = (targets.view(np.uint64) ^ steps).view(np.float64) * rng.choice([-1, 1], count)
    return np.where(rng.random(count) < 1 / 3, near, numbers(rng, count))


def operands(rng):
    """Three arrays, which start with every combination of the special values."""
    x = numbers(rng)
    y = partly_near(rng, x)
    z = partly_near(rng, x * y)
    for array, grid in zip((x, y, z), np.meshgrid(SPECIALS, SPECIALS, SPECIALS), strict=True):
        array[: grid.size] = grid.ravel()
    return x, y, z


def rounds_of_operands(rng, rounds):
    yield operands(rng)
    for _ in range(rounds):
        x = numbers(rng)
        y = partly_near(rng, x)
        yield x, y, partly_near(rng, x * y)


@pytest.mark.parametrize("rounds", SIZES)
def test_arithmetic_and_comparisons_match_hardware(device, rng, rounds):
    for x, y, z in rounds_of_operands(rng, rounds):
        squares = np.where(z > 0, x * x, x)
        arithmetic = {"x + y": x + y, "x - y": x - y, "x * y": x * y, "x / y": x / y, "sqrt(w)": np.sqrt(squares)}
        # NumPy has no FMA, so this is the processor's instruction.
        (arithmetic["fma(x, y, z)"],) = evaluate("cpu", {"fma(x, y, z)": np.float64}, dialect="native", x=x, y=y, z=z)
        assert_exact(device, arithmetic, x=x, y=y, z=z, w=squares)
        comparisons = {"x == y": x == y, "x != y": x != y, "x < y": x < y, "x <= y": x <= y, "x > y": x > y}
        assert_exact(device, comparisons | {"x >= y": x >= y}, x=x, y=y)


def nearest_bfloat_bits(x):
    _, exponent = np.frexp(x)
    step = np.maximum(exponent, -125) - 8
    return (np.ldexp(np.rint(np.ldexp(x, -step)), step).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def saturated(x, name):
    limits = np.iinfo(name)
    is_inside = (x > float(limits.min)) & (x < float(limits.max))
    result = np.where(is_inside, x, 0).astype(name)
    result[x <= float(limits.min)] = limits.min
    result[x >= float(limits.max)] = limits.max
    return result


@pytest.mark.parametrize("rounds", SIZES)
def test_conversions_match_hardware(device, rng, rounds):
    for _ in range(rounds):
        x = numbers(rng) * rng.choice([1, 1, 2.0**-140, 2.0**20, 2.0**120], ROUND)
        narrowed = {"float(x)": x.astype(np.float32), "half(x)": x.astype(np.float16), "bool(x)": x != 0}
        narrowed["as_type<ushort>(bfloat(isnan(x) ? 0 : x))"] = nearest_bfloat_bits(np.where(np.isnan(x), 0, x))
        narrowed["isnan(float(bfloat(x)))"] = np.isnan(x)
        assert_exact(device, narrowed | {f"{name}_t(x)": saturated(x, name) for name in INTEGERS}, x=x)

        n = patterns(rng, ROUND)
        widened = {f"{name}_t(n)": n.astype(name) for name in INTEGERS}
        widened["as_type<float>(uint(n))"] = n.astype(np.uint32).view(np.float32)
        widened["as_type<half>(ushort(n))"] = n.astype(np.uint16).view(np.float16)
        widened["as_type<bfloat>(ushort(n))"] = (n.astype(np.uint32) << 16).view(np.float32)
        widened["n == 0"] = n == 0
        assert_exact(device, {f"float64({text})": value.astype(np.float64) for text, value in widened.items()}, n=n)


def test_exact_functions(device, rng):
    x, y, _ = operands(rng)
    k = rng.integers(-2200, 2200, ROUND, np.int32)
    k[:2] = [-(2**31), 2**31 - 1]
    whole = np.trunc(x)
    expected = {
        "abs(x)": np.abs(x),
        "-x": -x,
        "floor(x)": np.floor(x),
        "ceil(x)": np.ceil(x),
        "trunc(x)": whole,
        "rint(x)": np.rint(x),
        "round(x)": np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole),
        "fmod(x, y)": np.fmod(x, y),
        "ldexp(x, k)": np.ldexp(x, k),
        "copysign(x, y)": np.copysign(x, y),
        "min(x, y)": np.where(np.isnan(x) | (y < x), y, x),
        "max(x, y)": np.where(np.isnan(x) | (y > x), y, x),
        "signbit(x)": np.signbit(x),
        "isnan(x)": np.isnan(x),
        "isinf(x)": np.isinf(x),
        "isfinite(x)": np.isfinite(x),
    }
    assert_exact(device, expected, x=x, y=y, k=k)


def ulps(got, exact):
    """`exact` is a long double. Results that are zero, infinite or NaN must match to the bit."""
    rounded = exact.astype(np.float64)
    is_special = ~np.isfinite(rounded) | (exact == 0)
    assert_same_bits("special results", got[is_special], rounded[is_special])
    spacing = np.spacing(np.minimum(np.abs(rounded), HUGE / 1.5))
    return np.where(is_special, 0, np.abs(got - exact) / spacing)


def wide_erfc(x):
    """NumPy has none: Taylor's series near zero, and Laplace's continued fraction elsewhere."""
    size = np.minimum(np.abs(x), 40)
    fraction = size.copy()
    for n in range(400, 0, -1):
        fraction = size + (n / 2) / fraction
    head = size.astype(np.float32).astype(np.longdouble)
    far = np.exp(-head * head) * np.exp((head - size) * (head + size)) / (fraction * np.sqrt(4 * np.arctan(WIDE_ONE)))
    return np.where(size < 1, 1 - wide_erf_series(x), np.where(x < 0, 2 - far, far))


def wide_erf_series(x):
    total = np.ones_like(x)
    for n in range(30, 0, -1):
        total = 1 + total * x * x / (n + 0.5)
    return total * x * np.exp(-x * x) / np.sqrt(np.arctan(WIDE_ONE))


WIDE_ONE = np.longdouble(1)

# The reference, the bound in ulps, and the range in which most happens.
FUNCTIONS = {
    "exp": (np.exp, 1, 750),
    "exp2": (np.exp2, 1.5, 1100),
    "expm1": (np.expm1, 2.5, 750),
    "log": (np.log, 1.5, 4),
    "log2": (np.log2, 1, 4),
    "log10": (np.log10, 1, 4),
    "log1p": (np.log1p, 1.5, 4),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1.5, 4),
    "tanh": (np.tanh, 3, 25),
    "erf": (lambda x: np.where(np.abs(x) < 1, wide_erf_series(x), np.sign(x) * (1 - wide_erfc(np.abs(x)))), 2, 7),
    "erfc": (wide_erfc, 5, 30),
    "sin": (np.sin, 2, 4e7),
    "cos": (np.cos, 2, 4e7),
}


def assert_both_types_within(device, expression, bound, exact, **inputs):
    (software,) = evaluate(device, {expression: np.float64}, **inputs)
    errors = ulps(software, exact)
    assert errors.max() <= bound, f"{errors.max()} ulp at {[each[errors.argmax()] for each in inputs.values()]}"
    (native,) = evaluate(device, {expression: np.float64}, dialect="native", **inputs)
    assert_same_bits(expression, native, software, *inputs.values())


def function_cases():
    if np.finfo(np.longdouble).nmant < 63:
        return [pytest.param("exp", marks=pytest.mark.skip("the host has nothing wider than float64"))]
    return [name if name in ("exp", "log") else pytest.param(name, marks=pytest.mark.slow) for name in FUNCTIONS]


@pytest.mark.parametrize("name", function_cases())
def test_functions_are_within_their_bounds(device, rng, name):
    reference, bound, reach = FUNCTIONS[name]
    near = [rng.uniform(-limit, limit, ROUND // 2) for limit in (reach, 2, 0.05)]
    quarter_turns = np.arange(1, 1000) * (np.pi / 2)
    hardest_angle = 6381956970095103 * 2.0**797
    x = np.concatenate([SPECIALS, numbers(rng, ROUND // 2), *near, 1 + near[2], quarter_turns, [hardest_angle]])
    assert_both_types_within(device, f"{name}(x)", bound, reference(x.astype(np.longdouble)), x=x)


@pytest.mark.slow
@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="the host has nothing wider than float64")
def test_pow(device, rng):
    wild_x, wild_y, _ = operands(rng)
    # Results of every size, from bases near 1 as well.
    bases = np.concatenate([np.abs(numbers(rng)), rng.uniform(0.5, 2, ROUND), rng.uniform(0.97, 1.03, ROUND)])
    powers = rng.uniform(-750, 712, len(bases)) / np.log(bases)
    whole_bases, whole_powers = (each.ravel() for each in np.meshgrid(np.arange(-30.0, 31), np.arange(11.0)))
    x, y = np.concatenate([wild_x, bases, whole_bases]), np.concatenate([wild_y, powers, whole_powers])
    x, y = (np.where(np.isnan(each), math.nan, each) for each in (x, y))
    assert_both_types_within(device, "pow(x, y)", 1.5, x.astype(np.longdouble) ** y, x=x, y=y)
    exact = np.array([float(Fraction(a) ** int(b)) for a, b in zip(whole_bases, whole_powers, strict=True)])
    assert_exact(device, {"pow(x, y)": exact}, x=whole_bases, y=whole_powers)


def test_literals_are_the_nearest_numbers(device, rng):
    texts = ["0", "0.0", "1", "0.1", ".5e+1", "9007199254740993.0", "9007199254740995", "9007199254740993.0000000001"]
    texts += ["1.7976931348623157e308", "1.7976931348623159e308", "1e999", "2.2250738585072011e-308", "5e-324"]
    texts += ["2.4703282292062327e-324", "2.4703282292062328e-324", "1e-999", "1e23", "3.14159265358979323846264338"]
    texts += [repr(float(abs(x))) for x in numbers(rng, 12) if math.isfinite(x)]
    library = metalloid.compile_shader(f"""{HEADER}
        constant float64 table[] = {{{", ".join(f"{text}_f64" for text in texts)}}};
        kernel void copy(device float64* out, uint i [[thread_position_in_grid]]) {{ out[i] = table[i]; }}""")
    out = metalloid.empty((len(texts),), metalloid.float64, device)
    library.copy(out)
    assert out.tolist() == [float(text) for text in texts]


def test_a_hexadecimal_literal_is_refused(device):
    with pytest.raises(metalloid.CompileError, match="is decimal"):
        evaluate(device, {"x + 0x1p3_f64": np.float64}, x=np.ones(1))


EVERY_SPACE = """
    kernel void spaces(device float64* out, constant float64* in, uint i [[thread_position_in_grid]]) {
        static_assert(sizeof(float64) == 8 && alignof(float64) == 8, "");
        threadgroup float64 shared[32];
        shared[i] = in[i];
        shared[i] *= 2;
        threadgroup_barrier(metal::mem_flags::mem_threadgroup);
        out[i] = shared[31 - i];
        out[i] += metal::simd_shuffle_xor(in[i], 1);
        out[i] -= int(in[i]) + int(shared[i]) + int(out[i]);
        out[32 + i] = simd_sum(in[i]);
        out[64 + i] = i % 3 == 1 ? simd_max(in[i]) : simd_min(in[i]);
    }"""


@pytest.mark.parametrize("prefix", ["", "#define T half\n#define N 3\n"])
def test_every_address_space_and_simd_functions(device, rng, prefix):
    x = rng.integers(0, 2**40, 32) / 2**32
    out = metalloid.empty((3, 32), metalloid.float64, device)
    metalloid.compile_shader(prefix + HEADER + EVERY_SPACE).spaces(out, metalloid.tensor(x, device), threads=32)
    lanes = np.arange(32)
    mixed = 2 * x[::-1] + x[lanes ^ 1]
    extremes = np.where(lanes % 3 == 1, x[lanes % 3 == 1].max(), x[lanes % 3 != 1].min())
    expected = [mixed - np.trunc(x) - np.trunc(2 * x) - np.trunc(mixed), np.full(32, x.sum()), extremes]
    np.testing.assert_array_equal(np.asarray(out), expected)


def test_a_portable_kernel_without_the_header_is_told_of_it(device):
    copy = metalloid.metal_kernel(name="copy", input_names=["x"], output_names=["y"], source="y[0] = x[0];")
    with pytest.raises(ValueError, match=r"include <metalloid/float64\.h>"):
        copy(
            inputs=[np.ones(1)], output_shapes=[(1,)], output_dtypes=[np.float64], grid=(1, 1, 1), threadgroup=(1, 1, 1)
        )
