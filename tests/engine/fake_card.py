"""A make-believe card: tensors say `cuda`, compute on the CPU, and refuse to mix with host tensors as CUDA does.

It runs the GPU's code paths, and counts launches and waits. It shows nothing of a real card's numbers, memory or speed.
It changes torch for good, so use it in a process of its own.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch.utils._device
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten, CARD, COUNTS = torch.ops.aten, torch.device("cuda:0"), Counter()
COPIES = {aten._to_copy, aten.copy_}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
SYNCS = {aten._local_scalar_dense, aten.nonzero, aten.unique_dim, aten._unique2, aten.equal, aten.masked_select}


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, real):
        self = torch.Tensor._make_wrapper_subclass(
            cls, real.shape, real.stride(), real.storage_offset(), dtype=real.dtype, device=CARD, dispatch_device=True
        )
        self.real_ = real
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnCard({self.real_})"

    def untyped_storage(self):
        return self.real_.untyped_storage()

    def data_ptr(self):
        return self.real_.data_ptr()

    def __reduce_ex__(self, protocol):  # saved as a host tensor, as `map_location="cpu"` would load it
        return self.real_.__reduce_ex__(protocol)

    def _set_data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.real_ = other.real_

    data = property(lambda self: torch.Tensor.data.__get__(self), _set_data)


def run(op, args, kwargs):
    if op is torch.ops.prim.device.default:  # autograd's engine wants a stream for a card, and none for `meta`
        frame = sys._getframe(1)
        while frame.f_code.co_name in ("__torch_dispatch__", "inner", "_fn"):
            frame = frame.f_back
        return torch.device("meta") if frame.f_code.co_name == "_engine_run_backward" else CARD
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    host = [each for each in tensors if not isinstance(each, OnCard)]
    asked, kind = (
        next((each for each in (*args, kwargs.get("device")) if isinstance(each, torch.device)), None),
        op.overloadpacket,
    )
    reads_card = len(host) < len(tensors)
    is_backward = torch._C._current_graph_task_id() >= 0
    on_card = asked.type == "cuda" or (is_backward and asked.type == "meta") if asked else reads_card
    if not (on_card or reads_card):
        return op(*args, **kwargs)
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"):  # in inference mode
        with Card():
            return op.decompose(*args, **kwargs)
    indices = [each for each in args[1] if each is not None] if kind in INDEXING and isinstance(args[0], OnCard) else []
    if reads_card and kind not in COPIES and any(t.dim() and not any(t is i for i in indices) for t in host):
        raise RuntimeError(f"Expected all tensors to be on the same device: {op}")
    is_queued = on_card and kwargs.get("non_blocking")
    crosses = kind in COPIES and (host or not on_card) and not is_queued
    waits = kind in SYNCS or crosses or any(i.dtype == torch.bool or not isinstance(i, OnCard) for i in indices)
    COUNTS["sync" if waits else "view" if op.is_view or kind is aten._unsafe_view else "kernel", str(op)] += 1
    originals = {id(each.real_ if isinstance(each, OnCard) else each): each for each in tensors}
    real_args, real_kwargs = tree_map_only(OnCard, lambda each: each.real_, (args, kwargs))
    out = op(*real_args, **real_kwargs | ({"device": torch.device("cpu")} if asked else {}))
    if op._schema.is_mutable:
        return tree_map_only(
            torch.Tensor, lambda each: originals.get(id(each)) if id(each) in originals else OnCard(each), out
        )
    if op.is_view:
        with torch.inference_mode(args[0].is_inference()):
            return tree_map_only(torch.Tensor, OnCard, out)
    return tree_map_only(torch.Tensor, OnCard, out) if on_card else out


class Card(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})


@contextmanager
def one_launch(name):
    """For what CUDA does in one kernel, and the CPU in many."""
    before = COUNTS.copy()
    yield
    COUNTS.clear()
    COUNTS.update(before + Counter({("kernel", name): 1}))


def attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    with one_launch("attention"):
        if attn_mask is not None and not attn_mask.is_floating_point():
            attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill(~attn_mask, -torch.inf)
        options = {"scale": scale, "enable_gqa": enable_gqa}
        return aten._scaled_dot_product_attention_math(query, key, value, attn_mask, dropout_p, is_causal, **options)[0]


def rms_norm(states, shape, weight=None, eps=None):
    with one_launch("rms_norm"):
        unit = (states.float() * (states.float().square().mean(-1, keepdim=True) + eps).rsqrt()).to(states.dtype)
        return unit if weight is None else unit * weight


def tensor(data, *, device=None, _made=torch.tensor, **options):
    return _made(tree_map_only(OnCard, lambda each: each.real_, data), **options).to(device)


@contextmanager
def fake_cuda():
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("spare")  # or autograd asks the driver
    torch._C._ensureCUDADeviceGuardSet()
    torch.utils._device._device_constructors()  # cached, and must hold the real `torch.tensor`
    torch._C._set_only_lift_cpu_tensors(True)
    card = SimpleNamespace(
        name="H100",
        total_memory=80 * 2**30,
        major=9,
        minor=0,
        memory_clock_rate=2619000,
        memory_bus_width=5120,
        multi_processor_count=132,
    )
    answers = {
        "is_available": True,
        "_lazy_init": None,
        "is_bf16_supported": True,
        "get_device_properties": card,
        "current_device": 0,
        "is_current_stream_capturing": False,
    }
    with (
        patch.multiple(torch.cuda, **{name: lambda *_, _v=value, **__: _v for name, value in answers.items()}),
        patch("torch.nn.functional.scaled_dot_product_attention", attention),
        patch("faithful_agent.engine.attention.scaled_dot_product_attention", attention),
        patch("faithful_agent.engine.decoding.scaled_dot_product_attention", attention),
        patch("faithful_agent.engine.decoder.rms_norm", rms_norm),
        patch("torch.tensor", tensor),
        patch("torch.__future__._overwrite_module_params_on_conversion", True),
        torch.autograd.set_multithreading_enabled(False),
        Card(),
    ):
        yield
