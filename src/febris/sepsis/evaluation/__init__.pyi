from .measuring import EVALUATION_FOLDER as EVALUATION_FOLDER
from .measuring import evaluate as evaluate
