import pytest
import torch

from robots import everything, random_state, random_tree
from so101_envs import dynamics
from so101_envs.dynamics.model import PARAMETERS

NAMES = ("pose", "jacobian", "rnea", "crba", "aba")


def problem(name, seed, bodies, device, dtype=torch.float64, batched=(), **options):
    """One algorithm as a function of every tensor that it takes, and values for those."""
    model = dynamics.load(random_tree(seed, bodies)).to(device, dtype)
    frame = model.frame_names[-1]

    def function(q, qd, given, external, *parameters):
        changed = model.replace(**dict(zip(PARAMETERS, parameters, strict=True)))
        if name in ("rnea", "aba"):
            return getattr(dynamics, name)(changed, q, qd, given, external, **options)
        if name == "crba":
            return dynamics.crba(changed, q, **options)
        of_frame = dynamics.jacobian if name == "jacobian" else dynamics.forward_kinematics
        return of_frame(changed, q, frame, **options)

    values = [getattr(model, n) for n in PARAMETERS]
    values = [
        torch.stack([v, 1.2 * v]) if n in batched else v
        for n, v in zip(PARAMETERS, values, strict=True)
    ]
    return function, [x.clone().requires_grad_() for x in (*random_state(model, 2), *values)]


def gradients(function, inputs):
    result = function(*inputs)
    weights = torch.arange(result.numel()).to(result).sin().view(result.shape)
    found = torch.autograd.grad(result, inputs, weights, allow_unused=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in (result, *found)]).detach().double()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", [1, 2], ids=["floating", "fixed"])
def test_gradcheck(name, seed, device, path):
    function, inputs = problem(name, seed, 4, device, batched=("mass", "gravity"), **path)
    assert torch.autograd.gradcheck(function, inputs, nondet_tol=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_the_paths_agree_on_random_trees_in_both_precisions(name, device):
    for seed in range(12):
        batched = PARAMETERS[seed % 6 :]
        exact = gradients(*problem(name, seed, None, device, batched=batched, backend="torch"))
        for backend, dtype, tolerance in (
            ("warp", torch.float64, 1e-11),
            ("warp", torch.float32, 2e-3),
            ("torch", torch.float32, 2e-3),
        ):
            found = gradients(*problem(name, seed, None, device, dtype, batched, backend=backend))
            assert (found - exact).abs().max() <= tolerance * exact.abs().max(), (
                seed,
                backend,
                dtype,
            )


@pytest.mark.parametrize("name", NAMES)
def test_second_derivatives(name):
    assert torch.autograd.gradgradcheck(
        *problem(name, 1, 3, "cpu", backend="torch"), fast_mode=True
    )
    function, inputs = problem(name, 1, 3, "cpu", backend="warp")
    (first,) = torch.autograd.grad(function(*inputs).sum(), inputs[0], create_graph=True)
    with pytest.raises(RuntimeError, match="backend='torch'"):
        first.sum().backward()


@pytest.mark.parametrize("name", NAMES)
def test_each_path_compiles_whole(name, device, path):
    """Generating code is slow, so only one algorithm goes beyond tracing, on our own kernels."""
    torch.compiler.reset()
    function, inputs = problem(name, 1, 3, device, **path)
    compiler = "inductor" if name == "rnea" and path["backend"] == "warp" else "aot_eager"
    compiled = torch.compile(function, fullgraph=True, backend=compiler)
    torch.testing.assert_close(gradients(compiled, inputs), gradients(function, inputs))


@pytest.mark.parametrize("name", ["rnea", "aba"])
def test_a_result_may_be_changed_in_place(name, path):
    function, inputs = problem(name, 1, 3, "cpu", **path)
    found = gradients(lambda *x: function(*x).add_(x[1]), inputs)
    torch.testing.assert_close(found, gradients(lambda *x: function(*x) + x[1], inputs))


def test_torch_func_works_by_default(device):
    model = dynamics.load(random_tree(2, 5)).to(device)
    q, qd, qdd, _ = random_state(model, 1)
    matrix = torch.func.jacfwd(lambda x: dynamics.rnea(model, q, qd, x))(qdd)[0, :, 0]
    torch.testing.assert_close(matrix, dynamics.crba(model, q)[0])
    with pytest.raises(ValueError, match="backend='torch'"):
        torch.func.jacfwd(lambda x: dynamics.rnea(model, q, qd, x, backend="warp"))(qdd)


def test_a_cache_fills_only_what_is_needed_once_and_keeps_gradients(path):
    model = dynamics.load(random_tree(1, 6))
    q, *rest = random_state(model)
    q.requires_grad_()
    cache = dynamics.KinematicsCache(model, q)
    with torch.no_grad():
        dynamics.forward_kinematics(model, cache, "s5")
    assert set(cache._tiers) == {"local", "world"}
    local = cache._tiers["local"]
    found, expected = (everything(model, [x, *rest], ["s5"], **path) for x in (cache, q))
    assert cache._tiers["local"] is local
    torch.testing.assert_close(found, expected)
    slopes = [
        torch.autograd.grad(sum(x.sum() for x in each.values()), q) for each in (found, expected)
    ]
    torch.testing.assert_close(*slopes)
    fresh = dynamics.KinematicsCache(model, q)
    q.detach().add_(1)
    torch.testing.assert_close(dynamics.crba(model, fresh), expected["crba"])
    assert set(fresh._tiers) == {"local", "adjoint"}


@pytest.mark.gpu
def test_the_fused_path_is_the_default_on_cuda_and_follows_torchs_streams_and_graphs():
    model = dynamics.load(random_tree(1, 9)).to("cuda", torch.float32)
    q, qd, qdd, _ = random_state(model, 4096)
    assert "so101_envs" in repr(dynamics.crba(model, q.clone().requires_grad_()).grad_fn)
    expected = dynamics.rnea(model, q + 1, qd, qdd)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert torch.equal(dynamics.rnea(model, q + 1, qd, qdd), expected)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = dynamics.rnea(model, q, qd, qdd)
    q += 1
    graph.replay()
    assert torch.equal(result, expected)
