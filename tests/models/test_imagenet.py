import pytest
import torch
import torchvision
from mmdet.models import SSDVGG, DetDataPreprocessor, ResNet

from mmdet_smallobj import UserError
from mmdet_smallobj.models.manet.imagenet import load_imagenet_weights

MEAN = [123.675, 116.28, 103.53]
STANDARD = DetDataPreprocessor(mean=MEAN, std=[58.395, 57.12, 57.375])
UNSCALED = DetDataPreprocessor(mean=MEAN, std=[1, 1, 1])


@pytest.fixture
def classifier():
    return torchvision.models.resnet18().eval()


@pytest.fixture
def hub(monkeypatch, classifier):
    """A stand-in for huggingface.co that has one model."""

    def create_model(name, pretrained):
        if name != "hf-hub:timm/resnet18.x":
            raise FileNotFoundError(name)
        classifier.pretrained_cfg = {"mean": [0.5] * 3, "std": [0.5] * 3}
        return classifier

    monkeypatch.setattr("timm.create_model", create_model)


def saved(tmp_path, weights):
    torch.save(weights, tmp_path / "weights.pth")
    return str(tmp_path / "weights.pth")


def test_a_resnet_gives_torchvisions_features(tmp_path, classifier):
    backbone, x = ResNet(18), torch.randn(1, 3, 64, 64)
    load_imagenet_weights(backbone, saved(tmp_path, classifier.state_dict()), STANDARD)
    backbone.eval()
    expected = torch.nn.Sequential(*list(classifier.children())[:-2])(x)
    torch.testing.assert_close(backbone(x)[-1], expected)


def test_vggs_classifier_becomes_conv6_and_conv7(tmp_path):
    backbone = SSDVGG(16)
    weights = {k: v for k, v in backbone.state_dict().items() if int(k.split(".")[1]) < 31}
    weights["classifier.0.weight"] = torch.arange(25088.0).expand(4096, -1)
    weights["classifier.3.weight"] = torch.arange(4096.0).expand(4096, -1)
    weights["classifier.0.bias"] = weights["classifier.3.bias"] = torch.arange(4096.0)
    load_imagenet_weights(backbone, saved(tmp_path, weights), STANDARD)
    conv6, conv7 = backbone.features[31], backbone.features[33]
    assert conv6.weight[5, 1].tolist() == [[49, 52, 55], [70, 73, 76], [91, 94, 97]]
    assert conv7.weight[5, :3].flatten().tolist() == conv6.bias[:3].tolist() == [0, 4, 8]


@pytest.mark.parametrize("depth, build", [(34, "resnet18"), (18, "resnet34"), (50, "resnet34")])
def test_another_depth_is_an_error(tmp_path, depth, build):
    source = saved(tmp_path, torchvision.models.get_model(build).state_dict())
    with pytest.raises(UserError, match="does not fit"):
        load_imagenet_weights(ResNet(depth), source, STANDARD)


def test_caffe_weights_need_unscaled_pixels(tmp_path, classifier):
    classifier.bn1.running_var *= 58**2
    source = saved(tmp_path, classifier.state_dict())
    with pytest.raises(UserError, match=r"std=1\.0,1\.0,1\.0"):
        load_imagenet_weights(ResNet(18), source, STANDARD)
    backbone = ResNet(18)
    load_imagenet_weights(backbone, source, UNSCALED)
    assert backbone.conv1.weight.equal(classifier.conv1.weight)


def test_a_hub_model_states_its_normalisation(hub, classifier):
    backbone = ResNet(18)
    with pytest.raises(UserError, match=r"mean=127\.5,127\.5,127\.5"):
        load_imagenet_weights(backbone, "timm/resnet18.x", STANDARD)
    halves = DetDataPreprocessor(mean=[127.5] * 3, std=[127.5] * 3)
    load_imagenet_weights(backbone, "timm/resnet18.x", halves)
    assert backbone.conv1.weight.equal(classifier.conv1.weight)


@pytest.mark.parametrize(
    "source, message", [("timm/other", "pretrained=None"), ("weights/r50.pth", "no such")]
)
def test_missing_weights_are_an_error(hub, source, message):
    with pytest.raises(UserError, match=message):
        load_imagenet_weights(ResNet(18), source, STANDARD)
