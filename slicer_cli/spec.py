"""The tasks in the Analyses menu. Their settings come from the classes of the command line."""

from collections.abc import Sequence

from qp_tangle.models.names import bundled_files
from qp_tangle.settings import STAIN_VECTORS, LabelSettings, MaskSettings, Settings
from qp_tangle.training.options import TrainSettings

from .form import ADVANCED, CONNECTION, Form, Input, inputs_of

MASKS, TRAIN = "PointsToMasks", "TrainModel"
NO_MODEL, NO_START, NO_REGIONS = "Choose a model", "Nothing", "None"
_REGION_MODELS = [name for name in bundled_files() if name == "cortex"]
"""Known by name, since reading a card would load a runtime."""

_SLIDE = (
    Input("image", "slide", "Slide", "The slide, or for a batch the slides of a folder."),
    # The server puts one value into both inputs of this name, so the task gets the slide as a
    # mounted file and also its id, in a batch too. HistomicsUI shows only the first.
    Input("string", "slide", "Slide's id", "The id of the slide's file.", "", flag="slideId"),
)
_LOGIN = (
    Input("string", "girderApiUrl", "Archive", "Leave this empty: the server fills it in.", ""),
    Input("string", "girderToken", "Token", "Leave this empty: the server fills it in.", ""),
)
# The server ingests an output by the ending of its name.
_ANNOTATION_FILE, _METADATA_FILE = (
    Input(
        "file",
        name,
        label,
        "Leave this empty: it is written only when there is no token.",
        attributes={"fileExtensions": suffix},
        is_output=True,
    )
    for name, label, suffix in [
        ("objectsAnnotationFile", "Annotation file", ".anot"),
        ("burdenItemMetadata", "Metadata file", ".json"),
    ]
)
_NAMES = "Set several names apart with commas. A * stands for any text."


def _analysis(title: str, description: str, models: Sequence[str]) -> Form:
    about = "A bundled model. One named simulated has not learned from real lesions."
    shown = ["region"] if models[0] == "psp-simulated" else []
    folded = [name for name in Settings.model_fields if name not in shown]
    inputs = [
        *_SLIDE,
        Input("string-enumeration", "model", "Model", about, models[0], models),
        Input(
            "file", "modelFile", "Or a model file", "An .onnx file in the archive, to use instead."
        ),
        Input(
            "string-enumeration",
            "regionModel",
            "Find regions",
            "cortex outlines grey and white matter, and is for whole sections of neocortex only. "
            "If you correct its outlines, the next run uses yours.",
            NO_REGIONS,
            [NO_REGIONS, *_REGION_MODELS],
        ),
        Input(
            "region",
            "regions",
            "Drawn regions",
            "Draw regions to report each apart, or leave this for all the tissue.",
            "-1,-1,-1,-1",
            attributes={"shapes": "default,rectangle,polygon,multipolygon"},
        ),
        Input(
            "string",
            "annotations",
            "Region annotations",
            f"The name of the slide's annotation that holds its regions. {_NAMES} "
            "Exclusions apply without being named.",
            "",
        ),
    ]
    sections = {
        "Slide and model": inputs + inputs_of(Settings, shown),
        ADVANCED: inputs_of(Settings, folded),
        CONNECTION: [*_LOGIN, _ANNOTATION_FILE, _METADATA_FILE],
    }
    return Form(title, description, sections)


def _masks() -> Form:
    about = f"The annotations that hold the points. Leave this empty for all. {_NAMES}"
    inputs = [*_SLIDE, Input("string", "annotations", "Annotations", about, "")]
    sections = {
        "Slide and points": [*inputs, *inputs_of(MaskSettings, ["crop_um"])],
        ADVANCED: inputs_of(MaskSettings, ["mpp", "force_mpp", *STAIN_VECTORS]),
        CONNECTION: _LOGIN,
    }
    return Form("Turn points into masks", "Outline the stained body under each point.", sections)


def _training() -> Form:
    start = "A bundled model to fine-tune, which needs fewer labels and steps."
    starts = NO_START, "nft-simulated"
    inputs = [
        Input(
            "directory",
            "folder",
            "Folder",
            "The slides with your points or outlines, and regions in which all are marked.",
            attributes={"reference": "_girder_id_", "defaultRelativePath": ".."},
        ),
        Input("string", "name", "Model name", "It is stored in the folder, under Models.", ""),
        Input("string-enumeration", "model", "Start from", start, NO_START, starts),
        Input(
            "file", "modelFile", "Or from a model file", "An earlier model of yours, to improve."
        ),
        *inputs_of(TrainSettings, ["steps"]),
    ]
    about = f"The annotations to learn from. Leave this empty for all. {_NAMES}"
    training = ["recipe", "model_mpp", "batch_size", "learning_rate", "seed", "device", "stain"]
    advanced = [
        Input("string", "annotations", "Annotations", about, ""),
        *inputs_of(LabelSettings, ["classes", "crop_um", "mpp", "force_mpp", *STAIN_VECTORS]),
        *inputs_of(TrainSettings, [*training, "credit"]),
    ]
    return Form(
        "Train a model",
        "Learn to outline what you have marked or corrected on the slides of a folder.",
        {"Labels and model": inputs, ADVANCED: advanced, CONNECTION: _LOGIN},
    )


FORMS = {
    "SegmentTangles": _analysis(
        "Segment tangles",
        "Outline and count neurofibrillary tangles on a tau slide, and grade their density.",
        ["nft-simulated"],
    ),
    "DetectAmyloid": _analysis(
        "Detect amyloid",
        "Find and count cored plaques and amyloid angiopathy on an amyloid-beta slide.",
        ["amyloid"],
    ),
    "ClassifyPspLesions": _analysis(
        "Classify PSP lesions",
        "Sort a slide's tau into coiled bodies, tangles, tufted astrocytes and fragments.",
        ["psp-simulated"],
    ),
    "MeasureStain": _analysis(
        "Measure stain", "Outline all DAB, and give its share of the tissue.", ["stain"]
    ),
    "FindLesions": _analysis(
        "Find lesions",
        "Run any model, bundled or your own.",
        [NO_MODEL, "stain", "stain-qupath", *bundled_files()],
    ),
    MASKS: _masks(),
    TRAIN: _training(),
}
