import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from mmdet_smallobj.inference import int8, runtimes
from tests.inference.tensorrt_rules import objections

IMAGES = np.random.default_rng(0).integers(256, size=(8, 1, 16, 16, 4), dtype=np.uint8)


@pytest.fixture(scope="module")
def model():
    """Four bands, two branches with SiLU that are joined, and channels of very unequal sizes."""
    rng, nodes, constants = np.random.default_rng(0), [], []

    def add(operator, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"x{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, kernel):
        name = f"kernel{len(nodes)}"
        constants.append(numpy_helper.from_array(np.float32(kernel[..., None, None]), name))
        return add("Conv", x, name)

    x = add("Transpose", add("Cast", "images", to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    sizes = np.geomspace(0.1, 10, 64)
    branches = [
        conv(x, rng.normal(size=(32, 4)) * own[:, None] / 255) for own in sizes.reshape(2, -1)
    ]
    joined = add("Concat", *(add("Mul", y, add("Sigmoid", y)) for y in branches), axis=1)
    last = conv(add("Relu", conv(joined, rng.normal(size=(64, 64)) / sizes)), np.eye(64))
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("images", TensorProto.UINT8, [1, 16, 16, 4])],
        [helper.make_tensor_value_info(last, TensorProto.FLOAT, [1, 64, 16, 16])],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def in_onnx_runtime(model):
    session = runtimes.onnxruntime().InferenceSession(model.SerializeToString())
    return session.run(None, {"images": IMAGES[0]})[0]


def in_openvino(model):
    core = runtimes.openvino().Core()
    read = core.read_model(model.SerializeToString())
    return core.compile_model(read, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(IMAGES[0])[0]


def test_the_narrow_start_and_the_last_layer_stay_in_float(model):
    quantised = int8.quantised(model, IMAGES)
    onnx.checker.check_model(quantised)
    floats = {tensor.name for tensor in quantised.graph.initializer}
    convs = [node for node in quantised.graph.node if node.op_type == "Conv"]
    assert [conv.input[1] in floats for conv in convs] == [True, True, False, True]
    assert not objections(quantised)


@pytest.mark.parametrize("run", [in_onnx_runtime, in_openvino])
def test_uneven_channels_keep_their_values_in_each_runtime(model, run):
    expected, error = in_onnx_runtime(model), run(int8.quantised(model, IMAGES))
    error = error - expected
    assert 0 < error.std() < 0.02 * expected.std()


def test_the_rules_refuse_unsigned_activations(model):
    quantised = int8.quantised(model, IMAGES)
    (step,) = [node for node in quantised.graph.node if node.op_type == "QuantizeLinear"]
    (zero,) = [tensor for tensor in quantised.graph.initializer if tensor.name == step.input[2]]
    zero.CopyFrom(numpy_helper.from_array(np.array(128, np.uint8), zero.name))
    assert "QuantizeLinear: not symmetric" in objections(quantised)
