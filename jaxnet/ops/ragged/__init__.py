"""Operators on ragged and sparse data."""

from jaxnet.ops.ragged import (
    buckets,
    calibration,
    dense_forms,
    feature_maps,
    gathers,
    id_sets,
    lengths,
    list_reducers,
    margins,
    masks,
    packing,
    quantized,
    ranges,
    ranking_losses,
    sampling,
    scatters,
    segment_reducers,
    sharding,
    steps,
    top_values,
)
from jaxnet.ops.ragged.buckets import *
from jaxnet.ops.ragged.calibration import *
from jaxnet.ops.ragged.dense_forms import *
from jaxnet.ops.ragged.feature_maps import *
from jaxnet.ops.ragged.gathers import *
from jaxnet.ops.ragged.id_sets import *
from jaxnet.ops.ragged.lengths import *
from jaxnet.ops.ragged.list_reducers import *
from jaxnet.ops.ragged.margins import *
from jaxnet.ops.ragged.masks import *
from jaxnet.ops.ragged.packing import *
from jaxnet.ops.ragged.quantized import *
from jaxnet.ops.ragged.ranges import *
from jaxnet.ops.ragged.ranking_losses import *
from jaxnet.ops.ragged.sampling import *
from jaxnet.ops.ragged.scatters import *
from jaxnet.ops.ragged.segment_reducers import *
from jaxnet.ops.ragged.sharding import *
from jaxnet.ops.ragged.steps import *
from jaxnet.ops.ragged.top_values import *

__all__: list[str] = []
__all__ += buckets.__all__
__all__ += calibration.__all__
__all__ += dense_forms.__all__
__all__ += feature_maps.__all__
__all__ += gathers.__all__
__all__ += id_sets.__all__
__all__ += lengths.__all__
__all__ += list_reducers.__all__
__all__ += margins.__all__
__all__ += masks.__all__
__all__ += packing.__all__
__all__ += quantized.__all__
__all__ += ranges.__all__
__all__ += ranking_losses.__all__
__all__ += sampling.__all__
__all__ += scatters.__all__
__all__ += segment_reducers.__all__
__all__ += sharding.__all__
__all__ += steps.__all__
__all__ += top_values.__all__
