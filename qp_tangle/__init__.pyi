from .analysis.batch import Batch as Batch
from .analysis.batch import analyze as analyze
from .analysis.slide import Result as Result
from .annotations.annotation import Annotation as Annotation
from .annotations.formats import read_annotations as read_annotations
from .annotations.formats import write_annotations as write_annotations
from .archive.folder import analyze_archive as analyze_archive
from .errors import QpTangleError as QpTangleError
from .models.catalogue import load_model as load_model
from .settings import Settings as Settings
from .slides.slide import open_slide as open_slide

__version__: str
