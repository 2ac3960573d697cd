"""What the ONNX parser of TensorRT 10.1 demands of the operators that our exports may hold.

The rules are from its operator table and its importers' checks, in the onnx/onnx-tensorrt project.
"""

import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT = {TensorProto.FLOAT}
NUMBER = FLOAT | {TensorProto.INT32, TensorProto.INT64}
ANY = NUMBER | {TensorProto.BOOL}
FIRST_INPUT_TYPES = {
    operator: types
    for operators, types in [
        ("Cast", ANY | {TensorProto.UINT8}),
        ("DequantizeLinear", {TensorProto.INT8}),
        ("And Not Or Where", {TensorProto.BOOL}),
        ("Concat Expand Gather Identity Reshape Shape Slice Split Squeeze Tile", ANY),
        ("Equal Transpose Unsqueeze", ANY),
        ("Abs Add Clip ConstantOfShape Div Greater GreaterOrEqual Less Max Min Mod", NUMBER),
        ("Mul Neg Pad Range ReduceMax ReduceMean ReduceSum Sub", NUMBER),
        ("AveragePool BatchNormalization Ceil Conv Exp Floor Gemm GlobalAveragePool", FLOAT),
        ("GridSample HardSigmoid InstanceNormalization MatMul MaxPool Pow QuantizeLinear", FLOAT),
        ("Reciprocal ReduceL2 Relu Resize Sigmoid Softmax Sqrt", FLOAT),
    ]
    for operator in operators.split()
}
CONSTANT_INPUTS = {
    **dict.fromkeys(["ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum"], (1,)),
    **dict.fromkeys(["Squeeze", "Unsqueeze"], (1,)),
    **dict.fromkeys(["Pad", "Slice"], (3,)),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], (1, 2)),
}
ATTRIBUTE_VALUES = {
    ("Resize", "mode"): [b"nearest", b"linear"],
    ("Resize", "antialias"): [0],
    ("Resize", "keep_aspect_ratio_policy"): [b"stretch"],
    ("Resize", "coordinate_transformation_mode"): [
        b"half_pixel",
        b"pytorch_half_pixel",
        b"asymmetric",
        b"align_corners",
    ],
    ("MaxPool", "dilations"): [[1, 1]],
}


def objections(model):
    """Why the parser would refuse the model. An operator that is not listed here counts too."""
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    found = {f"opset {o.version}" for o in model.opset_import if o.domain or o.version > 20}
    for node in graph.node:
        found |= {f"{node.op_type}: {fault}" for fault in _faults(node, types, constants)}
    return found


def _faults(node, types, constants):
    kind = types[node.input[0]] if node.input else None
    if kind not in FIRST_INPUT_TYPES.get(node.op_type, ()):
        yield f"an input of {kind and TensorProto.DataType.Name(kind)}"
    if any(types.get(name) == TensorProto.UINT8 for name in node.output):
        yield "unsigned bytes inside the graph"
    for place in CONSTANT_INPUTS.get(node.op_type, ()):
        if any(name and name not in constants for name in node.input[place : place + 1]):
            yield f"input {place} is not a constant"
    for attribute in node.attribute:
        allowed = ATTRIBUTE_VALUES.get((node.op_type, attribute.name))
        if allowed and helper.get_attribute_value(attribute) not in allowed:
            yield f"its {attribute.name}"
    if node.op_type == "MaxPool" and len(node.output) > 1:
        yield "indices"
    if node.op_type.endswith("uantizeLinear"):
        scale, zero = (constants[name] for name in node.input[1:])
        if zero.any() or zero.size != scale.size or (scale <= 0).any():
            yield "not symmetric"
        if scale.size > 1 and node.input[0] not in constants:
            yield "an activation with several scales"
