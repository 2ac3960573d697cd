"""The trained models in this package. Each has a card in docs/models.md."""

from dataclasses import dataclass
from pathlib import Path

from ..formats import visdrone


@dataclass(frozen=True)
class ShippedModel:
    """A model that was trained from scratch, so that its terms are its data's alone."""

    name: str
    classes: tuple[str, ...]
    data: str
    score: str
    licence: str
    sha256: str

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.pth")


SHIPPED = {
    model.name: model
    for model in [
        ShippedModel(
            name="visdrone_n",
            classes=visdrone.CLASSES,
            data="1,219 drone photos of VisDrone2019-DET, by the AISKYEYE team, Tianjin University",
            score="22.7 AP, by VisDrone's protocol on 90 of its validation images",
            licence="CC BY-NC-SA 3.0: non-commercial use only",
            sha256="414bcc96b2051e9fe2b61d7574735f526145fa2ba91662e246ab32b45d76e591",
        ),
        ShippedModel(
            name="thermal_n",
            classes=("Bicycle", "Car", "OtherVehicle", "Person"),
            data="2,029 thermal drone frames of HIT-UAV, by Suo et al., 2023",
            score="49.2 AP and 79.0 AP50, by COCO's protocol on its test split",
            licence="CC BY 4.0",
            sha256="0f0129830d2ef93a639781eb031604beb0c53402be3c940489124bc864a9634c",
        ),
        ShippedModel(
            name="trees_n",
            classes=("tree",),
            data="four-band aerial images of Californian towns at 0.6 m, by Ventura et al., 2024",
            score="F 76.96 on its test list, with points matched within 6 m",
            licence="CC BY 4.0",
            sha256="0dc4a68cc16173906d3589b7286cd4be832b72ce11c23104f791c5731e0bc47b",
        ),
    ]
}


def shipped_model(source: str | Path) -> ShippedModel | None:
    """The model that `source` names, unless that is a file of the user's."""
    return None if Path(source).is_file() else SHIPPED.get(str(source))
