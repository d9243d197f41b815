import gc

import metalloid
import pytest
from elementwise import apply, kernel, slow_increment

FULL = (
    "kernel void full(device float* out, constant float& value, uint i [[thread_position_in_grid]]) { out[i] = value; }"
)


@pytest.fixture
def device(torch, request):
    if request.param != "cpu" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return request.param


@pytest.fixture
def cuda(torch):
    if not torch.cuda.is_available() or metalloid.best_device().backend != "cuda":
        pytest.skip("it needs an NVIDIA GPU, and PyTorch with CUDA")
    return torch.cuda


@pytest.fixture
def square():
    @metalloid.custom_function
    def square(x):
        return apply(kernel("x[i] * x[i]"), x)

    @square.vjp
    def _(x, cotangent, output):
        return apply(kernel("2 * x[i] * g[i]", "xg"), x, cotangent)

    return square


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64", "complex64"])
def test_memory_is_shared_both_ways(torch, device, name):
    theirs = torch.arange(12, device=device).to(getattr(torch, name)).reshape(3, 4)[1:, ::2]
    ours = metalloid.tensor(theirs)
    assert (ours.device, ours.data_ptr(), ours.strides) == (device, theirs.data_ptr(), (4, 2))
    assert ours.dtype == theirs.dtype
    back = torch.from_dlpack(ours.T)
    assert back.data_ptr() == theirs.data_ptr() and torch.equal(back, theirs.T)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("op", [metalloid.ops.relu, metalloid.ops.flatten, metalloid.fuse(metalloid.ops.relu)])
def test_an_op_warns_that_autograd_does_not_see_it(torch, op):
    x = torch.ones(3, requires_grad=True)
    with pytest.warns(UserWarning, match="autograd does not see"):
        assert op(x).tolist() == [1, 1, 1]
    op(x.detach())
    with torch.no_grad():
        op(x)
    metalloid.custom_function(op, lambda x, dy: dy)(x).sum().backward()
    assert metalloid.grad(lambda x: metalloid.ops.sum(op(x)))(x).tolist() == x.grad.tolist()


def test_kernels_take_its_tensors_types_and_devices(torch, device):
    x = torch.randn(5, 7, device=device, dtype=torch.bfloat16, requires_grad=True).T
    y = apply(kernel("x[i] * T(2)"), x, template=[("T", torch.bfloat16)], stream=x.device)
    assert torch.equal(torch.from_dlpack(y), 2 * x)
    out = torch.zeros(3, device=device)
    metalloid.compile_shader(FULL).full(out[1:], torch.tensor(2.0))
    assert out.tolist() == [0, 2, 2]


def test_lazy_views_are_resolved(torch, device):
    z = torch.tensor([1 + 2j, 3 + 4j], device=device).conj()
    assert metalloid.tensor(z).tolist() == [1 - 2j, 3 - 4j]
    assert metalloid.tensor(z.imag).tolist() == [-2, -4]


def test_it_gets_a_copy_of_a_reversed_view(torch, device):
    assert torch.from_dlpack(metalloid.tensor([1, 2, 3], device)[::-1]).tolist() == [3, 2, 1]


def test_tensors_that_cannot_be_used(torch):
    for tensor in [torch.eye(2).to_sparse(), torch.ones(2, device="meta"), torch.ones(2, dtype=torch.complex128)]:
        with pytest.raises(TypeError, match=r"inputs\['x'\]"):
            apply(kernel("x[i]"), tensor, output_dtypes=[float])


def test_autograd(torch, device, square):
    x = torch.tensor([1.0, 2.0, 3.0], device=device, requires_grad=True)
    value = square(square(2 * x)).sum()
    value.backward()
    assert (value.item(), x.grad.tolist()) == (16 * 98, [64, 512, 1728])
    with torch.no_grad():
        assert not square(x).requires_grad


