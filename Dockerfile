# The HistomicsUI tasks. Build with `docker build -t qp-tangle .`, then `qp-tangle archive install`.
ARG BASE=python:3.11-slim-bookworm
FROM $BASE

# With this label, the archive's worker asks for the GPUs. CUDA itself comes as wheels.
LABEL com.nvidia.volumes.needed=nvidia_driver
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=/opt/qp-tangle/bin:$PATH \
    VIRTUAL_ENV=/opt/qp-tangle \
    HF_HOME=/opt/encoders

WORKDIR /usr/src/qp-tangle
COPY . .
# Each task starts in a new container, and would otherwise compile its imports again.
RUN python3 -m venv "$VIRTUAL_ENV" \
    && pip install --no-cache-dir uv==0.14.0 \
    && uv pip install --no-cache --compile-bytecode --override histomicstk-overrides.txt \
        '.[gpu,train,histomicstk,vsi]'

# Building each recipe's network once downloads its encoder's ImageNet weights.
WORKDIR /tmp
RUN python -c "from qp_tangle.training import recipes; \
from qp_tangle.training.networks.architectures import Detector, Segmenter; \
[Segmenter(r.architecture, 1, pretrained=True) for r in recipes.RECIPES.values()]; \
Detector(recipes.DETECTOR.architecture, 1, pretrained=True)" \
    && chmod -R a+rX "$HF_HOME"
ENV HF_HUB_OFFLINE=1

ENTRYPOINT ["qp-tangle-tasks"]
