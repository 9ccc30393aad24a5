"""The two functions by which skl2onnx converts a `PCA`."""

from typing import Any

from pcakit._base import InputError
from pcakit._estimator.attributes import current_result


def set_shape(operator: Any) -> None:
    """Declares the output: a score for each row and component, in float64 if the input is and else in float32."""
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

    (rows,) = operator.inputs
    tensor_type = DoubleTensorType if isinstance(rows.type, DoubleTensorType) else FloatTensorType
    n_components = len(operator.raw_operator.components_)
    operator.outputs[0].type = tensor_type([rows.get_first_dimension(), n_components])


def convert(scope: Any, operator: Any, container: Any) -> None:
    """Adds the nodes that compute (x − mean) W to the graph.

    Subtracting first keeps the digits that x W + b would lose, and so does a mean in two parts.
    """
    from skl2onnx.algebra import onnx_ops as ops
    from skl2onnx.common.data_types import guess_numpy_type, guess_proto_type

    pca = operator.raw_operator
    if pca.missing in ("iterative", "pairwise"):
        raise InputError(f"missing={pca.missing!r} cannot be exported to ONNX. Use missing='mean'.")
    result = current_result(pca)
    version = container.target_opset
    tensor_type = operator.outputs[0].type
    dtype = guess_numpy_type(tensor_type)

    rows = ops.OnnxCast(operator.inputs[0], to=guess_proto_type(tensor_type), op_version=version)
    rounded_mean = result.mean.astype(dtype)
    remainder = (result.mean - rounded_mean).astype(dtype)
    for shift in (rounded_mean, remainder):
        if shift.any():
            rows = ops.OnnxSub(rows, shift, op_version=version)

    if pca.missing == "mean":
        is_gap = ops.OnnxIsNaN(rows, op_version=version)
        centred_fill = result.steps.fill_values - result.mean
        rows = ops.OnnxWhere(is_gap, centred_fill.astype(dtype), rows, op_version=version)

    weights, _ = result.as_affine(pca.whiten)
    scores = ops.OnnxMatMul(rows, weights.astype(dtype), op_version=version, output_names=operator.outputs[:1])
    scores.add_to(scope, container)
