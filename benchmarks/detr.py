"""DETR-ResNet-50, as trained on COCO, as result files for `darcnn eval`. Needs `transformers`."""

from pathlib import Path

import numpy as np
import torch
import typer
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import format_results
from darcnn_ros.datasets.kitti.layout import require_layout
from darcnn_ros.io.files import claim_folder, write_file
from darcnn_ros.io.images import read_image
from darcnn_ros.io.progress import track
from darcnn_ros.scene.boxes import shared_area
from darcnn_ros.scene.types import Box2D, Detection
from darcnn_training.network.hardware import autocast, best_device

MODEL = "facebook/detr-resnet-50"
CLASSES = {"car": "Car", "truck": "Truck", "person": "Pedestrian"}


def in_kitti_classes(names: list[str], scores: list[float], boxes: Array) -> list[Detection]:
    """COCO has no cyclist: that is a person whose middle is above a bicycle that they overlap."""
    bicycles = boxes[(np.array(names, str) == "bicycle") & (np.array(scores) > 0.5)]
    found = []
    for name, score, box in zip(names, scores, boxes, strict=True):
        label = CLASSES.get(name)
        middle = (box[0] + box[2]) / 2
        under = (bicycles[:, 0] < middle) & (middle < bicycles[:, 2]) & (bicycles[:, 3] >= box[3])
        ridden = shared_area(bicycles, box) * under / shared_area(box, box)
        if name == "person" and ridden.max(initial=0) > 0.2:
            both = np.stack([box, bicycles[ridden.argmax()]])
            label = "Cyclist"
            box = np.concatenate([both[:, :2].min(0), both[:, 2:].max(0)])
        if label:
            found.append(Detection(label=label, score=score, box=Box2D(*box), box3d=None))
    return found


@torch.no_grad()
def main(objects: Path, split: Path, out: Path, score: float = 0.05) -> None:
    device = best_device()
    processor = AutoImageProcessor.from_pretrained(MODEL)
    model = AutoModelForObjectDetection.from_pretrained(MODEL).to(device)
    model.to(memory_format=torch.channels_last)
    for head in (model.class_labels_classifier, model.bbox_predictor):  # 8 bits cannot place a box.
        head.forward = torch.autocast(device.type, enabled=False)(head.forward)
    claim_folder(out, f"{MODEL}\n")
    for frame in track(require_layout(objects).choose(split), "Detecting"):
        image = read_image(frame.image)[..., ::-1].copy()
        with autocast(device):
            outputs = model(**processor(image, return_tensors="pt").to(device))
        (found,) = processor.post_process_object_detection(outputs, score, [image.shape[:2]])
        names = [model.config.id2label[label] for label in found["labels"].tolist()]
        boxes = (found["boxes"].cpu().numpy() - 0.5).clip(0, np.tile(image.shape[1::-1], 2) - 1)
        lines = format_results(
            in_kitti_classes(names, found["scores"].tolist(), boxes), np.zeros(3)
        )
        write_file(out / "labels" / f"{frame.stem}.txt", lines)


if __name__ == "__main__":
    typer.run(main)
