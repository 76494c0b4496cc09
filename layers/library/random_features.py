"""Layers that approximate a kernel with a fixed random projection."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.layers.library import inputs
from jaxnet.layers.library.inputs import or_default
from jaxnet.layers.model_layer import ModelLayer

__all__ = ["ArcCosineFeatureMap", "RandomFourierFeatures", "SemiRandomFeatures"]


class RandomFourierFeatures(ModelLayer):
    """`sqrt(2 / n) * cos(x @ w.T + b)`, for a Gaussian kernel of bandwidth `sigma`."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        output_dims: int,
        sigma: float,
        w_init: Any = None,
        b_init: Any = None,
        name: str = "random_fourier_features",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        (width,) = inputs.floats(self, input_record, rank=1)
        self.output_dims = count = inputs.size(self, "output_dims", output_dims)
        if sigma <= 0:
            raise self.error("needs a positive sigma", got=repr(sigma))
        w_fill = or_default(w_init, ("GaussianFill", {"mean": 0.0, "std": 1.0 / sigma}))
        b_fill = or_default(b_init, ("UniformFill", {"min": 0.0, "max": math.tau}))
        self.w = self.create_param("w", [count, width], w_fill, model.NoOptim)
        self.b = self.create_param("b", [count], b_fill, model.NoOptim)
        self.output_schema = self.new_output([count])

    def add_ops(self, net: core.Net) -> None:
        waves = net.Cos(net.FC([self.input_record(), self.w, self.b], "phases"), "waves")
        net.Scale(waves, self.output_schema(), scale=math.sqrt(2 / self.output_dims))


class _Projecting(ModelLayer):
    def _set_up(self, field: Any, output_dims: int, s: int) -> None:
        (width,) = inputs.floats(self, field, rank=1)
        if not isinstance(s, int) or s < 0:
            raise self.error("needs an integer s >= 0", got=repr(s))
        self.s, self.shape = s, [inputs.size(self, "output_dims", output_dims), width]

    def _projection(
        self, role: str, scale: float, fills: tuple[Any, Any], optimizers: tuple[Any, Any]
    ) -> list[Any]:
        spread = scale / math.sqrt(self.shape[1])
        w_fill = or_default(fills[0], ("GaussianFill", {"mean": 0.0, "std": spread}))
        b_fill = or_default(fills[1], inputs.uniform(spread / 2))
        return [
            self.create_param(f"{role}_w", self.shape, w_fill, optimizers[0]),
            self.create_param(f"{role}_b", self.shape[:1], b_fill, optimizers[1]),
        ]

    def _fixed_projection(self, scale: float, fills: tuple[Any, Any], as_constant: bool) -> None:
        if as_constant:
            spread = scale / math.sqrt(self.shape[1])
            # NumPy's global stream, so that np.random.seed repeats the model.
            w = np.random.normal(0, spread, self.shape)
            b = np.random.uniform(-spread / 2, spread / 2, self.shape[0])
            self.random_w = self.model.add_global_constant(f"{self.name}_fixed_rand_W", w)
            self.random_b = self.model.add_global_constant(f"{self.name}_fixed_rand_b", b)
        else:
            frozen = (self.model.NoOptim, self.model.NoOptim)
            self.random_w, self.random_b = self._projection("random", scale, fills, frozen)

    def _features(self, net: core.Net, x: Any, output: Any) -> Any:
        """`z ** s` where the projection z is positive; for s = 0, a smooth step."""
        z = net.FC([x, self.random_w, self.random_b], "random_features")
        if self.s < 2:
            return net.Relu(z if self.s else net.Softsign(z, "soft_step"), output)
        factors = [net.Relu(z, "positive"), net.Pow(z, "power", exponent=float(self.s - 1))]
        return net.Mul(factors, output)


class ArcCosineFeatureMap(_Projecting):
    """`max(0, x @ w.T + b) ** s` with fixed random `w` and `b`: the arc-cosine kernel."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        output_dims: int,
        s: int = 1,
        scale: float = 1.0,
        weight_init: Any = None,
        bias_init: Any = None,
        weight_optim: Any = None,
        bias_optim: Any = None,
        set_weight_as_global_constant: bool = False,
        initialize_output_schema: bool = True,
        name: str = "arc_cosine_feature_map",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        self._set_up(input_record, output_dims, s)
        self._fixed_projection(scale, (weight_init, bias_init), set_weight_as_global_constant)
        self.output_schema = self.new_output([output_dims])

    def add_ops(self, net: core.Net) -> None:
        self._features(net, self.input_record(), self.output_schema())


class SemiRandomFeatures(_Projecting):
    """Arc-cosine features (`random`), and their product with a learned projection (`full`).

    The input is one field, or a struct like the output, so that these layers can be stacked.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        output_dims: int,
        s: int = 1,
        scale_random: float = 1.0,
        scale_learned: float = 1.0,
        weight_init_random: Any = None,
        bias_init_random: Any = None,
        weight_init_learned: Any = None,
        bias_init_learned: Any = None,
        weight_optim: Any = None,
        bias_optim: Any = None,
        set_weight_as_global_constant: bool = False,
        name: str = "semi_random_features",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        stacked = isinstance(input_record, schema.Struct)
        sources = inputs.fields(self, "full", "random") if stacked else [input_record] * 2
        self.full, self.random = sources
        self._set_up(self.full, output_dims, s)
        fills = (weight_init_random, bias_init_random)
        self._fixed_projection(scale_random, fills, set_weight_as_global_constant)
        self.learned_w, self.learned_b = self._projection(
            "learned",
            scale_learned,
            (weight_init_learned, bias_init_learned),
            (weight_optim, bias_optim),
        )
        parts = [(part, self.new_output([output_dims], part)) for part in ("full", "random")]
        self.output_schema = schema.Struct(*parts)

    def add_ops(self, net: core.Net) -> None:
        learned = net.FC([self.full(), self.learned_w, self.learned_b], "learned_features")
        features = self._features(net, self.random(), self.output_schema.random())
        net.Mul([features, learned], self.output_schema.full())
