from .analysis.batch import Batch as Batch
from .analysis.disk import analyze as analyze
from .analysis.result import Result as Result
from .annotations.annotation import Annotation as Annotation
from .annotations.annotation import Frame as Frame
from .annotations.formats import read_annotations as read_annotations
from .annotations.formats import write_annotations as write_annotations
from .archive.folder import analyze_archive as analyze_archive
from .errors import QpTangleError as QpTangleError
from .evaluation.evaluate import evaluate as evaluate
from .labels.outline import make_masks as make_masks
from .methods.catalogue import load_model as load_model
from .settings import ExampleSettings as ExampleSettings
from .settings import LabelSettings as LabelSettings
from .settings import MaskSettings as MaskSettings
from .settings import RunSettings as RunSettings
from .settings import Settings as Settings
from .slides.slide import open_slide as open_slide
from .study.design import StudyDesign as StudyDesign
from .study.plan import plan_study as plan_study
from .study.run import Study as Study
from .study.run import run_study as run_study
from .training.job import train as train
from .training.options import ClassifierSettings as ClassifierSettings
from .training.options import DetectorSettings as DetectorSettings
from .training.options import TrainSettings as TrainSettings

__version__: str
