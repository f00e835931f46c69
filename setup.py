"""For both pip and colcon. Humble's setuptools is too old to read this from pyproject.toml."""

from glob import glob

from setuptools import find_packages, setup

NAME = "darcnn_ros"

setup(
    name=NAME,
    version="0.7.1",
    description="Road users, their 3D boxes and metric depth from one camera and one network",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[f"{NAME}*"]) + find_packages("training"),
    package_dir={"darcnn_training": "training/darcnn_training"},
    package_data={
        NAME: ["models/*", "datasets/*.txt", "py.typed"],
        "darcnn_training.recipes": ["*.yaml"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.py") + glob("launch/*.xml")),
        (f"share/{NAME}/config", glob("config/*")),
        # As a data file it keeps its first line, and so runs in whichever venv is active.
        (f"lib/{NAME}", ["scripts/detector"]),
    ],
    entry_points={"console_scripts": [f"darcnn = {NAME}.cli:main"]},
    install_requires=[
        "filelock>=3.4",
        "isal>=1.5",
        "matplotlib>=3.5",
        "mcap>=1.1",
        "numpy>=1.21",
        "onnx>=1.16",
        "onnxruntime>=1.19",
        "opencv-python-headless>=4.8",
        "pillow>=9",
        "pyyaml",
        "rich>=13",
        "rosbags>=0.10.11",
        "scipy>=1.8",
        "shapely>=2",
        "simplejpeg>=1.7",
        "typer>=0.16",
    ],
    extras_require={
        "gpu": ["cuda-bindings"],
        "train": [
            "lightning>=2.6",
            "psutil",
            "omegaconf>=2.3",
            "onnxscript>=0.5",
            "safetensors",
            "timm>=1.0.22",
            "torch>=2.9",
            "torchmetrics>=1.6",
            "torchvision",
        ],
        "test": [
            "av",
            "cuda-bindings",
            "hypothesis",
            "import-linter>=2.18",
            "mypy",
            "pytest",
            "ruff",
            "scikit-learn",
            "types-psutil",
            "types-PyYAML",
            "tensorrt-rtx==1.7.1.116; sys_platform == 'linux' and platform_machine == 'x86_64'",
        ],
    },
    zip_safe=False,
)
