"""Replays a detector's backbone and neck from CUDA graphs while it trains.

Python takes longer to launch a small network's kernels than a GPU takes to run them. torch's
`make_graphed_callables` cannot record while a loader pins memory, or once DDP holds the model.
"""

from typing import Any

import torch
from mmdet.models import SingleStageDetector
from mmengine.hooks import Hook
from torch import Tensor, nn

# A replay runs no Python, so it is right only for layers that launch the same kernels each time.
_STEADY_MODULES = (
    *("torch.nn.modules.", "mmcv.cnn.bricks.", "mmdet_smallobj.models."),
    *("mmdet.models.backbones.resnet", "mmdet.models.layers.res_layer"),
    *("mmdet.models.layers.csp_layer", "mmyolo.models.layers.yolo_bricks"),
    *("mmyolo.models.backbones.csp_darknet", "mmyolo.models.necks.yolov5_pafpn"),
)
_EAGER_STEPS = 3  # in which cuDNN chooses its kernels
_MEMORY_SHARE = 0.25  # the graphs keep their memory, and a batch of another size needs as much


def _feature_layers(detector: nn.Module) -> list[nn.Module]:
    outside = ("bbox_head", "data_preprocessor")
    parts = [part for name, part in detector.named_children() if name not in outside]
    return [layer for part in parts for layer in part.modules()]


def can_replay(detector: Any) -> bool:
    """Whether it calls `extract_feat` once a step, through no layer or hook of a user's own."""
    if getattr(type(detector), "loss", None) is not SingleStageDetector.loss:
        return False
    layers = _feature_layers(detector)
    if any(isinstance(x, nn.SyncBatchNorm) or getattr(x, "with_cp", False) for x in layers):
        return False
    kinds = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
    code = [hook for x in layers for kind in kinds for hook in getattr(x, kind).values()]
    code += [type(x) for x in layers]
    if type(detector).extract_feat is not SingleStageDetector.extract_feat:
        code.append(type(detector).extract_feat)
    return all(getattr(item, "__module__", "").startswith(_STEADY_MODULES) for item in code)


class _Features(nn.Module):
    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(type(self.detector).extract_feat(self.detector, images))


class _Recording:
    """One forward and one backward pass, and the tensors that they read and write."""

    def __init__(self, features: nn.Module, images: Tensor) -> None:
        trained = {name: p for name, p in features.named_parameters() if p.requires_grad}
        twins = {name: p.detach().requires_grad_() for name, p in trained.items()}  # not DDP's
        precision = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled()
        self.images, stream = images.clone(), torch.cuda.Stream()

        def forward() -> None:
            with torch.autocast("cuda", *precision, cache_enabled=False):
                self.levels = torch.func.functional_call(features, twins, self.images)

        def backward() -> None:
            levels = [level for level in self.levels if level.requires_grad]
            self.level_grads = [torch.empty_like(level) for level in levels]
            grads = torch.autograd.grad(
                levels, list(twins.values()), self.level_grads, allow_unused=True
            )
            self.grads = {
                p: g for p, g in zip(trained.values(), grads, strict=True) if g is not None
            }

        statistics = [(buffer, buffer.clone()) for buffer in features.buffers()]
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        options: dict[str, Any] = {"stream": stream, "capture_error_mode": "thread_local"}
        with torch.autocast("cuda", enabled=False):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):  # the libraries set up a new stream at its first use
                forward()
                backward()
            with torch.cuda.graph(self.forward, **options):
                forward()
            with torch.cuda.graph(self.backward, self.forward.pool(), **options):
                backward()
        for buffer, before in statistics:
            buffer.copy_(before)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _Recording, images: Tensor, *weights: Tensor) -> Any:
        ctx.recording = recording
        recording.images.copy_(images)
        recording.forward.replay()
        levels = [level.detach() for level in recording.levels]
        pairs = zip(levels, recording.levels, strict=True)
        ctx.mark_non_differentiable(*(new for new, old in pairs if not old.requires_grad))
        return tuple(levels)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        recording = ctx.recording
        pairs = zip(grads, recording.levels, strict=True)
        torch._foreach_copy_(recording.level_grads, [g for g, x in pairs if x.requires_grad])
        recording.backward.replay()
        # Copies, or the next replay would overwrite gradients that are still being added up.
        return None, None, *torch._foreach_mul(list(recording.grads.values()), 1)


class ReplayedFeatures:
    """Stands in for a detector's `extract_feat`. Any call unlike the recorded one runs as usual."""

    def __init__(self, detector: nn.Module) -> None:
        self.features, self.layers = _Features(detector), _feature_layers(detector)
        self.weights = [p for layer in self.layers for p in layer.parameters(recurse=False)]
        self.recording: _Recording | None = None
        self._kind: Any = None
        self._repeats = 0

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        if not torch.is_grad_enabled() or images.requires_grad:
            return self.features(images)
        kind = (
            (images.shape, images.dtype, torch.is_autocast_enabled()),
            [layer.training for layer in self.layers],
            [(p.requires_grad, p.data_ptr()) for p in self.weights],
        )
        if self.recording is None:
            self._repeats, self._kind = self._repeats if kind == self._kind else 0, kind
            if self._repeats == _EAGER_STEPS:
                self.recording = _Recording(self.features, images)
        if self.recording is not None and kind == self._kind:
            return _Replay.apply(self.recording, images, *self.recording.grads)
        levels = self.features(images)
        self._repeats += any(level.requires_grad for level in levels) and _has_room(images.device)
        return levels


def _has_room(device: torch.device) -> bool:
    used = torch.cuda.memory_allocated(device)
    return used > 0 and used < _MEMORY_SHARE * torch.cuda.mem_get_info(device)[1]


class ReplayHook(Hook):
    """The stand-in is in place only during a step, so no other hook copies or saves it."""

    priority = "LOWEST"
    features: ReplayedFeatures | None = None

    def before_train(self, runner: Any) -> None:
        if next(runner.detector.parameters()).is_cuda and can_replay(runner.detector):
            self.features = ReplayedFeatures(runner.detector)

    def before_train_iter(self, runner: Any, **unused: Any) -> None:
        if self.features:
            runner.detector.extract_feat = self._once(runner.detector)

    def _once(self, detector: Any) -> Any:
        def extract_feat(images: Tensor) -> Any:
            del detector.extract_feat
            return self.features and self.features(images)

        return extract_feat

    def after_train(self, runner: Any) -> None:
        self.features = None  # and with it the graphs' memory
