"""Limits each dense gradient before the optimizers see it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.layers.modeling.net_modifier import NetModifier

__all__ = ["GradientClipping"]


class GradientClipping(NetModifier):
    """Give one to `model.add_post_grad_net_modifiers`. Tables' gradients are left as they are.

    Args:
        grad_clip_method: "by_value" clips each element to [clip_min, clip_max]. "by_norm" scales
            a gradient down to the norm `clip_threshold`.
        use_parameter_norm: The threshold is a multiple of the parameter's norm.
        compute_norm_ratio: Also writes the gradient's norm over the parameter's to
            `<parameter>_norm_ratio`.
    """

    L1_NORM, L2_NORM = "l1_norm", "l2_norm"
    BY_NORM, BY_VALUE = "by_norm", "by_value"

    def __init__(
        self,
        grad_clip_method: str,
        clip_norm_type: str = "l2_norm",
        clip_threshold: float = 0.1,
        use_parameter_norm: bool = False,
        compute_norm_ratio: bool = False,
        clip_max: float = 1,
        clip_min: float = -1,
        blobs_to_include: Iterable[Any] | None = None,
        blobs_to_exclude: Iterable[Any] | None = None,
    ) -> None:
        if grad_clip_method not in (self.BY_NORM, self.BY_VALUE):
            raise BuildError("Gradients are clipped by_norm or by_value.", got=grad_clip_method)
        if clip_norm_type not in (self.L1_NORM, self.L2_NORM):
            raise BuildError("The norm is l1_norm or l2_norm.", got=clip_norm_type)
        self._by_norm, self._p = grad_clip_method == self.BY_NORM, int(clip_norm_type[1])
        self._threshold, self._range = clip_threshold, {"min": clip_min, "max": clip_max}
        self._relative, self._report_ratio = use_parameter_norm, compute_norm_ratio
        self._included = None if blobs_to_include is None else list(blobs_to_include)
        self._excluded = list(blobs_to_exclude or ())

    def modify_net(
        self,
        net: core.Net,
        init_net: core.Net | None = None,
        grad_map: Mapping[Any, Any] | None = None,
        blob_to_device: Any = None,
        modify_output_record: bool = False,
    ) -> None:
        if grad_map is None:
            raise BuildError("GradientClipping needs the grad_map of AddGradientOperators.")
        if unknown := [str(blob) for blob in self._included or () if blob not in grad_map]:
            raise BuildError(f"There are no gradients of {unknown} to clip.")
        for name in grad_map if self._included is None else self._included:
            param, grad = core.BlobReference(name), grad_map[name]
            if name in self._excluded or isinstance(grad, core.GradientSlice):
                continue
            if self._by_norm:
                self._clip_norm(net, param, core.BlobReference(grad))
            else:
                net.Clip(grad, grad, **{end: float(x) for end, x in self._range.items()})

    def _clip_norm(
        self, net: core.Net, param: core.BlobReference, grad: core.BlobReference
    ) -> None:
        norms = [self._norm(net, blob) for blob in ([grad, param] if self._relative else [grad])]
        if self._relative and self._report_ratio:
            net.Div(norms, param + "_norm_ratio")
        net.ClipTensorByScaling([grad, *norms], grad, threshold=float(self._threshold))

    def _norm(self, net: core.Net, blob: core.BlobReference) -> core.BlobReference:
        total = net.LpNorm(blob, blob + f"_l{self._p}_total", p=self._p)
        return total if self._p == 1 else net.Pow(total, blob + "_l2_length", exponent=0.5)
