"""The two functions by which skl2onnx converts a `PCA`."""

from typing import Any

import numpy as np

from pcakit._base import InputError
from pcakit._estimator.attributes import current_model


def set_shape(operator: Any) -> None:
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

    (rows,) = operator.inputs
    kind = DoubleTensorType if isinstance(rows.type, DoubleTensorType) else FloatTensorType
    operator.outputs[0].type = kind([rows.get_first_dimension(), len(operator.raw_operator.components_)])


def convert(scope: Any, operator: Any, container: Any) -> None:
    """(x − mean) W. Subtracting first keeps the digits that x W + b would lose, and so does a mean in two parts."""
    from skl2onnx.algebra import onnx_ops as ops
    from skl2onnx.common.data_types import guess_numpy_type, guess_proto_type

    pca, version, kind = operator.raw_operator, container.target_opset, operator.outputs[0].type
    if pca.missing in ("iterative", "pairwise"):
        raise InputError(f"missing={pca.missing!r} cannot be exported to ONNX. Use missing='mean'.")
    model, dtype = current_model(pca), guess_numpy_type(kind)
    rows = ops.OnnxCast(operator.inputs[0], to=guess_proto_type(kind), op_version=version)
    rough = model.mean.astype(dtype)
    for part in filter(np.any, (rough, (model.mean - rough).astype(dtype))):
        rows = ops.OnnxSub(rows, part, op_version=version)
    if pca.missing == "mean":
        gaps, fill = ops.OnnxIsNaN(rows, op_version=version), model.steps.fill_values - model.mean
        rows = ops.OnnxWhere(gaps, fill.astype(dtype), rows, op_version=version)
    matrix = model.as_affine(pca.whiten)[0].astype(dtype)
    ops.OnnxMatMul(rows, matrix, op_version=version, output_names=operator.outputs[:1]).add_to(scope, container)