def test_gradcheck_with_nested_arguments_and_two_outputs(torch, device):
    product = kernel("a[i] * b[i] * c", "abc", compile_options={"dialect": "native"})

    def forward(pair, by, *, offset):
        return {"scaled": apply(product, *pair, by), "signs": (pair[0] > offset).int()}

    def vjp(primals, cotangents):
        (a, b), by = primals
        return [apply(product, cotangents["scaled"], b, by), apply(product, cotangents["scaled"], a, by)], None

    function = metalloid.custom_function(forward, vjp)
    a, b = (torch.randn(2, 5, device=device, dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(lambda a, b: function([a, b], 3, offset=0)["scaled"], (a, b))
    assert not function([a, b], 3, offset=0)["signs"].requires_grad


def test_faults_of_a_rule(torch, square):
    x = torch.ones(3, requires_grad=True)
    for rule, error, words in [
        (None, RuntimeError, "has no gradient"),
        (lambda x, dy: dy[:2], ValueError, r"shape \(2,\)"),
        (lambda x, dy: (dy, dy), ValueError, "2 gradients for 1"),
    ]:
        with pytest.raises(error, match=words):
            metalloid.custom_function(square.forward, rule)(x).sum().backward()
    with pytest.raises(TypeError, match="positional"):
        square(x=x)
    inner = x * 1
    y = square(inner)
    inner += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_backward_is_checked_too(torch, device, square):
    faulty = metalloid.custom_function(square.forward, lambda x, dy: apply(kernel("x[i + 1]"), dy))
    with metalloid.check(), pytest.raises(metalloid.CheckError, match="out of bounds"):
        faulty(torch.ones(8, device=device, requires_grad=True)).sum().backward()


@pytest.fixture(params=["default stream", "side stream"])
def current_stream(cuda, request):
    with cuda.stream(cuda.Stream() if request.param == "side stream" else None):
        yield
    cuda.synchronize()


def slowly_add_one(torch, x):
    torch.cuda._sleep(100_000_000)
    x += 1


def test_we_wait_for_pytorch(torch, current_stream):
    x = torch.zeros(8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        early = metalloid.tensor(x)
    copy = kernel("x[i]")
    reads = [lambda: apply(copy, x), lambda: apply(copy, early), early.clone, lambda: early]
    # The first round also compiles, which would hide a race.
    for count, read in enumerate(2 * reads, 1):
        slowly_add_one(torch, x)
        assert read().tolist() == [count] * 8


def test_pytorch_waits_for_us(torch, current_stream):
    full = metalloid.compile_shader(FULL).full
    for value in [1.0, 2.0]:
        x = torch.full((1,), value, device="cuda")
        y = slow_increment(x, 5_000_000)
        with torch.cuda.stream(torch.cuda.Stream()):
            assert (torch.from_dlpack(y) * 2).item() == 2 * (value + 1)
        y = slow_increment(x, 5_000_000, stream=torch.cuda.Stream())
        assert (torch.from_dlpack(y) * 2).item() == 2 * (value + 1)
        full(x, slow_increment(x, 5_000_000))
        assert x.item() == value + 1


def test_memory_is_not_reused_while_pytorch_still_reads_it(torch, cuda):
    side = cuda.Stream()
    fill = kernel("a", "xa")
    like = metalloid.zeros(4096, device="cuda")
    for value in [1.0, 2.0]:
        y = apply(fill, like, value)
        with cuda.stream(side):
            theirs = torch.from_dlpack(y)
            cuda._sleep(100_000_000)
            copy = theirs.clone()
        del y, theirs
        for _ in range(4):
            apply(fill, like, -1.0).synchronize()
        side.synchronize()
        assert copy.tolist() == [value] * 4096


def test_a_call_does_not_keep_pytorchs_memory(torch, cuda):
    metalloid.synchronize()
    gc.collect()
    before = cuda.memory_allocated()
    y = apply(kernel("x[i] + 1"), torch.ones(4096, device="cuda"))
    assert cuda.memory_allocated() <= before and y.tolist() == [2] * 4096


def test_cupy(cuda):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(8, dtype=cupy.float32)
        assert metalloid.tensor(x).data_ptr() == x.data.ptr
        assert (cupy.from_dlpack(slow_increment(x, 5_000_000)) * 3).tolist() == [3]
