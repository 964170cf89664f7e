"""Detect user code in a network, which rules out graph capture and compilation."""

from __future__ import annotations

from torch import nn

TRUSTED_PACKAGES = {"transformers", "cdsc_bench_plugins"}
# Other torch modules may update their state in a forward pass, as batch normalization does.
TRUSTED_TORCH_CLASSES = {
    *(nn.Linear, nn.Embedding, nn.LayerNorm, nn.Dropout, nn.Sequential, nn.ModuleList),
    *(nn.GELU, nn.ReLU, nn.SiLU, nn.Tanh, nn.Identity),
}
HOOK_ATTRIBUTES = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def contains_user_code(network: nn.Module) -> bool:
    """Return whether a pass through `network` may run a user's module, hook or patched method.

    A captured graph runs no Python, so it would silently ignore the state that such code reads.
    """
    has_parameter_hook = any(
        parameter._backward_hooks or parameter._post_accumulate_grad_hooks
        for parameter in network.parameters()
    )
    has_global_hook = any(getattr(nn.modules.module, f"_global{name}") for name in HOOK_ATTRIBUTES)
    return has_parameter_hook or has_global_hook or any(map(_is_customized, network.modules()))


def _is_customized(module: nn.Module) -> bool:
    module_class = type(module)
    package = module_class.__module__.partition(".")[0]
    is_trusted = package in TRUSTED_PACKAGES or module_class in TRUSTED_TORCH_CLASSES
    has_hook = any(getattr(module, name) for name in HOOK_ATTRIBUTES)
    has_patched_method = any(callable(getattr(module_class, name, None)) for name in vars(module))
    return has_hook or has_patched_method or not is_trusted
