from .model import Encoding as Encoding
from .model import Model as Model
from .settings import PRESETS as PRESETS
from .settings import Settings as Settings
from .training.run import train as train
from .training.run import train_model as train_model
