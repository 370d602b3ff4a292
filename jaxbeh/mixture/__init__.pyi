from .expectation import Contaminant as Contaminant
from .expectation import Windows as Windows
from .expectation import em as em
from .likelihood import log_prob as log_prob
from .likelihood import sample as sample
